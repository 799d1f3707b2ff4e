#pragma once

#include "ir/builder.h"

// The recurrence of linear attention. For each token, a head's state S of [key width, value width] takes these steps:
//
//   S = exp(decay) * S;  update = rate * (value - key S), or just the value;  S = S + key^T update;  output = query S

namespace isomorph {

/// The tokens of all sequences lie end to end. Neighbouring heads may share queries, keys, or states.
struct ScanOperands {
  Value queries;  ///< [tokens, heads, width], as are the keys and values. The values have a head for each state.
  Value keys;
  Value values;
  Value decay;   ///< [tokens, heads, key width or 1], or empty.
  Value rates;   ///< [tokens, heads or 1, 1], or empty.
  Value past;    ///< [sequences, heads, key width, value width], or empty for zeros.
  Value bounds;  ///< The i64 first token of each sequence, and then the count of all.
  bool keeps_states = false;
  bool keeps_updates = false;
};

/// All in f32.
struct ScanResults {
  Value outputs;  ///< [tokens, heads of queries or of states, whichever are more, value width].
  Value present;
  Value states;  ///< After each token, if they are kept.
  Value updates;
};

/// The outputs are multiplied by `scale`, which is 1 / sqrt(key width) unless it is given.
ScanResults scan_states(const ScanOperands& operands, std::optional<double> scale);

}  // namespace isomorph
