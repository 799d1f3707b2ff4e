// ONNX Runtime's operators on 8-bit tensors. Most are a float operator between a dequantisation and a quantisation,
// which the passes then treat as they do a model in QDQ form.

#include "frontends/onnx/operators/shared.h"
#include "ops/library/activations.h"
#include "ops/library/indexing.h"
#include "ops/library/parts.h"

namespace isomorph {
namespace {

/// A tensor with one scale and zero point.
Quantized per_tensor(const OnnxNode& node, std::size_t codes, std::size_t scale, std::size_t zero) {
  return aligned(quantized_input(node, codes, scale, zero), {});
}

/// The codes of `x` for the scale at `position` and the zero point after it, whose type `dtype` stands in for.
Value quantize_output(const OnnxNode& node, const Value& x, std::size_t position, DType dtype) {
  return quantize_tensor(x, node.input(position), node.optional_input(position + 1), dtype);
}

Value numbers_at(const OnnxNode& node, std::size_t position) {
  return dequantize(per_tensor(node, position, position + 1, position + 2));
}

OnnxTable::Importer unary(const std::function<Value(const OnnxNode&, const Value&)>& compute) {
  return [=](const OnnxNode& node) {
    return quantize_output(node, compute(node, numbers_at(node, 0)), 3, node.input(0).dtype());
  };
}

OnnxTable::Importer binary(Op op) {
  return [=](const OnnxNode& node) {
    return quantize_output(node, apply(op, {numbers_at(node, 0), numbers_at(node, 3)}), 6, node.input(0).dtype());
  };
}

/// Applies a formula for [batch, channels, space...] to `x`, whose channels may come last instead.
Value on_images(const Value& x, bool channels_last, const std::function<Value(const Value&)>& formula) {
  expect_rank(x.tensor_type(), 3);
  return channels_last ? move_axis(formula(move_axis(x, -1, 1)), 1, -1) : formula(x);
}

OnnxTable::Importer pooling(const std::function<Value(const OnnxNode&, const Value&)>& pool) {
  return unary([=](const OnnxNode& node, const Value& x) {
    return on_images(x, node.flag("channels_last"), [&](const Value& images) { return pool(node, images); });
  });
}

Value import_max_pool(const OnnxNode& node) {
  return on_images(node.input(0), true,
                   [&](const Value& x) { return max_pool(x, read_window(node), node.flag("ceil_mode")); });
}

Value import_convolution(const OnnxNode& node) {
  return on_images(node.input(0), node.flag("channels_last"),
                   [&](const Value& codes) { return read_quantized_convolution(node, codes); });
}

Value import_matmul_16(const OnnxNode& node) {
  const Value a = node.input(0);
  const Value b = node.input(1);
  const DType dtype = a.dtype() == DType::u16 && b.dtype() == DType::u16 ? DType::u32 : DType::i32;
  const Value rows = cast(dtype, a);
  return matmul(rows, cast(dtype, b));
}

Value import_concat(const OnnxNode& node) {
  std::vector<Value> pieces;
  for (std::size_t first = 2; first < node.input_count() || pieces.empty(); first += 3) {
    pieces.push_back(numbers_at(node, first));
  }
  const std::int64_t axis = normalize_axis(node.integer("axis"), pieces[0].rank());
  return quantize_output(node, concat(pieces, axis), 0, node.input(2).dtype());
}

Value import_where(const OnnxNode& node) {
  const Value chosen = apply(Op::select, {node.input(0), numbers_at(node, 1), numbers_at(node, 4)});
  return quantize_output(node, chosen, 7, node.input(1).dtype());
}

Value import_softmax(const OnnxNode& node, const Value& x) {
  const std::int64_t axis = normalize_axis(node.integer("axis", -1), x.rank());
  return softmax(x, axis_range(axis, node.integer("opset") < 13 ? x.rank() : axis + 1));
}

Value import_gemm(const OnnxNode& node) {
  const auto matrix = [&](std::size_t position, std::string_view flag) {
    expect_rank(node.input(position).tensor_type(), position == 0 ? 1 : 2, 2);
    const bool is_transposed = node.flag(flag);
    Quantized x =
        position == 0 ? per_tensor(node, 0, 1, 2) : aligned(quantized_input(node, 3, 4, 5), is_transposed ? 0 : 1);
    if (x.codes.rank() == 1) x.codes = unsqueeze(x.codes, {0});
    for (Value* part : {&x.codes, &x.zero, &x.scale}) {
      if (is_transposed && *part && part->rank() == 2) *part = transpose(*part, {1, 0});
    }
    return x;
  };
  const Quantized a = matrix(0, "transA");
  const Quantized b = matrix(3, "transB");
  if (!suit_integer_kernels(a, b)) invalid("the operands should hold 8-bit integers");
  Value sums = integer_matmul(a, b);
  if (const Value bias = node.optional_input(6)) sums = require_shape(sums + bias, sums.shape(), "the sum with C");
  const Value scale = a.scale * b.scale * node.real("alpha", 1);
  const Value y = cast(DType::f32, sums) * scale;
  if (!node.optional_input(7) != !node.optional_input(8)) invalid("y_scale and y_zero_point must be given together");
  return node.optional_input(7) ? quantize_output(node, y, 7, a.codes.dtype()) : y;
}

/// The sums of `a` and the second input, times scales that broadcast against them, plus the bias. ONNX Runtime's
/// optimiser takes the factors of any Mul for these scales.
Value product_in_floats(const OnnxNode& node, const Quantized& a, std::size_t scale, std::size_t zero) {
  const Value sums = cast(DType::f32, matmul_codes(a, {node.input(1), node.optional_input(zero)}));
  Value factors = a.scale * checked_scale(node.input(scale));
  if (product(factors.shape()).is(1)) factors = reshape(factors, {});
  // The product of a vector has no axis of rows.
  if (a.codes.rank() == 1 && factors.rank() > sums.rank()) factors = squeeze(factors, {-2});
  return plus_bias(require_shape(sums * factors, sums.shape(), "the scaled product"), node.optional_input(zero + 1),
                   -1);
}

Value import_dynamic_matmul(const OnnxNode& node) {
  return product_in_floats(node, quantize_dynamically(node.input(0)), 2, 3);
}

Value import_matmul_to_float(const OnnxNode& node) {
  Quantized a = aligned({node.input(0), node.optional_input(4)}, {});
  a.scale = checked_scale(node.input(2));
  return cast(node.input(2).dtype(), product_in_floats(node, a, 3, 5));
}

Outputs import_attention(const OnnxNode& node) {
  const Quantized x = per_tensor(node, 0, 3, 6);
  const Value packed = plus_bias(scaled_matmul(x, aligned(quantized_input(node, 1, 4, 7), -1)), node.input(2), -1);
  return attend_packed(node, cast(node.input(2).dtype(), packed), node.optional_input(5), node.optional_input(8));
}

Outputs import_embedding(const OnnxNode& node) {
  const auto parts_of = [&](std::size_t position) { return per_tensor(node, position, position + 6, position + 11); };
  const auto rows_of = [&](std::size_t position, const Value& ids) {
    Quantized table = parts_of(position);
    table.codes = take_rows(table.codes, ids);
    return dequantize(table);
  };
  const Value gamma = dequantize(parts_of(5));
  return embed_and_normalize(node, rows_of, gamma, dequantize(parts_of(6)));
}

void import_operators(OnnxTable& onnx) {
  onnx.add("QLinearAdd", Since{1}, binary(Op::add));
  onnx.add("QLinearMul", Since{1}, binary(Op::multiply));
  onnx.add("QLinearSigmoid", Since{1}, unary([](const OnnxNode&, const Value& x) { return sigmoid(x); }));
  onnx.add("QLinearLeakyRelu", Since{1},
           unary([](const OnnxNode& node, const Value& x) { return leaky_relu(x, node.real("alpha", 0.01F)); }));
  onnx.add("QLinearSoftmax", Since{1}, unary(import_softmax));
  onnx.add("QLinearAveragePool", Since{1}, pooling(read_average_pool));
  onnx.add("QLinearGlobalAveragePool", Since{1},
           pooling([](const OnnxNode&, const Value& x) { return mean(x, axis_range(2, x.rank())); }));
  onnx.add("NhwcMaxPool", Since{1}, import_max_pool);
  onnx.add("QLinearConv", Since{1}, import_convolution);
  onnx.add("MatMulInteger16", Since{1}, import_matmul_16);
  onnx.add("QLinearConcat", Since{1}, import_concat);
  onnx.add("QLinearWhere", Since{1}, import_where);
  onnx.add("QGemm", Since{1}, import_gemm);
  onnx.add("QAttention", Since{1}, import_attention, "Not `do_rotary` or `past_present_share_buffer`.");
  onnx.add("QEmbedLayerNormalization", Since{1}, import_embedding);
  onnx.add("DynamicQuantizeMatMul", Since{1}, import_dynamic_matmul);
  onnx.add("MatMulIntegerToFloat", Since{1}, import_matmul_to_float, "A has one zero point, as in ONNX Runtime.");
}

const bool registered = register_onnx(import_operators, "com.microsoft");

}  // namespace
}  // namespace isomorph
