#include "ops/primitives/random.h"

#include <cmath>
#include <numbers>

#include "ir/traverse.h"
#include "ops/axes.h"
#include "ops/define.h"
#include "ops/positions.h"
#include "ops/primitives/check.h"
#include "ops/primitives/conversion.h"
#include "ops/primitives/elementwise.h"

namespace isomorph {
namespace {

struct RandomKey {
  static constexpr std::string_view name = "random_key";
  static constexpr std::array fields{"seed"};
  static constexpr bool has_effect = true;
  std::vector<std::int64_t> seed;

  TensorType infer() const { return {DType::u64, {}}; }
};

struct StreamKey {
  static constexpr std::string_view name = "stream_key";
  static constexpr std::array fields{"seed"};
  static constexpr bool has_effect = true;
  std::int64_t seed;

  TensorType infer() const { return {DType::u64, {}}; }
};

/// Steele, Lea and Flood's SplitMix64 generator, started at the key, as f32 or f64.
struct Uniform {
  static constexpr std::string_view name = "uniform";
  static constexpr std::array fields{"dtype", "shape"};
  static constexpr Access access = Access::gather;
  DType dtype;
  Shape shape;

  TensorType infer(const TensorType& key) const {
    expect_dtype(key, DType::u64);
    expect_rank(key, 0, 0);
    return {dtype, shape};
  }

  Expr element(const Index& at, const View& key) const {
    const auto word = [](std::uint64_t bits) { return constant(DType::u64, bits); };
    Expr state = key({}) + cast(DType::u64, dense_offset(shape, at)) * word(0x9e3779b97f4a7c15);
    state = (state ^ (state >> 30)) * word(0xbf58476d1ce4e5b9);
    state = (state ^ (state >> 27)) * word(0x94d049bb133111eb);
    state = state ^ (state >> 31);
    const int digits = dtype == DType::f64 ? 53 : 24;
    return cast(dtype, cast(digits > 31 ? DType::i64 : DType::i32, state >> (64 - digits))) * std::ldexp(1, -digits);
  }
};

const bool registered = define_ops<RandomKey, StreamKey, Uniform>();

Value next_key(const Seed& seed) {
  if (seed.repeated) return emit(RandomKey{{*seed.repeated}}, {});
  return seed.stream ? emit(StreamKey{*seed.stream}, {}) : emit(RandomKey{}, {});
}

}  // namespace

Value random_uniform(DType dtype, const Shape& shape, const Seed& seed) {
  for (const Expr& size : shape) require_that(size >= 0, "a tensor cannot have a size of {}", {size});
  return emit(Uniform{dtype == DType::f64 ? dtype : DType::f32, shape}, {next_key(seed)});
}

// Box and Muller's method.
Value random_normal(DType dtype, const Shape& shape, const Seed& seed) {
  const Value radius = sqrt(log(1.0 - random_uniform(dtype, shape, seed)) * -2.0);
  return radius * apply(Op::cos, {random_uniform(dtype, shape, seed) * (2 * std::numbers::pi)});
}

Term with_seed(const Term& term, std::int64_t seed) {
  return map_terms(term, [&](const Term& part) -> Term {
    const auto* call = part.as<Call>();
    if (!match<RandomKey>(call) && !match<StreamKey>(call)) return part;
    return Call{operator_term(op_of<RandomKey>()), {}, attrs_of(RandomKey{{seed}}), {}, call->origin};
  });
}

}  // namespace isomorph
