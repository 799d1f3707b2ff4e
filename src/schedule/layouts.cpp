#include "schedule/layouts.h"

#include <algorithm>

#include "expr/analysis.h"
#include "ir/rewrite_log.h"
#include "kernels/loop_nest.h"
#include "ops/positions.h"
#include "ops/primitives/append.h"
#include "ops/primitives/contraction.h"
#include "ops/primitives/fused_attention.h"

namespace isomorph {

Axes with_innermost(std::size_t rank, std::int64_t axis) {
  Axes order = axis_range(0, static_cast<std::int64_t>(rank));
  if (rank > 0) std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  return order;
}

Axes order_in(const Expr& value, const Index& at) {
  Axes order = axis_range(0, std::ssize(at));
  std::vector<double> strides;
  Axes moving;
  for (const std::int64_t axis : order) {
    strides.push_back(at[axis].is(0) ? 0 : stride_along(value, at[axis]));
    if (strides.back() > 0) moving.push_back(axis);
  }
  Axes sorted = moving;
  std::ranges::stable_sort(sorted, std::greater{}, [&](std::int64_t axis) { return strides[axis]; });
  for (std::size_t i = 0; i < moving.size(); ++i) order[moving[i]] = sorted[i];
  return order;
}

bool is_innermost(const Offsets& offset, const Shape& shape, std::int64_t axis) {
  if (shape.empty() || shape[axis].is(1)) return true;
  const Index at = counters_over(shape);
  return coefficient_of(offset(at), at[axis]).value_or(0).is(1);
}

Layouts::Layouts(const Region& region, const std::vector<FusedCall>& calls, Buffers& buffers, bool is_free)
    : region_(region), calls_(calls), buffers_(buffers), is_free_(is_free), values_(calls.size()) {
  for (std::size_t i = 0; i < calls.size() && is_free; ++i) {
    if (calls[i].is_assembled) claim_pieces(i);
  }
}

void Layouts::claim_pieces(std::size_t whole) {
  // Each level adds to the cost of an offset, so a longer chain of concatenations is copied now and then.
  constexpr int most_nested_homes = 64;
  for (std::size_t piece = 0; piece < calls_[whole].operands.size(); ++piece) {
    Home home{whole, piece, {}};
    if (!calls_[whole].is_concat()) home.views.push_back(whole);
    std::optional<std::size_t> source = calls_[whole].operands[piece];
    for (; source && !calls_[*source].is_stored && is_invertible(*calls_[*source].call);
         source = calls_[*source].operands[0]) {
      home.views.push_back(*source);
    }
    if (source && calls_[*source].is_stored && !calls_[*source].is_result && !values_[*source].home &&
        values_[*source].nested_homes < most_nested_homes) {
      values_[whole].nested_homes = std::max(values_[whole].nested_homes, values_[*source].nested_homes + 1);
      values_[*source].home = std::move(home);
    }
  }
}

Offsets Layouts::through_views(const Home& home, Offsets offset) const {
  for (const std::size_t view : home.views) {
    const View viewed{calls_[view].type, std::move(offset)};
    if (const auto transpose = match<Transpose>(calls_[view].call)) {
      offset = [viewed, axes = transpose->axes](const Index& at) {
        Index moved;
        for (const std::int64_t axis : axes) moved.push_back(at[axis]);
        return viewed(moved);
      };
    } else {
      const Reshape back{Value(calls_[view].call->args[0]).shape()};
      offset = [viewed, back](const Index& at) { return back.element(at, viewed); };
    }
  }
  return offset;
}

Destination Layouts::piece_of(std::size_t whole, std::size_t piece) {
  if (!calls_[whole].is_concat()) return *values_[whole].place;
  const std::int64_t axis = match<Concat>(calls_[whole].call)->axis;
  Index& ends = piece_ends_[whole];
  for (const Term& arg : std::span(calls_[whole].call->args).subspan(ends.size())) {
    ends.push_back((ends.empty() ? 0 : ends.back()) + Value(arg).shape()[axis]);
  }
  return buffers_.part_of(*values_[whole].place, calls_[whole].type.shape.size(), axis,
                          piece == 0 ? 0 : ends[piece - 1]);
}

std::optional<Destination> Layouts::place_at_home(std::size_t i, std::int64_t inner) {
  const Home& home = *values_[i].home;
  const Shape& shape = calls_[home.whole].type.shape;
  for (std::int64_t axis = std::ssize(shape) - 1; axis >= 0 && !values_[home.whole].place; --axis) {
    const Axes order = with_innermost(shape.size(), axis);
    if (is_innermost(through_views(home, dense_offsets(shape, order)), calls_[i].type.shape, inner))
      assign(home.whole, order);
  }
  if (!values_[home.whole].place) return std::nullopt;
  Destination piece = piece_of(home.whole, home.piece);
  piece.offset = through_views(home, piece.offset);
  if (!is_innermost(piece.offset, calls_[i].type.shape, inner)) return std::nullopt;
  const bool is_allowed =
      calls_[home.whole].is_concat() ? may_rewrite<"write-into-concat">() : may_rewrite<"write-through-view">();
  return is_allowed ? std::optional(piece) : std::nullopt;
}

const Destination& Layouts::assign(std::size_t i, const Axes& order) {
  const TensorType& type = calls_[i].type;
  const Axes row_major = axis_range(0, std::ssize(order));
  Stored& value = values_[i];
  if (calls_[i].is_result || !is_free_) {
    const Term result = calls_[i].is_result ? region_.bindings[i].var : Term();
    return value.place.emplace(buffers_.allocate(type, row_major, result));
  }
  const auto inner =
      std::find_if(order.rbegin(), order.rend(), [&](std::int64_t axis) { return !type.shape[axis].is(1); });
  if (value.home && !order.empty()) value.place = place_at_home(i, inner == order.rend() ? 0 : *inner);
  if (value.place) {
    filled_pieces_.emplace(value.home->whole, value.home->piece);
    return *value.place;
  }
  const bool reorders = order != row_major && may_rewrite<"reorder-axes">(calls_[i].call->origin);
  return value.place.emplace(buffers_.allocate(type, reorders ? order : row_major));
}

const Destination& Layouts::assign_in_place(std::size_t i) {
  return values_[i].place.emplace(buffers_.take_over(calls_[i].call->args[0], region_.bindings[i].var));
}

Axes Layouts::preferred_order(std::size_t i, const View& formula) const {
  constexpr int least_channels = 8;  // With fewer, channels last would leave most lanes idle.
  const FusedCall& call = calls_[i];
  if (!is_free_ || call.is_result || call.keeps_order) return axis_range(0, std::ssize(call.type.shape));
  if (feeds_convolution(i) && estimate(call.type.shape[1]) >= least_channels &&
      may_rewrite<"lay-out-for-convolution">())
    return with_innermost(call.type.shape.size(), 1);
  if (is_read_along_queries(i) && may_rewrite<"lay-out-for-attention">())
    return with_innermost(call.type.shape.size(), std::ssize(call.type.shape) - 2);
  const Index at = counters_over(call.type.shape);
  return order_in(formula(at), at);
}

bool Layouts::feeds_convolution(std::size_t i) const {
  return std::ranges::any_of(calls_[i].users, [&](std::size_t user) {
    const FusedCall& call = calls_[user];
    if (call.call->op() == op_of<Conv>()) return call.operands[0] == i;
    const bool is_fused_step = !call.is_stored && call.call->op()->access == Access::elementwise;
    return is_fused_step && user == calls_[i].users.back() && same(call.type.shape, calls_[i].type.shape) &&
           feeds_convolution(user);
  });
}

bool Layouts::is_read_along_queries(std::size_t i) const {
  const Shape& shape = calls_[i].type.shape;
  return shape.size() >= 2 && !shape.end()[-2].is(1) && std::ranges::any_of(calls_[i].users, [&](std::size_t user) {
           const FusedCall& call = calls_[user];
           if (!call.is_stored && is_corner_slice(call.call)) return is_read_along_queries(user);
           return call.call->op() == op_of<Attention>() &&
                  std::find(call.operands.begin() + Attention::extras, call.operands.end(), i) != call.operands.end();
         });
}

}  // namespace isomorph
