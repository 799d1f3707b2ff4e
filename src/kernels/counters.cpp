#include "kernels/counters.h"

#include <algorithm>
#include <array>

#include "expr/analysis.h"

namespace isomorph {
namespace {

void merge_axes(Assignment& nest) {
  const std::array exprs{&nest.offset, &nest.value};
  for (std::size_t i = nest.counters.size(); i-- > 1;) {
    const Expr merged = merge_counters(nest.counters[i - 1], nest.counters[i], exprs);
    if (!merged.defined()) continue;
    nest.counters[i - 1] = merged;
    nest.counters.erase(nest.counters.begin() + static_cast<std::ptrdiff_t>(i));
  }
}

/// The largest size by which `value` divides `axis` evenly, if any. One that divides `free_divisors` does not count.
Expr divisor_of(const Expr& value, const Expr& axis, int free_divisors) {
  Expr largest;
  visit_nodes(value, [&](const Expr& node) {
    if (node.op() == Op::divide && node.operand(0).same_as(axis) && node.operand(1).is_static()) {
      const Expr& divisor = node.operand(1);
      if (!(free_divisors % divisor).is(0) && (axis.extent() % divisor).is(0) &&
          (!largest.defined() || estimate(divisor) > estimate(largest)))
        largest = divisor;
    }
    return !node.is_static();
  });
  return largest;
}

/// A counter that is divided costs each lane a division and a load of its own. As two counters it needs neither.
bool split_axes(Assignment& nest, int lanes) {
  constexpr std::size_t most_counters = 16;
  const std::size_t before = nest.counters.size();
  for (std::size_t i = 0; i < nest.counters.size() && nest.counters.size() < most_counters;) {
    const Expr axis = nest.counters[i];
    // Runs that share a vector evenly are a shuffle.
    const Expr run = divisor_of(nest.value, axis, i + 1 == nest.counters.size() ? lanes / 2 : 1);
    if (!run.defined() || run.same_as(axis.extent())) {
      ++i;
      continue;
    }
    const Expr outer = counter("run", axis.extent() / run);
    const Expr inner = counter("step", run);
    for (Expr* formula : {&nest.offset, &nest.value}) *formula = substitute(*formula, {{axis, outer * run + inner}});
    nest.counters[i] = inner;
    nest.counters.insert(nest.counters.begin() + static_cast<std::ptrdiff_t>(i), outer);
  }
  return nest.counters.size() > before;
}

/// For a fold whose inner ones are already so.
Expr following_memory(const Expr& outer) {
  if (outer.op() != Op::fold) return outer;
  const Expr& inner = outer.operand(1);
  if (inner.op() != Op::fold || inner.payload() != outer.payload() || !inner.operand(0).extent().is_static())
    return outer;
  const auto combiner = static_cast<Combiner>(outer.payload());
  Expr slow = outer.operand(0);
  Expr fast = inner.operand(0);
  Expr body = inner.operand(1);
  const double stride = stride_along(body, slow);
  const bool swaps = stride > 0 && stride < stride_along(body, fast);
  if (swaps) std::swap(slow, fast);
  const Expr merged = merge_counters(slow, fast, std::array{&body});
  if (merged.defined()) return following_memory(fold(combiner, merged, body));
  if (!swaps) return outer;
  const Expr sunk = following_memory(fold(combiner, fast, body));
  // What has sunk may have merged with the folds inside, and so have come to fit the one outside.
  Expr rest = sunk.operand(1);
  const Expr whole = merge_counters(slow, sunk.operand(0), std::array{&rest});
  return whole.defined() ? fold(combiner, whole, rest) : fold(combiner, slow, sunk);
}

}  // namespace

Assignment with_plain_counters(Assignment assignment, int lanes) {
  std::erase_if(assignment.counters, [](const Expr& axis) { return axis.op() != Op::variable; });
  merge_axes(assignment);
  if (split_axes(assignment, lanes)) merge_axes(assignment);
  return assignment;
}

Assignment with_ordered_folds(Assignment assignment) {
  assignment.value = map_nodes(assignment.value, following_memory);
  return assignment;
}

Index turning_points(const Expr& value, const Expr& axis, std::size_t most) {
  Index points;
  bool are_ordered = true;
  visit_nodes(value, [&](const Expr& node) {
    if (!mentions(node, axis)) return false;
    if (node.op() != Op::less_equal || node.operand(0).dtype() != DType::index) return true;
    const Expr margin = node.operand(1) - node.operand(0);
    const Expr point = (margin - axis).is_static() ? axis - margin : margin + axis + 1;
    if (!point.is_static() || !provably(0 <= point && point <= axis.extent())) return true;
    const auto next = std::ranges::find_if(
        points, [&](const Expr& other) { return other.same_as(point) || !provably(other <= point); });
    if (next != points.end() && next->same_as(point)) return true;
    are_ordered = are_ordered && (next == points.end() || provably(point <= *next));
    points.insert(next, point);
    return true;
  });
  return are_ordered && points.size() <= most ? points : Index();
}

}  // namespace isomorph
