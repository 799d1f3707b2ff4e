#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>

#include "driver/model.h"
#include "driver/overridden_weights.h"
#include "import/imported_model.h"
#include "os/fork_safe.h"
#include "runtime/virtual_machine.h"

namespace isomorph {

/// What came of importing a model with certain facts: something to run, or the further facts that it needs.
struct Variant {
  ImportFacts facts;
  Signature signature;
  std::vector<StructuralInput> needs;
  std::unique_ptr<VirtualMachine> machine;  ///< Null if it is interpreted.
  Term module;                              ///< Only if it is interpreted.
  ModelSource source;                ///< Only if it has needs: a copy, which each variant that meets them is made from.
  std::vector<PassTime> pass_times;  ///< Empty unless it was compiled.
};

/// For one target. It may be found in the disk cache instead. It shares those of its constants that are among `held`.
Variant compile_variant(const ModelSource& source, const ImportFacts& facts, CompileOptions options,
                        std::span<const Tensor> held);

/// Chooses the variant that suits each call. The first serves nearly all; the others are made on demand, and the most
/// recently used are kept.
class Variants {
 public:
  using Maker = std::function<Variant(const ImportFacts&)>;

  /// `source`, which `make` reads, must outlive it.
  Variants(const ModelSource& source, const ImportFacts& facts, Maker make)
      : first_(make(facts)), make_(std::move(make)), weights_(source, first_.facts, first_.signature) {}

  const Variant& first() const { return first_; }
  void for_each_machine(const std::function<void(const VirtualMachine&)>& visit) const;
  std::vector<Object> run(std::span<const Feed> given, const CallOptions& options) const;
  /// One of the others, which is made if need be.
  std::shared_ptr<const Variant> find(const ImportFacts& facts) const;

 private:
  std::vector<Object> run_from(const Variant& start, std::span<const Feed> given, const Feeds& feeds,
                               const CallOptions& options) const;
  std::vector<Object> run_with_weights(std::span<const Feed> given, const CallOptions& options) const;
  /// The variant that has the facts which `variant` needs, as the feeds show them.
  std::shared_ptr<const Variant> specialised(const Variant& variant, const Feeds& feeds) const;
  Variant make_or_remember_refusal(const ImportFacts& facts) const;

  Variant first_;
  Maker make_;
  mutable OverriddenWeights weights_;
  mutable TurnMutex making_;
  mutable std::list<std::pair<std::string, std::shared_ptr<const Variant>>> others_;
  mutable std::map<std::string, Diagnostic> refusals_;  ///< So that a client who insists costs one import.
};

}  // namespace isomorph
