// Gives each stored value a place and a kernel. A layout is only a rule for offsets, so views cost nothing: they are
// index arithmetic in the kernels that read them.

#include "passes/lower_region.h"

#include <algorithm>
#include <map>
#include <set>

#include "expr/analysis.h"
#include "kernels/loop_nest.h"
#include "kernels/tuned/attention.h"
#include "kernels/tuned/epilogue.h"
#include "ops/append.h"
#include "ops/axes.h"
#include "ops/contraction.h"
#include "passes/buffers.h"
#include "passes/fusion.h"
#include "support/interrupt.h"
#include "support/rewrite_log.h"

namespace isomorph {
namespace {

Axes with_innermost(std::size_t rank, std::int64_t axis) {
  Axes order = axis_range(0, static_cast<std::int64_t>(rank));
  if (rank > 0) std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  return order;
}

/// The axes by falling stride in `value`'s main operand. Those that it does not depend on keep their places.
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

bool is_innermost(const std::function<Expr(const Index&)>& offset, const Shape& shape, std::int64_t axis) {
  if (shape.empty() || shape[axis].is(1)) return true;
  const Index at = counters_over(shape);
  return coefficient_of(offset(at), at[axis]).value_or(0).is(1);
}

bool may_fault(const Call& call) {
  std::vector<View> operands;
  for (const Term& arg : call.args) {
    const TensorType type = Value(arg).tensor_type();
    operands.push_back({type, [type](const Index&) { return variable("element", type.dtype); }});
  }
  std::vector<Type> types;
  for (const View& operand : operands) types.emplace_back(operand.type);
  const Index at = counters_over(as_tensor(call.op()->infer(call.attrs, types))->shape);
  bool faults = false;
  visit_nodes(call.op()->element(call.attrs, at, operands),
              [&](const Expr& node) { return !(faults |= node.op() == Op::require); });
  return faults;
}

/// `value`, unless a test has planted a fault in the call's node.
Expr with_planted_fault(const Call& call, const Expr& value) {
  return is_float(value.dtype()) && RewriteScope::is_spoiled(call.origin) ? value + 1 : value;
}

class RegionLowering {
 public:
  RegionLowering(const Region& region, const Machine& machine, int opt_level)
      : region_(region),
        machine_(machine),
        chooses_layouts_(opt_level > 0),
        calls_(fuse(region, opt_level)),
        values_(calls_.size()) {}

  LoweredRegion run() {
    for (std::size_t i = 0; i < calls_.size() && chooses_layouts_; ++i) {
      if (calls_[i].is_assembled) claim_pieces(i);
    }
    for (std::size_t i = 0; i < calls_.size(); ++i) {
      check_interrupt();
      if (!calls_[i].is_stored) continue;
      formulas_.clear();
      const RewriteScope scope(calls_[calls_[i].anchor.value_or(i)].call->origin);
      if (calls_[i].is_assembled) {
        assemble(i);
      } else if (calls_[i].anchor) {
        lower_contraction(i);
      } else if (!try_attention(i) && !try_append_in_place(i)) {
        lower_formula(i);
      }
    }
    return buffers_.finish(std::move(launches_));
  }

 private:
  /// The piece of an assembled value that a value is, perhaps after some invertible views (the last of them first).
  struct Home {
    std::size_t whole;
    std::size_t piece;
    std::vector<std::size_t> views;
  };

  struct Stored {
    std::optional<Destination> place;
    std::optional<Home> home;
    std::optional<bool> shortens_epilogue;  ///< Asked once, however often a generator wants the formula.
  };

  // Formulas

  View operand_view(std::size_t i, std::size_t position) {
    const auto& operand = calls_[i].operands[position];
    if (!operand) return buffers_.view_of(calls_[i].call->args[position]);
    return calls_[*operand].is_stored ? view_of(*values_[*operand].place, calls_[*operand].type)
                                      : formula_view(*operand);
  }

  View formula_view(std::size_t i) {
    return {calls_[i].type, [this, i](const Index& at) { return element(i, at); }};
  }

  /// Remembered, so that a value that is read twice at one index is one expression, folds included.
  Expr element(std::size_t i, const Index& at) {
    if (const auto sum = sums_.find(i); sum != sums_.end()) return sum->second;
    for (const auto& [index, value] : formulas_[i]) {
      if (same(index, at)) return value;
    }
    std::vector<View> operands;
    for (std::size_t position = 0; position < calls_[i].operands.size(); ++position)
      operands.push_back(operand_view(i, position));
    const Call& call = *calls_[i].call;
    const Expr value = with_planted_fault(call, call.op()->element(call.attrs, at, operands));
    formulas_[i].emplace_back(at, value);
    return value;
  }

  FusedContraction contraction_of(std::size_t end) {
    const std::size_t anchor = *calls_[end].anchor;
    const auto epilogue = [this, end, anchor](const Index& at, const Expr& sum) {
      formulas_.clear();
      sums_[anchor] = with_planted_fault(*calls_[anchor].call, sum);
      const Expr plain = element(end, at);
      const Expr shorter = shorten_epilogue(plain, machine_, buffers_);
      std::optional<bool>& shortens = values_[end].shortens_epilogue;
      if (!shortens && !shorter.same_as(plain)) shortens = may_rewrite<"shorten-epilogue">(calls_[end].call->origin);
      return shortens == true ? shorter : plain;
    };
    FusedContraction fused{calls_[anchor].call, calls_[anchor].type, operand_view(anchor, 0), operand_view(anchor, 1),
                           epilogue};
    for (std::size_t i = 2; i < calls_[anchor].operands.size(); ++i) fused.extras.push_back(operand_view(anchor, i));
    if (const auto& input = calls_[anchor].operands[0]; input && calls_[*input].feeds_pointwise) {
      fused.producer = std::make_shared<FusedContraction>(contraction_of(*input));
    }
    return fused;
  }

  // Places

  bool is_concat(std::size_t i) const { return calls_[i].call->op() == op_of<Concat>(); }

  void claim_pieces(std::size_t whole) {
    for (std::size_t piece = 0; piece < calls_[whole].operands.size(); ++piece) {
      Home home{whole, piece, {}};
      if (!is_concat(whole)) home.views.push_back(whole);
      std::optional<std::size_t> source = calls_[whole].operands[piece];
      for (; source && !calls_[*source].is_stored && is_invertible(*calls_[*source].call);
           source = calls_[*source].operands[0]) {
        home.views.push_back(*source);
      }
      if (source && calls_[*source].is_stored && !calls_[*source].is_result && !values_[*source].home) {
        values_[*source].home = std::move(home);
      }
    }
  }

  /// `offset` of a piece, as a function of the index of the value that `home.views` turn into it.
  std::function<Expr(const Index&)> through_views(const Home& home, std::function<Expr(const Index&)> offset) const {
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

  Destination piece_of(std::size_t whole, std::size_t piece) {
    if (!is_concat(whole)) return *values_[whole].place;
    const std::int64_t axis = match<Concat>(calls_[whole].call)->axis;
    Index& starts = piece_starts_[whole];
    for (const Term& arg : std::span(calls_[whole].call->args).subspan(starts.size())) {
      starts.push_back((starts.empty() ? 0 : starts.back()) + Value(arg).shape()[axis]);
    }
    return buffers_.part_of(*values_[whole].place, calls_[whole].type.shape.size(), axis,
                            piece == 0 ? 0 : starts[piece - 1]);
  }

  /// The value's place inside its concatenation, if `inner` can be its innermost axis there.
  std::optional<Destination> place_at_home(std::size_t i, std::int64_t inner) {
    const Home& home = *values_[i].home;
    const Shape& shape = calls_[home.whole].type.shape;
    for (std::int64_t axis = std::ssize(shape) - 1; axis >= 0 && !values_[home.whole].place; --axis) {
      const Axes order = with_innermost(shape.size(), axis);
      if (is_innermost(through_views(home, dense_offsets(shape, order)), calls_[i].type.shape, inner))
        place(home.whole, order);
    }
    if (!values_[home.whole].place) return std::nullopt;
    Destination piece = piece_of(home.whole, home.piece);
    piece.offset = through_views(home, piece.offset);
    if (!is_innermost(piece.offset, calls_[i].type.shape, inner)) return std::nullopt;
    const bool is_allowed =
        is_concat(home.whole) ? may_rewrite<"write-into-concat">() : may_rewrite<"write-through-view">();
    return is_allowed ? std::optional(piece) : std::nullopt;
  }

  /// Results are row-major, whatever `order` says.
  const Destination& place(std::size_t i, const Axes& order) {
    const TensorType& type = calls_[i].type;
    const Axes row_major = axis_range(0, std::ssize(order));
    Stored& value = values_[i];
    if (calls_[i].is_result || !chooses_layouts_) {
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

  Axes preferred_order(std::size_t i, const View& formula) {
    const FusedCall& call = calls_[i];
    if (!chooses_layouts_ || call.is_result) return axis_range(0, std::ssize(call.type.shape));
    const bool feeds_convolution = std::ranges::any_of(call.users, [&](std::size_t user) {
      return calls_[user].call->op() == op_of<Conv>() && calls_[user].operands[0] == i;
    });
    if (feeds_convolution && estimate(call.type.shape[1]) >= 8 && may_rewrite<"lay-out-for-convolution">())
      return with_innermost(call.type.shape.size(), 1);
    if (is_read_along_queries(i) && may_rewrite<"lay-out-for-attention">())
      return with_innermost(call.type.shape.size(), std::ssize(call.type.shape) - 2);
    const Index at = counters_over(call.type.shape);
    return order_in(formula(at), at);
  }

  /// Whether the value is a mask or a bias of attention, whose vectors run along the rows.
  bool is_read_along_queries(std::size_t i) const {
    const Shape& shape = calls_[i].type.shape;
    return shape.size() >= 2 && !shape.end()[-2].is(1) && std::ranges::any_of(calls_[i].users, [&](std::size_t user) {
             const FusedCall& call = calls_[user];
             if (!call.is_stored && is_corner_slice(call.call)) return is_read_along_queries(user);
             return call.call->op() == op_of<Attention>() &&
                    std::find(call.operands.begin() + Attention::extras, call.operands.end(), i) != call.operands.end();
           });
  }

  // Kernels

  void lower_formula(std::size_t i) {
    const View formula = formula_view(i);
    copy(formula, place(i, preferred_order(i, formula)), group_of(calls_, i));
  }

  void assemble(std::size_t i) {
    if (!is_concat(i) && !values_[i].place) return lower_formula(i);
    if (!values_[i].place) place(i, preferred_order(i, {calls_[i].type, operand_view(i, 0).read}));
    for (std::size_t piece = 0; piece < calls_[i].operands.size(); ++piece) {
      if (!filled_pieces_.contains({i, piece}))
        copy(is_concat(i) ? operand_view(i, piece) : formula_view(i), piece_of(i, piece), {i});
    }
  }

  void lower_contraction(std::size_t i) {
    const FusedContraction fused = contraction_of(i);
    const TensorType& type = calls_[i].type;
    if (is_empty(type)) return static_cast<void>(place(i, axis_range(0, std::ssize(type.shape))));
    const auto inner = static_cast<std::int64_t>(vector_axis_of(fused, buffers_));
    const Axes order = with_innermost(type.shape.size(), inner);
    const Destination wanted = place(i, order);
    const bool fits = is_innermost(wanted.offset, type.shape, inner);
    const Destination written = fits ? wanted : buffers_.allocate(type, order);

    KernelBuilder kernel(machine_, buffers_);
    const std::string method = emit_contraction(kernel, fused, written);
    const std::vector<std::size_t> group = group_of(calls_, i);
    add_launch(kernel, method, flops_of(fused), type, group);
    if (!fits) copy(view_of(written, type), wanted, {i});
  }

  bool try_attention(std::size_t i) {
    const auto attention = match<Attention>(calls_[i].call);
    if (!attention || !chooses_layouts_) return false;
    std::vector<View> operands;
    while (operands.size() < calls_[i].operands.size()) operands.push_back(operand_view(i, operands.size()));
    if (!is_tuned_attention(operands) || !may_rewrite<"attention">()) return false;
    KernelBuilder kernel(machine_, buffers_);
    const std::string method = emit_attention(kernel, *attention, operands, place(i, axis_range(0, 4)));
    add_launch(kernel, method, attention_flops(operands), calls_[i].type, group_of(calls_, i));
    return true;
  }

  bool try_append_in_place(std::size_t i) {
    const auto append = match<Append>(calls_[i].call);
    if (!append || !append->in_place || calls_[i].operands[0] || !calls_[i].is_result) return false;
    const Destination& to =
        values_[i].place.emplace(buffers_.take_over(calls_[i].call->args[0], region_.bindings[i].var));
    const View whole = view_of(to, calls_[i].type);
    const View rows = operand_view(i, 1);
    const Shape outer = part(whole.shape(), 0, append->axis);
    KernelBuilder kernel(machine_, buffers_);
    kernel.tasks(product(outer), [&](const Expr& task, const Expr&) {
      const Index position = split_position(kernel, task, outer);
      const Expr start = kernel.let(append->start_at(position, whole, operand_view(i, 2)));
      const Index inner = counters_over(with(tail(whole.shape(), append->axis), 0, append->length - start));
      const Index at = joined({position, with(inner, 0, start + inner[0])});
      emit_loops(kernel, {inner, to.buffer, to.offset(at), append->new_element(at, rows, start)});
    });
    add_launch(kernel, "append in place", 0, rows.type, group_of(calls_, i));
    launches_.back().bytes = product(rows.shape()) * size_of(rows.dtype()) * 2;
    return true;
  }

  static bool is_empty(const TensorType& type) { return product(type.shape).is(0); }

  void copy(const View& from, const Destination& to, const std::vector<std::size_t>& group) {
    if (is_empty(from.type)) return;
    note_choice<"loop-nest">();
    const Index at = counters_over(from.shape());
    Assignment assignment{.target = to.buffer, .offset = to.offset(at), .value = from(at)};
    for (const std::int64_t axis : order_in(to.buffer[assignment.offset], at)) assignment.counters.push_back(at[axis]);
    KernelBuilder kernel(machine_, buffers_);
    const double operations = emit_kernel(kernel, std::move(assignment));
    const Expr flops = product(from.shape()) * static_cast<std::int64_t>(std::min(operations, 1e6));
    std::string method;
    for (const std::size_t i : group) {
      if (method.empty() || calls_[i].call->op()->access == Access::window) method = calls_[i].call->op()->name;
    }
    add_launch(kernel, method, flops, from.type, group);
  }

  void add_launch(KernelBuilder& kernel, std::string method, const Expr& flops, const TensorType& result,
                  std::vector<std::size_t> group) {
    Launch& launch = launches_.emplace_back(kernel.finish());
    launch.method = std::move(method);
    launch.flops = flops;
    launch.bytes = product(result.shape) * size_of(result.dtype) + bytes_read_by(group);
    if (std::ranges::any_of(launch.kernel.code, [](const Instruction& step) { return step.step == Step::fault; })) {
      std::ranges::stable_partition(group, [&](std::size_t i) { return may_fault(*calls_[i].call); });
    }
    for (const std::size_t i : group) {
      const std::string& origin = calls_[i].call->origin;
      if (!origin.empty() && std::ranges::find(launch.origins, origin) == launch.origins.end())
        launch.origins.push_back(origin);
    }
  }

  /// A view or a gather reads no more than it gives.
  Expr bytes_read_by(const std::vector<std::size_t>& group) const {
    Expr bytes = 0;
    std::set<const Node*> counted;
    for (const std::size_t i : group) {
      const FusedCall& call = calls_[i];
      if (call.is_assembled) return 0;
      for (std::size_t position = 0; position < call.operands.size(); ++position) {
        const auto& operand = call.operands[position];
        if ((operand && !calls_[*operand].is_stored) || !counted.insert(call.call->args[position].node()).second)
          continue;
        const Value value(call.call->args[position]);
        const Expr count = product(value.shape());
        const bool picks =
            call.call->op()->access != Access::window && estimate(product(call.type.shape)) < estimate(count);
        bytes = bytes + (picks ? product(call.type.shape) : count) * size_of(value.dtype());
      }
    }
    return bytes;
  }

  const Region& region_;
  const Machine& machine_;
  bool chooses_layouts_;
  std::vector<FusedCall> calls_;
  std::vector<Stored> values_;
  Buffers buffers_;
  std::vector<Launch> launches_;
  std::map<std::size_t, Index> piece_starts_;  ///< For each concatenation, where each piece ends.
  std::set<std::pair<std::size_t, std::size_t>> filled_pieces_;
  std::map<std::size_t, std::vector<std::pair<Index, Expr>>> formulas_;
  std::map<std::size_t, Expr> sums_;  ///< What stands for each contraction's result in its epilogue.
};

}  // namespace

LoweredRegion lower_region(const Region& region, const Machine& machine, int opt_level) {
  return RegionLowering(region, machine, opt_level).run();
}

}  // namespace isomorph
