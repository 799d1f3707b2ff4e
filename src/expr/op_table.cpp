#include "expr/op_table.h"

#include <algorithm>
#include <array>

namespace isomorph {
namespace {

using enum OpProperties::Kind;
using enum OpProperties::Domain;

constexpr auto table = std::to_array<OpProperties>({
    {Op::constant, "constant", 0, any, structure},
    {Op::variable, "variable", 0, any, structure},
    {Op::load, "load", 1, any, structure},
    {Op::select, "select", 3, any},
    {Op::when, "when", 3, any, structure},
    {Op::require, "require", 2, any, structure},
    {Op::fold, "fold", 2, any, structure},
    {Op::cast, "cast", 1, any, structure},
    {Op::bitcast, "bitcast", 1, any, structure},
    {Op::add, "add", 2, numbers},
    {Op::subtract, "subtract", 2, numbers},
    {Op::multiply, "multiply", 2, numbers},
    {Op::divide, "divide", 2, numbers},
    {Op::remainder, "remainder", 2, numbers},
    {Op::min, "min", 2, ordered},
    {Op::max, "max", 2, ordered},
    {Op::fma, "fma", 3, numbers},
    {Op::negate, "negate", 1, numbers},
    {Op::abs, "abs", 1, numbers},
    {Op::equal, "equal", 2, any, comparison},
    {Op::less, "less", 2, numbers, comparison},
    {Op::less_equal, "less_equal", 2, numbers, comparison},
    {Op::bit_and, "bit_and", 2, bits},
    {Op::bit_or, "bit_or", 2, bits},
    {Op::bit_xor, "bit_xor", 2, bits},
    {Op::bit_not, "bit_not", 1, bits},
    {Op::shift_left, "shift_left", 2, integers},
    {Op::shift_right, "shift_right", 2, integers},
    {Op::floor, "floor", 1, floats},
    {Op::ceil, "ceil", 1, floats},
    {Op::round, "round", 1, floats},
    {Op::trunc, "trunc", 1, floats},
    {Op::sqrt, "sqrt", 1, floats},
    {Op::fraction, "fraction", 1, floats},
    {Op::scale, "scale", 2, floats},
    {Op::pow, "pow", 2, floats, function},
    {Op::exp, "exp", 1, floats, function},
    {Op::expm1, "expm1", 1, floats, function},
    {Op::log, "log", 1, floats, function},
    {Op::log1p, "log1p", 1, floats, function},
    {Op::erf, "erf", 1, floats, function},
    {Op::sigmoid, "sigmoid", 1, floats, function},
    {Op::sin, "sin", 1, floats, function},
    {Op::cos, "cos", 1, floats, function},
    {Op::tan, "tan", 1, floats, function},
    {Op::asin, "asin", 1, floats, function},
    {Op::acos, "acos", 1, floats, function},
    {Op::atan, "atan", 1, floats, function},
    {Op::sinh, "sinh", 1, floats, function},
    {Op::cosh, "cosh", 1, floats, function},
    {Op::tanh, "tanh", 1, floats, function},
    {Op::asinh, "asinh", 1, floats, function},
    {Op::acosh, "acosh", 1, floats, function},
    {Op::atanh, "atanh", 1, floats, function},
});
static_assert(std::ranges::is_sorted(table, {}, &OpProperties::op) &&
              table.size() == static_cast<std::size_t>(Op::atanh) + 1);

}  // namespace

std::span<const OpProperties> op_table() { return table; }
std::string_view name_of(Op op) { return properties_of(op).name; }

std::optional<Op> op_named(std::string_view name) {
  const auto found = std::ranges::find(table, name, &OpProperties::name);
  return found != table.end() ? std::optional(found->op) : std::nullopt;
}

bool accepts(Op op, DType operand) {
  switch (properties_of(op).domain) {
    case any: break;
    case ordered: return operand != DType::string;
    case numbers: return is_integer(operand) || is_float(operand);
    case bits: return is_integer(operand) || operand == DType::boolean;
    case integers: return is_integer(operand);
    case floats: return is_float(operand);
  }
  return true;
}

}  // namespace isomorph
