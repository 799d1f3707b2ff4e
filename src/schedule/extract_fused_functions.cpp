#include <unordered_set>

#include "ir/structural.h"
#include "ir/traverse.h"
#include "language/blocks.h"
#include "language/passes.h"
#include "optimise/passes.h"
#include "schedule/fusion.h"

namespace isomorph {
namespace {

/// Makes the function bind its symbols. One that stands alone in no parameter's shape gets a parameter of its own.
Term closed(Function function) {
  function.symbols = free_variables(function).symbols;
  std::vector<Expr> unread = function.symbols;
  for (const Term& param : function.params) {
    for (const Expr& size : as_tensor(param.as<Var>()->type)->shape)
      std::erase_if(unread, [&](const Expr& symbol) { return symbol.same_as(size); });
  }
  for (const Expr& symbol : unread) function.params.emplace_back(Var{symbol.name(), IndexType{symbol}});
  return function;
}

/// Weights are parameters, as they are of kernels; only scalars stay in the body.
Term group_function(const Region& region, const std::vector<FusedCall>& calls, std::size_t root) {
  Function function{.result_type = calls[root].type, .attrs = {{"Primitive", {std::int64_t{1}}}}};
  std::unordered_map<Term, Term> inside;
  for (const std::size_t member : group_of(calls, root)) {
    Call call = *calls[member].call;
    for (Term& arg : call.args) {
      const Value operand(arg);
      if (operand.constant() != nullptr && operand.rank() == 0) continue;
      Term& known = inside[arg];
      if (!known)
        known = function.params.emplace_back(Var{"p" + std::to_string(function.params.size()), operand.tensor_type()});
      arg = known;
    }
    function.body = inside[region.bindings[member].var] = std::move(call);
  }
  return closed(std::move(function));
}

}  // namespace

std::map<std::uint64_t, Term> extract_fused_functions(const Term& module) {
  const Term simplified =
      simplify_graph(merge_common_subexpressions(fold_constants(inline_composites(normalize(module)))));
  std::unordered_set<StructuralKey> seen;
  std::map<std::uint64_t, Term> functions;
  const auto add = [&](const Term& function) {
    const auto [key, is_new] = seen.emplace(function);
    for (std::uint64_t place = key->hash(); is_new && !functions.try_emplace(place, function).second;) ++place;
  };
  for (const auto& [name, function] : as_module(simplified).functions) {
    for (const Let* block : blocks_in(function)) {
      for (const Stage& stage : cut_into_stages(*block, {})) {
        const std::vector<FusedCall> calls = fuse(stage.region, /*optimises=*/true);
        for (std::size_t root = 0; root < calls.size(); ++root) {
          if (calls[root].is_stored) add(group_function(stage.region, calls, root));
        }
      }
    }
  }
  return functions;
}

}  // namespace isomorph
