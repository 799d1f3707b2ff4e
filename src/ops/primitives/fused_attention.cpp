#include "ops/primitives/fused_attention.h"

#include <algorithm>
#include <cmath>

#include "expr/analysis.h"
#include "expr/op_table.h"
#include "ops/broadcast.h"
#include "ops/define.h"
#include "ops/primitives/check.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/reduce.h"

namespace isomorph {
namespace {

const bool registered = define_ops<Attention>();

Expr broadcast_element(const View& operand, const Index& row, const Expr& key) {
  return operand(broadcast_index(joined({row, {key}}), operand.shape()));
}

Shape scores_of(const Shape& queries, const Shape& keys) { return with(queries, 3, keys[2]); }

Value fitted(const Value& x, const Shape& shape) { return broadcast_to(x, where_varying(x, shape)); }

}  // namespace

std::span<const std::string_view> names_of(Blind /*unused*/) {
  static constexpr std::array<std::string_view, 3> names{"none", "masked", "undefined"};
  return names;
}

std::span<const std::string_view> names_of(Op /*unused*/) {
  static const auto names = [] {
    std::vector<std::string_view> all;
    for (const OpProperties& row : op_table()) all.push_back(row.name);
    return all;
  }();
  return names;
}

TensorType Attention::infer(std::span<const TensorType> operands) const {
  if (!std::ranges::all_of(steps, is_elementwise)) bad_type("each step of attention must be elementwise");
  std::size_t count = extras;
  for (const Op step : steps) count += arity_of(step) - 1;
  detail::expect_operands(name, operands.size(), count);
  if (places.size() != steps.size()) bad_type("each step of attention needs the place of the score");
  for (const TensorType& operand : operands.first(first)) expect_rank(operand, 4, 4);
  for (const Operand operand : {queries, keys, values, sink}) expect_same_dtype(operands[operand], {DType::f32, {}});
  const Shape& asked = operands[queries].shape;
  const Shape& known = operands[keys].shape;
  const Expr& width = operands[values].shape[3];
  bool fits = same(known, {{asked[0], known[1], known[2], asked[3]}}) && !provably(asked[1] % max(known[1], 1) != 0) &&
              same(operands[values].shape, with(known, 3, width));

  const Shape scores = scores_of(asked, known);
  const auto fits_in = [](const Shape& shape, const TensorType& x) {
    return same(elementwise_shape(std::array{shape, x.shape}), shape);
  };
  for (const Operand operand : {first, limit, sink}) fits = fits && fits_in(with(scores, 3, 1), operands[operand]);
  for (auto [i, next] = std::pair<std::size_t, std::size_t>(0, extras); fits && i < steps.size(); ++i) {
    std::vector<Type> types;
    for (std::int64_t place = 0; std::cmp_less(place, arity_of(steps[i])); ++place) {
      types.emplace_back(place == places[i] ? TensorType{DType::f32, scores} : operands[std::min(next++, count - 1)]);
    }
    const bool is_step = places[i] >= 0 && places[i] < std::ssize(types);
    const TensorType result = is_step ? *as_tensor(elementwise_op(steps[i])->infer({}, types)) : TensorType{};
    fits = result.dtype == DType::f32 && same(result.shape, scores);
  }
  if (!fits) bad_shape("the operands of attention do not fit each other");
  return {DType::f32, {asked[0], asked[2], asked[1], width}};
}

Expr Attention::shared(Views operands, Operand which, const Index& row, const Expr& key, const Expr& column) {
  const Expr& heads = operands[queries].shape()[1];
  const Expr& groups = operands[which].shape()[1];
  return operands[which]({row[0], heads.same_as(groups) ? row[1] : row[1] / (heads / groups), key, column});
}

Expr Attention::bound(Views operands, Operand which, const Index& row) {
  const Expr position = broadcast_element(operands[which], row, 0);
  const Expr& count = operands[keys].shape()[2];
  if (position.is(0) || position.is(no_limit)) return position.is(0) ? 0 : count;
  return clamp(cast(DType::index, position), 0, count);
}

Expr Attention::sink_of(Views operands, const Index& row) { return broadcast_element(operands[sink], row, 0); }

Expr Attention::score(Views operands, const Index& row, const Expr& key, Expr product) const {
  auto next = operands.begin() + extras;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    std::vector<Expr> elements;
    for (std::int64_t place = 0; std::cmp_less(place, arity_of(steps[i])); ++place) {
      elements.push_back(place == places[i] ? product : broadcast_element(*next++, row, key));
    }
    product = apply(steps[i], elements);
  }
  return product;
}

Expr Attention::unless_blind(const Expr& result, const Expr& total) const {
  if (blind == Blind::none) return result;
  return select(blind == Blind::masked ? total != 0 : total > 0, result, constant(DType::f32, 0));
}

Expr Attention::element(const Index& at, Views operands) const {
  const Index row{at[0], at[2], at[1]};
  const Expr key = step_through("key", operands[keys].shape()[2]);
  const Expr column = step_through("column", operands[keys].shape()[3]);
  const Expr term = operands[queries](joined({row, {column}})) * shared(operands, keys, row, key, column);
  const Expr adjusted = score(operands, row, key, fold_all(Combiner::sum, {column}, term));
  const Expr is_seen = bound(operands, first, row) <= key && key < bound(operands, limit, row);
  const auto over_keys = [&](Combiner combiner, const Expr& body) {
    // Each fold has a counter of its own.
    const Expr each = step_through("key", operands[keys].shape()[2]);
    return fold_all(combiner, {each}, substitute(select(is_seen, body, identity(combiner, DType::f32)), {{key, each}}));
  };
  const Expr extra = sink_of(operands, row);
  const Expr most = max(max(over_keys(Combiner::max, adjusted), extra), std::numeric_limits<float>::lowest());
  const Expr weight = apply(Op::exp, {adjusted - most});
  const Expr total = over_keys(Combiner::sum, weight) + apply(Op::exp, {extra - most});
  const Expr mean = over_keys(Combiner::sum, weight / total * shared(operands, values, row, key, at[3]));
  return unless_blind(select(total > 0, mean, NAN), total);
}

Shape where_varying(const Value& x, const Shape& shape) {
  expect_rank(x.tensor_type(), 0, std::ssize(shape));
  Shape result = tail(shape, std::ssize(shape) - x.rank());
  for (std::size_t axis = 0; axis < result.size(); ++axis) {
    if (x.shape()[axis].is(1)) result[axis] = 1;
  }
  return result;
}

void require_even_groups(const Expr& heads, const Expr& groups) {
  const Expr is_even = heads == groups || (groups > 0 && heads % max(groups, 1) == 0);
  require_that(is_even, "{} heads cannot share {} heads evenly", {heads, groups});
}

Value attend(const AttentionParts& parts) {
  for (const Value& x : {parts.queries, parts.keys, parts.values}) expect_rank(x.tensor_type(), 4, 4);
  const Shape& asked = parts.queries.shape();
  const Shape known{asked[0], parts.keys.shape()[1], parts.keys.shape()[2], asked[3]};
  require_even_groups(asked[1], known[1]);
  const Shape scores = scores_of(asked, known);
  const Shape rows = with(scores, 3, 1);
  const std::array given{
      widened(parts.queries),
      widened(require_shape(parts.keys, known, "the keys")),
      widened(require_shape(parts.values, with(known, 3, parts.values.shape()[3]), "the values")),
      fitted(parts.first ? parts.first : dimension(DType::i64, 0), rows),
      fitted(parts.limit ? parts.limit : dimension(DType::i64, Attention::no_limit), rows),
      fitted(parts.sink ? widened(parts.sink) : scalar(DType::f32, -HUGE_VAL), rows),
  };
  std::vector<Value> operands(given.begin(), given.end());
  Attention op{.blind = parts.blind};
  for (const ScoreStep& step : parts.steps) {
    op.steps.push_back(step.op);
    op.places.push_back(std::ranges::find_if_not(step.operands, &Value::operator bool) - step.operands.begin());
    for (const Value& operand : step.operands) {
      if (operand) operands.push_back(fitted(widened(operand), scores));
    }
  }
  return move_axis(emit(op, operands), 2, 1);
}

}  // namespace isomorph
