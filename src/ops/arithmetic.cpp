#include "ops/arithmetic.h"

#include "ir/node_list.h"
#include "ops/primitives/chosen_blocks.h"
#include "ops/primitives/contraction.h"

namespace isomorph {

Expr flops_of(const OpDef* op, const Shape& left, const Shape& right, const Shape& result) {
  const Expr depth = op == op_of<Conv>() ? product(std::span(right).subspan(1)) : left.back();
  return product(result) * (multiplies_blocks(op) ? depth * right[1] : depth) * 2;
}

Arithmetic count_arithmetic(const Term& module) {
  Arithmetic total;
  for (const Binding& binding : module.as<Module>()->functions.at("main").as<Function>()->body.as<Let>()->bindings) {
    const auto* call = binding.value.as<Call>();
    const OpDef* op = call != nullptr ? call->op() : nullptr;
    if (is<If, Loop, Match, Call>(binding.value) && op == nullptr) total.complete = false;
    if (op != op_of<Conv>() && op != op_of<MatMul>() && !multiplies_blocks(op)) continue;
    const auto flops =
        flops_of(op, Value(call->args[0]).shape(), Value(call->args[1]).shape(), Value(binding.var).shape())
            .as_integer();
    total.flops += static_cast<double>(flops.value_or(0));
    total.complete &= flops.has_value();
  }
  return total;
}

}  // namespace isomorph
