#include "verify/arithmetic.h"

#include "ir/node_list.h"
#include "ops/primitives/contraction.h"
#include "optimise/passes.h"

namespace isomorph {

Arithmetic count_arithmetic(const Term& module) {
  const Term inlined = inline_composites(module);
  Arithmetic total;
  for (const Binding& binding : inlined.as<Module>()->functions.at("main").as<Function>()->body.as<Let>()->bindings) {
    if (is<If, Loop>(binding.value)) total.complete = false;
    const auto* call = binding.value.as<Call>();
    if (call == nullptr || (call->op() != op_of<Conv>() && call->op() != op_of<MatMul>())) continue;
    const Shape weights = Value(call->args[1]).shape();
    const Expr terms = call->op() == op_of<Conv>() ? product(std::span(weights).subspan(1)) : weights.end()[-2];
    const auto products = (product(Value(binding.var).shape()) * terms).as_integer();
    total.flops += 2 * static_cast<double>(products.value_or(0));
    total.complete &= products.has_value();
  }
  return total;
}

}  // namespace isomorph
