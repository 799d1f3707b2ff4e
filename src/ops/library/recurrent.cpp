// The inputs of all steps are projected at once; only the product with the state is repeated.

#include "ops/library/recurrent.h"

#include "ops/cells.h"
#include "ops/library/activations.h"
#include "ops/library/indexing.h"
#include "ops/library/parts.h"
#include "ops/library/quantization.h"
#include "ops/primitives/accumulate.h"
#include "ops/primitives/search.h"

namespace isomorph {
namespace {

using Direction = RecurrentOptions::Direction;

/// What a layer does around its cell's step.
struct Extension {
  std::function<CellStep(std::int64_t direction, const CellStep& plain)> step;
  Values inner_states;  ///< How those start that follow the cell's own.
};

Value stacked(Values parts) {
  for (Value& part : parts) part = unsqueeze(part, {0});
  return concat(parts, 0);
}

class Recurrence {
 public:
  Recurrence(const RecurrentOperands& operands, const RecurrentOptions& options, CellKind cell,
             Values quantization = {})
      : given_(operands),
        options_(options),
        op_{cell,
            {},
            options.alphas,
            options.betas,
            options.clip.value_or(HUGE_VAL),
            options.direction == Direction::reverse,
            options.keeps_all},
        quantization_(std::move(quantization)),
        directions_(options.direction == Direction::bidirectional ? 2 : 1) {
    if (!given_.x || !given_.weights || !given_.recurrence) bad_argument("x, weights and recurrence are needed");
    if (op_.state_count() == 1 && (given_.cell || given_.peepholes))
      bad_argument("only an LSTM has a cell or peepholes");
    for (const Value& x : {given_.x, given_.weights, given_.recurrence}) expect_rank(x.tensor_type(), 3, 3);
    x_ = widened(time_first(given_.x));
    hidden_ = options.hidden_size ? *options.hidden_size : depth_of(given_.recurrence);
    if (given_.lengths)
      lengths_ = checked_below(require_shape(given_.lengths, {batch()}, "the list of lengths"), steps() + 1);
    choose_activations();
    place_rows();
  }

  /// All the hidden states, and the last of each state.
  template <std::size_t Count>
  std::array<Value, Count> results(const Extension& extension = {}) const {
    const Value all = quantization_.empty() && !extension.step ? as_one_call() : as_loops(extension);
    const Expr kept = options_.keeps_all ? steps() : 0;
    std::array<Value, Count> results;
    if (options_.keeps_all) results[0] = slice(all, 0, 0, kept);
    for (std::size_t i = 1; i < Count; ++i) {
      results[i] = squeeze(slice(all, 0, kept + std::int64_t(i - 1), 1), {0});
      if (lengths_) results[i] = select(unsqueeze(less(0, lengths_), {1}), results[i], scalar(x_.dtype(), 0));
    }
    for (Value& result : results) {
      if (result) result = cast(given_.x.dtype(), options_.batch_first ? move_axis(result, -2, 0) : result);
    }
    return results;
  }

 private:
  const Expr& steps() const { return x_.shape()[0]; }
  const Expr& batch() const { return x_.shape()[1]; }
  const Expr& depth_of(const Value& weights) const { return weights.shape()[quantization_.empty() ? 2 : 1]; }
  Value time_first(const Value& x) const { return x && options_.batch_first ? move_axis(x, 1, 0) : x; }

  void choose_activations() {
    const std::vector<Activation> defaults = op_.default_activations();
    op_.activations = defaults;
    op_.activations.insert(op_.activations.end(), defaults.begin(), defaults.end());
    if (options_.activations) op_.activations = *options_.activations;
    const std::size_t needed = defaults.size() * directions_;
    if (op_.activations.size() < needed) bad_argument(fmt::format("{} activations are needed", needed));
    op_.activations.resize(needed);
  }

  /// Steps beyond a sequence's length are not even projected, unless they count in the range of a quantisation.
  void place_rows() {
    const Expr count = steps() * batch();
    rows_ = reshape(x_, {count, x_.shape()[2]});
    const Value numbers = iota(DType::i64, count);
    places_ = reshape(numbers, {steps(), batch()});
    if (!lengths_) return;
    const Value is_running = less(unsqueeze(iota(DType::i64, steps()), {1}), lengths_);
    if (quantization_.empty() && !batch().is(1)) {
      // An idle step may read the first row.
      const Value is_first = equal(numbers, 0);
      const Value is_kept = reshape(is_running, {count}) | is_first;
      rows_ = take(rows_, entry(nonzero(is_kept), 0, 0), 0);
      places_ = reshape(running_total(Combiner::sum, cast(DType::i64, is_kept), 0) - 1, places_.shape());
    }
    places_ = select(is_running, places_, scalar(DType::i64, -1));
  }

  /// One direction's part of an operand, which has `shape` after the axis of directions; zeros if it is empty.
  Value part_of(const Value& operand, std::string_view name, std::int64_t which, const Shape& shape) const {
    if (!operand) return full(x_.dtype(), shape, 0);
    return widened(entry(require_shape(operand, joined({{directions_}, shape}), name), 0, which));
  }

  /// The weights or the recurrence of one direction, as [depth, gates * hidden].
  Quantized matrix_of(bool is_recurrence, std::int64_t which) const {
    const Value& all = is_recurrence ? given_.recurrence : given_.weights;
    const std::string_view name = is_recurrence ? "R" : "W";
    const Expr& depth = is_recurrence ? hidden_ : depth_of(all);
    const Expr width = hidden_ * op_.gates();
    if (quantization_.empty()) return {transpose(part_of(all, name, which, {width, depth}), {1, 0})};
    const auto parameter = [&](const Value& each) {
      return part_of(each, "a scale or zero point", which, each.rank() < 2 ? Shape{} : Shape{width});
    };
    const auto scale = quantization_.begin() + (is_recurrence ? 2 : 0);
    return {part_of(all, name, which, {depth, width}), parameter(scale[1]), parameter(checked_scale(scale[0]))};
  }

  struct Side {
    Value projected;
    CellWeights weights;
    Values states;
  };

  Side side_of(std::int64_t which) const {
    const Expr width = hidden_ * op_.gates();
    const Value biases = part_of(given_.bias, "B", which, {width * 2});
    const Value input_bias = slice(biases, 0, 0, width);
    Value bias = input_bias + slice(biases, 0, width, width);
    Side side{.weights = {matrix_of(true, which)}, .states = {given_.hidden, given_.cell}};
    if (given_.peepholes) side.weights.extra = part_of(given_.peepholes, "P", which, {hidden_ * 3});
    if (op_.cell == CellKind::gru_reset_last) {
      bias = concat({slice(bias, 0, 0, hidden_ * 2), slice(input_bias, 0, hidden_ * 2, hidden_)}, 0);
      side.weights.extra = slice(biases, 0, hidden_ * 5, hidden_);
    }
    side.projected = project(rows_, matrix_of(false, which)) + bias;
    side.states.resize(op_.state_count());
    for (Value& state : side.states) state = part_of(time_first(state), "an initial state", which, {batch(), hidden_});
    return side;
  }

  Value as_one_call() const {
    std::array<Values, Recur::extra + 1> parts;
    for (std::int64_t which = 0; which < directions_; ++which) {
      const Side side = side_of(which);
      parts[Recur::projected].push_back(side.projected);
      parts[Recur::recurrence].push_back(side.weights.recurrence.codes);
      parts[Recur::states].push_back(stacked(side.states));
      if (side.weights.extra) parts[Recur::extra].push_back(side.weights.extra);
    }
    Values operands{stacked(parts[Recur::projected]), places_, stacked(parts[Recur::recurrence]),
                    stacked(parts[Recur::states])};
    if (!parts[Recur::extra].empty()) operands.push_back(stacked(parts[Recur::extra]));
    return emit(op_, operands);
  }

  Value as_loops(const Extension& extension) const {
    Values parts;
    for (std::int64_t which = 0; which < directions_; ++which) {
      Side side = side_of(which);
      const CellStep plain = op_.step(which, side.weights);
      side.states.insert(side.states.end(), extension.inner_states.begin(), extension.inner_states.end());
      parts.push_back(op_.repeat(which, extension.step ? extension.step(which, plain) : plain, side.projected, places_,
                                 side.states));
    }
    return concat(parts, 1);
  }

  const RecurrentOperands& given_;
  const RecurrentOptions& options_;
  Recur op_;
  Values quantization_;
  std::int64_t directions_;
  Value x_;
  Expr hidden_;
  Value lengths_;
  Value rows_;    ///< Of the input, to be projected.
  Value places_;  ///< See Recur.
};

CellKind lstm_kind(bool coupled) { return coupled ? CellKind::coupled_lstm : CellKind::lstm; }

}  // namespace

std::array<Value, 2> rnn(const RecurrentOperands& operands, const RecurrentOptions& options) {
  return Recurrence(operands, options, CellKind::rnn).results<2>();
}

std::array<Value, 2> gru(const RecurrentOperands& operands, const RecurrentOptions& options, bool reset_last) {
  return Recurrence(operands, options, reset_last ? CellKind::gru_reset_last : CellKind::gru).results<2>();
}

std::array<Value, 3> lstm(const RecurrentOperands& operands, const RecurrentOptions& options, bool coupled,
                          const Values& quantization) {
  if (!quantization.empty()) expect_count(quantization.size(), 4, "scales and zero points");
  return Recurrence(operands, options, lstm_kind(coupled), quantization).results<3>();
}

std::array<Value, 3> attending_lstm(const RecurrentOperands& operands, const RecurrentOptions& options, bool coupled,
                                    const RecurrentMemory& memory) {
  for (const Value& x : {operands.x, operands.weights, memory.memory, memory.query_weights, memory.memory_weights}) {
    if (!x || !memory.score_weights) bad_argument("x, the memory and their weights are needed");
    expect_rank(x.tensor_type(), 3, 3);
  }
  const Expr& batch = operands.x.shape()[options.batch_first ? 0 : 1];
  const Expr& depth = operands.x.shape()[2];
  const Expr drawn_depth = operands.weights.shape()[2] - depth;
  const Value feedback = move_axis(widened(slice(operands.weights, 2, depth, drawn_depth)), 1, 2);
  const Value values = widened(require_shape(memory.memory, with(memory.memory.shape(), 0, batch), "the memory"));
  const Value keys = matmul(values, unsqueeze(widened(memory.memory_weights), {1}));
  const Expr& places = values.shape()[1];
  Value is_seen = scalar(DType::boolean, 1);
  if (memory.memory_lengths) {
    const Value given = require_shape(memory.memory_lengths, {batch}, "the lengths of the memory");
    const Expr shortest = read_integer(min(reduce(Combiner::min, given, {0}), 1));
    require_that(shortest == 1, "a length of the memory is {}, but must be at least 1", {shortest});
    is_seen = less(iota(DType::i64, places), unsqueeze(checked_below(given, places + 1), {1}));
  }

  const auto attend = [&](std::int64_t direction, const CellStep& plain, const Value& x, const Values& states) {
    const auto own = [&](const Value& all) { return widened(entry(all, 0, direction)); };
    Values next = plain(x + matmul(states[2], own(feedback)), states);
    const Value query = unsqueeze(matmul(next[0], own(memory.query_weights)), {1});
    const Value matches = tanh(own(keys) + query);
    const Value scores = matmul(matches, own(memory.score_weights));
    const Value weights = softmax(select(is_seen, scores, scalar(scores.dtype(), -HUGE_VAL)), {1});
    Value drawn = squeeze(matmul(unsqueeze(weights, {1}), values), {1});
    if (memory.output_weights) {
      const Value both = concat({next[0], drawn}, 1);
      drawn = matmul(both, own(memory.output_weights));
    }
    next.push_back(require_shape(drawn, {batch, drawn_depth}, "the result of the attention"));
    return next;
  };
  RecurrentOperands direct = operands;
  direct.weights = slice(operands.weights, 2, 0, depth);
  const Extension attention{
      [&](std::int64_t direction, const CellStep& plain) { return std::bind_front(attend, direction, plain); },
      {full(values.dtype(), {batch, drawn_depth}, 0)}};
  return Recurrence(direct, options, lstm_kind(coupled)).results<3>(attention);
}

}  // namespace isomorph
