#pragma once

#include <array>

#include "ir/builder.h"

namespace isomorph {

/// Which queries give zeros where softmax would give NaN.
enum class Blind : std::uint8_t {
  none,
  masked,     ///< Those whose scores are all minus infinity, or that see no key.
  undefined,  ///< Also those with a score that is NaN or infinite.
};
std::span<const std::string_view> names_of(Blind);
std::span<const std::string_view> names_of(Op);

/// softmax(steps(queries * keys)) * values in f32, as [batch, rows, heads, width], with no tensor of scores.
struct Attention {
  static constexpr std::string_view name = "attention";
  static constexpr std::array fields{"steps", "places", "blind"};
  static constexpr Access access = Access::window;

  /// The first three are [batch, heads, positions, width], where neighbouring heads may share keys and values.
  /// The rest are broadcast against the scores, [batch, heads, rows, keys].
  enum Operand : std::uint8_t {
    queries,
    keys,
    values,
    first,  ///< With `limit`, the i64 range of the keys that a row sees.
    limit,
    sink,    ///< One more score for each row, whose value is zero.
    extras,  ///< From here on, the other operands of the steps, in order.
  };
  static constexpr std::int32_t no_limit = std::numeric_limits<std::int32_t>::max();

  std::vector<Op> steps;             ///< Elementwise operations on each score: scales, masks, biases and caps.
  std::vector<std::int64_t> places;  ///< Which operand of each step the score is.
  Blind blind;

  TensorType infer(std::span<const TensorType> operands) const;
  Expr element(const Index& at, Views operands) const;

  // Parts of the formula, for the tuned kernel. `row` is {batch, head, row}.
  /// An element of the keys or the values that serve the row's head.
  static Expr shared(Views operands, Operand which, const Index& row, const Expr& key, const Expr& column);
  /// The row's `first` or `limit`, as an index within the keys.
  static Expr bound(Views operands, Operand which, const Index& row);
  static Expr sink_of(Views operands, const Index& row);
  /// A product of a query and a key after the steps.
  Expr score(Views operands, const Index& row, const Expr& key, Expr product) const;
  /// `result`, or zero where the `total` of the row's weights shows it to be blind.
  Expr unless_blind(const Expr& result, const Expr& total) const;
};

/// An elementwise operation on scores, which are the one operand that is empty.
struct ScoreStep {
  Op op;
  std::vector<Value> operands;
};

/// The parts of an Attention. Those that are empty have no effect.
struct AttentionParts {
  Value queries;
  Value keys;
  Value values;
  std::vector<ScoreStep> steps;
  Value first;
  Value limit;
  Value sink;
  Blind blind = Blind::none;
};

/// The trailing dimensions of `shape`, but 1 wherever `x` has that.
Shape where_varying(const Value& x, const Shape& shape);

/// Checks that each of `groups` heads of keys serves as many of the `heads` of queries.
void require_even_groups(const Expr& heads, const Expr& groups);

/// Gives [batch, heads, rows, width], with the checks that the parts fit. Narrower floats are widened.
Value attend(const AttentionParts& parts);

}  // namespace isomorph
