#include "ops/primitives/state_scan.h"

#include "ops/broadcast.h"
#include "ops/define.h"
#include "ops/primitives/check.h"
#include "ops/primitives/conversion.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/movement.h"

namespace isomorph {
namespace {

struct StateScan {
  static constexpr std::string_view name = "state_scan";
  static constexpr std::array fields{"corrects", "keeps_states", "keeps_updates"};
  bool corrects;  ///< Whether the rates and the delta rule apply.
  bool keeps_states;
  bool keeps_updates;

  /// The `factors` are exp(decay).
  Type infer(const TensorType& queries, const TensorType& keys, const TensorType& values, const TensorType& factors,
             const TensorType& rates, const TensorType& past, const TensorType& bounds) const {
    expect_rank(past, 4, 4);
    expect_dtype(past, DType::f32);
    expect_dtype(bounds, DType::i64);
    for (const TensorType* rows : {&queries, &keys, &values, &factors, &rates}) {
      expect_rank(*rows, 3, 3);
      expect_dtype(*rows, DType::f32);
    }
    const Shape& state = past.shape;
    const Expr& tokens = values.shape[0];
    const Shape updates{tokens, state[1], state[3]};
    const bool fits = same(queries.shape, Shape{tokens, queries.shape[1], state[2]}) &&
                      same(keys.shape, with(queries.shape, 1, keys.shape[1])) && same(values.shape, updates) &&
                      same(factors.shape, with(updates, 2, factors.shape[2])) &&
                      same(rates.shape, with(updates, 2, 1)) && same(bounds.shape, Shape{state[0] + 1});
    if (!fits) bad_shape("the operands of state_scan do not fit each other");
    return TupleType{{TensorType{DType::f32, with(updates, 1, max(queries.shape[1], state[1]))}, past,
                      TensorType{DType::f32, with(state, 0, keeps_states ? tokens : 0)},
                      TensorType{DType::f32, with(updates, 0, keeps_updates ? tokens : 0)}}};
  }
};

const bool registered = define_ops<StateScan>();

}  // namespace

ScanResults scan_states(const ScanOperands& operands, std::optional<double> scale) {
  const auto& [queries, keys, values, decay, rates, past, bounds, keeps_states, keeps_updates] = operands;
  for (const Value& x : {queries, keys, values, decay, rates}) {
    if (x) expect_rank(x.tensor_type(), 3, 3);
  }
  expect_rank(bounds.tensor_type(), 1, 1);
  const Expr& tokens = queries.shape()[0];
  const Expr& asking = queries.shape()[1];
  const Expr& depth = queries.shape()[2];
  const Expr& key_heads = keys.shape()[1];
  const Expr& heads = values.shape()[1];
  require_that(
      min(min(asking, heads), key_heads) > 0 && heads % key_heads == 0 && max(asking, heads) % min(asking, heads) == 0,
      "{} heads of queries and {} of keys cannot evenly share {} of values", {asking, key_heads, heads});
  const Expr decays = decay ? decay.shape()[2] : 1;
  require_that(decays == 1 || decays == depth, "a head has {} decays, but needs 1 or {}", {decays, depth});

  const auto fitted = [](const Value& x, const Shape& shape, std::string_view what) {
    return cast(DType::f32, require_shape(x, shape, what));
  };
  const Shape state{bounds.shape()[0] - 1, heads, depth, values.shape()[2]};
  const Shape per_head{tokens, heads, 1};
  const std::vector<Value> given{
      cast(DType::f32, queries),
      fitted(keys, {tokens, key_heads, depth}, "the keys"),
      fitted(values, {tokens, heads, state[3]}, "the values"),
      decay ? exp(fitted(decay, {tokens, heads, decays}, "the decay")) : full(DType::f32, per_head, 1),
      rates ? broadcast_to(fitted(rates, with(per_head, 1, rates.shape()[1]), "the rates"), per_head)
            : full(DType::f32, per_head, 1),
      past ? fitted(past, state, "the past state") : full(DType::f32, state, 0),
      bounds};
  const Value results = emit(StateScan{static_cast<bool>(rates), keeps_states, keeps_updates}, given);
  const Value factor = scale ? scalar(DType::f32, *scale) : 1.0 / sqrt(dimension(DType::f32, depth));
  Builder& builder = Builder::current();
  return {builder.field(results, 0) * factor, builder.field(results, 1), builder.field(results, 2),
          builder.field(results, 3)};
}

}  // namespace isomorph
