// The inputs of all steps are projected at once; only the product with the state is in the loop.

#include "ops/library/recurrent.h"

#include "ops/control.h"
#include "ops/library/activations.h"
#include "ops/library/indexing.h"
#include "ops/library/parts.h"
#include "ops/library/quantization.h"

namespace isomorph {
namespace {

using Direction = RecurrentOptions::Direction;
using Formula = std::function<Value(const Value&)>;

/// Takes the first of `parameters`, if there is one.
double next(std::span<const double>& parameters, double fallback) {
  return parameters.empty() ? fallback : std::exchange(parameters, parameters.subspan(1)).front();
}

Formula formula_of(Activation activation, std::span<const double>& alphas, std::span<const double>& betas) {
  switch (activation) {
    case Activation::sigmoid: return [](const Value& x) { return sigmoid(x); };
    case Activation::tanh: return [](const Value& x) { return tanh(x); };
    case Activation::relu: return relu;
    case Activation::softplus: return softplus;
    case Activation::softsign: return softsign;
    case Activation::leaky_relu: return [a = next(alphas, 0.01)](const Value& x) { return leaky_relu(x, a); };
    case Activation::thresholded_relu:  // Unlike the function, this keeps the threshold itself.
      return [a = next(alphas, 1)](const Value& x) { return select(less(x, a), scalar(x.dtype(), 0), x); };
    case Activation::elu: return [a = next(alphas, 1)](const Value& x) { return elu(x, a); };
    case Activation::affine: return [a = next(alphas, 1), b = next(betas, 0)](const Value& x) { return x * a + b; };
    case Activation::scaled_tanh:
      return [a = next(alphas, 1), b = next(betas, 1)](const Value& x) { return scaled_tanh(x, a, b); };
    case Activation::hard_sigmoid: break;
  }
  return [a = next(alphas, 0.2), b = next(betas, 0.5)](const Value& x) { return hard_sigmoid(x, a, b); };
}

/// Weights without a scale are plain floats.
Value times(const Value& x, const Quantized& weights) {
  return weights.scale ? scaled_matmul(quantize_dynamically(x), weights) : matmul(x, weights.codes);
}

/// The weights and functions of one direction.
struct Side {
  std::int64_t number;
  Expr hidden;
  Quantized recurrence;  ///< [hidden, gates * hidden]
  Value input_bias;
  Value recurrence_bias;
  Value peepholes;
  std::span<const Formula> activations;
  std::optional<double> clip;

  /// The part of `x` that belongs to `count` gates.
  Value gate(const Value& x, std::int64_t first, std::int64_t count = 1) const {
    return slice(x, x.rank() - 1, hidden * first, hidden * count);
  }
  Value activate(std::size_t which, const Value& x) const {
    return activations[which](clip ? min(max(x, -*clip), *clip) : x);
  }
};

struct Cell {
  std::int64_t gates;
  std::size_t state_count;
  std::vector<Activation> default_activations;
  /// What is added to the projected inputs.
  std::function<Value(const Side&)> bias;
  /// The next states, from one step's projected input and the last states.
  std::function<Values(const Side&, const Value&, const Values&)> step;
  Values inner_states;  ///< How those start that follow the others, and are no results.
};

Value both_biases(const Side& direction) { return direction.input_bias + direction.recurrence_bias; }

Cell lstm_cell(bool coupled) {
  const auto step = [=](const Side& d, const Value& x, const Values& states) {
    const Value sums = x + times(states[0], d.recurrence);
    const auto open = [&](std::int64_t gate, const Value& cell) {
      const Value own = d.gate(sums, gate);
      return d.activate(0, d.peepholes ? own + d.gate(d.peepholes, gate) * cell : own);
    };
    const Value input = open(0, states[1]);
    const Value forget = coupled ? 1.0 - input : open(2, states[1]);
    const Value cell = apply(Op::add, {forget * states[1], input * d.activate(1, d.gate(sums, 3))});
    return Values{apply(Op::multiply, {open(1, cell), d.activations[2](cell)}), cell};
  };
  return {4, 2, {Activation::sigmoid, Activation::tanh, Activation::tanh}, both_biases, step};
}

class Recurrence {
 public:
  Recurrence(const RecurrentOperands& operands, const RecurrentOptions& options, Cell cell, Values quantization = {})
      : given_(operands),
        options_(options),
        cell_(std::move(cell)),
        quantization_(std::move(quantization)),
        directions_(options.direction == Direction::bidirectional ? 2 : 1) {
    if (!given_.x || !given_.weights || !given_.recurrence) bad_argument("x, weights and recurrence are needed");
    if (cell_.state_count == 1 && (given_.cell || given_.peepholes))
      bad_argument("only an LSTM has a cell or peepholes");
    for (const Value& x : {given_.x, given_.weights, given_.recurrence}) expect_rank(x.tensor_type(), 3, 3);
    x_ = widened(time_first(given_.x));
    hidden_ = options.hidden_size ? *options.hidden_size : depth_of(given_.recurrence);
    if (given_.lengths) {
      lengths_ =
          unsqueeze(checked_below(require_shape(given_.lengths, {batch()}, "the list of lengths"), steps() + 1), {1});
    }
    choose_activations();
  }

  /// All the hidden states, and the last of each state.
  template <std::size_t Count>
  std::array<Value, Count> results() const {
    std::array<Values, Count> by_result;
    for (std::int64_t which = 0; which < directions_; ++which) {
      const Values results = run(which);
      for (std::size_t i = 0; i < Count; ++i) {
        if (results[i]) by_result[i].push_back(unsqueeze(results[i], {-3}));
      }
    }
    std::array<Value, Count> results;
    std::ranges::transform(by_result, results.begin(), [&](const Values& parts) {
      const Value all = parts.empty() ? Value() : cast(given_.x.dtype(), concat(parts, parts[0].rank() - 3));
      return all && options_.batch_first ? move_axis(all, -2, 0) : all;
    });
    return results;
  }

 private:
  const Expr& steps() const { return x_.shape()[0]; }
  const Expr& batch() const { return x_.shape()[1]; }
  const Expr& depth_of(const Value& weights) const { return weights.shape()[quantization_.empty() ? 2 : 1]; }
  Value time_first(const Value& x) const { return x && options_.batch_first ? move_axis(x, 1, 0) : x; }

  void choose_activations() {
    std::span alphas(options_.alphas);
    std::span betas(options_.betas);
    std::vector<Activation> defaults = cell_.default_activations;
    defaults.insert(defaults.end(), cell_.default_activations.begin(), cell_.default_activations.end());
    for (const Activation activation : options_.activations.value_or(defaults)) {
      activations_.push_back(formula_of(activation, alphas, betas));
    }
    const std::size_t needed = cell_.default_activations.size() * directions_;
    if (activations_.size() < needed) bad_argument(fmt::format("{} activations are needed", needed));
  }

  /// One direction's part of an operand, which has `shape` after the axis of directions; zeros if it is empty.
  Value part_of(const Value& operand, std::string_view name, std::int64_t which, const Shape& shape) const {
    if (!operand) return full(x_.dtype(), shape, 0);
    return widened(row_of(require_shape(operand, joined({{directions_}, shape}), name), which));
  }

  /// The weights or the recurrence of one direction, as [depth, gates * hidden].
  Quantized matrix_of(bool is_recurrence, std::int64_t which) const {
    const Value& all = is_recurrence ? given_.recurrence : given_.weights;
    const std::string_view name = is_recurrence ? "R" : "W";
    const Expr& depth = is_recurrence ? hidden_ : depth_of(all);
    const Expr width = hidden_ * cell_.gates;
    if (quantization_.empty()) return {transpose(part_of(all, name, which, {width, depth}), {1, 0})};
    const auto parameter = [&](const Value& each) {
      return part_of(each, "a scale or zero point", which, each.rank() < 2 ? Shape{} : Shape{width});
    };
    const auto scale = quantization_.begin() + (is_recurrence ? 2 : 0);
    return {part_of(all, name, which, {depth, width}), parameter(scale[1]), parameter(checked_scale(scale[0]))};
  }

  Side side_of(std::int64_t which) const {
    const Expr width = hidden_ * cell_.gates;
    const Value biases = part_of(given_.bias, "B", which, {width * 2});
    const std::size_t count = cell_.default_activations.size();
    return {.number = which,
            .hidden = hidden_,
            .recurrence = matrix_of(true, which),
            .input_bias = slice(biases, 0, 0, width),
            .recurrence_bias = slice(biases, 0, width, width),
            .peepholes = given_.peepholes ? part_of(given_.peepholes, "P", which, {hidden_ * 3}) : Value(),
            .activations = std::span(activations_).subspan(which * count, count),
            .clip = options_.clip};
  }

  Values initial_states(std::int64_t which) const {
    Values states{given_.hidden, given_.cell};
    states.resize(cell_.state_count);
    for (Value& state : states) state = part_of(time_first(state), "an initial state", which, {batch(), hidden_});
    states.insert(states.end(), cell_.inner_states.begin(), cell_.inner_states.end());
    return states;
  }

  /// `x` where `time` lies within a row's sequence, else `otherwise`.
  Value while_running(const Value& time, const Value& x, const Value& otherwise) const {
    return lengths_ ? select(less(time, lengths_), x, otherwise) : x;
  }

  Values run(std::int64_t which) const {
    const Side side = side_of(which);
    const Quantized weights = matrix_of(false, which);
    const Value rows = reshape(x_, {steps() * batch(), x_.shape()[2]});
    const Value products = times(rows, weights);
    const Value projected = reshape(products + cell_.bias(side), {steps(), batch(), hidden_ * cell_.gates});
    const bool reversed = options_.direction == Direction::reverse || which == 1;
    const auto step = [&](const Expr& trip, const Values& states) {
      const Expr time = reversed ? steps() - 1 - trip : trip;
      Values next = cell_.step(side, row_of(projected, time), states);
      for (std::size_t i = 0; i < next.size(); ++i)
        next[i] = while_running(dimension(DType::i64, time), next[i], states[i]);
      return Trip{next, options_.keeps_all ? Values{next[0]} : Values{}};
    };
    const LoopResults results = loop({steps(), {}, initial_states(which), options_.keeps_all ? 1U : 0U, step});

    const Value zero = scalar(x_.dtype(), 0);
    Values outputs(1);
    if (options_.keeps_all) {
      const Value all = reversed ? reverse(results.stacked(0), 0) : results.stacked(0);
      outputs[0] = while_running(along_axis(iota(DType::i64, steps()), 0, 3), all, zero);
    }
    for (const Value& state : results.carried) outputs.push_back(while_running(scalar(DType::i64, 0), state, zero));
    return outputs;
  }

  const RecurrentOperands& given_;
  const RecurrentOptions& options_;
  Cell cell_;
  Values quantization_;
  std::int64_t directions_;
  Value x_;
  Expr hidden_;
  Value lengths_;  ///< [batch, 1]
  std::vector<Formula> activations_;
};

}  // namespace

std::array<Value, 2> rnn(const RecurrentOperands& operands, const RecurrentOptions& options) {
  const auto step = [](const Side& d, const Value& x, const Values& states) {
    return Values{d.activate(0, x + times(states[0], d.recurrence))};
  };
  return Recurrence(operands, options, {1, 1, {Activation::tanh}, both_biases, step}).results<2>();
}

std::array<Value, 2> gru(const RecurrentOperands& operands, const RecurrentOptions& options, bool reset_last) {
  const auto bias = [=](const Side& d) {
    if (!reset_last) return both_biases(d);
    return concat({d.gate(both_biases(d), 0, 2), d.gate(d.input_bias, 2)}, 0);
  };
  const auto step = [=](const Side& d, const Value& x, const Values& states) {
    const Value& h = states[0];
    const Value recurrent = matmul(h, d.gate(d.recurrence.codes, 0, reset_last ? 3 : 2));
    const auto sum = [&](const Value& a, const Value& b, std::int64_t gate) {
      return apply(Op::add, {d.gate(a, gate), d.gate(b, gate)});
    };
    const Value update = d.activate(0, sum(x, recurrent, 0));
    const Value reset = d.activate(0, sum(x, recurrent, 1));
    const Value gated = reset * (reset_last ? sum(recurrent, d.recurrence_bias, 2) : h);
    const Value past = reset_last ? gated : matmul(gated, d.gate(d.recurrence.codes, 2));
    const Value candidate = d.activate(1, d.gate(x, 2) + past);
    return Values{apply(Op::add, {(1.0 - update) * candidate, update * h})};
  };
  return Recurrence(operands, options, {3, 1, {Activation::sigmoid, Activation::tanh}, bias, step}).results<2>();
}

std::array<Value, 3> lstm(const RecurrentOperands& operands, const RecurrentOptions& options, bool coupled,
                          const Values& quantization) {
  if (!quantization.empty()) expect_count(quantization.size(), 4, "scales and zero points");
  return Recurrence(operands, options, lstm_cell(coupled), quantization).results<3>();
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

  Cell cell = lstm_cell(coupled);
  cell.inner_states = {full(values.dtype(), {batch, drawn_depth}, 0)};
  cell.step = [&, plain = cell.step](const Side& d, const Value& x, const Values& states) {
    const auto own = [&](const Value& all) { return widened(entry(all, 0, d.number)); };
    Values next = plain(d, x + matmul(states[2], own(feedback)), states);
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
  return Recurrence(direct, options, cell).results<3>();
}

}  // namespace isomorph
