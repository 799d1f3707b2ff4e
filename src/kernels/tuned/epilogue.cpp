#include "kernels/tuned/epilogue.h"

#include <cmath>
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

bool has_safe_reciprocal(const Expr& divisor, const Constants& constants) {
  std::optional<double> value = divisor.as_real();
  if (divisor.op() == Op::load && divisor.operand(0).as_integer()) {
    if (const Tensor* tensor = constants.find(divisor.payload())) value = tensor->real_at(divisor.operand(0).payload());
  }
  return value && std::abs(*value) > 0x1p-100 && std::abs(*value) < 0x1p100;
}

}  // namespace

Expr shorten_epilogue(const Expr& value, const Machine& machine, const Constants& constants) {
  // Rounding to an integer would magnify a last bit that differs from the plain formula's.
  bool rounds = false;
  visit_nodes(value, [&](const Expr& node) {
    const bool takes_float = !node.operands().empty() && is_float(node.operand(0).dtype());
    rounds =
        rounds || (takes_float && ((node.op() >= Op::floor && node.op() <= Op::trunc) || is_integer(node.dtype())));
    return !rounds;
  });
  std::unordered_map<const ExprNode*, Expr> sigmoids;
  return map_nodes(value, [&](const Expr& node) -> Expr {
    if (node.dtype() != DType::f32) return node;
    if (node.op() == Op::sigmoid) {
      const Expr quotient = 1 / one_plus_exp_of_minus(node.operand(0), machine);
      sigmoids.emplace(quotient.node(), quotient);
      return quotient;
    }
    if (node.op() == Op::divide && !rounds && has_safe_reciprocal(node.operand(1), constants)) {
      return node.operand(0) * (1 / node.operand(1));
    }
    for (std::size_t side = 0; side < 2 && node.op() == Op::multiply; ++side) {
      if (sigmoids.contains(node.operand(side).node())) return node.operand(1 - side) / node.operand(side).operand(1);
    }
    return node;
  });
}

}  // namespace isomorph
