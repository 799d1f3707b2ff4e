#include "ops/library/random.h"

#include "ops/library/parts.h"
#include "ops/primitives/accumulate.h"

namespace isomorph {

Value multinomial(const Value& logits, std::int64_t samples, DType dtype, const Seed& seed) {
  const Value x = cast(DType::f64, logits);
  expect_rank(x.tensor_type(), 2, 2);
  if (samples < 0) bad_argument("the number of samples is negative");
  // Each sample is the number of cumulative weights that a uniform draw reaches.
  const Value totals = running_total(Combiner::sum, exp(x - reduce(Combiner::max, x, {1})), 1);
  const Value draws = random_uniform(DType::f64, {x.shape()[0], samples}, seed) * slice(totals, 1, x.shape()[1] - 1, 1);
  const Value reached = less_equal(unsqueeze(totals, {1}), unsqueeze(draws, {2}));
  return squeeze(reduce(Combiner::sum, cast(dtype, reached), {2}), {2});
}

std::array<Value, 2> dropout(const Value& x, const Value& ratio, const Seed& seed) {
  const Value wide = widened(x);
  const Value share = cast(wide.dtype(), ratio);
  const Value kept = less_equal(share, random_uniform(wide.dtype(), x.shape(), seed));
  return {cast(x.dtype(), select(kept, wide * (1.0 / (1.0 - share)), scalar(wide.dtype(), 0))), kept};
}

}  // namespace isomorph
