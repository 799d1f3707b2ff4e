#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "driver/options.h"
#include "import/source.h"
#include "runtime/engine.h"

namespace isomorph {

struct PassTime {
  std::string name;
  double seconds;
};

/// A compiled model: a handle that may be copied, and used from several threads at once.
class Model {
 public:
  static Model compile(const ModelSource& source, const CompileOptions& options = {});
  /// From a .iso file. 0 threads means one for each CPU. With `share` the file stays mapped.
  static Model load(const std::string& path, int threads = 0, bool share = false);
  static Model load(std::span<const std::byte> bytes, int threads = 0);

  explicit Model(std::shared_ptr<const Engine> engine) : engine_(std::move(engine)) {}
  const std::shared_ptr<const Engine>& engine() const { return engine_; }

  /// Writes a .iso file, whole or not at all, and gives its size. This may compile the general variant. An Error if
  /// the inputs decide the model's structure.
  std::int64_t save(const std::string& path) const;
  /// The content of that file.
  std::string to_bytes() const;

  const Signature& signature() const;
  /// Gives the outputs in the signature's order. Their tensors share memory with nothing, so the caller may write them.
  std::vector<Object> run(std::span<const Feed> feeds) const;
  /// `run`, also adding each launch and builtin call to `profile`.
  std::vector<Object> run(std::span<const Feed> feeds, Profile& profile) const;
  /// Calls any function of a compiled module by name.
  Object call(std::string_view function, std::span<const Object> arguments) const;

  /// The bytecode and the constant pool.
  std::string as_text() const;
  /// How often the compiler has run for this model: 0 after a cached start, and once more for each further variant.
  std::int64_t compiles() const;
  /// Of those compiles.
  std::vector<PassTime> pass_times() const;
  int threads() const;
  /// Gives idle working memory back to the system.
  void trim() const;

 private:
  std::shared_ptr<const Engine> engine_;
};

/// The model's IR, under the options `shapes`, `constants`, `outputs`, `seed` and `newer_opsets`.
Term import_module(const ModelSource& source, const CompileOptions& options = {});

/// Without compiling the model.
Signature signature_of(const ModelSource& source, const CompileOptions& options);

/// The outputs of a model, in order and by name, from the reference interpreter.
std::vector<std::pair<std::string, Object>> interpret_model(const ModelSource& source, std::span<const Feed> feeds,
                                                            const CompileOptions& options = {});

/// Such as "0.1.0".
std::string_view version();

}  // namespace isomorph
