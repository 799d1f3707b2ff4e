#include <fmt/core.h>

#include <array>

#include "expr/analysis.h"

namespace isomorph {
namespace {

constexpr auto op_names = std::to_array<std::string_view>(
    {"constant",    "variable", "load",     "select",     "when",      "require", "fold",     "cast",    "bitcast",
     "add",         "subtract", "multiply", "divide",     "remainder", "min",     "max",      "fma",     "negate",
     "abs",         "equal",    "less",     "less_equal", "bit_and",   "bit_or",  "bit_xor",  "bit_not", "shift_left",
     "shift_right", "floor",    "ceil",     "round",      "trunc",     "sqrt",    "fraction", "scale",   "pow",
     "exp",         "expm1",    "log",      "log1p",      "erf",       "sigmoid", "sin",      "cos",     "tan",
     "asin",        "acos",     "atan",     "sinh",       "cosh",      "tanh",    "asinh",    "acosh",   "atanh"});
static_assert(op_names.size() == static_cast<std::size_t>(Op::atanh) + 1);

std::string joined(std::span<const Expr> exprs) {
  std::string text;
  for (const Expr& expr : exprs) text += (text.empty() ? "" : ", ") + to_string(expr);
  return text;
}

std::string_view infix_of(Op op) {
  switch (op) {
    case Op::add: return "+";
    case Op::subtract: return "-";
    case Op::multiply: return "*";
    case Op::divide: return "/";
    case Op::equal: return "==";
    case Op::less: return "<";
    case Op::less_equal: return "<=";
    default: return "";
  }
}

std::string as_operand(const Expr& expr) {
  return infix_of(expr.op()).empty() ? to_string(expr) : "(" + to_string(expr) + ")";
}

std::string polynomial_text(const Expr& expr) {
  std::string text;
  for (const auto& [coefficient, factors] : terms_of(expr)) {
    std::string term = std::to_string(coefficient).substr(coefficient < 0 ? 1 : 0);
    if (term == "1" && !factors.empty()) term.clear();
    const bool alone = term.empty() && factors.size() == 1 && (coefficient > 0 || !text.empty());
    for (const Expr& factor : factors) {
      term += (term.empty() ? "" : " * ") + (alone ? to_string(factor) : as_operand(factor));
    }
    if (!text.empty()) text += coefficient < 0 ? " - " : " + ";
    text += text.empty() && coefficient < 0 ? "-" + term : term;
  }
  return text;
}

}  // namespace

std::string_view name_of(Op op) { return op_names.at(static_cast<std::size_t>(op)); }

std::string to_string(const Expr& expr) {
  if (!expr.defined()) return "?";
  if (const auto real = expr.as_real()) return fmt::format("{:#}", *real);
  if (expr.op() == Op::constant) {
    if (expr.dtype() == DType::boolean) return expr.is(1) ? "true" : "false";
    return std::to_string(expr.payload());
  }
  if (expr.op() == Op::variable) return expr.name();
  if (expr.dtype() == DType::index && (expr.op() == Op::add || expr.op() == Op::multiply)) return polynomial_text(expr);
  if (const std::string_view infix = infix_of(expr.op()); !infix.empty()) {
    return fmt::format("{} {} {}", as_operand(expr.operand(0)), infix, as_operand(expr.operand(1)));
  }
  if (expr.op() == Op::load) return fmt::format("input{}[{}]", expr.payload(), to_string(expr.operand(0)));
  return fmt::format("{}({})", expr.op() == Op::cast ? name_of(expr.dtype()) : name_of(expr.op()),
                     joined(expr.operands()));
}

std::string to_string(std::span<const Expr> shape) { return "[" + joined(shape) + "]"; }

}  // namespace isomorph
