// ONNX Runtime's operators on weights whose scales and codes share one run of bytes.

#include "frontends/onnx/node.h"
#include "ops/library/parts.h"
#include "ops/library/quantization.h"

namespace isomorph {
namespace {

/// By the numbers that GGUF gives its formats.
std::string format_of(std::int64_t number) {
  constexpr auto names = std::to_array<std::pair<std::int64_t, std::string_view>>({
      {0, "f32"},
      {1, "f16"},
      {2, "q4_0"},
      {6, "q5_0"},
      {8, "q8_0"},
      {13, "q5_k"},
      {14, "q6_k"},
      {16, "iq2_xxs"},
      {17, "iq2_xs"},
      {18, "iq3_xxs"},
      {20, "iq4_nl"},
      {22, "iq2_s"},
      {23, "iq4_xs"},
      {30, "bf16"},
      {42, "q2_0"},
  });
  const auto* found = std::ranges::find_if(names, [&](const auto& entry) { return entry.first == number; });
  if (found == names.end()) invalid(fmt::format("there is no packed_type {}", number));
  return std::string(found->second);
}

Value flat(const Value& x) { return reshape(x, {product(x.shape())}); }

Value gather_packed(const OnnxNode& node) {
  const Value table = node.input(0);
  expect_rank(table.tensor_type(), 2, 2);
  const Value indices = cast(DType::i64, node.input(1));
  // The operator's text has any other index choose the first row.
  const Value rows = max(indices, 0);
  const Value exists = less(rows, dimension(DType::i64, table.shape()[0]));
  const Value bytes = take(table, select(exists, rows, scalar(DType::i64, 0)), 0);
  const Shape shape = joined({indices.shape(), {node.integer("K")}});
  return explicit_cast(node.dtype("output_dtype", DType::bf16),
                       dequantize_gguf(flat(bytes), format_of(node.integer("packed_type")), shape));
}

/// Each block of a column is an f32 scale, perhaps a zero point, and runs of 16 bytes. Their low halves are 16 codes,
/// and their high halves the next 16.
Value matmul_fp_q4(const OnnxNode& node) {
  const std::int64_t type = node.integer("blk_quant_type", 1);
  if (type < 0 || type > 2) invalid(fmt::format("blk_quant_type is {}, not 0, 1 or 2", type));
  const std::int64_t runs = type == 2 ? 2 : 1;
  const std::int64_t header = type == 1 ? 5 : 4;
  const Shape sizes = read_integers(require_shape(node.input(2), {2}, "B_shape"));
  require_that(sizes[0] >= 0 && sizes[1] >= 0, "a matrix cannot be {} by {}", sizes);
  const Shape blocks{max(sizes[1], 0), ceil_div(max(sizes[0], 0), 32 * runs)};
  const Shape layout = joined({blocks, {header + 16 * runs}});
  const Value records = reshape(require_shape(node.input(1), {product(layout)}, "the packed weights"), layout);

  const Value halves = unpack_fields(slice(records, 2, header, 16 * runs), 4);
  const Value in_order = move_axis(reshape(halves, joined({blocks, {runs, 16, 2}})), -1, -2);
  const Value pairs = reshape(in_order, joined({blocks, {16 * runs, 2}}));
  const Value high = entry(pairs, 3, 1) * 16;
  const Quantized weights{entry(pairs, 3, 0) + high, type == 1 ? entry(records, 2, 4) : scalar(DType::u8, 8),
                          dequantize_gguf(flat(slice(records, 2, 0, 4)), "f32", blocks)};
  const Value x = node.input(0);
  expect_rank(x.tensor_type(), 1);
  return block_matmul(require_shape(x, with(x.shape(), x.rank() - 1, sizes[0]), "the input"), weights, 4, false);
}

void import_packed(OnnxTable& onnx) {
  onnx.add("GatherPacked", Since{1}, gather_packed, "Not the formats IQ2_XXS, IQ2_XS, IQ2_S and IQ3_XXS.");
  onnx.add("MatMulFpQ4", Since{1}, matmul_fp_q4);
}

const bool registered = register_onnx(import_packed, "com.microsoft");

}  // namespace
}  // namespace isomorph
