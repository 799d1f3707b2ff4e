// ONNX Runtime's operators on weights that are block-quantised.

#include <bit>

#include "frontends/onnx/operators/microsoft_weights.h"
#include "ops/library/indexing.h"
#include "ops/library/parts.h"
#include "ops/library/quantization.h"
#include "support/integers.h"

namespace isomorph {
namespace {

std::int64_t block_size(const OnnxNode& node, std::optional<std::int64_t> fallback = {}) {
  const std::int64_t block = node.integer("block_size", fallback);
  if (block < 16 || block > (1 << 24) || !std::has_single_bit(static_cast<std::uint64_t>(block))) {
    invalid(fmt::format("block_size is {}, but it should be a power of two from 16 on", block));
  }
  return block;
}

std::int64_t bits_attribute(const OnnxNode& node) {
  const std::int64_t bits = node.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) unsupported(fmt::format("bits is {}, not 2, 4 or 8", bits));
  return bits;
}

std::int64_t size_attribute(const OnnxNode& node, std::string_view name) {
  const std::int64_t size = node.integer(name);
  if (size < 1 || size >= std::int64_t{1} << 31) invalid(fmt::format("{} is {}, which is no size", name, size));
  return size;
}

/// `x` in f32, with rows of `depth` elements.
Value rows_input(const OnnxNode& node, const Expr& depth) {
  const Value x = node.input(0);
  expect_rank(x.tensor_type(), 1);
  return widened(require_shape(x, with(x.shape(), x.rank() - 1, depth), "the input"));
}

/// For a file that names each row's block. The list may go on to the end of the last block.
Value reordered_product(const Value& x, const Quantized& weights, std::int64_t bits, const Value& listed) {
  const Shape& shape = weights.codes.shape();
  expect_rank(listed.tensor_type(), 1, 1);
  const Value groups = take_rows(iota(DType::i64, shape[1]), slice(listed, 0, 0, x.shape().back()));
  const auto for_rows = [&](const Value& parameter) {
    return cast(DType::f32, parameter.rank() == 0 ? parameter : take(parameter, groups, 1));
  };
  const Value codes = unpack_fields(reshape(weights.codes, {shape[0], shape[1] * shape[2]}), bits);
  const Value steps = cast(DType::f32, slice(codes, 1, 0, x.shape().back()));
  const Value centred = steps - for_rows(weights.zero);
  return matmul(x, transpose(centred * for_rows(weights.scale), {1, 0}));
}

/// `x` times the `columns` of a MatMulNBits.
Value nbits_product(const OnnxNode& node, const Value& x, std::int64_t depth, std::int64_t columns) {
  const std::int64_t bits = bits_attribute(node);
  const std::int64_t block = block_size(node);
  const Shape blocks{columns, ceil_div(depth, block)};
  const std::int64_t level = node.integer("accuracy_level", 0);
  if (level < 0 || level > 4) invalid(fmt::format("accuracy_level is {}, not from 0 to 4", level));
  if (node.flag("weight_prepacked")) unsupported("the weights are packed for a GPU");

  // Empty weights stand for a product that is left out.
  if (product(node.input(1).shape()).is(0)) return full(x.dtype(), with(x.shape(), x.rank() - 1, columns), 0);
  const Value zeros = node.optional_input(3);
  const bool has_real_zeros = zeros && is_float(zeros.dtype());
  const Quantized weights{
      shaped(node.input(1), joined({blocks, {block * bits / 8}}), "the list of weights"),
      has_real_zeros ? shaped(widened(zeros), blocks, "the list of zero points") : packed_zeros(zeros, blocks, bits),
      shaped(checked_scale(node.input(2)), blocks, "the list of scales")};
  const Value groups = node.optional_input(4);
  return groups ? reordered_product(x, weights, bits, groups)
                : block_matmul(x, weights, bits, level == 4 && !has_real_zeros && block <= 1 << 15);
}

Value import_matmul_nbits(const OnnxNode& node) {
  const std::int64_t depth = size_attribute(node, "K");
  const std::int64_t columns = size_attribute(node, "N");
  const Value y = nbits_product(node, rows_input(node, depth), depth, columns);
  return cast(node.input(0).dtype(), plus_bias(y, node.optional_input(5), -1));
}

/// The codes of a table and what scales them, cut along `gathered` and then given to `decode` with the axis of blocks.
Value gather_blocks(const OnnxNode& node, const Quantized& table, std::int64_t gathered, std::int64_t axis,
                    const std::function<Value(const Quantized&, std::int64_t)>& decode) {
  const Value indices = node.input(1);
  const auto pick = [&](const Value& x) { return !x || x.rank() == 0 ? x : take(x, indices, gathered); };
  if (gathered == axis) return pick(decode(table, axis));
  return decode({pick(table.codes), pick(table.zero), pick(table.scale)},
                axis < gathered ? axis : axis + indices.rank() - 1);
}

/// Floats have no zero points. Their scales may broadcast, and a block of 0 is the whole axis.
Value gather_floats(const OnnxNode& node, std::int64_t gathered, std::int64_t axis) {
  node.ignore("bits");
  if (node.optional_input(3)) invalid("a table of floats has no zero points");
  const Value data = node.input(0);
  const std::int64_t block = node.integer("block_size", 128) == 0
                                 ? std::max<std::int64_t>(node.constant_shape(0)[axis], 1)
                                 : block_size(node, 128);
  const Value given = checked_scale(node.input(2));
  expect_rank(given.tensor_type(), data.rank(), data.rank());
  const Expr blocks = ceil_div(data.shape()[axis], block);
  const Value scales = broadcast_to(require_shape(given, with(given.shape(), axis, blocks), "the scales"),
                                    with(data.shape(), axis, blocks));
  return gather_blocks(node, {data, {}, scales}, gathered, axis, [&](const Quantized& x, std::int64_t along) {
    return dequantize_linear(x.codes, x.scale, {}, along, block, DType::f32);
  });
}

Value gather_integers(const OnnxNode& node, std::int64_t gathered, std::int64_t axis) {
  const Value data = node.input(0);
  const std::int64_t block = block_size(node, 128);
  const std::int64_t stated_bits = bits_attribute(node);
  const std::int64_t bits = data.dtype() == DType::u8 ? stated_bits : 8;
  const std::int64_t last = data.rank() - 1;
  if (bits < 8 && gathered == last) invalid("packed codes cannot be gathered along their last axis");

  const Shape shape = with(data.shape(), last, data.shape()[last] * (8 / bits));
  const Shape blocks = with(shape, axis, ceil_div(shape[axis], block));
  const Value scales = require_shape(checked_scale(node.input(2)), blocks, "the scales");
  Value zeros = node.optional_input(3);
  if (data.dtype() == DType::u8) {
    zeros = packed_zeros(zeros, blocks, bits);
  } else {
    zeros = zeros ? require_shape(zeros, blocks, "the zero points") : scalar(data.dtype(), 0);
  }
  return gather_blocks(node, {data, zeros, scales}, gathered, axis, [&](const Quantized& x, std::int64_t along) {
    return emit(DequantizeBlocks{along, block}, {unpack_fields(x.codes, bits), x.scale, x.zero});
  });
}

Value import_gather(const OnnxNode& node) {
  const Value data = node.input(0);
  const std::int64_t gathered = normalize_axis(node.integer("gather_axis", 0), data.rank());
  const std::int64_t axis = normalize_axis(node.integer("quantize_axis", 1), data.rank());
  const auto gather = is_float(data.dtype()) ? gather_floats : gather_integers;
  return cast(node.input(2).dtype(), gather(node, gathered, axis));
}

/// What the codes of bitsandbytes' two 4-bit types stand for.
Value bnb_levels(std::int64_t type) {
  if (type == 1) {
    return constant_vector(std::vector{-1.0F, -0.6961928F, -0.52507305F, -0.39491749F, -0.28444138F, -0.18477343F,
                                       -0.091050036F, 0.0F, 0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F,
                                       0.44070983F, 0.562617F, 0.72295684F, 1.0F});
  }
  if (type != 0) invalid(fmt::format("quant_type is {}, not 0 for FP4 or 1 for NF4", type));
  const Value sizes = constant_vector(std::vector{0.0F, 0.0625F, 8.0F, 12.0F, 4.0F, 6.0F, 2.0F, 3.0F}) / 12;
  return concat({sizes, -sizes}, 0);
}

Value import_matmul_bnb4(const OnnxNode& node) {
  node.ignore("training_mode");
  const std::int64_t block = block_size(node);
  const Shape shape{size_attribute(node, "N"), size_attribute(node, "K")};
  const Expr count = product(shape);
  const Value bytes = shaped(node.input(1), {ceil_div(count, 2), 1}, "the list of weights");
  const Value codes = slice(reshape(reverse(unpack_fields(bytes, 4), 1), {bytes.shape()[0] * 2}), 0, 0, count);
  const Value scales = shaped(checked_scale(node.input(2)), {ceil_div(count, block)}, "absmax");
  const Value levels = take(bnb_levels(node.integer("quant_type")), codes, 0);
  const Value weights = reshape(levels * slice(emit(Repeat{{block}}, {scales}), 0, 0, count), shape);
  const bool is_transposed = node.flag("transB", true);
  const Value x = rows_input(node, shape[is_transposed ? 1 : 0]);
  return cast(node.input(0).dtype(), matmul(x, is_transposed ? transpose(weights, {1, 0}) : weights));
}

void import_operators(OnnxTable& onnx) {
  onnx.add("MatMulNBits", Since{1}, import_matmul_nbits, "2, 4 or 8 bits. Not prepacked weights.");
  onnx.add("GatherBlockQuantized", Since{1}, import_gather);
  onnx.add("MatMulBnb4", Since{1}, import_matmul_bnb4);
}

const bool registered = register_onnx(import_operators, "com.microsoft");

}  // namespace

Value shaped(const Value& x, const Shape& shape, std::string_view what) {
  return reshape(require_shape(reshape(x, {product(x.shape())}), {product(shape)}, what), shape);
}

Value packed_zeros(const Value& given, const Shape& shape, std::int64_t bits) {
  if (!given) return scalar(DType::u8, 1 << (bits - 1));
  expect_dtype(given.tensor_type(), DType::u8);
  const std::int64_t last = std::ssize(shape) - 1;
  const Value bytes = shaped(given, with(shape, last, ceil_div(shape.back(), 8 / bits)), "the list of zero points");
  // Kernels pack only constants, and a step is folded only if it at most doubles its operands.
  Values fields;
  for (std::int64_t shift = 0; shift < 8; shift += bits) {
    const Value lowered = apply(Op::shift_right, {bytes, scalar(DType::u8, static_cast<double>(shift))});
    fields.push_back(unsqueeze(lowered & scalar(DType::u8, (1 << bits) - 1), {last + 1}));
  }
  const Shape unpacked = with(shape, last, bytes.shape().back() * (8 / bits));
  return slice(reshape(concat(fields, last + 1), unpacked), last, 0, shape.back());
}

}  // namespace isomorph
