#include "ops/primitives/search.h"

#include "ops/broadcast.h"
#include "ops/define.h"
#include "ops/primitives/check.h"
#include "ops/primitives/conversion.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/indexing.h"
#include "ops/primitives/reduce.h"
#include "ops/primitives/strings.h"

namespace isomorph {
namespace {

struct NonZero {
  static constexpr std::string_view name = "nonzero";

  TensorType infer(const TensorType& mask) const {
    expect_dtype(mask, DType::boolean);
    expect_rank(mask, 1);
    return {DType::i64, {std::ssize(mask.shape), symbol("found")}};
  }
};

/// Along the last axis.
struct Smallest {
  static constexpr std::string_view name = "smallest";
  static constexpr std::array fields{"count"};
  Expr count;

  TensorType infer(const TensorType& keys) const {
    expect_dtype(keys, DType::i64);
    expect_rank(keys, 1);
    return {DType::i64, with(keys.shape, std::ssize(keys.shape) - 1, count)};
  }
};

/// Needs no tensor of keys.
struct TopFloats {
  static constexpr std::string_view name = "top_floats";
  static constexpr std::array fields{"axis", "count", "largest"};
  std::int64_t axis;
  Expr count;
  bool largest;

  TensorType infer(const TensorType& x) const {
    expect_dtype(x, DType::f32);
    expect_axes({axis}, x);
    return {DType::i64, with(x.shape, axis, count)};
  }
};

struct DistinctRows {
  static constexpr std::string_view name = "distinct_rows";
  static constexpr std::array fields{"sorted"};
  bool sorted;

  Type infer(const TensorType& keys) const {
    expect_dtype(keys, DType::i64);
    expect_rank(keys, 2, 2);
    const Type per_group = TensorType{DType::i64, {symbol("groups")}};
    return TupleType{{per_group, TensorType{DType::i64, {keys.shape[0]}}, per_group}};
  }
};

struct FindSorted {
  static constexpr std::string_view name = "find_sorted";

  TensorType infer(const TensorType& sorted, const TensorType& wanted) const {
    if (sorted.dtype != DType::string) expect_dtype(sorted, DType::i64);
    expect_same_dtype(sorted, wanted);
    return {DType::i64, wanted.shape};
  }
};

struct SuppressBoxes {
  static constexpr std::string_view name = "suppress_boxes";

  TensorType infer(const TensorType& boxes, const TensorType& scores, const TensorType& count,
                   const TensorType& overlap, const TensorType& score) const {
    for (const TensorType* reals : {&boxes, &scores, &overlap, &score}) expect_dtype(*reals, DType::f32);
    for (const TensorType* limit : {&count, &overlap, &score}) expect_rank(*limit, 0, 0);
    expect_dtype(count, DType::i64);
    expect_rank(scores, 3, 3);
    if (!same(boxes.shape, Shape{scores.shape[0], scores.shape[2], 4})) bad_shape("each score needs a box");
    return {DType::i64, {symbol("selected"), 3}};
  }
};

const bool registered = define_ops<NonZero, Smallest, TopFloats, DistinctRows, FindSorted, SuppressBoxes>();

/// An i64 for each element, in the elements' order.
Value sort_keys(const Value& x) {
  if (x.dtype() == DType::string) return rank_strings(x);
  if (x.dtype() == DType::u64) {
    return apply(Op::bit_xor,
                 {bitcast(DType::i64, x), dimension(DType::i64, std::numeric_limits<std::int64_t>::min())});
  }
  if (!is_float(x.dtype())) return cast(DType::i64, x);
  const Value real = widened(x);
  const DType word = real.dtype() == DType::f32 ? DType::i32 : DType::i64;
  const Value size = bitcast(word, abs(real));
  const Value beyond = dimension(word, Interval::infinity >> (64 - bits_of(word)));
  return cast(DType::i64, select(equal(real, real), select(less(real, 0.0), -size, size), beyond));
}

constexpr std::int64_t low_half = 0xffffffff;

/// Whether the element's key, and its position along `axis`, each fit half of an i64.
bool packs(const Value& x, std::int64_t axis) {
  return x.dtype() != DType::string && x.dtype() != DType::u32 && bits_of(x.dtype()) <= 32 &&
         !provably(x.shape()[axis] > low_half);
}

/// With the position below the key, one maximum finds both.
Value position_of_largest_key(const Value& keys, std::int64_t axis, bool last) {
  const Expr& extent = keys.shape()[axis];
  require_that(extent <= low_half, "an axis of size {} is too long to search", {extent});
  const auto number = [](std::int64_t value) { return dimension(DType::i64, value); };
  const auto ranked = [&](const Value& positions) { return last ? positions : number(low_half) - positions; };
  const Value high = apply(Op::shift_left, {keys, number(32)});
  const Value both = high | ranked(along_axis(iota(DType::i64, extent), axis, keys.rank()));
  return ranked(reduce(Combiner::max, both, {axis}) & number(low_half));
}

}  // namespace

Value position_of(Combiner extreme, const Value& x, std::int64_t axis, bool last) {
  const bool is_real = is_float(x.dtype());
  if (packs(x, axis)) {
    if (extreme == Combiner::max) return position_of_largest_key(sort_keys(x), axis, last);
    return position_of_largest_key(is_real ? sort_keys(-widened(x)) : ~sort_keys(x), axis, last);
  }
  const Expr& extent = x.shape()[axis];
  Value is_extreme = equal(x, reduce(extreme, x, {axis}));
  if (is_real) is_extreme = is_extreme | ~equal(x, x);
  const Value positions = along_axis(iota(DType::i64, extent), axis, x.rank());
  const Value candidates = select(is_extreme, positions, dimension(DType::i64, last ? Expr(0) : extent));
  return reduce(last ? Combiner::max : Combiner::min, candidates, {axis});
}

Value nonzero(const Value& x) {
  const Value mask =
      x.dtype() == DType::string ? ~equal(x, constant_vector(std::vector<std::string>{""})) : cast(DType::boolean, x);
  if (mask.rank() > 0) return emit(NonZero{}, {mask});
  return slice(emit(NonZero{}, {reshape(mask, {1})}), 0, 0, 0);
}

Value top_positions(const Value& x, std::int64_t axis, const Expr& count, bool largest) {
  const Expr& extent = x.shape()[axis];
  require_that(0 <= count && count <= extent, "{} elements are asked for, but there are {}", {count, extent});
  if (count.is(1) && packs(x, axis))
    return position_of_largest_key(largest ? sort_keys(x) : ~sort_keys(x), axis, false);
  if (is_float(x.dtype()) && x.dtype() != DType::f64)
    return emit(TopFloats{axis, max(count, 0), largest}, {widened(x)});
  const Value keys = move_axis(sort_keys(x), axis, x.rank() - 1);
  return move_axis(emit(Smallest{max(count, 0)}, {largest ? ~keys : keys}), x.rank() - 1, axis);
}

Groups distinct_slices(const Value& x, std::int64_t axis, bool sorted) {
  const Value keys = move_axis(sort_keys(x), axis, 0);
  const Value groups = emit(DistinctRows{sorted}, {reshape(keys, {keys.shape()[0], product(tail(keys.shape(), 1))})});
  Builder& builder = Builder::current();
  return {builder.field(groups, 0), builder.field(groups, 1), builder.field(groups, 2)};
}

Value look_up(const Value& keys, const Value& x) {
  expect_same_dtype(keys.tensor_type(), x.tensor_type());
  expect_rank(keys.tensor_type(), 1, 1);
  const auto comparable = [](const Value& value) { return value.dtype() == DType::string ? value : sort_keys(value); };
  // With constant keys, all but the search and the last `take` is folded.
  const Value length = dims({keys.shape()[0]});
  const Value places = length - 1.0 - distinct_slices(reverse(keys, 0), 0, true).firsts;
  const Value found = emit(FindSorted{}, {comparable(take(keys, places, 0)), comparable(x)});
  return take(concat({places, length}, 0), found, 0);
}

Value suppress_boxes(const Value& boxes, const Value& scores, const Value& most_per_class, const Value& most_overlap,
                     const Value& score_to_exceed) {
  expect_rank(scores.tensor_type(), 3, 3);
  const Value fitting = require_shape(boxes, {scores.shape()[0], scores.shape()[2], 4}, "the list of boxes");
  return emit(SuppressBoxes{}, {fitting, scores, most_per_class, most_overlap, score_to_exceed});
}

}  // namespace isomorph
