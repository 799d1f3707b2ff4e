// ONNX Runtime's rotary embeddings.

#include "frontends/onnx/operators/microsoft_parts.h"
#include "ops/library/attention.h"
#include "ops/library/indexing.h"

namespace isomorph {
namespace {

/// Rotates the input by what `angles_from(table, rows)` takes, [batch, rows, pairs], from the cosines and the sines.
Value rotate_input(const OnnxNode& node, const std::function<Value(const Value&, const Expr&)>& angles_from) {
  node.ignore("is_packed_batching");
  const Value input = node.input(0);
  expect_rank(input.tensor_type(), 3, 4);
  expect_rank(node.input(2).tensor_type(), 2, 2);
  const std::int64_t turned = node.integer("rotary_embedding_dim", 0);
  if (turned % 2 != 0) invalid("rotary_embedding_dim is odd");
  const Expr pairs = turned != 0 ? turned / 2 : node.input(2).shape()[1];
  const std::int64_t heads = node.integer("num_heads", 0);
  Value x = input;
  if (const Shape& sizes = input.shape(); input.rank() == 3) {
    // Without a count of heads, each is as wide as the tables turn.
    x = heads != 0 || turned != 0
            ? split_heads(input, heads)
            : move_axis(reshape(input, {sizes[0], sizes[1], sizes[2] / (2 * pairs), 2 * pairs}), 2, 1);
  }
  const auto angles = [&](std::size_t position) {
    expect_rank(node.input(position).tensor_type(), 2, 2);
    return unsqueeze(cast(x.dtype(), angles_from(slice(node.input(position), 1, 0, pairs), x.shape()[2])), {1});
  };
  const Value cosines = angles(2);
  const Value result =
      require_shape(rotate_pairs(x, cosines, angles(3), node.flag("interleaved")), x.shape(), "the rotated tensor");
  return input.rank() == 3 ? merge_heads(result) : result;
}

Value rotary_embedding(const OnnxNode& node) {
  node.ignore("scale");
  return rotate_input(node, [&](const Value& table, const Expr& rows) {
    Value positions = cast(DType::i64, node.input(1));
    if (positions.rank() < 2) {
      const Value offset = reshape(positions, {1, 1});
      positions = offset + iota(DType::i64, rows);
    }
    expect_rank(positions.tensor_type(), 2, 2);
    return take_rows(table, require_shape(positions, {positions.shape()[0], rows}, "position_ids"));
  });
}

/// Each pair turns by one of three positions: in time, height or width.
Value multimodal_rotary_embedding(const OnnxNode& node) {
  const Extents sections = node.integers("mrope_section");
  const std::int64_t layout = node.integer("mrope_layout", 0);
  if (sections.size() != 3 || std::ranges::min(sections) < 0 || (layout != 0 && layout != 1))
    invalid("mrope_section must have three sizes, and mrope_layout be 0 or 1");
  const Shape sizes = shape_of(sections);
  return rotate_input(node, [&](const Value& table, const Expr& rows) {
    const Expr pairs = table.shape()[1];
    require_that(sizes[0] + sizes[1] + sizes[2] == pairs, "mrope_section must add up to the {} pairs", {pairs});
    const Value positions = node.input(1);
    expect_rank(positions.tensor_type(), 3, 3);
    const Value fitted = require_shape(positions, {3, positions.shape()[1], rows}, "position_ids");
    const Value pair = iota(DType::i64, pairs);
    Value angles = take_rows(table, entry(fitted, 0, 0));
    for (const std::int64_t stream : {1, 2}) {
      const Value is_turn = equal(apply(Op::remainder, {pair, integer(3)}), static_cast<double>(stream));
      const Value is_own = layout == 1 ? is_turn & less(pair, integer(sizes[stream] * 3))
                                       : less_equal(integer(sizes[0] + sizes[1] * (stream - 1)), pair);
      angles = select(is_own, take_rows(table, entry(fitted, 0, stream)), angles);
    }
    return angles * node.real("scale", 1);
  });
}

void import_rotary(OnnxTable& onnx) {
  onnx.add("RotaryEmbedding", Since{1}, rotary_embedding, "`scale` has no effect, as in ONNX Runtime.");
  onnx.add("MRotaryEmbedding", Since{1}, multimodal_rotary_embedding);
}

const bool registered = register_onnx(import_rotary, "com.microsoft");

}  // namespace
}  // namespace isomorph
