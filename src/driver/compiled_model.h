#pragma once

#include <functional>
#include <list>

#include "driver/variant_compiler.h"
#include "runtime/engine.h"

namespace isomorph {

/// A model whose compiler is at hand to make further variants. It runs the best of its targets that this CPU has.
class CompiledModel final : public Engine {
 public:
  /// `compile` is called for each target at once, and later for each variant that a call needs.
  using Compile = std::function<Variant(VariantCompiler&, const ImportFacts&)>;
  CompiledModel(const CompileOptions& options, const ImportFacts& facts, const Compile& compile);

  const Signature& signature() const override;
  std::vector<Object> run(std::span<const Feed> feeds, Profile* profile) const override;
  const VirtualMachine& machine() const override;
  std::string as_text() const override;
  int threads() const override;
  void trim() const override;
  std::vector<Executable> executables() const override;

  /// Of all its targets.
  VariantCompiler::History history() const;

 private:
  struct Build {
    Build(CompileOptions options, const ImportFacts& facts, const Compile& compile);

    VariantCompiler compiler;
    Variants variants;
  };

  std::list<Build> builds_;
  const Build* best_ = nullptr;
};

/// An Error that names the first input that decides a model's structure, and the option that would fix it.
[[noreturn]] void refuse_structural(const std::vector<StructuralInput>& needs);

}  // namespace isomorph
