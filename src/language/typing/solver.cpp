#include "language/typing/solver.h"

#include <fmt/core.h>

#include <algorithm>

#include "ir/dimensions.h"
#include "ir/node_list.h"
#include "ir/text.h"
#include "ir/traverse.h"
#include "language/blocks.h"
#include "support/limits.h"

namespace isomorph {
namespace {

Expr substitute_size(const Expr& size, const Substitution& sizes) {
  if (size.as_integer()) return size;
  Substitution relevant;
  for (const auto& entry : sizes) {
    if (!mentions(size, entry.first)) continue;
    if (!entry.second.defined()) return {};
    relevant.push_back(entry);
  }
  return substitute(size, relevant);
}

/// `b` in terms of the type parameters and symbols of `a`.
Type with_binders_of(const FuncType& a, const Type& b) {
  std::unordered_map<Term, Type> types;
  Substitution sizes;
  for (std::size_t i = 0; i < a.type_params.size(); ++i)
    types.emplace(b.as<FuncType>()->type_params[i], a.type_params[i]);
  for (std::size_t i = 0; i < a.symbols.size(); ++i) sizes.emplace_back(b.as<FuncType>()->symbols[i], a.symbols[i]);
  return substitute(b, types, sizes);
}

}  // namespace

void ill_typed(std::string cause, std::string remedy) {
  fail({.code = ErrorCode::type_mismatch, .cause = std::move(cause), .remedy = std::move(remedy)});
}

Type name_unknown_sizes(const Type& type, std::vector<Expr>& symbols) {
  return map_readable_dimensions(
      type, [&](const Expr& size) { return size.defined() ? size : symbols.emplace_back(symbol("size")); });
}

bool has_unknown_size(const Type& type) {
  std::vector<Expr> unknown;
  name_unknown_sizes(type, unknown);
  return !unknown.empty();
}

Type substitute(const Type& type, const std::unordered_map<Term, Type>& types, const Substitution& sizes) {
  if (types.empty() && sizes.empty()) return type;
  const auto replace = [&](const Expr& size) { return substitute_size(size, sizes); };
  return map_terms(type, [&](const Type& part) -> Type {
    if (const auto found = types.find(part); found != types.end()) return found->second;
    if (is<TensorType>(part)) return map_dimensions(part, replace);
    if (const auto* index = part.as<IndexType>()) {
      const Expr value = replace(index->value);
      return value.defined() ? Type(IndexType{value}) : Type(*as_tensor(part));
    }
    if (!is<FuncType>(part)) return part;
    FuncType function = *part.as<FuncType>();
    std::ranges::transform(function.symbols, function.symbols.begin(), replace);
    std::erase_if(function.symbols, [](const Expr& size) { return !size.defined() || !size.is_symbol(); });
    return function;
  });
}

void Solver::add(Step step) {
  const Type unknown = step(Urgency::wait);
  if (!unknown) return;
  sleepers_[unknown].push_back(waiting_.size());
  waiting_.push_back({std::move(step), place});
}

void Solver::run(std::size_t waiting, Urgency urgency) {
  Waiting& entry = waiting_[waiting];
  if (!entry.step) return;
  const Place before = std::exchange(place, entry.place);
  if (const Type unknown = entry.step(urgency)) {
    sleepers_[unknown].push_back(waiting);
  } else {
    entry.step = nullptr;
  }
  place = before;
}

void Solver::run_woken() {
  for (; !woken_.empty(); woken_.pop_front()) run(woken_.front(), Urgency::wait);
}

void Solver::finish() {
  run_woken();
  for (const Urgency urgency : {Urgency::assume, Urgency::insist}) {
    for (std::size_t waiting = 0; waiting < waiting_.size(); ++waiting) {
      run(waiting, urgency);
      run_woken();
    }
  }
  for (const Waiting& entry : waiting_) {
    if (!entry.step) continue;
    place = entry.place;
    ill_typed("nothing decides the type of an operand here",
              "annotate the parameters, and the results of recursive functions");
  }
  is_finished_ = true;
}

Type Solver::head(Type type) {
  Type last = type;
  while (is<IncompleteType>(last) && solutions_.contains(last)) last = solutions_.at(last);
  while (type != last) type = std::exchange(solutions_.at(type), last);
  return last;
}

Solver::Resolved Solver::resolve(const Type& type, int depth) {
  limits::type_depth.check(depth);
  const Type top = head(type);
  if (is<TensorType>(top)) return {top};
  if (is<IncompleteType>(top)) return is_finished_ ? Resolved{ObjectType{}} : Resolved{top, top};
  if (const auto found = complete_.find(top); found != complete_.end()) return found->second;
  Resolved whole;
  std::vector<Type> parts = children_of(top);
  for (Type& part : parts) {
    Resolved resolved = resolve(part, depth + 1);
    part = std::move(resolved.type);
    if (!whole.unknown) whole.unknown = std::move(resolved.unknown);
    whole.depth = std::max(whole.depth, resolved.depth + 1);
    whole.size += resolved.size;
    limits::type_parts.check(whole.size);
  }
  limits::type_depth.check(whole.depth);
  whole.type = with_children(top, parts);
  if (!whole.unknown) complete_.emplace(top, whole);
  return whole;
}

Type Solver::unknown_near_top(const Type& type) {
  const Type resolved = resolve(type);
  if (const auto* tuple = resolved.as<TupleType>(); tuple != nullptr && unknown_in(resolved)) {
    for (const Type& field : tuple->fields) {
      if (Type unknown = unknown_near_top(field)) return unknown;
    }
  }
  return is<IncompleteType>(resolved) ? resolved : Type();
}

void Solver::unify(const Type& actual, const Type& expected) {
  if (!try_unify(resolve(actual), resolve(expected))) mismatch(actual, expected);
}

bool Solver::try_unify(const Type& a, const Type& b) {
  const Type left = head(a);
  Type right = head(b);
  if (left == right) return true;
  if (is<IncompleteType>(left)) return solve(left, right);
  if (is<IncompleteType>(right)) return solve(right, left);
  if (left.node()->kind != right.node()->kind) return false;
  if (const auto* function = left.as<FuncType>()) {
    const FuncType& other = *right.as<FuncType>();
    if (function->params.size() != other.params.size() || function->type_params.size() != other.type_params.size() ||
        function->symbols.size() != other.symbols.size()) {
      return false;
    }
    right = with_binders_of(*function, resolve(right));
  }
  if (is<SequenceType>(left) && left.as<SequenceType>()->dtype != right.as<SequenceType>()->dtype) return false;
  const std::vector<Type> parts = children_of(left);
  if (parts.empty()) return same_type(left, right);
  return std::ranges::equal(parts, children_of(right), [&](const Type& x, const Type& y) { return try_unify(x, y); });
}

bool Solver::solve(const Type& unknown, const Type& type) {
  if (unknown_in(type)) {
    post_order_visit(resolve(type), [&](const Type& part) {
      if (part != unknown) return;
      ill_typed(fmt::format("a type would have to contain itself, as in {}", show(type)),
                "define a data type for a recursive structure");
    });
  }
  solutions_.emplace(unknown, type);
  if (const auto sleeping = sleepers_.extract(unknown)) {
    woken_.insert(woken_.end(), sleeping.mapped().begin(), sleeping.mapped().end());
  }
  return true;
}

void Solver::mismatch(const Type& actual, const Type& expected) {
  ill_typed(fmt::format("expected {}, but found {}", show(expected), show(actual)),
            "change the value or the annotation; a checked binding compares sizes at run time");
}

std::string Solver::show(const Type& type) { return print(resolve(type)); }

}  // namespace isomorph
