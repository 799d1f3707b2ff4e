#include <fmt/core.h>

#include "expr/analysis.h"
#include "expr/print.h"
#include "support/comma_list.h"

namespace isomorph {
namespace {

/// Shared nodes are spelled out at each use, so the text of a deep expression would grow exponentially.
constexpr int most_depth = 6;

std::string text_of(const Expr& expr, int depth);

std::string joined(std::span<const Expr> exprs, int depth) {
  return comma_list(exprs, [&](const Expr& expr) { return text_of(expr, depth); });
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

std::string as_operand(const Expr& expr, int depth) {
  return infix_of(expr.op()).empty() ? text_of(expr, depth) : "(" + text_of(expr, depth) + ")";
}

std::string polynomial_text(const Expr& expr, int depth) {
  std::string text;
  for (const auto& [coefficient, factors] : terms_of(expr)) {
    // The magnitude of the least integer is no integer of 64 bits, and would not parse.
    const bool subtracts = coefficient < 0 && coefficient != std::numeric_limits<std::int64_t>::min();
    std::string term = std::to_string(subtracts ? -coefficient : coefficient);
    if (term == "1" && !factors.empty()) term.clear();
    const bool alone = term.empty() && factors.size() == 1 && (coefficient > 0 || !text.empty());
    for (const Expr& factor : factors) {
      term += (term.empty() ? "" : " * ") + (alone ? text_of(factor, depth) : as_operand(factor, depth));
    }
    if (!text.empty()) text += subtracts ? " - " : " + ";
    text += text.empty() && subtracts ? "-" + term : term;
  }
  return text;
}

std::string text_of(const Expr& expr, int depth) {
  if (!expr.defined()) return "?";
  if (const auto real = expr.as_real()) return fmt::format("{:#}", *real);
  if (expr.op() == Op::constant) {
    if (expr.dtype() == DType::boolean) return expr.is(1) ? "true" : "false";
    return std::to_string(expr.payload());
  }
  if (expr.op() == Op::variable) return expr.name();
  if (depth-- == 0) return "...";
  if (expr.dtype() == DType::index && (expr.op() == Op::add || expr.op() == Op::multiply))
    return polynomial_text(expr, depth);
  if (const std::string_view infix = infix_of(expr.op()); !infix.empty()) {
    return fmt::format("{} {} {}", as_operand(expr.operand(0), depth), infix, as_operand(expr.operand(1), depth));
  }
  if (expr.op() == Op::load) return fmt::format("input{}[{}]", expr.payload(), text_of(expr.operand(0), depth));
  return fmt::format("{}({})", expr.op() == Op::cast ? name_of(expr.dtype()) : name_of(expr.op()),
                     joined(expr.operands(), depth));
}

}  // namespace

std::string to_string(const Expr& expr) { return text_of(expr, most_depth); }
std::string to_full_string(const Expr& expr) { return text_of(expr, std::numeric_limits<int>::max()); }
std::string to_string(std::span<const Expr> shape) { return "[" + joined(shape, most_depth) + "]"; }

}  // namespace isomorph
