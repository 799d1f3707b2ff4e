#include <algorithm>
#include <unordered_map>

#include "expr/analysis.h"
#include "expr/print.h"
#include "ir/text/spelling.h"

namespace isomorph {
namespace {

/// A bare number takes the type of an operand beside it. Where there is none to take, it says its own.
void spell_out_types(std::vector<Expr>& operands) {
  for (Expr& operand : operands) {
    const DType dtype = operand.dtype();
    const auto shows_type = [&](const Expr& other) { return other.dtype() == dtype && other.op() != Op::constant; };
    const bool is_plain = dtype == DType::index || dtype == DType::boolean || dtype == DType::f64;
    if (is_plain || std::ranges::any_of(operands, shows_type)) continue;
    operand = variable(std::string(name_of(dtype)) + "(" + to_string(operand) + ")", dtype);
  }
}

struct Abbreviator {
  struct Part {
    Expr shown;
    int size = 1;
    int uses = 0;
  };

  const Part& abbreviate(const Expr& expr) {
    constexpr int large = 16;
    constexpr int too_large = 100;  // The parser limits how deep a formula may nest.
    Part& part = parts[expr.node()];
    if (part.shown.defined()) return part;
    std::vector<Expr> operands;
    for (const Expr& operand : expr.operands()) {
      operands.push_back(abbreviate(operand).shown);
      part.size += parts[operand.node()].size;
    }
    spell_out_types(operands);
    part.shown = expr.is_symbol() ? named(expr) : rebuild(expr, std::move(operands));
    if (part.size > (part.uses > 1 ? large : too_large)) {
      const std::string name = new_name();
      definitions += name + "=" + to_full_string(part.shown) + ", ";
      part = {expr.dtype() == DType::index ? symbol(name, expr.bounds()) : variable(name, expr.dtype())};
    }
    return part;
  }

  const std::function<Expr(const Expr&)>& named;
  const std::function<std::string()>& new_name;
  std::unordered_map<const ExprNode*, Part> parts;
  std::string definitions;
};

}  // namespace

std::string spell_formula(const Expr& formula, const std::function<Expr(const Expr&)>& named,
                          const std::function<std::string()>& new_name) {
  Abbreviator abbreviator{named, new_name};
  visit_nodes(formula, [&](const Expr& node) {
    for (const Expr& operand : node.operands()) ++abbreviator.parts[operand.node()].uses;
    return true;
  });
  const std::string text = to_full_string(abbreviator.abbreviate(formula).shown);
  return abbreviator.definitions.empty() ? text : "with(" + abbreviator.definitions + text + ")";
}

}  // namespace isomorph
