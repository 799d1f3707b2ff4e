#include "ops/primitives/reduce.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "ops/define.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/elementwise.h"

namespace isomorph {

namespace {

const bool registered = define_ops<Reduce>();

/// Rounds toward zero. Quotients and remainders are added apart, as no type is wide enough for the sum itself.
Value mean_of_longs(const Value& x, const Axes& axes, const Value& count) {
  const auto rest_of = [&](const Value& dividend) { return apply(Op::remainder, {dividend, count}); };
  const Value rests = reduce(Combiner::sum, rest_of(x), axes);
  const Value quotients = reduce(Combiner::sum, x / count, axes);
  const Value whole = quotients + rests / count;
  const Value rest = rest_of(rests);
  const auto oppose = [&](const Value& positive, const Value& negative) {
    const Value is_positive = less(0, positive);
    return cast(x.dtype(), is_positive & less(negative, 0));
  };
  const Value lowered = whole - oppose(whole, rest);
  return lowered + oppose(rest, whole);
}

}  // namespace

std::span<const std::string_view> names_of(Combiner /*combiner*/) {
  static constexpr std::array<std::string_view, 4> names{"sum", "product", "min", "max"};
  return names;
}

Expr step_through(std::string name, const Expr& extent) { return extent.is(1) ? 0 : counter(std::move(name), extent); }

Expr fold_all(Combiner combiner, const Index& counters, Expr body) {
  for (const Expr& step : std::views::reverse(counters)) {
    if (step.op() == Op::variable) body = fold(combiner, step, body);
  }
  return body;
}

Expr combine_all(Combiner combiner, const Expr& count, const std::function<Expr(const Expr&)>& term) {
  Expr total = term(0);
  for (std::int64_t step = 1; step < count.as_integer(); ++step) total = combine(combiner, total, term(step));
  return total;
}

TensorType Reduce::infer(const TensorType& x) const {
  expect_axes(axes, x);
  const bool compares = combiner == Combiner::min || combiner == Combiner::max;
  if (x.dtype == DType::string || (x.dtype == DType::boolean && !compares)) {
    bad_type(fmt::format("{} has no {}", to_string(x), names_of(combiner)[static_cast<std::size_t>(combiner)]));
  }
  Shape shape = x.shape;
  for (const std::int64_t axis : axes) shape[axis] = 1;
  return {x.dtype, shape};
}

Expr Reduce::element(const Index& at, const View& x) const {
  Index index = at;
  Index counters;
  for (const std::int64_t axis : axes) counters.push_back(index[axis] = step_through("along", x.shape()[axis]));
  return cast(x.dtype(), fold_all(combiner, counters, cast(accumulator_of(x.dtype()), x(index))));
}

Value reduce(Combiner combiner, const Value& x, const Axes& axes) {
  Axes ascending = normalize_axes(axes, x.rank());
  std::erase_if(ascending, [&](std::int64_t axis) { return x.shape()[axis].is(1); });

  std::ranges::sort(ascending);
  return ascending.empty() ? x : emit(Reduce{combiner, ascending}, {x});
}

Value mean(const Value& x, const Axes& axes) {
  Expr count = 1;
  for (const std::int64_t axis : normalize_axes(axes, x.rank())) count = count * x.shape()[axis];
  if (count.is(1)) return x;
  const Expr divisor = max(count, 1);  // The mean of nothing is 0, as of an empty bag of embeddings.
  // The mean of integers fits their type though their sum may not.
  const bool is_whole = is_integer(x.dtype());
  if (is_whole && bits_of(x.dtype()) == 64) return mean_of_longs(x, axes, dimension(x.dtype(), divisor));
  const DType wide = !is_whole ? accumulator_of(x.dtype()) : is_signed(x.dtype()) ? DType::i64 : DType::u64;
  const Value sum = reduce(Combiner::sum, cast(wide, x), axes);
  return cast(x.dtype(), sum / dimension(wide, divisor));
}

}  // namespace isomorph
