#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "import/audience.h"
#include "import/facts.h"
#include "ir/term.h"

namespace isomorph {

class RewriteLog;
struct CompileOptions;

/// From a module to a module that means the same.
struct UserPass {
  std::string name;
  std::function<Term(const Term&, const CompileOptions&)> run;
};

/// Hears which stage a compile is in, and how far (`total` is 0 if that is unknown). Called on the compiling thread,
/// never on a cached start, and last with an empty stage.
using Progress = std::function<void(std::string_view stage, std::int64_t done, std::int64_t total)>;

/// A Progress that keeps one line up to date on standard error, if that is a terminal and the compile takes long.
Progress terminal_progress();

struct CompileOptions {
  std::map<std::string, std::vector<Dimension>> shapes;  ///< In place of the inputs' declared ones.
  std::map<std::string, Tensor> constants;               ///< Inputs fixed now.
  std::vector<std::string> outputs;                      ///< Any values of the graph; its own outputs if empty.
  std::string target = "host";                           ///< Or several, with commas between.
  std::string precision = "f32";     ///< Or "bf16", for the factors of convolutions and matrix products.
  std::string padding = "compute";   ///< Or "skip": outputs at positions that the attention mask hides are zero.
  int opt_level = 3;                 ///< 0 to 3; at 0 there is no fusion, layout change or tuned kernel.
  bool exact = false;                ///< The model's own operations: no transform, folding or joining.
  bool newer_opsets = false;         ///< Reads an unknown opset as the newest known.
  int threads = 0;                   ///< 0: one for each CPU that the process may use.
  std::optional<std::int64_t> seed;  ///< Makes random operators repeat.
  bool cache = true;                 ///< Whether the disk cache is read and written.
  bool cache_weights = false;        ///< Whether it also takes weights that are given in memory.
  std::vector<UserPass> passes;      ///< Run in order on the normal form, before the built-in passes.
  Progress progress;
  /// Of what one run of the compiler writes to the disk. Not the user's to set: it follows from the source.
  Audience audience = Audience::process;

  // With any of these the compiler really runs: no executable is read from the cache, or written to it.
  std::shared_ptr<RewriteLog> rewrites;
  /// Sees the module after the import, and after each graph pass.
  std::function<void(std::string_view pass, const Term& module)> after_pass;
  /// Sees the plan, as text.
  std::function<void(std::string_view plan)> after_schedule;
};

/// The options that a front end reads.
ImportFacts facts_of(const CompileOptions& options);

}  // namespace isomorph
