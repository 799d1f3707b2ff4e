// RNN, GRU and LSTM. The inputs of all steps are projected at once; only the product with the state is in the loop.

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "frontends/onnx/operators/quantization.h"
#include "frontends/onnx/operators/strict_indices.h"
#include "ops/broadcast.h"
#include "ops/control.h"
#include "ops/library/nn.h"
#include "ops/primitives/contraction.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/indexing.h"

namespace isomorph {
namespace {

using Values = std::vector<Value>;
using Activation = std::function<Value(const Value&)>;

/// Hands out the entries of a list attribute to the activations that take one.
class Parameters {
 public:
  explicit Parameters(std::vector<float> values) : values_(std::move(values)) {}
  double next(double fallback) { return used_ < values_.size() ? values_[used_++] : fallback; }

 private:
  std::vector<float> values_;
  std::size_t used_ = 0;
};

Activation activation_named(std::string name, Parameters& alphas, Parameters& betas) {
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
  if (name == "sigmoid") return [](const Value& x) { return sigmoid(x); };
  if (name == "tanh") return [](const Value& x) { return tanh(x); };
  if (name == "relu") return relu;
  if (name == "softplus") return softplus;
  if (name == "softsign") return softsign;
  if (name == "leakyrelu") return [a = alphas.next(0.01)](const Value& x) { return leaky_relu(x, a); };
  if (name == "thresholdedrelu") {  // Unlike the operator, this keeps the threshold itself.
    return [a = alphas.next(1)](const Value& x) { return select(less(x, a), scalar(x.dtype(), 0), x); };
  }
  if (name == "elu") return [a = alphas.next(1)](const Value& x) { return elu(x, a); };
  if (name == "affine") return [a = alphas.next(1), b = betas.next(0)](const Value& x) { return x * a + b; };
  if (name == "scaledtanh") return [a = alphas.next(1), b = betas.next(1)](const Value& x) { return tanh(x * b) * a; };
  if (name == "hardsigmoid") {
    return [a = alphas.next(0.2), b = betas.next(0.5)](const Value& x) { return hard_sigmoid(x, a, b); };
  }
  invalid(fmt::format("there is no activation named {}", name));
}

/// Weights without a scale are plain floats.
Value times(const Value& x, const Quantized& weights) {
  return weights.scale ? scaled_matmul(quantize_dynamically(x), weights) : matmul(x, weights.codes);
}

/// The weights and functions of one direction.
struct Direction {
  Expr hidden;
  Quantized recurrence;  ///< [hidden, gates * hidden]
  Value input_bias;
  Value recurrence_bias;
  Value peepholes;
  std::span<const Activation> activations;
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
  std::vector<std::string> default_activations;
  /// What is added to the projected inputs.
  std::function<Value(const Direction&)> bias;
  /// The next states, from one step's projected input and the last states.
  std::function<Values(const Direction&, const Value&, const Values&)> step;
};

Value both_biases(const Direction& direction) { return direction.input_bias + direction.recurrence_bias; }

Cell simple_cell(const OnnxNode& /*node*/) {
  return {1, 1, {"Tanh"}, both_biases, [](const Direction& d, const Value& x, const Values& states) {
            return Values{d.activate(0, x + times(states[0], d.recurrence))};
          }};
}

Cell gru_cell(const OnnxNode& node) {
  const bool reset_last = node.flag("linear_before_reset");
  const auto bias = [=](const Direction& d) {
    if (!reset_last) return both_biases(d);
    return concat({d.gate(both_biases(d), 0, 2), d.gate(d.input_bias, 2)}, 0);
  };
  const auto step = [=](const Direction& d, const Value& x, const Values& states) {
    const Value& h = states[0];
    const Value recurrent = matmul(h, d.gate(d.recurrence.codes, 0, reset_last ? 3 : 2));
    const Value update = d.activate(0, d.gate(x, 0) + d.gate(recurrent, 0));
    const Value reset = d.activate(0, d.gate(x, 1) + d.gate(recurrent, 1));
    const Value past = reset_last ? reset * (d.gate(recurrent, 2) + d.gate(d.recurrence_bias, 2))
                                  : matmul(reset * h, d.gate(d.recurrence.codes, 2));
    const Value candidate = d.activate(1, d.gate(x, 2) + past);
    return Values{(1.0 - update) * candidate + update * h};
  };
  return {3, 1, {"Sigmoid", "Tanh"}, bias, step};
}

Cell lstm_cell(const OnnxNode& node) {
  const auto step = [coupled = node.flag("input_forget")](const Direction& d, const Value& x, const Values& states) {
    const Value sums = x + times(states[0], d.recurrence);
    const auto open = [&](std::int64_t gate, const Value& cell) {
      return d.activate(0, d.peepholes ? d.gate(sums, gate) + d.gate(d.peepholes, gate) * cell : d.gate(sums, gate));
    };
    const Value input = open(0, states[1]);
    const Value forget = coupled ? 1.0 - input : open(2, states[1]);
    const Value cell = forget * states[1] + input * d.activate(1, d.gate(sums, 3));
    return Values{open(1, cell) * d.activations[2](cell), cell};
  };
  return {4, 2, {"Sigmoid", "Tanh", "Tanh"}, both_biases, step};
}

class Recurrence {
 public:
  Recurrence(const OnnxNode& node, Cell cell, bool is_quantized = false)
      : node_(node),
        is_quantized_(is_quantized),
        cell_(std::move(cell)),
        direction_(node.choice("direction", {"forward", "reverse", "bidirectional"})),
        directions_(direction_ == bidirectional ? 2 : 1),
        batch_first_(node.opset() >= 14 && node.flag("layout")) {
    for (std::size_t input = 0; input < 3; ++input) expect_rank(node.input(input).tensor_type(), 3, 3);
    x_ = widened(time_first(node.input(0)));
    hidden_ = node.has("hidden_size") ? node.integer("hidden_size") : node.input(2).shape()[is_quantized ? 1 : 2];
    if (const Value lengths = node.optional_input(4)) {
      lengths_ = unsqueeze(checked_below(require_shape(lengths, {batch()}, "sequence_lens"), steps() + 1), {1});
    }
    read_activations();
  }

  /// All the hidden states, and the last of each state.
  Values outputs() const {
    std::vector<Values> by_output(1 + cell_.state_count);
    for (std::int64_t which = 0; which < directions_; ++which) {
      const Values results = run(which);
      for (std::size_t i = 0; i < results.size(); ++i) {
        if (results[i]) by_output[i].push_back(unsqueeze(results[i], {-3}));
      }
    }
    Values outputs;
    for (const Values& parts : by_output) {
      const Value all = parts.empty() ? Value() : cast(node_.input(0).dtype(), concat(parts, parts[0].rank() - 3));
      outputs.push_back(all && batch_first_ ? move_axis(all, -2, 0) : all);
    }
    return outputs;
  }

 private:
  static constexpr std::size_t backward = 1;
  static constexpr std::size_t bidirectional = 2;

  const Expr& steps() const { return x_.shape()[0]; }
  const Expr& batch() const { return x_.shape()[1]; }
  Value time_first(const Value& x) const { return batch_first_ ? move_axis(x, 1, 0) : x; }

  void read_activations() {
    Parameters alphas(node_.reals("activation_alpha"));
    Parameters betas(node_.reals("activation_beta"));
    std::vector<std::string> defaults = cell_.default_activations;
    defaults.insert(defaults.end(), cell_.default_activations.begin(), cell_.default_activations.end());
    for (const std::string& name : node_.texts("activations", defaults)) {
      activations_.push_back(activation_named(name, alphas, betas));
    }
    const std::size_t needed = cell_.default_activations.size() * directions_;
    if (activations_.size() < needed) invalid(fmt::format("{} activations are needed", needed));
  }

  /// One direction's part of an input, which has `shape` after the axis of directions; zeros if it is left out.
  Value part_of(const Value& input, std::string_view name, std::int64_t which, const Shape& shape) const {
    if (!input) return full(x_.dtype(), shape, 0);
    return widened(row_of(require_shape(input, joined({{directions_}, shape}), name), which));
  }

  /// The input at `position` for one direction, as [depth, gates * hidden].
  Quantized weights_of(std::size_t position, std::int64_t which, const Expr& depth) const {
    const Expr width = hidden_ * cell_.gates;
    const std::string_view name = position == 1 ? "W" : "R";
    if (!is_quantized_) return {transpose(part_of(node_.input(position), name, which, {width, depth}), {1, 0})};
    const auto parameter = [&](const Value& all) {
      return part_of(all, "a scale or zero point", which, all.rank() < 2 ? Shape{} : Shape{width});
    };
    return {part_of(node_.input(position), name, which, {depth, width}), parameter(node_.input(7 + (2 * position))),
            parameter(scale_input(node_, 6 + (2 * position)))};
  }

  Direction direction_of(std::int64_t which) const {
    const Expr width = hidden_ * cell_.gates;
    const Value biases = part_of(node_.optional_input(3), "B", which, {width * 2});
    const Value peepholes = node_.optional_input(7);
    const std::size_t count = cell_.default_activations.size();
    return {.hidden = hidden_,
            .recurrence = weights_of(2, which, hidden_),
            .input_bias = slice(biases, 0, 0, width),
            .recurrence_bias = slice(biases, 0, width, width),
            .peepholes = peepholes ? part_of(peepholes, "P", which, {hidden_ * 3}) : Value(),
            .activations = std::span(activations_).subspan(which * count, count),
            .clip = node_.has("clip") ? std::optional(node_.real("clip")) : std::nullopt};
  }

  Values initial_states(std::int64_t which) const {
    Values states;
    for (std::size_t i = 0; i < cell_.state_count; ++i) {
      const Value given = node_.optional_input(5 + i);
      states.push_back(part_of(given ? time_first(given) : given, "an initial state", which, {batch(), hidden_}));
    }
    return states;
  }

  /// `x` where `time` lies within a row's sequence, else `otherwise`.
  Value while_running(const Value& time, const Value& x, const Value& otherwise) const {
    return lengths_ ? select(less(time, lengths_), x, otherwise) : x;
  }

  Values run(std::int64_t which) const {
    const Direction direction = direction_of(which);
    const Quantized weights = weights_of(1, which, node_.input(1).shape()[is_quantized_ ? 1 : 2]);
    const Value rows = reshape(x_, {steps() * batch(), x_.shape()[2]});
    const Value projected =
        reshape(times(rows, weights) + cell_.bias(direction), {steps(), batch(), hidden_ * cell_.gates});
    const bool reversed = direction_ == backward || which == 1;
    const bool keeps_all = node_.has_output(0);
    const auto step = [&](const Expr& trip, const Values& states) {
      const Expr time = reversed ? steps() - 1 - trip : trip;
      Values next = cell_.step(direction, row_of(projected, time), states);
      for (std::size_t i = 0; i < next.size(); ++i)
        next[i] = while_running(dimension(DType::i64, time), next[i], states[i]);
      return Trip{next, keeps_all ? Values{next[0]} : Values{}};
    };
    const LoopResults results = loop({steps(), {}, initial_states(which), keeps_all ? 1U : 0U, step});

    const Value zero = scalar(x_.dtype(), 0);
    Values outputs(1);
    if (keeps_all) {
      const Value all = reversed ? reverse(results.stacked(0), 0) : results.stacked(0);
      outputs[0] = while_running(along_axis(iota(DType::i64, steps()), 0, 3), all, zero);
    }
    for (const Value& state : results.carried) outputs.push_back(while_running(scalar(DType::i64, 0), state, zero));
    return outputs;
  }

  const OnnxNode& node_;
  bool is_quantized_;
  Cell cell_;
  std::size_t direction_;
  std::int64_t directions_;
  bool batch_first_;
  Value x_;
  Expr hidden_;
  Value lengths_;  ///< [batch, 1]
  std::vector<Activation> activations_;
};

void import_recurrent(OnnxTable& onnx) {
  onnx.add("RNN", Since{7}, [](const OnnxNode& node) { return Recurrence(node, simple_cell(node)).outputs(); });
  onnx.add("GRU", Since{7}, [](const OnnxNode& node) { return Recurrence(node, gru_cell(node)).outputs(); });
  onnx.add("LSTM", Since{7}, [](const OnnxNode& node) { return Recurrence(node, lstm_cell(node)).outputs(); });
}

void import_quantized_lstm(OnnxTable& onnx) {
  onnx.add("DynamicQuantizeLSTM", Since{1},
           [](const OnnxNode& node) { return Recurrence(node, lstm_cell(node), true).outputs(); });
}

const bool registered = register_onnx(import_recurrent) && register_onnx(import_quantized_lstm, "com.microsoft");

}  // namespace
}  // namespace isomorph
