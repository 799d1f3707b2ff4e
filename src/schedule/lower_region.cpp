#include "schedule/lower_region.h"

#include <algorithm>
#include <map>
#include <set>

#include "expr/analysis.h"
#include "ir/rewrite_log.h"
#include "kernels/loop_nest.h"
#include "kernels/tuned/attention.h"
#include "kernels/tuned/epilogue.h"
#include "ops/axes.h"
#include "ops/positions.h"
#include "ops/primitives/append.h"
#include "schedule/layouts.h"
#include "support/interrupt.h"

namespace isomorph {
namespace {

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

class RegionLowering {
 public:
  RegionLowering(const Region& region, const Machine& machine, const LoweringOptions& options)
      : machine_(machine),
        is_optimised_(options.opt_level > 0),
        is_exact_(options.exact),
        calls_(fuse(region, options.opt_level)),
        layouts_(region, calls_, buffers_, is_optimised_) {}

  LoweredRegion run() {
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
  // Formulas

  View operand_view(std::size_t i, std::size_t position) {
    const auto& operand = calls_[i].operands[position];
    if (!operand) return buffers_.view_of(calls_[i].call->args[position]);
    return calls_[*operand].is_stored ? view_of(*layouts_.place_of(*operand), calls_[*operand].type)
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
    const Expr value = call.op()->element(call.attrs, at, operands);
    formulas_[i].emplace_back(at, value);
    return value;
  }

  FusedContraction contraction_of(std::size_t end) {
    const std::size_t anchor = *calls_[end].anchor;
    const auto epilogue = [this, end, anchor](const Index& at, const Expr& sum) {
      formulas_.clear();
      sums_[anchor] = sum;
      const Expr plain = element(end, at);
      const Expr shorter = is_exact_ ? plain : shorten_epilogue(plain, machine_);
      std::optional<bool>& shortens = shortens_epilogue_[end];
      if (!shortens && !shorter.same_as(plain)) shortens = may_rewrite<"shorten-epilogue">(calls_[end].call->origin);
      return shortens == true ? shorter : plain;
    };
    FusedContraction fused{calls_[anchor].call,
                           calls_[anchor].type,
                           operand_view(anchor, 0),
                           operand_view(anchor, 1),
                           epilogue,
                           is_exact_};
    for (std::size_t i = 2; i < calls_[anchor].operands.size(); ++i) fused.extras.push_back(operand_view(anchor, i));
    if (const auto& input = calls_[anchor].operands[0]; input && calls_[*input].feeds_pointwise) {
      fused.producer = std::make_shared<FusedContraction>(contraction_of(*input));
    }
    return fused;
  }

  // Kernels

  void lower_formula(std::size_t i) {
    const View formula = formula_view(i);
    copy(formula, layouts_.assign(i, layouts_.preferred_order(i, formula)), group_of(calls_, i));
  }

  void assemble(std::size_t i) {
    if (!calls_[i].is_concat() && !layouts_.place_of(i)) return lower_formula(i);
    if (!layouts_.place_of(i))
      layouts_.assign(i, layouts_.preferred_order(i, {calls_[i].type, operand_view(i, 0).read}));
    for (std::size_t piece = 0; piece < calls_[i].operands.size(); ++piece) {
      if (!layouts_.is_filled(i, piece))
        copy(calls_[i].is_concat() ? operand_view(i, piece) : formula_view(i), layouts_.piece_of(i, piece), {i});
    }
  }

  void lower_contraction(std::size_t i) {
    const FusedContraction fused = contraction_of(i);
    const TensorType& type = calls_[i].type;
    if (is_empty(type)) return static_cast<void>(layouts_.assign(i, axis_range(0, std::ssize(type.shape))));
    const auto inner = static_cast<std::int64_t>(vector_axis_of(fused, buffers_));
    const Axes order = with_innermost(type.shape.size(), inner);
    const Destination wanted = layouts_.assign(i, order);
    const bool fits = is_innermost(wanted.offset, type.shape, inner);
    const Destination written = fits ? wanted : buffers_.allocate(type, order);

    const KernelPlan plan = plan_contraction(fused, written, machine_, buffers_);
    KernelBuilder kernel(machine_, buffers_);
    plan.emit(kernel);
    const std::vector<std::size_t> group = group_of(calls_, i);
    add_launch(kernel, plan.method, flops_of(fused), type, group);
    if (!fits) copy(view_of(written, type), wanted, {i});
  }

  bool try_attention(std::size_t i) {
    const auto attention = match<Attention>(calls_[i].call);
    if (!attention || !is_optimised_) return false;
    std::vector<View> operands;
    while (operands.size() < calls_[i].operands.size()) operands.push_back(operand_view(i, operands.size()));
    const auto place_result = [&] { return layouts_.assign(i, axis_range(0, 4)); };
    const auto plan = plan_attention({*attention, operands, is_exact_, place_result}, machine_);
    if (!plan) return false;
    KernelBuilder kernel(machine_, buffers_);
    plan->emit(kernel);
    add_launch(kernel, plan->method, attention_flops(operands), calls_[i].type, group_of(calls_, i));
    return true;
  }

  bool try_append_in_place(std::size_t i) {
    const auto append = match<Append>(calls_[i].call);
    if (!append || !append->in_place || calls_[i].operands[0] || !calls_[i].is_result) return false;
    const Destination& to = layouts_.assign_in_place(i);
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

  const Machine& machine_;
  bool is_optimised_;
  bool is_exact_;
  std::vector<FusedCall> calls_;
  Buffers buffers_;
  Layouts layouts_;
  std::vector<Launch> launches_;
  /// Asked once for each contraction, however often a generator wants the formula.
  std::map<std::size_t, std::optional<bool>> shortens_epilogue_;
  std::map<std::size_t, std::vector<std::pair<Index, Expr>>> formulas_;
  std::map<std::size_t, Expr> sums_;  ///< What stands for each contraction's result in its epilogue.
};

}  // namespace

LoweredRegion lower_region(const Region& region, const Machine& machine, const LoweringOptions& options) {
  return RegionLowering(region, machine, options).run();
}

}  // namespace isomorph
