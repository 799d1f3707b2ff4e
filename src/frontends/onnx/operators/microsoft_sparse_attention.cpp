// Causal attention in which each head sees only some blocks of keys. Hidden blocks are masked, not skipped.

#include "frontends/onnx/operators/attention_options.h"
#include "frontends/onnx/operators/microsoft_parts.h"
#include "ops/library/attention.h"
#include "ops/library/indexing.h"
#include "ops/library/maths.h"

namespace isomorph {
namespace {

/// The bool [layouts, blocks, blocks] from compressed rows: where each row's list starts, and the lists of columns.
Value dense_layouts(const Value& starts, const Value& lists) {
  for (const Value& x : {starts, lists}) expect_rank(x.tensor_type(), 2, 2);
  const Expr& layouts = starts.shape()[0];
  const Expr blocks = max(starts.shape()[1] - 1, 0);
  const Value columns = cast(DType::i64, require_shape(lists, with(lists.shape(), 0, layouts), "block_col_indices"));
  const Value ends = unsqueeze(checked_below(slice(starts, 1, 1, blocks), columns.shape()[1] + 1), {1});
  const Value is_over = less_equal(ends, unsqueeze(iota(DType::i64, columns.shape()[1]), {1}));
  const Value rows = squeeze(reduce(Combiner::sum, cast(DType::i64, is_over), {2}), {2});
  // What fills up the lists goes to a spare row.
  const Value is_listed = less(rows, integer(blocks));
  const Value checked = checked_below(select(is_listed, columns, integer(0)), blocks);
  const Value places = rows * integer(blocks) + checked;
  const Value none = full(DType::boolean, {layouts, (blocks + 1) * blocks}, 0);
  const Value marked = scatter_along(none, places, is_listed, 1, Scattering::replace);
  return slice(reshape(marked, {layouts, blocks + 1, blocks}), 1, 0, blocks);
}

/// [batch, heads, rows, keys], for queries at the `positions` [batch, rows]. Heads take the layouts in turn.
Value seen_keys(const OnnxNode& node, const Value& positions, const Expr& heads, const Expr& keys) {
  const std::int64_t block = node.integer("sparse_block_size");
  if (block < 1) invalid("sparse_block_size should be positive");
  const Value layouts = dense_layouts(node.input(5), node.input(6));
  const Value numbers = iota(DType::i64, heads);
  const Value by_head = take(layouts, apply(Op::remainder, {numbers, integer(layouts.shape()[0])}), 0);
  const Value by_row = move_axis(take(by_head, positions / integer(block), 1), 1, 0);
  return slice(emit(Repeat{{1, 1, 1, block}}, {by_row}), 3, 0, keys);
}

Outputs sparse_attention(const OnnxNode& node) {
  AttentionParts parts = read_grouped_heads(node);
  const Shape shape = parts.queries.shape();
  const Expr& rows = shape[2];
  const Expr total = read_integer(node.input(7));
  require_that(rows <= total, "total_sequence_length is {}, but there are {} new tokens", {total, rows});
  // A prompt is padded at its end. Later tokens end where their sequence does.
  const Value ends = cast(DType::i64, require_shape(node.input(8), {shape[0]}, "key_total_sequence_lengths"));
  const Value unchecked = (ends - integer(rows)) * integer(select(rows == total, 0, 1));
  const Value starts = checked_below(unchecked, total - rows + 1);
  const Value steps = iota(DType::i64, rows);
  const Value positions = unsqueeze(starts, {1}) + steps;

  const bool interleaved = node.flag("rotary_interleaved");
  node.optional_input(10);
  if (node.flag("do_rotary")) {
    for (Value* x : {&parts.queries, &parts.keys})
      *x = rotate_at(*x, positions, node.input(9), node.input(10), interleaved);
  }
  const Value keys = write_cache(node.input(3), parts.keys, starts, 2, false);
  const Value values = write_cache(node.input(4), parts.values, starts, 2, false);
  parts.keys = slice(keys, 2, 0, total);
  parts.values = slice(values, 2, 0, total);
  parts.limit = unsqueeze(positions + 1, {1, 3});
  scale_scores(parts, read_scale(node));
  const Value seen = seen_keys(node, positions, shape[1], total);
  parts.steps.push_back({Op::select, {seen, {}, scalar(DType::f32, -largest_finite(DType::f32))}});
  return {merge_heads(cast(parts.queries.dtype(), attend(parts))), keys, values};
}

void import_sparse_attention(OnnxTable& onnx) { onnx.add("SparseAttention", Since{1}, sparse_attention); }

const bool registered = register_onnx(import_sparse_attention, "com.microsoft");

}  // namespace
}  // namespace isomorph
