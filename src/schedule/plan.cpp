#include "schedule/plan.h"

#include <algorithm>
#include <set>

#include "ir/rewrite_log.h"
#include "kernels/staging.h"
#include "kernels/tuned/attention.h"
#include "kernels/tuned/recurrence.h"
#include "language/blocks.h"
#include "ops/positions.h"
#include "ops/primitives/append.h"
#include "ops/primitives/reduce.h"
#include "support/interrupt.h"

namespace isomorph {
namespace {

/// The formulas of one group, over the memory of the values that it reads. Its views keep it alive, as a generator may
/// read them as late as it emits.
class Formulas : public std::enable_shared_from_this<Formulas> {
 public:
  explicit Formulas(Schedule& schedule) : schedule_(schedule), calls_(schedule.calls) {}

  View of(std::size_t i) {
    return {calls_[i].type, [self = shared_from_this(), i](const Index& at) { return self->element(i, at); }};
  }

  View operand(std::size_t i, std::size_t position) {
    const auto& source = calls_[i].operands[position];
    if (!source) return schedule_.buffers.view_of(calls_[i].call->args[position]);
    return calls_[*source].is_stored ? view_of(*schedule_.layouts.place_of(*source), calls_[*source].type)
                                     : of(*source);
  }

  std::vector<View> operands(std::size_t i) {
    std::vector<View> views;
    while (views.size() < calls_[i].operands.size()) views.push_back(operand(i, views.size()));
    return views;
  }

  FusedContraction contraction(std::size_t end) {
    const std::size_t anchor = *calls_[end].anchor;
    const std::vector<View> views = operands(anchor);
    FusedContraction fused{.call = calls_[anchor].call,
                           .type = calls_[anchor].type,
                           .left = views[0],
                           .right = views[1],
                           .epilogue = std::bind_front(&Formulas::epilogue, shared_from_this(), end),
                           .is_exact = schedule_.options.exact,
                           .extras = {views.begin() + 2, views.end()}};
    if (const auto& input = calls_[anchor].operands[0]; input && calls_[*input].feeds_pointwise) {
      fused.producer = std::make_shared<FusedContraction>(contraction(*input));
    }
    return fused;
  }

 private:
  /// Remembered, so that a value that is read twice at one index is one expression, folds included.
  Expr element(std::size_t i, const Index& at) {
    if (const auto sum = sums_.find(i); sum != sums_.end()) return sum->second;
    for (const auto& [index, value] : elements_[i]) {
      if (same(index, at)) return value;
    }
    const Call& call = *calls_[i].call;
    const Expr value = call.op()->element(call.attrs, at, operands(i));
    elements_[i].emplace_back(at, value);
    return value;
  }

  Expr epilogue(std::size_t end, const Index& at, const Expr& sum) {
    elements_.clear();
    sums_[*calls_[end].anchor] = sum;
    const Expr plain = element(end, at);
    const Expr shorter = schedule_.options.exact ? plain : shorten_epilogue(plain, schedule_.options.machine);
    std::optional<bool>& shortens = shortens_epilogue_[end];
    if (!shortens && !shorter.same_as(plain)) shortens = may_rewrite<"shorten-epilogue">(calls_[end].call->origin);
    return shortens == true ? shorter : plain;
  }

  Schedule& schedule_;
  const std::vector<FusedCall>& calls_;
  std::map<std::size_t, std::vector<std::pair<Index, Expr>>> elements_;
  std::map<std::size_t, Expr> sums_;  ///< What stands for each contraction's result in its epilogue.
  /// Asked once for each contraction, however often a generator wants the formula.
  std::map<std::size_t, std::optional<bool>> shortens_epilogue_;
};

bool is_empty(const TensorType& type) { return product(type.shape).is(0); }
Expr bytes_of(const TensorType& type) { return product(type.shape) * size_of(type.dtype); }

/// Gives one stored value its place, and plans the kernels that write it.
class GroupPlanner {
 public:
  GroupPlanner(Schedule& schedule, std::size_t root)
      : schedule_(schedule),
        calls_(schedule.calls),
        layouts_(schedule.layouts),
        machine_(schedule.options.machine),
        root_(root),
        call_(calls_[root]),
        formulas_(std::make_shared<Formulas>(schedule)) {}

  void run() {
    const RewriteScope scope(node_of(calls_, root_));
    if (call_.is_assembled) return assemble();
    if (call_.anchor) return contract();
    if (!call_.call->op()->element) return recur();
    if (!try_attention() && !try_append_in_place()) compute();
  }

 private:
  void compute() {
    const View formula = formulas_->of(root_);
    const std::vector<std::size_t> group = group_of(calls_, root_);
    const Destination wanted = layouts_.assign(root_, layouts_.preferred_order(root_, formula));
    const Index at = counters_over(formula.shape());
    if (!schedule_.options.optimises || !call_.is_result || !reads_windows(group)) return copy(formula, wanted, group);
    // Across its operand's grain, each tap of a window would be a gather.
    const Axes order = order_in(formula(at), at);
    const bool is_across = !order.empty() && estimate(formula.shape()[order.back()]) >= machine_.lanes &&
                           !is_innermost(wanted.offset, formula.shape(), order.back());
    if (!is_across || !may_rewrite<"compute-then-reorder">()) return copy(formula, wanted, group);
    const Destination written = schedule_.buffers.allocate(call_.type, order);
    copy(formula, written, group);
    reorder(view_of(written, call_.type), wanted);
  }

  /// Other than reductions, and no fewer elements than it gives.
  bool reads_windows(const std::vector<std::size_t>& group) const {
    const auto has_window = [&](std::size_t i) {
      return calls_[i].call->op()->access == Access::window && calls_[i].call->op() != op_of<Reduce>();
    };
    return std::ranges::any_of(group, has_window) && estimate(bytes_read_by(group)) >= estimate(bytes_of(call_.type));
  }

  void reorder(const View& from, const Destination& to) {
    copy(from, to, {calls_[root_].anchor.value_or(root_)});
    if (!is_empty(from.type)) schedule_.launches.back().kernel.method = layout_copy;
  }

  void assemble() {
    if (!call_.is_concat() && !layouts_.place_of(root_)) return compute();
    if (!layouts_.place_of(root_))
      layouts_.assign(root_, layouts_.preferred_order(root_, {call_.type, formulas_->operand(root_, 0).read}));
    for (std::size_t piece = 0; piece < call_.operands.size(); ++piece) {
      if (layouts_.is_filled(root_, piece)) continue;
      const View from = call_.is_concat() ? formulas_->operand(root_, piece) : formulas_->of(root_);
      copy(from, layouts_.piece_of(root_, piece), {root_});
    }
  }

  void contract() {
    FusedContraction fused = formulas_->contraction(root_);
    const TensorType& type = call_.type;
    if (is_empty(type)) return static_cast<void>(layouts_.assign(root_, axis_range(0, std::ssize(type.shape))));
    Buffers& buffers = schedule_.buffers;
    fused = with_suitable_input(std::move(fused));
    const auto inner = static_cast<std::int64_t>(vector_axis_of(fused, buffers));
    const Axes order = with_innermost(type.shape.size(), inner);
    const Destination wanted = layouts_.assign(root_, order);
    const bool fits = is_innermost(wanted.offset, type.shape, inner);
    const Destination written = fits ? wanted : buffers.allocate(type, order);
    add(plan_contraction(fused, written, machine_, buffers), flops_of(fused), type, group_of(calls_, root_));
    if (!fits) reorder(view_of(written, type), wanted);
    // Planning may have read mapped weights, which must not all be in memory when their packed copies are made.
    if (const auto* weights = fused.call->args[1].as<Constant>()) weights->tensor.release_pages();
  }

  /// An input that lies plane by plane, or is costly to compute, may be better stored first.
  FusedContraction with_suitable_input(FusedContraction fused) {
    if (fused.producer) {
      fused.producer = std::make_shared<FusedContraction>(with_suitable_input(*fused.producer));
    } else if (gains_from_channels_last(fused, machine_, schedule_.buffers) && may_rewrite<"copy-for-convolution">()) {
      const TensorType type = fused.left.type;
      const Destination stored = schedule_.buffers.allocate(type, with_innermost(type.shape.size(), 1));
      reorder(fused.left, stored);
      fused.left = view_of(stored, type);
    }
    return fused;
  }

  void recur() {
    const Destination result = layouts_.assign(root_, axis_range(0, 4));
    if (is_empty(call_.type)) return;
    const RecurrenceProblem problem{call_.call, formulas_->operands(root_),
                                    std::bind_front(&Buffers::view_of, &schedule_.buffers), schedule_.options.exact,
                                    result};
    add(plan_recurrence(problem, machine_), recurrence_flops(problem.operands), call_.type, group_of(calls_, root_));
  }

  bool try_attention() {
    const auto attention = match<Attention>(call_.call);
    if (!attention || !schedule_.options.optimises) return false;
    const std::vector<View> operands = formulas_->operands(root_);
    const auto place_result = [&] { return layouts_.assign(root_, axis_range(0, 4)); };
    const auto plan = plan_attention({*attention, operands, schedule_.options.exact, place_result}, machine_);
    if (plan) add(*plan, attention_flops(operands), call_.type, group_of(calls_, root_));
    return plan.has_value();
  }

  bool try_append_in_place() {
    const auto append = match<Append>(call_.call);
    if (!append || !append->in_place || call_.operands[0] || !call_.is_result) return false;
    const Destination to = layouts_.assign_in_place(root_);
    const View whole = view_of(to, call_.type);
    const View rows = formulas_->operand(root_, 1);
    const auto emit = [=, starts = formulas_->operand(root_, 2)](KernelBuilder& kernel) {
      const Shape outer = part(whole.shape(), 0, append->axis);
      kernel.tasks(product(outer), [&](const Expr& task, const Expr&) {
        const Index position = split_position(kernel, task, outer);
        const Expr start = kernel.let(append->start_at(position, whole, starts));
        const Index inner = counters_over(with(tail(whole.shape(), append->axis), 0, append->length - start));
        const Index at = joined({position, with(inner, 0, start + inner[0])});
        emit_loops(kernel, {inner, to.buffer, to.offset(at), append->new_element(at, rows, start)});
      });
    };
    schedule_.launches.push_back({root_,
                                  group_of(calls_, root_),
                                  {"append in place", emit, loop_nest_cost(product(rows.shape()))},
                                  0,
                                  bytes_of(rows.type) * 2});
    return true;
  }

  void copy(const View& from, const Destination& to, const std::vector<std::size_t>& group) {
    if (is_empty(from.type)) return;
    note_choice<"loop-nest">();
    const Index at = counters_over(from.shape());
    Assignment assignment{.target = to.buffer, .offset = to.offset(at), .value = from(at)};
    for (const std::int64_t axis : order_in(to.buffer[assignment.offset], at)) assignment.counters.push_back(at[axis]);
    const double operations = operations_per_element(assignment);
    const Expr typical = product(from.shape()) * static_cast<std::int64_t>(std::min(operations, 1e6));
    std::string method;
    for (const std::size_t i : group) {
      if (method.empty() || calls_[i].call->op()->access == Access::window) method = calls_[i].call->op()->name;
    }
    const auto emit = plan_kernel(assignment, machine_, schedule_.options.optimises);
    add({method, emit, loop_nest_cost(typical)}, operations_of(assignment), from.type, group);
  }

  Candidate loop_nest_cost(const Expr& operations) const {
    return {"loop-nest", cycles_per_multiply_add * estimate(operations) / machine_.lanes};
  }

  void add(KernelPlan kernel, const Expr& flops, const TensorType& result, const std::vector<std::size_t>& group) {
    schedule_.launches.push_back({root_, group, std::move(kernel), flops, bytes_of(result) + bytes_read_by(group)});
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

  Schedule& schedule_;
  const std::vector<FusedCall>& calls_;
  Layouts& layouts_;
  const Machine& machine_;
  std::size_t root_;
  const FusedCall& call_;
  std::shared_ptr<Formulas> formulas_;
};

std::unique_ptr<Schedule> plan_region(Region region, const PlanOptions& options) {
  auto schedule = std::make_unique<Schedule>(std::move(region), options);
  for (std::size_t i = 0; i < schedule->calls.size(); ++i) {
    check_interrupt();
    if (schedule->calls[i].is_stored) GroupPlanner(*schedule, i).run();
  }
  return schedule;
}

PlannedBlock plan_block(const Term& block, const std::vector<Term>& parameters, const PlanOptions& options) {
  PlannedBlock planned;
  for (auto& [binding, region, last_uses] : cut_into_stages(*block.as<Let>(), parameters)) {
    PlannedStage& stage = planned.emplace_back(PlannedStage{binding, std::move(last_uses)});
    if (!binding.var) {
      stage.schedule = plan_region(std::move(region), options);
      continue;
    }
    for (const Term& inner : parts_of(binding.value).blocks) stage.blocks.push_back(plan_block(inner, {}, options));
  }
  return planned;
}

}  // namespace

Plan plan_module(Term module, const PlanOptions& options) {
  Plan plan{std::move(module)};
  for (const auto& [name, term] : as_module(plan.module).functions) {
    plan.functions[name] = plan_block(term.as<Function>()->body, term.as<Function>()->params, options);
  }
  return plan;
}

}  // namespace isomorph
