#include "optimise/thresholds.h"

#include <algorithm>

#include "language/blocks.h"
#include "ops/primitives/elementwise.h"

namespace isomorph {

bool is_threshold(const Call& call, const Type& result) {
  const OpDef* op = call.op();
  if (op == nullptr || !op->element) return false;
  if (call.args.empty() || !is_float(Value(call.args[0]).dtype())) return false;
  // A test for NaN.
  if (op == elementwise_op(Op::equal) && call.args[0] == call.args[1]) return false;
  static const std::array steps{elementwise_op(Op::floor), elementwise_op(Op::ceil), elementwise_op(Op::round),
                                elementwise_op(Op::trunc), elementwise_op(Op::remainder)};
  return std::ranges::count(steps, op) > 0 || as_tensor(result) == nullptr || !is_float(as_tensor(result)->dtype);
}

std::unordered_set<Term> variables_before_thresholds(const Term& module) {
  TermMap<const Call*> producers;
  std::vector<Term> pending;
  for_each_block(module, [&](const Let& block) {
    for (const Binding& binding : block.bindings) {
      const auto* call = binding.value.as<Call>();
      const OpDef* op = call != nullptr ? call->op() : nullptr;
      if (op == nullptr || !op->element || op->access == Access::window) continue;
      producers[binding.var] = call;
      if (is_threshold(*call, binding.var.as<Var>()->type))
        pending.insert(pending.end(), call->args.begin(), call->args.end());
    }
  });
  std::unordered_set<Term> found;
  while (!pending.empty()) {
    const Term var = std::move(pending.back());
    pending.pop_back();
    const auto producer = producers.find(var);
    if (!found.insert(var).second || producer == producers.end()) continue;
    pending.insert(pending.end(), producer->second->args.begin(), producer->second->args.end());
  }
  return found;
}

}  // namespace isomorph
