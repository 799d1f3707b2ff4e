#include "kernels/loop_nest.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "expr/analysis.h"
#include "expr/op_table.h"
#include "kernels/counters.h"
#include "kernels/vectoriser.h"
#include "support/error.h"

namespace isomorph {
namespace {

/// Up to this distance between lanes, a vector comes from whole loads and shuffles; beyond it, lane by lane.
constexpr double most_shuffled_stride = 4;

/// Whether `fold` is computed afresh in each trip of `outer`, which may be undefined.
bool is_repeated_by(const Expr& outer, const Expr& fold) { return outer.defined() && mentions(fold, outer.operand(0)); }

/// Calls `visit` on each node with the innermost fold around it, and how often the folds around it repeat it.
void visit_weighted(const Expr& value, const std::function<void(const Expr&, const Expr&, double)>& visit) {
  struct Pending {
    Expr node;
    Expr fold;
    double times;
  };
  std::unordered_set<const ExprNode*> seen;
  std::vector<Pending> pending{{value, {}, 1}};
  while (!pending.empty()) {
    Pending next = std::move(pending.back());
    pending.pop_back();
    if (next.node.is_static() || !seen.insert(next.node.node()).second) continue;
    visit(next.node, next.fold, next.times);
    if (next.node.op() == Op::fold) {
      const bool is_hoisted = next.fold.defined() && !is_repeated_by(next.fold, next.node);
      next.times = (is_hoisted ? 1 : next.times) * estimate(next.node.operand(0).extent());
      next.fold = next.node;
    }
    // A fold that the data may skip is a fallback, and seldom runs.
    constexpr double seldom = 1e-3;
    if (next.node.op() == Op::when && !next.fold.defined() && !next.node.operand(0).is_static()) next.times *= seldom;
    for (const Expr& operand : next.node.operands()) pending.push_back({operand, next.fold, next.times});
  }
}

int operations_at(const Expr& node) {
  constexpr int operations_per_function = 12;  // Such as exp, once it is expanded.
  if (node.dtype() == DType::index) return 0;
  return is_function(node.op()) ? operations_per_function : 1;
}

/// Of one fold, as a formula of the sizes.
Expr trips_of(const Expr& fold) {
  const Expr& extent = fold.operand(0).extent();
  if (extent.is_static()) return extent;
  const bool may_be_skipped = extent.op() == Op::select && (extent.operand(1).is(0) || extent.operand(2).is(0));
  return may_be_skipped ? 0 : std::llround(estimate(extent));
}

/// With each fold computed once for `row_size` elements.
double operations_in(const Expr& value, double row_size) {
  double count = 1;
  visit_weighted(value, [&](const Expr& node, const Expr& fold, double times) {
    count += (fold.defined() ? times / row_size : 1) * operations_at(node);
  });
  return count;
}

bool all_mention(const std::vector<Expr>& folds, const Expr& axis) {
  return std::ranges::all_of(folds, [&](const Expr& fold) { return mentions(fold, axis); });
}

/// The elements that share their folds.
double row_size_of(const Assignment& assignment) {
  const std::vector<Expr> folds = outermost_folds(assignment.value);
  double row_size = 1;
  for (const Expr& axis : assignment.counters) {
    if (axis.op() == Op::variable && !all_mention(folds, axis)) row_size *= estimate(axis.extent());
  }
  return row_size;
}

/// The estimate of a quotient of symbols is 1, which would rule out vectors whatever the real size.
double likely_length(const Expr& axis) {
  const auto most = static_cast<double>(axis.extent().bounds().high);
  return std::max(estimate(axis.extent()), std::min(most, 4.0));
}

/// Four times as many of those fill a register.
bool is_all_bytes(const Expr& value) {
  bool are_bytes = true;
  visit_nodes(value, [&](const Expr& node) {
    are_bytes = are_bytes && size_of(node.dtype()) == 1 && !is_float(node.dtype());
    // A table is looked up with one lane for each word.
    if (node.op() != Op::load) return are_bytes;
    are_bytes = are_bytes && node.operand(0).op() != Op::cast;
    return false;
  });
  return are_bytes;
}

class LoopNest {
 public:
  LoopNest(KernelBuilder& kernel, Assignment assignment)
      : kernel_(kernel),
        nest_(with_ordered_folds(with_plain_counters(std::move(assignment), kernel.machine().lanes))),
        row_size_(row_size_of(nest_)) {
    // Axes that a fold ignores (the row of a softmax) go inside, so that the fold is computed once for them.
    const std::vector<Expr> folds = outermost_folds(nest_.value);
    const auto rows = std::ranges::stable_partition(nest_.counters, std::bind_front(all_mention, folds));
    first_row_axis_ = nest_.counters.size() - rows.size();
    choose_vector_axis(!folds.empty());
    folds.empty() ? keep_gathered_lines() : keep_shared_strips(folds);
  }

  void emit_loops() {
    kernel_.scoped([&] { descend(0, nest_.offset, nest_.value); });
  }

  /// A task is one value of each outer axis and a run of values of the next.
  void emit_tasks() {
    constexpr double operations_per_task = 16384;
    if (first_row_axis_ == 0) {
      return kernel_.tasks(min(product(extents(nest_.counters.size())), 1),
                           [&](const Expr&, const Expr&) { emit_loops(); });
    }
    std::size_t split = first_row_axis_ - 1;
    double work = operations_in(nest_.value, row_size_) * row_size_;
    const auto keeps_vectors = [&] { return nest_.counters[split].same_as(vector_axis_); };
    while (split > 0 && work * estimate(nest_.counters[split].extent()) < operations_per_task) {
      work *= estimate(nest_.counters[split--].extent());
    }
    const Expr axis = nest_.counters[split];
    const int unit = keeps_vectors() ? lanes_ : 1;
    const auto run = static_cast<std::int64_t>(std::ceil(operations_per_task / std::max(1.0, work * unit)));
    Shape grid = extents(split);
    for (std::size_t i = 0; i < split; ++i) {
      if (nest_.counters[i].same_as(vector_axis_)) grid[i] = ceil_div(grid[i], lanes_);
    }
    grid.push_back(ceil_div(axis.extent(), run * unit));

    // An empty result has no tasks, however long its other axes are.
    const Shape all = extents(nest_.counters.size());
    const Expr is_filled = min(product(std::span(all).subspan(split + 1)), 1);
    kernel_.tasks(product(grid) * is_filled, [&](const Expr& task, const Expr&) {
      const Index position = split_position(kernel_, task, grid);
      for (std::size_t i = 0; i < split; ++i) share_.emplace_back(position[i], position[i] + 1);
      const Expr first = position.back() * run;
      share_.emplace_back(first, keeps_vectors() ? first + run : min(first + run, axis.extent()));
      emit_loops();
    });
  }

 private:
  using Range = std::pair<Expr, Expr>;

  Shape extents(std::size_t count) const {
    return unrolled(count, [&](int i) { return nest_.counters[i].extent(); });
  }

  void choose_vector_axis(bool has_folds) {
    vector_axis_ = best_vector_axis(nest_, kernel_.machine());
    if (!vector_axis_.defined()) return;
    const auto place =
        std::ranges::find_if(nest_.counters, [&](const Expr& axis) { return axis.same_as(vector_axis_); });
    lanes_ = kernel_.machine().lanes;
    if (!has_folds && is_all_bytes(nest_.value) && provably(vector_axis_.extent() >= 4 * lanes_) &&
        cost_along(nest_, vector_axis_, kernel_.machine()) < 1)
      lanes_ *= 4;
    // A fold's running total has a latency, which several vectors at a time hide.
    const bool is_in_folds = has_folds && place - nest_.counters.begin() < static_cast<std::ptrdiff_t>(first_row_axis_);
    if (is_in_folds && stride_along(nest_.value, vector_axis_) == 1) {
      const Expr& extent = vector_axis_.extent();
      for (const int vectors : {4, 3, 2}) {
        if (!(extent % (vectors * lanes_)).is(0) && !(vectors == 4 && provably(extent > 4 * lanes_))) continue;
        lanes_ *= vectors;
        break;
      }
    }
  }

  /// In a transposition each lane reads its own cache line. The axis that runs along those lines goes inside the
  /// vectors, so that the lines are used up before they are lost.
  void keep_gathered_lines() {
    if (!vector_axis_.defined() || stride_along(nest_.value, vector_axis_) <= most_shuffled_stride) return;
    const auto along_lines =
        std::ranges::find_if(nest_.counters, [&](const Expr& axis) { return stride_along(nest_.value, axis) == 1; });
    if (along_lines == nest_.counters.end()) return;
    std::rotate(along_lines, along_lines + 1, nest_.counters.end());
  }

  /// In a matrix product, every row folds over the same vectors of the other operand. The rows go inside the vectors,
  /// so that each strip of that operand is used up while it is in the cache.
  void keep_shared_strips(const std::vector<Expr>& folds) {
    const std::size_t rank = nest_.counters.size();
    if (rank < 2 || first_row_axis_ < rank || !nest_.counters.back().same_as(vector_axis_)) return;
    Expr& rows = nest_.counters[rank - 2];
    bool is_shared = true;
    double strips = 0;
    for (const Expr& fold : folds) {
      visit_weighted(fold, [&](const Expr& node, const Expr&, double times) {
        if (node.op() != Op::load || !mentions(node, vector_axis_)) return;
        is_shared = is_shared && !mentions(node, rows);
        strips += times * estimate(vector_axis_.extent()) * size_of(node.dtype());
      });
    }
    constexpr double cached_bytes = 32768;
    if (is_shared && strips > cached_bytes) std::swap(rows, nest_.counters.back());
  }

  void descend(std::size_t level, const Expr& offset, const Expr& value) {
    if (level == nest_.counters.size()) return kernel_.store(nest_.target, offset, value);
    const Expr& axis = nest_.counters[level];
    const bool is_vector = axis.same_as(vector_axis_);
    const Range whole{0, is_vector ? axis.extent() / lanes_ + 1 : axis.extent()};
    const auto& [first, limit] = level < share_.size() ? share_[level] : whole;
    if (level >= first_row_axis_) kernel_.hoist_folds(value, std::span(nest_.counters).subspan(level));
    if (!is_vector) return kernel_.loop(axis, first, limit, [&] { descend(level + 1, offset, value); });
    // Borders have loops of their own, in which no lane tests where it is.
    constexpr std::size_t most_borders = 2;
    Index ends = level + 1 == nest_.counters.size() ? turning_points(value, axis, most_borders) : Index();
    ends.push_back(axis.extent());
    for (Expr start = 0; const Expr& end : ends) {
      const Expr along = ends.size() == 1 ? axis : counter("along", end - start);
      const Expr place = substitute(offset, {{axis, start + along}});
      const Expr element = substitute(value, {{axis, start + along}});
      // A task takes the same vectors of each stretch.
      kernel_.branch(ends.size() == 1 ? boolean(true) : first * lanes_ < along.extent(), [&] {
        kernel_.for_vectors(along.extent(), lanes_, first, limit, [&](const Expr& lanes) {
          descend(level + 1, substitute(place, {{along, lanes}}), substitute(element, {{along, lanes}}));
        });
      });
      start = end;
    }
  }

  KernelBuilder& kernel_;
  Assignment nest_;
  double row_size_;
  std::size_t first_row_axis_ = 0;
  Expr vector_axis_;
  int lanes_ = 1;
  std::vector<Range> share_;  ///< What a task takes of each outer axis: [first, limit), in values or vectors.
};

/// An index expression with each symbol at a typical size, `variable` at `position` and everything else at 0.
double probe(const Expr& offset, const Expr& variable, std::int64_t position) {
  const Expr probed = map_nodes(offset, [&](const Expr& node) -> Expr {
    if (node.same_as(variable)) return position;
    if (node.is_symbol()) return static_cast<std::int64_t>(estimate(node));
    const bool is_opaque = node.op() == Op::variable || node.op() == Op::cast || node.op() == Op::require;
    return is_opaque && node.dtype() == DType::index ? Expr(node.is_static() ? 64 : 0) : node;
  });
  return estimate(probed);
}

double typical_stride(const Expr& offset, const Expr& variable) {
  constexpr std::int64_t reach = 4;  // Far enough to see through a repeat.
  try {
    // Folds go first, since a counter that one binds cannot be given a value.
    const Expr plain =
        map_nodes(offset, [](const Expr& node) { return node.op() == Op::fold ? constant(node.dtype(), 0) : node; });
    return std::abs(probe(plain, variable, reach) - probe(plain, variable, 0)) / reach;
  } catch (const Error& error) {
    // The product of many typical sizes overflows, though that of the real ones will not.
    if (error.diagnostic().code != ErrorCode::limit) throw;
    return mentions(offset, variable) ? 0x1p63 : 0;
  }
}

}  // namespace

double operations_per_element(const Assignment& assignment) {
  return operations_in(assignment.value, row_size_of(assignment));
}

Expr operations_of(const Assignment& assignment) {
  constexpr std::int64_t most = std::int64_t{1} << 30;  // So that no product overflows.
  const std::vector<Expr> folds = outermost_folds(assignment.value);
  std::unordered_map<const ExprNode*, Expr> trips;  // For each row.
  std::int64_t per_element = 1;
  Expr per_row = 0;
  visit_weighted(assignment.value, [&](const Expr& node, const Expr& fold, double times) {
    if (node.op() == Op::fold) {
      const bool is_fallback = !fold.defined() && times < 1;
      const Expr starts = is_repeated_by(fold, node) ? trips.at(fold.node()) : Expr(is_fallback ? 0 : 1);
      trips.emplace(node.node(), min(starts * min(trips_of(node), most), most));
    }
    if (fold.defined()) {
      per_row = per_row + trips.at(fold.node()) * operations_at(node);
    } else {
      per_element += operations_at(node);
    }
  });
  Expr elements = 1;
  Expr rows = 1;
  for (const Expr& axis : assignment.counters) {
    if (axis.op() != Op::variable) continue;
    elements = elements * axis.extent();
    if (all_mention(folds, axis)) rows = rows * axis.extent();
  }
  return elements * per_element + rows * min(per_row, most);
}

std::vector<Expr> outermost_folds(const Expr& value) {
  std::vector<Expr> folds;
  visit_nodes(value, [&](const Expr& node) {
    if (node.op() == Op::fold) folds.push_back(node);
    return node.op() != Op::fold && node.op() != Op::when && !node.is_static();
  });
  return folds;
}

bool has_row_axes(const Assignment& assignment) { return row_size_of(assignment) > 1; }

double cost_along(const Assignment& assignment, const Expr& axis, const Machine& machine) {
  constexpr double shuffled_access = 3;
  constexpr double store_per_load = 1.5;
  constexpr std::int64_t floats_per_page = 1024;
  const double lanes = machine.lanes;
  const double row_size = row_size_of(assignment);
  const double filled = axis.defined() ? std::min(lanes, likely_length(axis)) : 1;
  const auto access = [&](const Expr& offset) {
    if (!axis.defined() || !mentions(offset, axis) || !mentions(offset - axis, axis)) return 1 / filled;
    const double stride = stride_along(load(DType::f32, 0, offset), axis);
    if (stride <= most_shuffled_stride) return shuffled_access / filled;
    // Lanes that are whole pages apart compete for one set of the cache.
    const std::int64_t step = coefficient_of(offset, axis).value_or(1).as_integer().value_or(1);
    return step % floats_per_page == 0 ? 2.0 : 1.0;
  };
  double cost = store_per_load * access(assignment.offset);
  visit_weighted(assignment.value, [&](const Expr& node, const Expr& fold, double times) {
    if (node.op() == Op::fold && axis.defined() && mentions(node.operand(0).extent(), axis)) cost = HUGE_VAL;
    if (node.op() != Op::load && (node.dtype() == DType::index || node.dtype() == DType::boolean)) return;
    const bool is_uniform = fold.defined() && !(axis.defined() && mentions(fold, axis));
    const double shared = fold.defined() ? times / row_size : 1;
    if (is_uniform) {
      const Expr& step = fold.operand(0);
      const bool is_gathered = node.op() == Op::load && stride_along(node, step) > most_shuffled_stride;
      cost += shared / (!is_gathered && folds_along_memory(fold) ? std::min(lanes, estimate(step.extent())) : 1);
    } else {
      cost += shared * (node.op() == Op::load ? access(node.operand(0)) : 1 / filled);
    }
  });
  return cost;
}

Expr best_vector_axis(const Assignment& assignment, const Machine& machine) {
  Expr best;
  double least = cost_along(assignment, best, machine);
  for (const Expr& axis : std::views::reverse(assignment.counters)) {
    const double cost = cost_along(assignment, axis, machine);
    // A near tie goes to the inner axis.
    if (cost < least * 0.99) std::tie(least, best) = std::pair(cost, axis);
  }
  return best;
}

void emit_kernel(KernelBuilder& kernel, Assignment assignment) { LoopNest(kernel, std::move(assignment)).emit_tasks(); }

void emit_loops(KernelBuilder& kernel, Assignment assignment) { LoopNest(kernel, std::move(assignment)).emit_loops(); }

Expr merge_counters(const Expr& outer, const Expr& inner, std::span<Expr* const> exprs) {
  if (outer.is(0) || inner.is(0)) return outer.is(0) ? inner : outer;
  const Expr merged = counter("flat", outer.extent() * inner.extent());
  std::vector<Expr> rewritten;
  for (const Expr* expr : exprs) {
    rewritten.push_back(substitute(*expr, {{outer, 0}, {inner, merged}}));
    if (!substitute(rewritten.back(), {{merged, outer * inner.extent() + inner}}).same_as(*expr)) return {};
  }
  for (std::size_t i = 0; i < exprs.size(); ++i) *exprs[i] = rewritten[i];
  return merged;
}

Index split_position(KernelBuilder& kernel, const Expr& flat, std::span<const Expr> extents) {
  Index position(extents.size(), 0);
  const auto outermost = std::ranges::find_if(extents, [](const Expr& extent) { return !extent.is(1); });
  Expr rest = flat;
  for (std::ptrdiff_t i = std::ssize(extents) - 1; i >= outermost - extents.begin(); --i) {
    const Expr above = i == outermost - extents.begin() ? 0 : kernel.let(rest / extents[i]);
    if (!extents[i].is(1)) position[i] = kernel.let(rest - above * extents[i], extents[i]);
    rest = above;
  }
  return position;
}

double stride_along(const Expr& value, const Expr& variable) {
  double heaviest = 0;
  double stride = 0;
  visit_weighted(value, [&](const Expr& node, const Expr& fold, double) {
    if (node.op() != Op::load) return;
    double weight = fold.defined() ? 1 : 1.01;  // A row's own element says more than a reduction over the row.
    visit_nodes(node.operand(0), [&](const Expr& part) {
      if (part.extent().defined()) weight *= estimate(part.extent());
      return !part.is_static();
    });
    if (weight <= heaviest) return;
    heaviest = weight;
    stride = typical_stride(node.operand(0), variable);
  });
  return stride;
}

double cost_of(const Expr& value) { return operations_in(value, 1); }

}  // namespace isomorph
