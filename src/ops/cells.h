#pragma once

#include <functional>
#include <span>

#include "ops/library/recurrent.h"

// One step of each recurrent layer, and the operator that repeats it.

namespace isomorph {

enum class CellKind : std::uint8_t { rnn, gru, gru_reset_last, lstm, coupled_lstm };
std::span<const std::string_view> names_of(CellKind);
std::span<const std::string_view> names_of(Activation);

/// The weights of one direction.
struct CellWeights {
  Quantized recurrence;  ///< [hidden, gates * hidden]. Without a scale, plain floats.
  Value extra;           ///< An LSTM's peepholes, or the bias that a GRU resets last. It may be empty.
};

/// The next states, [batch, hidden], from one step's projected input and the last states.
using CellStep = std::function<std::vector<Value>(const Value& projected, const std::vector<Value>& states)>;

/// Gives [time + states, directions, batch, hidden]: the hidden state of every step, and then the last of each state.
/// The second direction runs backward.
struct Recur {
  static constexpr std::string_view name = "recur";
  static constexpr std::array fields{"cell", "activations", "alphas", "betas", "clip", "reversed", "keeps_all"};

  enum Operand : std::uint8_t {
    projected,  ///< [directions, rows, gates * hidden]: inputs times their weights, with the bias.
    places,  ///< i64[time, batch]: which of those rows a step takes. A negative one holds the states, and gives zeros.
    recurrence,  ///< [directions, hidden, gates * hidden]
    states,      ///< [directions, states, batch, hidden]
    extra,       ///< [directions, any], if the cell has one: see CellWeights.
  };

  CellKind cell;
  std::vector<Activation> activations;  ///< These four as in RecurrentOptions.
  std::vector<double> alphas;
  std::vector<double> betas;
  double clip;
  bool reversed;   ///< Of the first direction.
  bool keeps_all;  ///< Otherwise the result has only the last states.

  TensorType infer(std::span<const TensorType> operands) const;
  Value body(std::span<const Value> operands) const;

  std::int64_t gates() const;
  std::int64_t state_count() const { return cell >= CellKind::lstm ? 2 : 1; }
  /// For one direction.
  std::vector<Activation> default_activations() const;
  /// Whether the directions differ in their weights alone.
  bool has_one_formula() const;
  CellStep step(std::int64_t direction, const CellWeights& weights) const;
  /// One direction's part of the result, as a loop. States beyond the cell's own are no results.
  Value repeat(std::int64_t direction, const CellStep& step, const Value& rows, const Value& row_places,
               const std::vector<Value>& initial) const;
};

/// Weights without a scale are plain floats. Otherwise `x` is quantised too.
Value project(const Value& x, const Quantized& weights);

}  // namespace isomorph
