#include "ops/library/indexing.h"

#include "ops/library/parts.h"
#include "ops/primitives/accumulate.h"
#include "ops/primitives/in_range.h"

namespace isomorph {
namespace {

/// Each element's position in row-major order. Gathering from it turns indices into checked positions.
Value positions_in(const Shape& shape) { return reshape(iota(DType::i64, product(shape)), shape); }

/// The mean of each row and its updates. That of integers is rounded down.
Value average_rows(const Value& table, const Value& rows, const Value& updates) {
  const DType wide = is_float(table.dtype()) ? DType::f64 : builtin_number_of(table.dtype());
  const auto ones = [&](const Value& like) { return full(wide, {like.shape()[0], 1}, 1); };
  const Value counts = update_rows(ones(table), rows, ones(updates), Combiner::sum);
  if (is_float(wide)) {
    return cast(table.dtype(), update_rows(cast(wide, table), rows, cast(wide, updates), Combiner::sum) / counts);
  }
  // Quotients and remainders are added apart, as the sum itself may overflow.
  const auto sum_of = [&](Op part) {
    const Value own = apply(part, {cast(wide, table), counts});
    const Value shares = take(counts, rows, 0);
    return update_rows(own, rows, apply(part, {cast(wide, updates), shares}), Combiner::sum);
  };
  const Value rests = sum_of(Op::remainder);
  const Value carried = rests / counts;
  const Value rounded_down = carried - cast(wide, less(rests, carried * counts));
  return cast(table.dtype(), sum_of(Op::divide) + rounded_down);
}

/// `positions` number the slices that the first `depth` axes of the data pick.
Value scatter(const Value& data, const Value& positions, const Value& given, std::int64_t depth, Scattering how) {
  const Shape row = tail(data.shape(), depth);
  const Value table = reshape(data, {product(part(data.shape(), 0, depth)), product(row)});
  const Value rows = reshape(positions, {product(positions.shape())});
  const Value updates = reshape(require_shape(given, joined({positions.shape(), row}), "the tensor of updates"),
                                {rows.shape()[0], product(row)});
  if (how == Scattering::mean) return reshape(average_rows(table, rows, updates), data.shape());
  constexpr std::array<std::optional<Combiner>, 5> combiners{std::nullopt, Combiner::sum, Combiner::product,
                                                             Combiner::min, Combiner::max};
  return reshape(update_rows(table, rows, updates, combiners.at(static_cast<std::size_t>(how))), data.shape());
}

/// The value of a float scalar that is known to be a whole number, such as a size that was cast.
std::optional<Expr> whole_number(const Value& x) {
  if (const Tensor* tensor = x.constant()) {
    const double value = tensor->real_at(0);
    constexpr double exact = 1 << 24;
    return std::abs(value) <= exact && value == std::trunc(value)
               ? std::optional<Expr>(static_cast<std::int64_t>(value))
               : std::nullopt;
  }
  const Call* call = Builder::current().producer(x);
  if (!match<Cast>(call) || accumulator_of(x.dtype()) != x.dtype()) return std::nullopt;
  const auto known = known_integers(Value(call->args[0]));
  return known && try_assume(known->front() <= 1 << 24) ? std::optional(known->front()) : std::nullopt;
}

Expr steps_between(const Value& start, const Value& limit, const Value& delta) {
  std::vector<Expr> numbers;
  for (const Value& operand : {start, limit, delta}) {
    if (const auto number = is_float(start.dtype()) ? whole_number(operand) : read_integer(operand))
      numbers.push_back(*number);
  }
  if (numbers.size() == 3) {
    require_that(numbers[2] != 0, "the step of a range cannot be 0");
    const Expr distance = numbers[1] - numbers[0];
    return provably(numbers[2] > 0) ? ceil_div(distance, numbers[2]) : -(-distance / numbers[2]);
  }
  const Value distance = cast(DType::f64, widened(limit) - widened(start));
  require_that(read_integer(equal(delta, 0)) == 0, "the step of a range cannot be 0");
  return read_integer(cast(DType::i64, apply(Op::ceil, {distance / cast(DType::f64, delta)})));
}

/// For each element of a matrix, how far it lies above the diagonal.
Value height_above_diagonal(const Expr& rows, const Expr& columns) {
  const Value row = unsqueeze(iota(DType::i64, rows), {1});
  return iota(DType::i64, columns) - row;
}

}  // namespace

Value take_rows(const Value& x, const Value& indices) {
  expect_rank(x.tensor_type(), 1);
  return take(x, checked_below(indices, x.shape()[0]), 0);
}

Value checked_below(const Value& x, const Expr& limit) { return emit(InRange{limit}, {cast(DType::i64, x)}); }
Value checked_not_negative(const Value& x) { return checked_below(x, Interval::infinity); }

Value gather_points(const Value& x, const Value& indices, std::int64_t batch_axes) {
  expect_axes({batch_axes}, x.tensor_type());
  expect_axes({batch_axes}, indices.tensor_type());
  const Shape batched = joined({part(indices.shape(), 0, batch_axes), tail(x.shape(), batch_axes)});
  return emit(TakePoints{batch_axes}, {broadcast_to(x, batched), indices});
}

Value reverse_sequence(const Value& x, const Value& lengths, std::int64_t batch_axis, std::int64_t time_axis) {
  const Axes axes = normalize_axes({batch_axis, time_axis}, x.rank());
  const Value given = require_shape(lengths, {x.shape()[axes[0]]}, "the lengths");
  const Value ends = along_axis(checked_below(given, x.shape()[axes[1]] + 1), axes[0], x.rank());
  const Value times = along_axis(iota(ends.dtype(), x.shape()[axes[1]]), axes[1], x.rank());
  const Value sources = apply(Op::select, {less(times, ends), ends - 1 - times, times});
  return take_along(x, broadcast_to(sources, x.shape()), axes[1]);
}

Value scatter_along(const Value& x, const Value& indices, const Value& updates, std::int64_t axis, Scattering how) {
  // Indices that are expanded along the last axes, as PyTorch's are, name whole rows.
  const Call* expansion = Builder::current().producer(indices);
  const bool is_expanded =
      match<BroadcastTo>(expansion) && Value(expansion->args[0]).rank() == x.rank() && indices.rank() == x.rank();
  const Value source = is_expanded ? Value(expansion->args[0]) : indices;
  axis = normalize_axis(axis, x.rank());
  std::int64_t depth = x.rank();
  while (is_expanded && depth > axis + 1 && source.shape()[depth - 1].is(1) &&
         indices.shape()[depth - 1].same_as(x.shape()[depth - 1]))
    --depth;
  const Value of_rows =
      depth == x.rank() ? indices
                        : broadcast_to(squeeze(source, axis_range(depth, x.rank())), part(indices.shape(), 0, depth));
  return scatter(x, take_along(positions_in(part(x.shape(), 0, depth)), of_rows, axis), updates, depth, how);
}

Value scatter_points(const Value& x, const Value& indices, const Value& updates, Scattering how) {
  expect_rank(indices.tensor_type(), 1);
  const std::int64_t depth = x.rank() + indices.rank() - 1 - updates.rank();
  if (depth < 0 || depth > x.rank()) bad_shape("the rank of the updates does not fit those of the data and indices");
  const Value points =
      require_shape(indices, with(indices.shape(), indices.rank() - 1, depth), "the tensor of indices");
  return scatter(x, emit(TakePoints{0}, {positions_in(part(x.shape(), 0, depth)), points}), updates, depth, how);
}

Value write_cache(const Value& cache, const Value& update, const Value& starts, std::int64_t axis, bool circular) {
  axis = normalize_axis(axis, cache.rank());
  if (axis == 0) bad_argument("the first axis is the batch, and cannot be the sequence");
  expect_rank(update.tensor_type(), cache.rank(), cache.rank());
  const Expr room = cache.shape()[axis];
  const Expr length = update.shape()[axis];
  require_that(length <= room, "an update of length {} does not fit a cache of {}", {length, room});
  const Value fitted = require_shape(update, with(cache.shape(), axis, length), "the update");

  Value first = scalar(DType::i64, 0);
  if (starts) {
    first = along_axis(require_shape(starts, {cache.shape()[0]}, "the list of positions to write at"), 0, cache.rank());
    first = circular ? checked_not_negative(first) : checked_below(first, room - length + 1);
  }
  const Value size = dimension(DType::i64, room);
  const Value offsets = along_axis(iota(DType::i64, room), axis, cache.rank()) - first;
  const Value sources = apply(Op::remainder, {apply(Op::remainder, {offsets, size}) + size, size});
  const Value spread = take_along(with_extent(fitted, axis, room), broadcast_to(sources, cache.shape()), axis);
  return select(less(sources, dimension(DType::i64, length)), spread, cache);
}

Value arange(const Value& start, const Value& limit, const Value& step) {
  const Value first = reshape(start, {});
  const Value end = reshape(limit, {});
  const Value delta = reshape(step, {});
  expect_same_dtype(first.tensor_type(), end.tensor_type());
  expect_same_dtype(first.tensor_type(), delta.tensor_type());
  if (!is_float(first.dtype()) && !is_integer(first.dtype())) bad_type("a range is made of numbers");
  const Value steps = iota(accumulator_of(first.dtype()), max(steps_between(first, end, delta), 0));
  const Value offsets = steps * widened(delta);
  return cast(first.dtype(), offsets + widened(first));
}

Value one_hot(const Value& indices, const Expr& depth, const Value& values, std::int64_t axis, bool wraps) {
  const Value given = cast(DType::i64, indices);
  axis = normalize_axis(axis, given.rank() + 1);
  require_that(depth >= 0, "the depth cannot be {}", {depth});
  const Value chosen = wraps ? apply(Op::select, {less(given, 0), given + dimension(DType::i64, depth), given}) : given;
  const Value classes = along_axis(iota(DType::i64, depth), axis, given.rank() + 1);
  const Value both = reshape(values, {2});
  return apply(Op::select, {equal(unsqueeze(chosen, {axis}), classes), slice(both, 0, 1, 1), slice(both, 0, 0, 1)});
}

Value eye(const Expr& rows, const Expr& columns, DType dtype, std::int64_t offset) {
  require_that(rows >= 0 && columns >= 0, "a matrix cannot be {} by {}", {rows, columns});
  return cast(dtype, equal(height_above_diagonal(rows, columns), dimension(DType::i64, offset)));
}

Value triangle(const Value& x, const Value& offset, bool upper) {
  expect_rank(x.tensor_type(), 2);
  const Value height = height_above_diagonal(x.shape().end()[-2], x.shape().back());
  const Value k = offset ? reshape(offset, {}) : scalar(DType::i64, 0);
  return select(upper ? less_equal(k, height) : less_equal(height, k), x, Value(Tensor::zeros(x.dtype(), {})));
}

}  // namespace isomorph
