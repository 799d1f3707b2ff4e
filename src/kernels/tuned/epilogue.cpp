#include "kernels/tuned/epilogue.h"

#include <numbers>
#include <unordered_map>

#include "expr/analysis.h"
#include "kernels/maths/basics.h"

namespace isomorph {
namespace {

/// 1 + exp(-x), to within two units in the last place.
Expr one_plus_exp_of_minus(const Expr& x, const Machine& machine) {
  const Expr doublings = x * -std::numbers::log2e;
  // Machines this wide split and scale a float in one instruction each.
  if (machine.lanes >= 16) return maths::exp2_single(doublings) + 1;
  // Adding `shifter` leaves the nearest integer, plus the exponent's bias, in the low bits. The ends give 0 and
  // infinity.
  constexpr double shifter = 0x1.8p23 + 127;
  const Expr bounded = clamp(doublings, -127, 128);
  const Expr shifted = bounded + shifter;
  const Expr mantissa = maths::polynomial(bounded - (shifted - shifter),
                                          {1, 0.693146978, 0.240222421, 0.0555073375, 0.00967151286, 0.00132647271});
  return fma(mantissa, bitcast(DType::f32, bitcast(DType::u32, shifted) << 23), 1);
}

}  // namespace

Expr shorten_epilogue(const Expr& value, const Machine& machine) {
  std::unordered_map<const ExprNode*, Expr> sigmoids;
  return map_nodes(value, [&](const Expr& node) -> Expr {
    if (node.dtype() != DType::f32) return node;
    if (node.op() == Op::sigmoid) {
      const Expr quotient = 1 / one_plus_exp_of_minus(node.operand(0), machine);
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
