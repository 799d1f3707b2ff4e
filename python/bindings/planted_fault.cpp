// A pass for the tests of `check` and `diff`, which need a compiler that is wrong in a known place.

#include <set>

#include "bindings.h"
#include "driver/model.h"
#include "ir/rewrite_log.h"
#include "language/blocks.h"
#include "ops/primitives/elementwise.h"
#include "support/bad_option.h"

namespace isomorph {
namespace {

/// Adds 1 to the float operations of some nodes.
class Spoiler final : public BlockRebuilder {
 public:
  explicit Spoiler(std::set<std::string> nodes) : nodes_(std::move(nodes)) {}

 private:
  std::optional<Value> simplify(Binding& binding) override {
    const auto* call = binding.value.as<Call>();
    const auto* tensor = binding.var.as<Var>()->type.as<TensorType>();
    if (call == nullptr || tensor == nullptr || !is_float(tensor->dtype) || !nodes_.contains(call->origin))
      return std::nullopt;
    Builder& builder = Builder::current();
    builder.set_origin(call->origin);
    return builder.append(binding) + 1;
  }

  std::set<std::string> nodes_;
};

/// Found by a compile of its own. That comes first in the caller's log, so the log's limit decides what it finds.
std::set<std::string> nodes_where_it_fires(const std::string& rewrite, const Term& module,
                                           const CompileOptions& given) {
  const CompileOptions options{.target = given.target,
                               .precision = given.precision,
                               .padding = given.padding,
                               .opt_level = given.opt_level,
                               .exact = given.exact,
                               .cache = given.cache,
                               .rewrites = given.rewrites ? given.rewrites : std::make_shared<RewriteLog>()};
  Model::compile(ModelSource::of_module(module), options);
  std::set<std::string> nodes;
  for (const Firing& firing : options.rewrites->firings()) {
    if (firing.rewrite == rewrite) nodes.insert(firing.node);
  }
  return nodes;
}

}  // namespace

UserPass planted_fault(const std::string& rewrite) {
  if (!rewrite_names().contains(rewrite))
    bad_option("there is no rewrite \"" + rewrite + '"', "use a name from isomorph.testing.rewrite_names()");
  return {"planted-fault", [rewrite](const Term& module, const CompileOptions& options) {
            const std::set<std::string> nodes = nodes_where_it_fires(rewrite, module, options);
            return map_functions(module, [&](const Term& function) { return Spoiler(nodes).rebuild(function); });
          }};
}

}  // namespace isomorph
