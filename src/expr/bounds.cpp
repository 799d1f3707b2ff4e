#include <algorithm>

#include "expr/node.h"

namespace isomorph {
namespace {

constexpr std::int64_t infinity = Interval::infinity;

bool is_infinite(std::int64_t value) { return value >= infinity || value <= -infinity; }

/// `open` is the infinity on the side of the bound that is being computed.
std::int64_t add_bounds(std::int64_t a, std::int64_t b, std::int64_t open) {
  std::int64_t sum = 0;
  if (a == open || b == open || __builtin_add_overflow(a, b, &sum)) return open;
  return std::max(sum, -infinity);
}

std::int64_t multiply_bounds(std::int64_t a, std::int64_t b) {
  if (a == 0 || b == 0) return 0;
  std::int64_t product = 0;
  if (is_infinite(a) || is_infinite(b) || __builtin_mul_overflow(a, b, &product)) {
    return (a < 0) == (b < 0) ? infinity : -infinity;
  }
  return std::max(product, -infinity);
}

Interval multiply(Interval a, Interval b) {
  const auto [low, high] = std::minmax({multiply_bounds(a.low, b.low), multiply_bounds(a.low, b.high),
                                        multiply_bounds(a.high, b.low), multiply_bounds(a.high, b.high)});
  return {low, high};
}

Interval divide(Interval a, Interval b) {
  if (b.low > 0 && b.low == b.high) {
    const auto scaled = [&](std::int64_t bound) { return is_infinite(bound) ? bound : floor_divide(bound, b.low); };
    return {scaled(a.low), scaled(a.high)};
  }
  if (b.low < 0) return {};
  return {std::min<std::int64_t>(a.low, 0), std::max<std::int64_t>(a.high, 0)};
}

Interval range_of(DType dtype) {
  const int bits = bits_of(dtype);
  if (is_float(dtype) || bits >= 64) return {};
  if (is_signed(dtype)) return {-(std::int64_t{1} << (bits - 1)), (std::int64_t{1} << (bits - 1)) - 1};
  return {0, (std::int64_t{1} << bits) - 1};
}

}  // namespace

std::int64_t floor_divide(std::int64_t a, std::int64_t b) {
  if (b == 0) return 0;
  if (b == -1) return static_cast<std::int64_t>(-static_cast<std::uint64_t>(a));
  return (a / b) - static_cast<std::int64_t>(a % b != 0 && (a < 0) != (b < 0));
}

Interval bounds_of(const ExprNode& node) {
  if (node.dtype != DType::index) return {};
  const auto of = [&](std::size_t position) { return node.operands[position].bounds(); };
  switch (node.op) {
    case Op::constant: return {std::max(node.payload, -infinity), std::max(node.payload, -infinity)};
    case Op::add: return {add_bounds(of(0).low, of(1).low, -infinity), add_bounds(of(0).high, of(1).high, infinity)};
    case Op::multiply: return multiply(of(0), of(1));
    case Op::divide: return divide(of(0), of(1));
    case Op::min: return {std::min(of(0).low, of(1).low), std::min(of(0).high, of(1).high)};
    case Op::max: return {std::max(of(0).low, of(1).low), std::max(of(0).high, of(1).high)};
    case Op::select:
    case Op::when: return {std::min(of(1).low, of(2).low), std::max(of(1).high, of(2).high)};
    case Op::cast: return range_of(node.operands[0].dtype());
    default: return {};
  }
}

}  // namespace isomorph
