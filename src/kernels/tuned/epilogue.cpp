#include <unordered_map>

#include "expr/analysis.h"
#include "kernels/maths/functions.h"
#include "kernels/tuned/contraction.h"

namespace isomorph {

Expr shorten_epilogue(const Expr& value, const Machine& machine) {
  std::unordered_map<const ExprNode*, Expr> sigmoids;
  return map_nodes(value, [&](const Expr& node) -> Expr {
    if (node.dtype() != DType::f32) return node;
    if (node.op() == Op::sigmoid) {
      // Machines this wide split and scale a float in one instruction each.
      const Expr& x = node.operand(0);
      const Expr quotient = machine.lanes >= 16 ? maths::sigmoid(x) : maths::sigmoid_without_scale(x);
      sigmoids.emplace(quotient.node(), quotient);
      return quotient;
    }
    for (std::size_t side = 0; side < 2 && node.op() == Op::multiply; ++side) {
      if (sigmoids.contains(node.operand(side).node())) return node.operand(1 - side) / node.operand(side).operand(1);
    }
    return node;
  });
}

}  // namespace isomorph
