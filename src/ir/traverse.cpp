#include "ir/traverse.h"

#include <algorithm>
#include <ranges>

#include "ir/node_list.h"
#include "ir/term_table.h"

namespace isomorph {
namespace {

/// Calls `visit` on each slot of `part`, a node's struct or one of its fields, that holds a child.
template <class Part, class Visit>
void for_each_slot(Part& part, Visit& visit) {
  using T = std::remove_const_t<Part>;
  if constexpr (std::is_same_v<T, Term>) {
    if (part) visit(part);
  } else if constexpr (OneOf<T, std::vector<Term>, std::vector<Binding>, std::vector<Clause>>) {
    for (auto& item : part) for_each_slot(item, visit);
  } else if constexpr (std::is_same_v<T, Module>) {
    for (auto& [name, function] : part.functions) for_each_slot(function, visit);
  } else if constexpr (std::is_same_v<T, Call>) {
    for_each_slot(part.callee, visit);
    for_each_slot(part.args, visit);
  } else if constexpr (std::is_same_v<T, Function>) {
    for_each_slot(part.params, visit);
    for_each_slot(part.body, visit);
  } else if constexpr (requires { T::kind_name; } && !OneOf<T, Var, Constructor>) {
    for_each_field(part, [&](auto& field) { for_each_slot(field, visit); });
  }
}

void map_attribute(Attr& attr, const std::function<Term(const Term&)>& transform) {
  const auto map_all = [&](Attr::List& items) {
    for (Attr& item : items) map_attribute(item, transform);
  };
  if (auto* list = std::get_if<Attr::List>(&attr.value)) return map_all(*list);
  auto* term = std::get_if<Term>(&attr.value);
  if (term == nullptr || !*term) return;
  if (is<Dict>(*term)) {
    Dict dict = *term->as<Dict>();
    map_all(dict.keys);
    map_all(dict.values);
    *term = std::move(dict);
  } else {
    *term = is<VarId>(*term) ? VarId{transform(term->as<VarId>()->var)} : transform(*term);
  }
}

}  // namespace

std::vector<Term> children_of(const Term& term) {
  std::vector<Term> children;
  const auto add = [&](const Term& child) { children.push_back(child); };
  if (term) visit_node(term, [&](const auto& node) { for_each_slot(node, add); });
  return children;
}

Term with_children(const Term& term, std::span<const Term> children) {
  const std::vector<Term> present = children_of(term);
  if (children.size() != present.size()) {
    fail({.code = ErrorCode::bad_input,
          .cause = "the node has " + std::to_string(present.size()) + " children, but got " +
                   std::to_string(children.size()),
          .remedy = "give one term for each child"});
  }
  if (std::ranges::equal(present, children)) return term;
  auto replace = [next = children.begin()](Term& slot) mutable { slot = *next++; };
  return visit_node(term, [&](auto node) {
    for_each_slot(node, replace);
    return Term(std::move(node));
  });
}

void post_order_visit(const Term& term, const std::function<void(const Term&)>& visit) {
  struct Step {
    Term term;
    bool entered = false;
  };
  TermSet seen;
  std::vector<Step> stack;
  if (term) stack.push_back({term});
  while (!stack.empty()) {
    const Step step = std::move(stack.back());
    stack.pop_back();
    if (step.entered) {
      visit(step.term);
    } else if (seen.insert(step.term).second) {
      stack.push_back({step.term, true});
      std::vector<Term> children = children_of(step.term);
      for (Term& child : std::views::reverse(children)) stack.push_back({std::move(child)});
    }
  }
}

Attrs map_attribute_terms(Attrs attrs, const std::function<Term(const Term&)>& transform) {
  for (auto& [name, attr] : attrs) map_attribute(attr, transform);
  return attrs;
}

Term map_terms(const Term& term, const std::function<Term(const Term&)>& transform) {
  TermMap<Term> results;
  post_order_visit(term, [&](const Term& node) {
    std::vector<Term> children = children_of(node);
    for (Term& child : children) child = results.at(child);
    results.emplace(node, transform(with_children(node, children)));
  });
  return results[term];
}

}  // namespace isomorph
