#pragma once

#include "frontends/onnx/node.h"

// Batches whose sequences lie end to end in one list of tokens.

namespace isomorph {

class PackedSequences {
 public:
  /// From where each sequence starts, and the last ends. They are checked to cover the `tokens`.
  PackedSequences(const Value& bounds, const Expr& tokens);
  /// `count` sequences of one length.
  PackedSequences(const Expr& count, const Expr& length);

  const Value& bounds() const { return bounds_; }
  const Expr& count() const { return count_; }
  // Columns, with a row for each sequence.
  Value starts() const;
  Value ends() const;
  Value lengths() const;

  /// The number of each token's sequence.
  const Value& owners() const { return owners_; }

  /// The first `counts` of each sequence's `rows`, and zeros up to `room`: [sequences, room * width].
  Value leading(const Value& rows, const Value& counts, std::int64_t room) const;

 private:
  Value bounds_;
  Expr count_;
  Expr tokens_;
  Value owners_;
};

/// How many steps of each sequence are given back for a caller to replay. `counts` must be given just if any are.
std::int64_t captured_steps(const OnnxNode& node, const Value& counts);

}  // namespace isomorph
