#include "ops/cells.h"

#include "ops/control.h"
#include "ops/define.h"
#include "ops/library/activations.h"
#include "ops/library/parts.h"
#include "ops/library/quantization.h"

namespace isomorph {
namespace {

const bool registered = define_ops<Recur>();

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

/// The weights and functions of one direction.
struct Side : CellWeights {
  Expr hidden;
  std::vector<Formula> activations;
  double clip;

  /// The part of `x` that belongs to `count` gates.
  Value gate(const Value& x, std::int64_t first, std::int64_t count = 1) const {
    return slice(x, x.rank() - 1, hidden * first, hidden * count);
  }
  Value activate(std::size_t which, const Value& x) const {
    return activations[which](clip == HUGE_VAL ? x : min(max(x, -clip), clip));
  }
};

Values gru_step(const Side& d, bool reset_last, const Value& x, const Value& h) {
  const Value recurrent = matmul(h, d.gate(d.recurrence.codes, 0, reset_last ? 3 : 2));
  const auto sum = [&](std::int64_t gate) { return apply(Op::add, {d.gate(x, gate), d.gate(recurrent, gate)}); };
  const Value update = d.activate(0, sum(0));
  const Value reset = d.activate(0, sum(1));
  const Value gated = reset * (reset_last ? d.gate(recurrent, 2) + d.extra : h);
  const Value past = reset_last ? gated : matmul(gated, d.gate(d.recurrence.codes, 2));
  const Value candidate = d.activate(1, d.gate(x, 2) + past);
  return {apply(Op::add, {(1.0 - update) * candidate, update * h})};
}

Values lstm_step(const Side& d, bool coupled, const Value& x, const Values& states) {
  const Value sums = x + project(states[0], d.recurrence);
  const auto open = [&](std::int64_t gate, const Value& cell) {
    const Value own = d.gate(sums, gate);
    return d.activate(0, d.extra ? own + d.gate(d.extra, gate) * cell : own);
  };
  const Value input = open(0, states[1]);
  const Value forget = coupled ? 1.0 - input : open(2, states[1]);
  const Value cell = apply(Op::add, {forget * states[1], input * d.activate(1, d.gate(sums, 3))});
  return {apply(Op::multiply, {open(1, cell), d.activations[2](cell)}), cell};
}

}  // namespace

std::span<const std::string_view> names_of(CellKind /*unused*/) {
  static constexpr auto names =
      std::to_array<std::string_view>({"rnn", "gru", "gru_reset_last", "lstm", "coupled_lstm"});
  return names;
}

std::span<const std::string_view> names_of(Activation /*unused*/) {
  static constexpr auto names =
      std::to_array<std::string_view>({"sigmoid", "tanh", "relu", "softplus", "softsign", "leaky_relu",
                                       "thresholded_relu", "elu", "affine", "scaled_tanh", "hard_sigmoid"});
  return names;
}

Value project(const Value& x, const Quantized& weights) {
  return weights.scale ? scaled_matmul(quantize_dynamically(x), weights) : matmul(x, weights.codes);
}

std::int64_t Recur::gates() const {
  if (cell == CellKind::rnn) return 1;
  return cell >= CellKind::lstm ? 4 : 3;
}

std::vector<Activation> Recur::default_activations() const {
  if (cell == CellKind::rnn) return {Activation::tanh};
  if (cell < CellKind::lstm) return {Activation::sigmoid, Activation::tanh};
  return {Activation::sigmoid, Activation::tanh, Activation::tanh};
}

bool Recur::has_one_formula() const {
  const std::span all(activations);
  const std::size_t count = default_activations().size();
  return all.size() == count ||
         (alphas.empty() && betas.empty() && std::ranges::equal(all.first(count), all.last(count)));
}

TensorType Recur::infer(std::span<const TensorType> operands) const {
  const bool has_extra = cell == CellKind::gru_reset_last || (cell >= CellKind::lstm && operands.size() > extra);
  detail::expect_operands(name, operands.size(), extra + (has_extra ? 1 : 0));
  expect_rank(operands[projected], 3, 3);
  expect_rank(operands[places], 2, 2);
  expect_rank(operands[recurrence], 3, 3);
  const DType dtype = operands[projected].dtype;
  const Expr& directions = operands[projected].shape[0];
  const Expr& time = operands[places].shape[0];
  const Expr& batch = operands[places].shape[1];
  const Expr& hidden = operands[recurrence].shape[1];
  if (dtype != DType::f32 && dtype != DType::f64) bad_type("a recurrence takes f32 or f64");
  if (!directions.is(1) && !directions.is(2)) bad_shape("a recurrence has one direction or two");
  expect_count(activations.size(), default_activations().size() * directions.payload(), "activations");
  const std::array<TensorType, extra + 1> wanted{{{dtype, {directions, operands[projected].shape[1], hidden * gates()}},
                                                  {DType::i64, {time, batch}},
                                                  {dtype, {directions, hidden, hidden * gates()}},
                                                  {dtype, {directions, state_count(), batch, hidden}},
                                                  {dtype, {directions, hidden * (cell >= CellKind::lstm ? 3 : 1)}}}};
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].dtype != wanted[i].dtype || !same(operands[i].shape, wanted[i].shape))
      bad_shape(fmt::format("{} should be {}", to_string(operands[i]), to_string(wanted[i])));
  }
  return {dtype, {(keeps_all ? time : 0) + state_count(), directions, batch, hidden}};
}

Value Recur::body(std::span<const Value> operands) const {
  Values results;
  for (std::int64_t direction = 0; direction < operands[projected].shape()[0].payload(); ++direction) {
    const auto own = [&](Operand which) {
      return which < operands.size() ? entry(operands[which], 0, direction) : Value();
    };
    const CellWeights weights{{own(recurrence)}, own(extra)};
    Values initial;
    for (std::int64_t i = 0; i < state_count(); ++i) initial.push_back(entry(own(states), 0, i));
    results.push_back(repeat(direction, step(direction, weights), own(projected), operands[places], initial));
  }
  return concat(results, 1);
}

CellStep Recur::step(std::int64_t direction, const CellWeights& weights) const {
  Side side{weights, weights.recurrence.codes.shape()[0], {}, clip};
  std::span next_alphas(alphas);
  std::span next_betas(betas);
  for (const Activation activation : activations)
    side.activations.push_back(formula_of(activation, next_alphas, next_betas));
  const auto skipped = direction * std::ssize(default_activations());
  side.activations.erase(side.activations.begin(), side.activations.begin() + skipped);
  return [side, kind = cell](const Value& x, const Values& last) -> Values {
    if (kind == CellKind::rnn) return {side.activate(0, x + project(last[0], side.recurrence))};
    if (kind < CellKind::lstm) return gru_step(side, kind == CellKind::gru_reset_last, x, last[0]);
    return lstm_step(side, kind == CellKind::coupled_lstm, x, last);
  };
}

Value Recur::repeat(std::int64_t direction, const CellStep& step, const Value& rows, const Value& row_places,
                    const Values& initial) const {
  const Expr& steps = row_places.shape()[0];
  const bool runs_backward = reversed || direction == 1;
  const auto make_trip = [&](const Expr& trip, const Values& last) {
    const Value place = row_of(row_places, runs_backward ? steps - 1 - trip : trip);
    const Value is_idle = unsqueeze(less(place, 0), {1});
    Trip next{step(take(rows, max(place, 0), 0), last)};
    if (keeps_all) next.collected = {select(is_idle, scalar(rows.dtype(), 0), next.carried[0])};
    for (std::size_t i = 0; i < last.size(); ++i) next.carried[i] = select(is_idle, last[i], next.carried[i]);
    return next;
  };
  const LoopResults results = loop({steps, {}, initial, keeps_all ? 1U : 0U, make_trip});
  Values parts;
  if (keeps_all) parts.push_back(runs_backward ? reverse(results.stacked(0), 0) : results.stacked(0));
  for (std::int64_t i = 0; i < state_count(); ++i) parts.push_back(unsqueeze(results.carried[i], {0}));
  return unsqueeze(concat(parts, 0), {1});
}

}  // namespace isomorph
