#include "ir/text/formula.h"

#include <unordered_map>

#include "expr/analysis.h"
#include "expr/print.h"

namespace isomorph {
namespace {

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
