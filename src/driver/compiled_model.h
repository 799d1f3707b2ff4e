#pragma once

#include <list>

#include "driver/variants.h"
#include "runtime/engine.h"

namespace isomorph {

/// A model whose compiler is at hand to make further variants. It runs the best of its targets that this CPU has.
class CompiledModel final : public Engine {
 public:
  /// Of the compiles for all its targets.
  struct History {
    std::int64_t compiles = 0;
    std::vector<PassTime> pass_times;
  };

  /// Compiles for each target at once, and later each variant that a call needs. An Error if an option is out of range.
  CompiledModel(const ModelSource& source, const CompileOptions& options);

  const Signature& signature() const override;
  std::vector<Object> run(std::span<const Feed> feeds, const CallOptions& options) const override;
  const VirtualMachine& machine() const override;
  std::string as_text() const override;
  int threads() const override { return threads_; }
  void trim() const override;
  std::vector<Executable> executables() const override;
  History history() const;

 private:
  Variant compile(const ImportFacts& facts, const CompileOptions& options);

  ModelSource source_;
  int threads_;
  mutable ForkSafeMutex mutex_;
  History history_;
  std::list<Variants> targets_;
  const Variants* best_ = nullptr;
};

/// An Error that names the first input that decides a model's structure, and the option that would fix it.
[[noreturn]] void refuse_structural(const std::vector<StructuralInput>& needs);

}  // namespace isomorph
