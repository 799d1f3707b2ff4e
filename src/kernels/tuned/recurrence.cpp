// A recurrent layer as one kernel. Sequences never meet, so a task takes a tile of them through all their steps, with
// the states in scratch. The step is the cell's own formula: its products go to the tile, and the rest is fused.

#include "kernels/tuned/recurrence.h"

#include <fmt/core.h>

#include <deque>

#include "ir/rewrite_log.h"
#include "ir/term_table.h"
#include "kernels/loop_nest.h"
#include "kernels/tuned/panels.h"
#include "ops/cells.h"
#include "ops/primitives/contraction.h"
#include "ops/primitives/indexing.h"

namespace isomorph {
namespace {

/// A matrix product of the step, with its packed weights.
struct StepProduct {
  StepProduct(KernelBuilder& kernel, Problem described, const Tile& tile, View input)
      : problem(std::move(described)),
        panels(kernel, problem, tile, {{problem.channel, 1, true}}),
        left(std::move(input)),
        pitch(panels.count() * tile.columns),
        inputs(kernel.scratch(problem.channel.extent * tile.rows, left.dtype())),
        sums(kernel.scratch(pitch * tile.rows, left.dtype())) {
    panels.lay_out();
  }

  Problem problem;
  Panels panels;
  View left;
  Expr pitch;
  Buffer inputs;  ///< These two have a row for each sequence that is running.
  Buffer sums;
};

class Recurrence {
 public:
  Recurrence(KernelBuilder& kernel, const RecurrenceProblem& problem, const Tile& tile)
      : kernel_(kernel), problem_(problem), tile_(tile) {}

  void emit() {
    trace_step();
    const Shape grid{directions_.extent, ceil_div(batch_, tile_.rows)};
    kernel_.tasks(product(grid), [&](const Expr& task, const Expr&) {
      const Index position = split_position(kernel_, task, grid);
      direction_ = position[0];
      first_ = position[1] * tile_.rows;
      members_ = kernel_.let(piece_of(batch_, tile_.rows, position[1]));
      for_states([&](std::int64_t which, const Expr& member, const Expr& column) {
        const Expr initial = operand(Recur::states)({direction_, which, first_ + member, column});
        kernel_.store(states_, state_offset(which, member, column), initial);
      });
      kernel_.loop(steps_, [&](const Expr& trip) { emit_step(trip); });
      for_states([&](std::int64_t which, const Expr& member, const Expr& column) {
        give((op_.keeps_all ? steps_ : 0) + which, member, column, states_[state_offset(which, member, column)]);
      });
    });
  }

 private:
  const View& operand(Recur::Operand which) const { return problem_.operands[which]; }
  Expr state_offset(std::int64_t which, const Expr& member, const Expr& column) const {
    return (member * op_.state_count() + which) * hidden_ + column;
  }
  void for_columns(const KernelBuilder::LoopBody& body) {
    kernel_.for_vectors(hidden_, step_.lanes(kernel_.machine()), body);
  }
  void for_states(const std::function<void(std::int64_t, const Expr&, const Expr&)>& body) {
    kernel_.loop(members_, [&](const Expr& member) {
      for_columns([&](const Expr& column) {
        for (std::int64_t which = 0; which < op_.state_count(); ++which) body(which, member, column);
      });
    });
  }
  void give(const Expr& time, const Expr& member, const Expr& column, const Expr& value) {
    kernel_.store(problem_.result.buffer, problem_.result.offset({time, direction_, first_ + member, column}), value);
  }

  /// Builds the step for one sequence, and makes a view of each of its values.
  void trace_step() {
    Builder builder;
    const auto given = [&](Shape shape, std::function<Expr(const Index&)> read) {
      const TensorType type{step_.sum, std::move(shape)};
      Value value(Var{.type = type});
      views_.emplace(value.term(), View{type, std::move(read)});
      return value;
    };
    const auto of_direction = [&](Recur::Operand which) {
      if (which >= problem_.operands.size()) return Value();
      return given(tail(operand(which).shape(), 1),
                   [this, which](const Index& at) { return operand(which)(joined({{direction_}, at})); });
    };
    const Value x = given({1, hidden_ * op_.gates()},
                          [this](const Index& at) { return operand(Recur::projected)({direction_, place_, at[1]}); });
    const auto last = unrolled(op_.state_count(), [&](int which) {
      return given({1, hidden_},
                   [this, which](const Index& at) { return states_[state_offset(which, member_, at[1])]; });
    });
    const CellWeights weights{{of_direction(Recur::recurrence)}, of_direction(Recur::extra)};
    const std::vector<Value> next = op_.step(0, weights)(x, last);
    const Term block = builder.finish(next[0]);
    for (const Binding& binding : block.as<Let>()->bindings) views_.emplace(binding.var, view_of_call(binding));
    for (const Value& state : next) next_states_.push_back(views_.at(state.term()));
  }

  View view_of_call(const Binding& binding) {
    const Call& call = *binding.value.as<Call>();
    const TensorType type = Value(binding.var).tensor_type();
    std::vector<View> operands;
    for (const Term& arg : call.args)
      operands.push_back(views_.contains(arg) ? views_.at(arg) : problem_.view_of_constant(arg));
    if (call.op() != op_of<MatMul>())
      return {type, [op = call.op(), attrs = call.attrs, operands](const Index& at) {
                return op->element(attrs, at, operands);
              }};
    Problem described{.outer = {directions_}, .channel = Axis(hidden_), .column = Axis(type.shape[1]), .step = step_};
    described.weight = operands[1]({described.channel.at, described.column.at});
    described.is_exact = problem_.is_exact;
    const StepProduct& made = products_.emplace_back(kernel_, std::move(described), tile_, operands[0]);
    return {type, [this, &made](const Index& at) { return made.sums[slot_ * made.pitch + at[1]]; }};
  }

  void emit_step(const Expr& trip) {
    const Expr time = kernel_.let(select(boolean(op_.reversed) || direction_ == 1, steps_ - 1 - trip, trip), steps_);
    const Expr count = list_running(time);
    for (const StepProduct& each : products_) {
      for_running(count, [&] {
        for_columns(
            [&](const Expr& column) { kernel_.store(each.inputs, slot_ * hidden_ + column, each.left({0, column})); });
      });
      for (int rows = 1; rows <= tile_.rows; ++rows) kernel_.branch(count == rows, [&] { multiply(each, rows, trip); });
    }
    for_running(count, [&] {
      for_columns([&](const Expr& column) {
        const auto next =
            unrolled(op_.state_count(), [&](int which) { return kernel_.let(next_states_[which]({0, column})); });
        for (int which = 0; which < op_.state_count(); ++which)
          kernel_.store(states_, state_offset(which, member_, column), next[which]);
        if (op_.keeps_all) give(time, member_, column, next[0]);
      });
    });
  }

  /// Lists the task's sequences that take this step, each with its row of the projected inputs, and counts them.
  Expr list_running(const Expr& time) {
    const View numbers{{DType::i64, {operand(Recur::projected).shape()[1]}}, [](const Index& at) { return at[0]; }};
    const Register count = kernel_.declare(0, 1);
    kernel_.loop(members_, [&](const Expr& member) {
      const Expr place = kernel_.let(operand(Recur::places)({time, first_ + member}));
      const auto enlist = [&] {
        const Expr slot = kernel_.read(count);
        const Expr checked = Take{0}.element({}, numbers, {{DType::i64, {}}, [&](const Index&) { return place; }});
        kernel_.store(running_, slot * 2, cast(DType::i64, member));
        kernel_.store(running_, slot * 2 + 1, cast(DType::i64, checked));
        kernel_.write(count, slot + 1);
      };
      kernel_.branch(constant(DType::i64, 0) <= place, enlist, [&] {
        if (op_.keeps_all) for_columns([&](const Expr& column) { give(time, member, column, constant(step_.sum, 0)); });
      });
    });
    return kernel_.let(kernel_.read(count), tile_.rows + 1);
  }

  void for_running(const Expr& count, const KernelBuilder::Body& body) {
    kernel_.loop(count, [&](const Expr& slot) {
      slot_ = slot;
      member_ = kernel_.let(cast(DType::index, running_[slot * 2]), tile_.rows);
      place_ = kernel_.let(cast(DType::index, running_[slot * 2 + 1]), operand(Recur::projected).shape()[1]);
      body();
    });
  }

  void multiply(const StepProduct& each, int rows, const Expr& trip) {
    const Expr& panels = each.panels.count();
    kernel_.loop(panels, [&](const Expr& turn) {
      // Each step starts with the weights that the last one ended on, which are the surest to be in the cache.
      const Expr panel = kernel_.let(select(trip % 2 == 0, turn, panels - 1 - turn), panels);
      const TileOperands operands{.left = each.inputs,
                                  .rows = unrolled(rows, [&](int row) { return hidden_ * row; }),
                                  .loops = {{hidden_, 1}},
                                  .panel = each.panels.prepare({direction_}, panel),
                                  .step = step_};
      store_sums(kernel_, multiply_tile(kernel_, tile_, operands), each.sums.from(panel * tile_.columns),
                 each.pitch.payload());
    });
  }

  KernelBuilder& kernel_;
  const RecurrenceProblem& problem_;
  const Tile& tile_;
  Recur op_ = from_attrs<Recur>(problem_.call->attrs);
  MultiplyStep step_ = MultiplyStep::of(operand(Recur::projected).dtype(), kernel_.machine());
  Axis directions_{operand(Recur::projected).shape()[0]};
  Expr steps_ = operand(Recur::places).shape()[0];
  Expr batch_ = operand(Recur::places).shape()[1];
  Expr hidden_ = operand(Recur::recurrence).shape()[1];
  Buffer states_ = kernel_.scratch(hidden_ * tile_.rows * op_.state_count(), step_.sum);
  Buffer running_ = kernel_.scratch(2 * tile_.rows, DType::i64);
  TermMap<View> views_;
  std::deque<StepProduct> products_;
  std::vector<View> next_states_;

  // Where the kernel is, which the views read.
  Expr direction_ = directions_.at;
  Expr first_;    ///< The task's first sequence,
  Expr members_;  ///< and how many it has.
  Expr member_;
  Expr slot_;  ///< Of that member, among those that are running.
  Expr place_;
};

}  // namespace

bool recurs_in_one_kernel(const Call& call) {
  constexpr std::size_t most_bytes_for_one_core = 1 << 20;
  const auto op = match<Recur>(&call);
  const Tensor* weights = op ? Value(call.args[Recur::recurrence]).constant() : nullptr;
  if (weights == nullptr || weights->count() == 0 || !op->has_one_formula()) return false;
  // A loop shares each step's weights among the cores. A kernel shares out sequences, and skips those that have ended.
  const Shape rows = Value(call.args[Recur::projected]).shape();
  const Shape places = Value(call.args[Recur::places]).shape();
  const bool is_packed = !rows[1].same_as(product(places));
  return (is_packed || weights->bytes().size() / rows[0].payload() <= most_bytes_for_one_core) &&
         may_rewrite<"recurrence">(call.origin);
}

KernelPlan plan_recurrence(const RecurrenceProblem& problem, const Machine& machine) {
  const View& weights = problem.operands[Recur::recurrence];
  const Shape& places = problem.operands[Recur::places].shape();
  const Tile tile =
      choose_tile(machine, MultiplyStep::of(weights.dtype(), machine),
                  {.rows = max(places[1], 1), .columns = weights.shape()[2], .length = estimate(weights.shape()[1])});
  const double words = estimate(places[0] * weights.shape()[0] * weights.shape()[1]);
  return {fmt::format("recurrence {}", tile.name()),
          [problem, tile](KernelBuilder& kernel) { Recurrence(kernel, problem, tile).emit(); },
          {"recurrence", cycles_per_multiply_add * tile.cost * words}};
}

Expr recurrence_flops(Views operands) {
  return product(operands[Recur::projected].shape()) * operands[Recur::recurrence].shape()[1] * 2;
}

}  // namespace isomorph
