#include "frontends/onnx/operators/attention_options.h"

#include "ops/library/attention.h"
#include "ops/library/parts.h"

namespace isomorph {

AttentionParts read_grouped_heads(const OnnxNode& node) {
  const std::int64_t heads = node.integer("num_heads");
  const std::int64_t groups = node.integer("kv_num_heads");
  if (node.optional_input(1) || node.optional_input(2)) {
    return {split_heads(node.input(0), heads), split_heads(node.input(1), groups), split_heads(node.input(2), groups)};
  }
  const Value all = split_heads(node.input(0), *(Expr(heads) + 2 * Expr(groups)).as_integer());
  return {slice(all, 1, 0, heads), slice(all, 1, heads, groups), slice(all, 1, heads + groups, groups)};
}

Value stored_scores(const AttentionParts& parts, double hidden) {
  const Value queries = widened(parts.queries);
  Value scores = attention_scores(queries, widened(parts.keys), 1);
  for (const ScoreStep& step : parts.steps) {
    Values operands;
    for (const Value& operand : step.operands) operands.push_back(operand ? widened(operand) : scores);
    scores = isomorph::apply(step.op, operands);
  }
  const Value key = iota(DType::i64, scores.shape()[3]);
  const Value filler = scalar(scores.dtype(), hidden);
  if (parts.first) scores = select(less(key, parts.first), filler, scores);
  return parts.limit ? select(less(key, parts.limit), scores, filler) : scores;
}

}  // namespace isomorph
