#include "runtime/scalar_program.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "runtime/tensor.h"
#include "support/integers.h"
#include "support/narrow_float.h"

namespace isomorph::vm {
namespace {

using Limits = std::numeric_limits<std::int64_t>;

double real(std::int64_t value) { return std::bit_cast<double>(value); }
std::int64_t held(DType dtype, double value) { return std::bit_cast<std::int64_t>(round_to(dtype, value)); }

std::int64_t convert(DType from, DType to, std::int64_t value) {
  if (to == DType::boolean) return (is_float(from) ? real(value) != 0 : value != 0) ? 1 : 0;
  if (!is_float(from)) return is_float(to) ? held(to, static_cast<double>(value)) : wrap_to(to, value);
  if (is_float(to)) return held(to, real(value));
  const std::int64_t high = Limits::max() >> std::max(0, (is_signed(to) ? 64 : 63) - bits_of(to));
  return std::clamp(saturate_to_integer(real(value)), is_signed(to) ? -high - 1 : 0, high);
}

std::int64_t apply_real(ScalarOp op, DType dtype, double a, double b) {
  switch (op) {
    case ScalarOp::add: return held(dtype, a + b);
    case ScalarOp::subtract: return held(dtype, a - b);
    case ScalarOp::multiply: return held(dtype, a * b);
    case ScalarOp::divide: return held(dtype, a / b);
    case ScalarOp::remainder: return held(dtype, std::fmod(a, b));
    case ScalarOp::min: return held(dtype, b < a || std::isnan(b) ? b : a);
    case ScalarOp::max: return held(dtype, b > a || std::isnan(b) ? b : a);
    case ScalarOp::negate: return held(dtype, -a);
    case ScalarOp::abs: return held(dtype, std::abs(a));
    case ScalarOp::floor: return held(dtype, std::floor(a));
    case ScalarOp::ceil: return held(dtype, std::ceil(a));
    case ScalarOp::round: return held(dtype, std::nearbyint(a));
    case ScalarOp::trunc: return held(dtype, std::trunc(a));
    case ScalarOp::sqrt: return held(dtype, std::sqrt(a));
    case ScalarOp::equal: return a == b ? 1 : 0;
    case ScalarOp::less: return a < b ? 1 : 0;
    case ScalarOp::less_equal: return a <= b ? 1 : 0;
    default: return std::bit_cast<std::uint32_t>(static_cast<float>(a));
  }
}

std::int64_t apply_integer(ScalarOp op, DType dtype, std::int64_t a, std::int64_t b) {
  __extension__ using Wide = __int128;
  const bool is_index = dtype == DType::index;
  const auto fit = [&](Wide exact) {
    return is_index ? static_cast<std::int64_t>(std::clamp<Wide>(exact, Limits::min(), Limits::max()))
                    : wrap_to(dtype, static_cast<std::uint64_t>(exact));
  };
  switch (op) {
    case ScalarOp::add: return fit(Wide{a} + b);
    case ScalarOp::subtract: return fit(Wide{a} - b);
    case ScalarOp::multiply: return fit(Wide{a} * b);
    case ScalarOp::divide:
      if (b == 0 || b == -1) return fit(Wide{a} * b);
      return a / b - (is_index && a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
    case ScalarOp::remainder: return b == 0 || b == -1 ? 0 : a % b;
    case ScalarOp::min: return std::min(a, b);
    case ScalarOp::max: return std::max(a, b);
    case ScalarOp::negate: return fit(-Wide{a});
    case ScalarOp::abs: return a < 0 ? fit(-Wide{a}) : a;
    case ScalarOp::equal: return a == b ? 1 : 0;
    case ScalarOp::less: return a < b ? 1 : 0;
    case ScalarOp::less_equal: return a <= b ? 1 : 0;
    case ScalarOp::bit_and: return a & b;
    case ScalarOp::bit_or: return a | b;
    case ScalarOp::bit_xor: return a ^ b;
    default: return wrap_to(dtype, ~a);
  }
}

std::string formula(const ScalarProgram& program, std::int64_t position, int depth) {
  // One for each operation from f32_bits on.
  static constexpr std::array patterns{"bits({})",  "({} ? {} : {})", "({} + {})",   "({} - {})",   "{} * {}",
                                       "({} / {})", "({} % {})",      "min({}, {})", "max({}, {})", "-{}",
                                       "abs({})",   "{} == {}",       "{} < {}",     "{} <= {}",    "({} & {})",
                                       "({} | {})", "({} ^ {})",      "not({})",     "floor({})",   "ceil({})",
                                       "round({})", "trunc({})",      "sqrt({})"};
  const ScalarStep& step = program[position];
  if (step.op == ScalarOp::symbol) return fmt::format("s{}", step.a);
  if (step.op == ScalarOp::constant)
    return is_float(step.dtype) ? fmt::format("{}", real(step.a)) : std::to_string(step.a);
  if (depth == 0) return "...";
  const auto operand = [&](std::int64_t number) { return formula(program, number, depth - 1); };
  if (step.op == ScalarOp::cast) return fmt::format("{}({})", name_of(step.dtype), operand(step.a));
  const char* pattern = patterns.at(static_cast<int>(step.op) - static_cast<int>(ScalarOp::f32_bits));
  return fmt::format(fmt::runtime(pattern), operand(step.a), operand(step.b), operand(step.c));
}

}  // namespace

void evaluate(const ScalarProgram& program, const std::int64_t* sizes, std::vector<std::int64_t>& values) {
  values.resize(program.size());
  const auto result_of = [&](const ScalarStep& step) {
    switch (step.op) {
      case ScalarOp::constant: return step.a;
      case ScalarOp::symbol: return sizes[step.a];
      case ScalarOp::cast: return convert(static_cast<DType>(step.b), step.dtype, values[step.a]);
      case ScalarOp::select: return values[values[step.a] != 0 ? step.b : step.c];
      default:
        return is_float(step.dtype) ? apply_real(step.op, step.dtype, real(values[step.a]), real(values[step.b]))
                                    : apply_integer(step.op, step.dtype, values[step.a], values[step.b]);
    }
  };
  std::ranges::transform(program, values.begin(), result_of);
}

std::string to_string(const ScalarProgram& program, std::int64_t step) { return formula(program, step, 5); }

}  // namespace isomorph::vm
