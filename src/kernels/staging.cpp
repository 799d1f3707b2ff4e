#include "kernels/staging.h"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>

#include "expr/analysis.h"
#include "expr/op_table.h"
#include "ir/rewrite_log.h"
#include "kernels/counters.h"
#include "kernels/tuned/shuffles.h"
#include "ops/positions.h"
#include "ops/primitives/reduce.h"

namespace isomorph {
namespace {

/// A size for each counter of an assignment. A block's length along it, or undefined for the whole axis.
using Lengths = std::vector<Expr>;

Shape extents_of(std::span<const Expr> counters) {
  return unrolled(std::ssize(counters), [&](int i) { return counters[i].extent(); });
}

/// A block's extent may be known only in the kernel. This bounds it, and symbols decide it.
Expr most_of(const Expr& extent) {
  if (extent.is_static()) return extent;
  return extent.op() == Op::min ? min(most_of(extent.operand(0)), most_of(extent.operand(1))) : extent.bounds().high;
}

Shape room_for(std::span<const Expr> counters) {
  return unrolled(std::ssize(counters), [&](int i) { return most_of(counters[i].extent()); });
}

bool has_node(const Expr& value, const std::function<bool(const Expr&)>& is_wanted) {
  bool found = false;
  visit_nodes(value, [&](const Expr& node) { return !(found = found || is_wanted(node)); });
  return found;
}

/// Whole axes from the inside out, and then part of one, until a block has about `elements`. The axes from
/// `first_whole` on are never cut. Symbolic sizes decide the lengths as it runs, since each thread has room for a
/// block.
Lengths lengths_for(std::span<const Expr> counters, double elements, std::size_t first_whole) {
  Lengths lengths(counters.size(), 1);
  constexpr double most_elements = 0x1p40;
  Expr left = static_cast<std::int64_t>(std::min(elements, most_elements));
  for (std::size_t i = counters.size(); i-- > 0;) {
    const Expr& extent = counters[i].extent();
    lengths[i] = i >= first_whole || provably(extent <= left) ? Expr() : max(min(left, extent), 1);
    if (i < first_whole && estimate(extent) > elements) break;
    left = left / max(extent, 1);
    elements /= std::max(estimate(extent), 1.0);
  }
  return lengths;
}

/// A task for each block. `body` gets its assignment, with a counter for each of the whole's, or 0 for a length of 1.
void for_blocks(KernelBuilder& kernel, const Assignment& whole, const Lengths& lengths,
                const std::function<void(const Assignment&)>& body) {
  const Shape extents = extents_of(whole.counters);
  const Shape grid =
      unrolled(std::ssize(lengths), [&](int i) { return lengths[i].defined() ? ceil_div(extents[i], lengths[i]) : 1; });
  kernel.tasks(product(grid) * min(product(extents), 1), [&](const Expr& task, const Expr&) {
    const Index position = split_position(kernel, task, grid);
    Assignment block = whole;
    Substitution shifts;
    for (std::size_t i = 0; i < lengths.size(); ++i) {
      if (!lengths[i].defined()) continue;
      const Expr first = position[i] * lengths[i];
      const Expr length = kernel.let(min(lengths[i], extents[i] - first));
      block.counters[i] = lengths[i].is(1) ? 0 : counter("i", min(lengths[i], length));
      shifts.emplace_back(whole.counters[i], first + block.counters[i]);
    }
    for (Expr* formula : {&block.offset, &block.value}) *formula = substitute(*formula, shifts);
    body(block);
  });
}

bool mentions_any(const Expr& value, const Index& counters) {
  return std::ranges::any_of(counters, [&](const Expr& axis) { return mentions(value, axis); });
}

Index variables_among(Index counters) {
  std::erase_if(counters, [](const Expr& axis) { return axis.op() != Op::variable; });
  return counters;
}

/// Computes `value` for all of `counters` into scratch, and gives its element there.
Expr stage(KernelBuilder& kernel, const Index& counters, const Shape& room, const Expr& value) {
  const Buffer staged = kernel.scratch(product(room), value.dtype());
  const Expr offset = dense_offset(room, counters);
  emit_loops(kernel, {counters, staged, offset, value});
  return staged[offset];
}

// Windows

/// A fold whose terms depend on its tap and on an axis only through the position `axis * stride + tap`. Neighbouring
/// windows then share their terms. Staging those makes pooling separable, and leaves no border to test for each tap.
struct Window {
  Expr fold;
  std::size_t level;  ///< Of the axis among the counters.
  std::int64_t stride;
  Expr position;
  Expr term;  ///< At `position`.
};

std::optional<Window> find_window(const Assignment& nest) {
  const std::vector<Expr> folds = outermost_folds(nest.value);
  if (folds.size() != 1 || has_row_axes(nest)) return std::nullopt;
  const Expr& tap = folds[0].operand(0);
  const Expr& body = folds[0].operand(1);
  const std::int64_t taps = tap.extent().as_integer().value_or(0);
  for (std::size_t level = nest.counters.size(); level-- > 0;) {
    const Expr& axis = nest.counters[level];
    const double ratio = stride_along(body, axis) / stride_along(body, tap);
    if (!(ratio >= 1 && ratio <= static_cast<double>(taps))) continue;
    const auto stride = static_cast<std::int64_t>(ratio);
    const Expr position = counter("position", (axis.extent() - 1) * stride + taps);
    const Expr term = substitute(body, {{axis, 0}, {tap, position}});
    if (substitute(term, {{position, axis * stride + tap}}).same_as(body))
      return Window{folds[0], level, stride, position, term};
  }
  return std::nullopt;
}

bool has_inner_taps(const Window& window) {
  return !outermost_folds(window.term.op() == Op::when ? window.term.operand(1) : window.term).empty();
}

bool pays(const Window& window, const Assignment& nest, const Expr& vector_axis) {
  constexpr double staging_operations = 4;
  const auto inside = std::span(nest.counters).subspan(window.level);
  const double taps = estimate(window.fold.operand(0).extent());
  const auto stride = static_cast<double>(window.stride);
  if (inside.size() == 1 && stride_along(window.term, window.position) == 1) {
    // Along the vectors, each tap would need a mask for the padding, and shuffles or gathers for the stride.
    if (window.term.op() == Op::when || (has_inner_taps(window) && stride > (stride < taps ? 1 : 4)))
      return estimate(window.position.extent()) >= 8;
  }
  if (std::ranges::none_of(inside, [&](const Expr& axis) { return axis.same_as(vector_axis); })) return false;
  const double each = cost_of(window.fold) / taps;
  return 1.5 * ((stride * (each + staging_operations)) + (2 * taps)) < taps * each;
}

void emit_windows(KernelBuilder& kernel, Assignment block) {
  constexpr std::int64_t most_unrolled = 16;
  block.counters = variables_among(block.counters);
  if (const std::optional<Window> window = find_window(block)) {
    const Expr& tap = window->fold.operand(0);
    Shape room = room_for(block.counters);
    room[window->level] = (room[window->level] - 1) * window->stride + tap.extent();
    Index counters = block.counters;
    counters[window->level] = window->position;
    const Expr staged = stage(kernel, counters, room, window->term);
    const auto term_at = [&](const Expr& step) {
      return substitute(staged, {{window->position, block.counters[window->level] * window->stride + step}});
    };
    const auto combiner = static_cast<Combiner>(window->fold.payload());
    const Expr total = provably(tap.extent() <= most_unrolled) ? combine_all(combiner, tap.extent(), term_at)
                                                               : fold(combiner, tap, term_at(tap));
    // A fold's sum begins with a zero, which decides the sign of a sum of negative zeros.
    block.value = substitute(block.value, {{window->fold, combiner == Combiner::sum ? total + 0 : total}});
  }
  emit_loops(kernel, block);
}

Lengths lengths_for(const Window& window, const Assignment& nest) {
  constexpr double elements = 4096;
  // A block stages a window's worth of terms that its neighbour stages too, so it should be several windows long.
  const double inner = estimate(product(extents_of(std::span(nest.counters).subspan(window.level + 1))));
  const double least = 8 * estimate(window.fold.operand(0).extent()) * inner;
  // A wide stride multiplies the terms that each element stages.
  const double thinning = std::max(static_cast<double>(window.stride) / 4, 1.0);
  // A row of an image is short beside the image, and its borders are known only while it is whole.
  const Expr& extent = nest.counters[window.level].extent();
  const bool keeps_row =
      has_inner_taps(window) && !extent.as_integer() && estimate(extent) * inner * thinning < elements;
  return lengths_for(nest.counters, std::max(elements, least) / thinning, window.level + (keeps_row ? 0 : 1));
}

// Columns

/// A long fold down the columns of a matrix. Vectors that each go all the way down would use a little of every page.
bool folds_down_columns(const Assignment& nest, const Expr& vector_axis) {
  constexpr double least_steps = 64;
  const std::vector<Expr> folds = outermost_folds(nest.value);
  if (folds.size() != 1 || has_row_axes(nest) || !vector_axis.same_as(nest.counters.back())) return false;
  const Expr& step = folds[0].operand(0);
  const Expr& term = folds[0].operand(1);
  const double width = estimate(vector_axis.extent());
  // A symbolic height may turn out small, and then narrower columns are better shared among threads.
  const double least_width = step.extent().as_integer() ? 384 : 768;
  // Columns that several rows of the result read, as in a product, are better kept in the cache.
  const auto is_shared = [&](const Expr& node) {
    return node.op() == Op::load && mentions(node, vector_axis) &&
           !std::ranges::all_of(nest.counters, [&](const Expr& axis) { return mentions(node, axis); });
  };
  return estimate(step.extent()) >= least_steps && width >= least_width && outermost_folds(term).empty() &&
         stride_along(term, vector_axis) == 1 && stride_along(term, step) >= width && !has_node(term, is_shared);
}

Lengths lengths_for_columns(const Assignment& nest) {
  const auto width = static_cast<std::int64_t>(std::min(estimate(nest.counters.back().extent()), 4096.0));
  Lengths lengths(nest.counters.size(), 1);
  lengths.back() = std::max<std::int64_t>((width + 127) / 128 * 64, 512);
  return lengths;
}

/// Takes a few rows at a time along the block's whole width. As in any long sum, there are subtotals.
void emit_columns(KernelBuilder& kernel, Assignment block) {
  constexpr std::int64_t rows_together = 8;
  constexpr std::int64_t rows_per_subtotal = 1024;
  const Index counters = variables_among(block.counters);
  const Expr whole = outermost_folds(block.value).front();
  const auto combiner = static_cast<Combiner>(whole.payload());
  const Expr& rows = whole.operand(0).extent();
  const Shape room = room_for(counters);
  const Expr neutral = identity(combiner, whole.dtype());
  const auto add_to = [&](const Expr& staged, const Expr& more) {
    emit_loops(kernel, {counters, {.dtype = staged.dtype()}, staged.operand(0), combine(combiner, staged, more)});
  };
  const Expr total = stage(kernel, counters, room, neutral);
  kernel.loop(ceil_div(rows, rows_per_subtotal), [&](const Expr& chunk) {
    const Expr subtotal = stage(kernel, counters, room, neutral);
    const Expr count = kernel.let(min(rows - chunk * rows_per_subtotal, rows_per_subtotal));
    kernel.loop(ceil_div(count, rows_together), [&](const Expr& group) {
      const Expr row = counter("row", kernel.let(min(count - group * rows_together, rows_together)));
      const Expr position = chunk * rows_per_subtotal + group * rows_together + row;
      add_to(subtotal, fold(combiner, row, substitute(whole.operand(1), {{whole.operand(0), position}})));
    });
    add_to(total, subtotal);
  });
  block.value = substitute(block.value, {{whole, total}});
  emit_loops(kernel, block);
}

// Transpositions

/// The formula's vectors run along one axis, and the result's memory along some others.
struct Transposition {
  std::size_t along_values;  ///< A level, as is the next.
  std::size_t first_dense;   ///< The axes from here on are one run of the result.
};

constexpr std::int64_t block_side = 64;

std::optional<Transposition> find_transposition(const Assignment& nest, const Machine& machine) {
  constexpr double least_side = 6;
  constexpr double accesses_per_element = 6;
  if (nest.counters.size() < 2 || has_row_axes(nest)) return std::nullopt;
  std::optional<Transposition> best;
  double least = cost_along(nest, best_vector_axis(nest, machine), machine);
  for (std::size_t level = 0; level + 1 < nest.counters.size(); ++level) {
    std::size_t first = nest.counters.size();
    Expr run = 1;
    while (first > level + 1 && 2 * estimate(run) < block_side &&
           coefficient_of(nest.offset, nest.counters[first - 1]).value_or(0).same_as(run)) {
      run = run * nest.counters[--first].extent();
    }
    const Expr& axis = nest.counters[level];
    const double side = std::min({estimate(run), estimate(axis.extent()), static_cast<double>(machine.lanes)});
    if (side < std::min(least_side, machine.lanes * 1.0)) continue;
    const double cost =
        cost_along({nest.counters, nest.target, axis, nest.value}, axis, machine) + (accesses_per_element / side);
    if (cost < least) std::tie(least, best) = std::pair(cost, Transposition{level, first});
  }
  return best;
}

Lengths lengths_for(const Transposition& turn, const Assignment& nest) {
  Lengths lengths(nest.counters.size(), 1);
  const auto cut = [&](std::size_t level, std::int64_t most) {
    lengths[level] = provably(nest.counters[level].extent() <= most + (most / 2)) ? Expr() : most;
  };
  std::fill(lengths.begin() + static_cast<std::ptrdiff_t>(turn.first_dense), lengths.end(), Expr());
  const double inner = estimate(product(extents_of(std::span(nest.counters).subspan(turn.first_dense + 1))));
  cut(turn.first_dense, std::max(block_side / static_cast<std::int64_t>(inner), std::int64_t{1}));
  cut(turn.along_values, block_side * std::max(4 / size_of(nest.target.dtype), 1));
  return lengths;
}

/// The type whose vectors move an element's bits, whatever they mean.
DType bits_for(DType dtype) {
  constexpr std::array types{DType::u8, DType::u16, DType::f32, DType::f64};
  return types.at(std::countr_zero(static_cast<unsigned>(size_of(dtype))));
}

/// Computes the block in the formula's order, and then turns it square by square in registers.
void emit_turned(KernelBuilder& kernel, const Transposition& turn, const Assignment& block,
                 const std::function<void(const Assignment&)>& compute) {
  const Expr& across = block.counters[turn.along_values];
  const Index dense = variables_among({block.counters.begin() + turn.first_dense, block.counters.end()});
  const Expr run = product(extents_of(dense));
  const Expr& count = across.extent();
  const int widest = kernel.machine().lanes / (size_of(block.target.dtype) > 4 ? 2 : 1);
  const int side = widest > 8 && provably(min(run, count) <= 8) ? 8 : widest;
  const Expr pitch = ceil_div(room_for(std::span(&across, 1))[0], side) * side;
  const Buffer staged = kernel.scratch(ceil_div(product(room_for(dense)), side) * side * pitch, block.target.dtype);
  Substitution to_start;
  for (const Expr& axis : dense) to_start.emplace_back(axis, 0);
  const Expr start = substitute(block.offset, to_start);
  Index counters = dense;
  counters.push_back(across);
  compute({counters, staged, dense_offset(extents_of(dense), dense) * pitch + across, block.value});

  const Buffer bits = staged.as(bits_for(staged.dtype));
  kernel.loop(ceil_div(count, side), [&](const Expr& strip) {
    kernel.loop(ceil_div(run, side), [&](const Expr& square) {
      const Expr corner = (square * pitch + strip) * side + kernel.lane(side);
      const Vectors rows = transposed(kernel, unrolled(side, [&](int i) { return bits[corner + i * pitch]; }));
      kernel.for_vectors(run, side, square, square + 1, [&](const Expr& positions) {
        const auto kept = unrolled(kernel.lanes_of(positions), [](int lane) { return lane; });
        for (int i = 0; i < side; ++i) {
          const Expr row = strip * side + i;
          kernel.branch(row < count, [&] {
            const Expr offset = substitute(start, {{across, row}}) + positions;
            kernel.store(block.target, offset, kernel.shuffle(rows[i], rows[i], kept));
          });
        }
      });
    });
  });
}

// Rows

/// A function, such as a softmax's exponential, that each element of a row needs and that a fold along the row needs.
struct SharedFunction {
  Expr in_fold;
  Expr in_element;
  Expr step;  ///< The fold's counter.
};

std::optional<SharedFunction> find_shared_function(const Assignment& nest) {
  const Expr& axis = nest.counters.back();
  std::optional<SharedFunction> shared;
  for (const Expr& fold : outermost_folds(nest.value)) {
    const Expr& step = fold.operand(0);
    if (mentions(fold, axis) || !step.extent().same_as(axis.extent())) continue;
    visit_nodes(fold.operand(1), [&](const Expr& node) {
      if (shared || !mentions(node, step) || node.op() == Op::when || node.op() == Op::fold) return false;
      if (!is_function(node.op())) return true;
      const Expr own = substitute(node, {{step, axis}});
      if (has_node(nest.value, [&](const Expr& other) { return other.same_as(own); })) shared = {node, own, step};
      return true;
    });
  }
  return shared;
}

/// A fold in `value` that ignores `axis`, and that waits for no other such fold.
Expr first_row_fold(const Expr& value, const Expr& axis) {
  for (const Expr& fold : outermost_folds(value)) {
    if (mentions(fold, axis)) continue;
    const Expr earlier = first_row_fold(fold.operand(1), fold.operand(0));
    return earlier.defined() ? earlier : fold;
  }
  return {};
}

/// A costly operation in `value`, such as a logarithm, that is the same all along `axis`.
Expr row_function(const Expr& value, const Expr& axis) {
  Expr found;
  visit_nodes(value, [&](const Expr& node) {
    if (found.defined() || node.is_static() || node.op() == Op::when || node.op() == Op::fold) return false;
    const bool is_costly = is_function(node.op()) || node.op() == Op::sqrt || node.op() == Op::divide;
    if (is_costly && is_float(node.dtype()) && !mentions(node, axis)) found = node;
    return true;
  });
  return found;
}

constexpr std::int64_t longest_row = 1 << 18;

/// The steps of a short row wait for one another, so each is done for all the rows of a block before the next.
void emit_rows(KernelBuilder& kernel, Assignment block, bool are_short) {
  block.counters = variables_among(block.counters);
  const Expr axis = block.counters.back();
  const Index rows(block.counters.begin(), block.counters.end() - 1);
  const auto stage_for_rows = [&](const Expr& part) {
    if (!are_short || !part.defined() || !mentions_any(part, rows)) return false;
    block.value = substitute(block.value, {{part, stage(kernel, rows, room_for(rows), part)}});
    return true;
  };
  std::optional<SharedFunction> shared = find_shared_function(block);
  while (shared && stage_for_rows(first_row_fold(shared->in_element, axis))) shared = find_shared_function(block);
  const auto finish = [&] {
    while (stage_for_rows(first_row_fold(block.value, axis))) continue;
    while (stage_for_rows(row_function(block.value, axis))) continue;
    emit_loops(kernel, block);
  };
  if (!shared) return finish();
  const auto finish_from = [&](const Expr& staged) {
    const Expr in_fold = substitute(staged, {{axis, shared->step}});
    block.value = substitute(block.value, {{shared->in_element, staged}, {shared->in_fold, in_fold}});
    finish();
  };
  // Staged where the result goes, it waits for that memory while it is computed.
  if (shared->in_element.dtype() == block.target.dtype && !mentions(block.offset - axis, axis)) {
    emit_loops(kernel, {block.counters, block.target, block.offset, shared->in_element});
    return finish_from(block.target[block.offset]);
  }
  // A symbolic row may turn out too long for each thread to have room for it.
  Shape room = room_for(block.counters);
  room.back() = min(room.back(), longest_row);
  kernel.branch(
      axis.extent() > longest_row, [&] { emit_loops(kernel, block); },
      [&] { finish_from(stage(kernel, block.counters, room, shared->in_element)); });
}

}  // namespace

std::function<void(KernelBuilder&)> plan_kernel(const Assignment& assignment, const Machine& machine, bool may_stage) {
  constexpr double shortest_row = 5;
  constexpr std::int64_t longest_short_row = 1024;
  constexpr double elements_of_rows = 4096;
  Assignment nest = with_plain_counters(assignment, machine.lanes);
  const auto in_blocks = [&](const Lengths& lengths, const std::function<void(KernelBuilder&, Assignment)>& emit) {
    return [=](KernelBuilder& kernel) {
      for_blocks(kernel, nest, lengths, [&](const Assignment& block) { emit(kernel, block); });
    };
  };
  const auto plain = [assignment](KernelBuilder& kernel) { emit_kernel(kernel, assignment); };
  if (!may_stage || nest.counters.empty()) return plain;

  const Assignment ordered = with_ordered_folds(nest);
  std::optional<Transposition> turn = find_transposition(ordered, machine);
  if (turn && !may_rewrite<"transpose-in-registers">()) turn.reset();
  const Expr vector_axis = turn ? nest.counters[turn->along_values] : best_vector_axis(ordered, machine);
  Assignment computed = nest;
  if (turn)
    std::ranges::stable_partition(computed.counters, [&](const Expr& axis) { return !axis.same_as(vector_axis); });
  const std::optional<Window> window = find_window(computed);
  const bool stages_windows = window && pays(*window, computed, vector_axis) && may_rewrite<"stage-windows">();
  if (turn) {
    return in_blocks(lengths_for(*turn, nest), [=](KernelBuilder& kernel, const Assignment& block) {
      emit_turned(kernel, *turn, block, std::bind_front(stages_windows ? emit_windows : emit_loops, std::ref(kernel)));
    });
  }
  if (stages_windows) return in_blocks(lengths_for(*window, nest), emit_windows);

  nest = ordered;
  if (folds_down_columns(nest, vector_axis) && may_rewrite<"stage-columns">())
    return in_blocks(lengths_for_columns(nest), emit_columns);
  const Expr& axis = nest.counters.back();
  const double row = estimate(axis.extent());
  if (row < shortest_row || row > longest_row || stride_along(nest.value, axis) != 1) return plain;
  const bool are_short = provably(axis.extent() <= longest_short_row) && nest.counters.size() > 1 &&
                         first_row_fold(nest.value, axis).defined();
  if ((are_short || find_shared_function(nest)) && may_rewrite<"stage-rows">()) {
    return in_blocks(lengths_for(nest.counters, elements_of_rows, nest.counters.size() - 1),
                     [=](KernelBuilder& kernel, const Assignment& block) { emit_rows(kernel, block, are_short); });
  }
  return plain;
}

}  // namespace isomorph
