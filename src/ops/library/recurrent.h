#pragma once

#include "ops/primitives/quantized.h"

// Layers that carry a state along a sequence.

namespace isomorph {

enum class Activation : std::uint8_t {
  sigmoid,
  tanh,
  relu,
  softplus,
  softsign,
  leaky_relu,
  thresholded_relu,
  elu,
  affine,
  scaled_tanh,
  hard_sigmoid
};

/// An LSTM's gates are in the order input, output, forget, cell; a GRU's update, reset, candidate.
struct RecurrentOperands {
  static constexpr std::array fields{"x", "weights", "recurrence", "bias", "lengths", "hidden", "cell", "peepholes"};
  Value x;           ///< [time, batch, depth]
  Value weights;     ///< [directions, gates * hidden, depth]
  Value recurrence;  ///< [directions, gates * hidden, hidden]. Those that follow may be empty.
  Value bias;        ///< [directions, 2 * gates * hidden]: that of the weights, then that of the recurrence.
  Value lengths;     ///< [batch]
  Value hidden;      ///< The first state, [directions, batch, hidden].
  Value cell;        ///< Likewise, of an LSTM.
  Value peepholes;   ///< [directions, 3 * hidden], of an LSTM.
};

struct RecurrentOptions {
  enum class Direction : std::uint8_t { forward, reverse, bidirectional };

  static constexpr std::array fields{"direction", "batch_first", "hidden_size", "activations",
                                     "alphas",    "betas",       "clip",        "keeps_all"};
  Direction direction = Direction::forward;
  bool batch_first = false;  ///< In the input, the states and the results.
  std::optional<std::int64_t> hidden_size;
  std::optional<std::vector<Activation>> activations;  ///< For one direction, then for the other.
  std::vector<double> alphas;                          ///< Handed out to the activations that take one.
  std::vector<double> betas;
  std::optional<double> clip;  ///< Bounds what the gates' activations are given.
  bool keeps_all = true;       ///< Otherwise the first result is empty.
};

// These give the hidden state of every step, [time, directions, batch, hidden], and the last of each state.
std::array<Value, 2> rnn(const RecurrentOperands& operands, const RecurrentOptions& options);
/// With `reset_last`, the reset gate comes after the product with the recurrence.
std::array<Value, 2> gru(const RecurrentOperands& operands, const RecurrentOptions& options, bool reset_last);
/// If `coupled`, the forget gate is one less the input gate. `quantization` may hold the scales and zero points of
/// the weights, and then of the recurrence. Both are then transposed codes, and what they multiply is quantised too.
std::array<Value, 3> lstm(const RecurrentOperands& operands, const RecurrentOptions& options, bool coupled,
                          const std::vector<Value>& quantization);

/// What Bahdanau's attention looks at, and how.
struct RecurrentMemory {
  static constexpr std::array fields{"memory",        "query_weights",  "memory_weights",
                                     "score_weights", "memory_lengths", "output_weights"};
  Value memory;          ///< [batch, places, memory depth]
  Value query_weights;   ///< [directions, hidden, attention depth]
  Value memory_weights;  ///< [directions, memory depth, attention depth]
  Value score_weights;   ///< [directions, attention depth]. Those that follow may be empty.
  Value memory_lengths;  ///< [batch]
  Value output_weights;  ///< [directions, hidden + memory depth, any]. Without them, the context is the output.
};

/// An LSTM whose input is followed by what its last hidden state drew from a memory, which its weights cover too.
std::array<Value, 3> attending_lstm(const RecurrentOperands& operands, const RecurrentOptions& options, bool coupled,
                                    const RecurrentMemory& memory);

}  // namespace isomorph
