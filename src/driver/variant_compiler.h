#pragma once

#include <string>
#include <vector>

#include "driver/pipeline.h"
#include "driver/variants.h"
#include "os/fork_safe.h"

namespace isomorph {

/// Makes the variants of one model, one at a time, or finds them in the disk cache.
class VariantCompiler {
 public:
  struct History {
    std::int64_t compiles = 0;
    std::vector<PassTime> pass_times;
  };

  /// An Error if an option is out of range.
  explicit VariantCompiler(CompileOptions options);

  Variant compile(const ModelSource& source, const ImportFacts& facts);

  const CompileOptions& options() const { return options_; }
  History history() const;

 private:
  /// The options, with the audience of what comes from files with those readers.
  CompileOptions options_for(const Readers& readers, const ImportFacts& facts) const;
  Variant load(const ImportFacts& facts, Executable executable) const;
  void record(Compilation& compilation);

  CompileOptions options_;
  mutable ForkSafeMutex mutex_;
  History history_;
};

}  // namespace isomorph
