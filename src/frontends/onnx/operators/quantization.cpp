#include "frontends/onnx/operators/quantization.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "frontends/onnx/operators/cast.h"
#include "frontends/onnx/operators/window.h"
#include "ops/broadcast.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/reduce.h"

namespace isomorph {
namespace {

constexpr std::string_view parameter_name = "the scale or zero point";

bool is_single(const Value& parameter, std::int64_t block = 0) {
  return product(parameter.shape()).is(1) && (block == 0 || parameter.rank() <= 1);
}

Value per_block(const Value& parameter, const Value& x, std::int64_t axis, std::int64_t block) {
  if (block < 0) invalid("block_size is negative");
  return require_shape(parameter, with(x.shape(), axis, ceil_div(x.shape()[axis], block)), parameter_name);
}

/// A scale or zero point, shaped to broadcast against `x`: one for all, for each slice along `axis`, or for each block.
Value spread(const Value& parameter, const Value& x, std::int64_t axis, std::int64_t block = 0) {
  if (!parameter) return {};
  // A list whose length is left open may still turn out to hold one for all.
  const bool is_open = block == 0 && parameter.rank() == 1 && !parameter.shape()[0].as_integer();
  if (is_single(parameter, block) || (is_open && axis == x.rank())) return reshape(parameter, {});
  axis = normalize_axis(axis, x.rank());
  const Expr& extent = x.shape()[axis];
  if (is_open) return along_axis(broadcast_to(parameter, {extent}), axis, x.rank());
  if (block == 0) return along_axis(require_shape(parameter, {extent}, parameter_name), axis, x.rank());
  std::vector<std::int64_t> factors(x.rank(), 1);
  factors[axis] = block;
  return slice(emit(Repeat{factors}, {per_block(parameter, x, axis, block)}), axis, 0, extent);
}

Value spread(const Value& parameter, const OnnxNode& node) {
  return spread(parameter, node.input(0), node.integer("axis", 1), node.integer("block_size", 0));
}

Value zero_input(const OnnxNode& node, std::size_t position, DType dtype) {
  const Value zero = node.optional_input(position);
  if (zero && zero.dtype() != dtype) {
    invalid(fmt::format("the zero point holds {}, but its tensor holds {}", name_of(zero.dtype()), name_of(dtype)));
  }
  return zero;
}

/// A scale that something is divided by.
Value divisor_input(const OnnxNode& node, std::size_t position) {
  const Value scale = scale_input(node, position);
  if (scale.constant() != nullptr && std::ranges::count(scale.constant()->elements<float>(), 0.0F) > 0) {
    invalid("the scale to quantise with is zero");
  }
  return scale;
}

/// The type that a scale's arithmetic is done in.
DType precision_of(const Value& scale) {
  return is_float(scale.dtype()) && scale.dtype() != DType::f8e8m0 ? scale.dtype() : DType::f32;
}

Value codes_of(DType dtype, const Value& steps, const Value& zero, bool saturate = true) {
  if (!is_float(dtype)) return quantize(dtype, steps, zero);
  return cast_number(dtype, zero ? steps + cast(DType::f32, zero) : steps, saturate);
}

Value import_quantize(const OnnxNode& node) {
  const Value given_zero = node.optional_input(2);
  const DType dtype = node.dtype("output_dtype", given_zero ? given_zero.dtype() : DType::u8);
  const Value zero = spread(zero_input(node, 2, dtype), node);
  const DType precision = node.dtype("precision", precision_of(node.input(1)));
  const bool saturate = node.flag("saturate", true);
  const Value scale = spread(cast(precision, divisor_input(node, 1)), node);
  const Value steps = cast(DType::f32, cast(precision, node.input(0)) / scale);
  return codes_of(dtype, steps, zero, saturate);
}

Value centred(const Quantized& x, DType wide = DType::i32) {
  const DType dtype = x.codes.dtype();
  if (is_integer(wide) && !is_integer(dtype)) {
    unsupported(fmt::format("the operands should hold integers, not {}", name_of(dtype)));
  }
  const Value steps = cast(wide, x.codes);
  return x.zero ? steps - cast(wide, x.zero) : steps;
}

Value numbers_of(const OnnxNode& node) {
  const Value codes = node.input(0);
  const Value scale = scale_input(node, 1);
  const Value zero = zero_input(node, 2, codes.dtype());
  if (is_float(codes.dtype())) {
    const Value steps = centred({codes, spread(zero, node)}, DType::f32);
    return steps * spread(scale, node);
  }
  const std::int64_t block = node.integer("block_size", 0);
  if (block == 0 || is_single(scale, block)) return dequantize({codes, spread(zero, node), spread(scale, node)});
  const std::int64_t axis = normalize_axis(node.integer("axis", 1), codes.rank());
  const Value zeros = zero ? per_block(zero, codes, axis, block) : scalar(codes.dtype(), 0);
  return emit(DequantizeBlocks{axis, block}, {codes, per_block(scale, codes, axis, block), zeros});
}

Value import_dequantize(const OnnxNode& node) {
  return cast(node.dtype("output_dtype", precision_of(node.input(1))), numbers_of(node));
}

Value centred_matmul(const Quantized& a, const Quantized& b, DType wide) {
  const Value left = centred(a, wide);
  return matmul(left, centred(b, wide));
}

Value exact_matmul(const Quantized& a, const Quantized& b) {
  return suit_integer_kernels(a, b) ? integer_matmul(a, b) : centred_matmul(a, b, DType::i32);
}

/// A parameter of a product's operand or result `x`. A vector of them runs along `axis`, which counts from the end.
Value for_matrix(const Value& parameter, const Value& x, std::int64_t axis) {
  if (!parameter || (parameter.rank() > 1 && !is_single(parameter))) return parameter;
  return spread(parameter, x, axis);
}

Quantized matrix_input(const OnnxNode& node, std::size_t codes, std::size_t zero, std::int64_t axis) {
  const Value matrix = node.input(codes);
  return {matrix, for_matrix(zero_input(node, zero, matrix.dtype()), matrix, axis)};
}

Value requantize(const Value& sums, const Value& factor, const Value& zero) {
  return codes_of(zero.dtype(), cast(DType::f32, sums) * factor, zero);
}

Value import_qlinear_matmul(const OnnxNode& node) {
  const Quantized a = matrix_input(node, 0, 2, -2);
  const Quantized b = matrix_input(node, 3, 5, -1);
  const bool has_floats = is_float(a.codes.dtype()) || is_float(b.codes.dtype());
  const Value sums = has_floats ? centred_matmul(a, b, DType::f32) : exact_matmul(a, b);
  const Value left = for_matrix(scale_input(node, 1), sums, -2);
  const Value both = left * for_matrix(scale_input(node, 4), sums, -1);
  const Value factor = both / for_matrix(divisor_input(node, 6), sums, -2);
  return requantize(sums, factor, for_matrix(node.input(7), sums, -2));
}

Value exact_conv(const OnnxNode& node, std::size_t weights_at, std::size_t data_zero, std::size_t weight_zero) {
  const auto operand = [&](std::size_t position, std::size_t zero, std::int64_t axis) {
    const Value codes = node.input(position);
    return Quantized{codes, spread(zero_input(node, zero, codes.dtype()), codes, axis)};
  };
  Quantized x = operand(0, data_zero, 1);
  const Quantized weights = operand(weights_at, weight_zero, 0);
  const Window window = read_conv_window(node, 0, weights_at);
  const std::int64_t groups = node.integer("group", 1);
  if (!suit_integer_kernels(x, weights)) {
    const Value data = centred(x);
    return conv(data, centred(weights), window, groups);
  }
  if (groups < 1) invalid("group should be at least 1");
  x.codes = require_shape(x.codes, with(x.codes.shape(), 1, weights.codes.shape()[1] * groups), "the input");
  const Shape space = window.positions(tail(x.codes.shape(), 2));
  return integer_conv({window.strides, window.dilations, window.before, space, groups}, x, weights);
}

Value import_qlinear_conv(const OnnxNode& node) {
  Value sums = exact_conv(node, 3, 2, 5);
  if (const Value bias = node.optional_input(8)) sums = sums + spread(bias, sums, 1);
  const Value left = require_shape(spread(scale_input(node, 1), sums, 1), {}, "the input's scale");
  const Value both = left * spread(scale_input(node, 4), sums, 1);
  const Value factor = both / spread(divisor_input(node, 6), sums, 1);
  return requantize(sums, factor, spread(node.input(7), sums, 1));
}

void import_quantization(OnnxTable& onnx) {
  onnx.add("QuantizeLinear", Since{10}, import_quantize);
  onnx.add("DequantizeLinear", Since{10}, import_dequantize);
  onnx.add("DynamicQuantizeLinear", Since{11}, [](const OnnxNode& node) {
    const Quantized y = quantize_dynamically(node.input(0));
    return Outputs{y.codes, y.scale, y.zero};
  });
  onnx.add("MatMulInteger", Since{10}, [](const OnnxNode& node) {
    const Quantized a = matrix_input(node, 0, 2, -2);
    return exact_matmul(a, matrix_input(node, 1, 3, -1));
  });
  onnx.add("ConvInteger", Since{10}, [](const OnnxNode& node) { return exact_conv(node, 1, 2, 3); });
  onnx.add("QLinearMatMul", Since{10}, import_qlinear_matmul);
  onnx.add("QLinearConv", Since{10}, import_qlinear_conv);
}

/// ONNX Runtime's quantiser writes these for 4 and 16 bits before opset 21.
void import_microsoft_conversions(OnnxTable& onnx) {
  onnx.add("QuantizeLinear", Since{1}, import_quantize);
  onnx.add("DequantizeLinear", Since{1}, import_dequantize);
}

const bool registered =
    register_onnx(import_quantization) && register_onnx(import_microsoft_conversions, "com.microsoft");

Value single(const Value& parameter) {
  return parameter ? require_shape(is_single(parameter) ? reshape(parameter, {}) : parameter, {}, parameter_name)
                   : Value();
}

}  // namespace

Value scale_input(const OnnxNode& node, std::size_t position) {
  const Value given = node.input(position);
  if (!is_float(given.dtype()) && given.dtype() != DType::i32) {
    invalid(fmt::format("the scale holds {}, not floats", name_of(given.dtype())));
  }
  const Value scale = cast(DType::f32, given);
  if (const Tensor* known = scale.constant()) {
    if (!std::ranges::all_of(known->elements<float>(), [](float element) { return std::isfinite(element); })) {
      invalid("a scale is infinite or NaN");
    }
  }
  return scale;
}

Quantized per_tensor(const OnnxNode& node, const QuantizedInput& input) {
  const Value codes = node.input(input.codes);
  return {codes, single(zero_input(node, input.zero, codes.dtype())), single(scale_input(node, input.scale))};
}

Quantized per_axis(const OnnxNode& node, const QuantizedInput& input, std::int64_t axis) {
  const Value codes = node.input(input.codes);
  return {codes, spread(zero_input(node, input.zero, codes.dtype()), codes, axis),
          spread(scale_input(node, input.scale), codes, axis)};
}

Value quantize_output(const OnnxNode& node, const Value& x, std::size_t position, DType dtype) {
  const Value zero = single(node.optional_input(position + 1));
  return quantize(zero ? zero.dtype() : dtype, x / single(divisor_input(node, position)), zero);
}

Quantized quantize_dynamically(const Value& x) {
  const auto extreme = [&](Combiner combiner) { return reshape(reduce(combiner, x, axis_range(0, x.rank())), {}); };
  const Value lowest = min(extreme(Combiner::min), 0);
  const Value range = max(extreme(Combiner::max), 0) - lowest;
  const Value is_flat = equal(range, 0);
  const Value scale = select(is_flat, scalar(x.dtype(), 1), range / 255);
  const Value zero = quantize(DType::u8, -lowest / scale, {});
  return {quantize(DType::u8, x / scale, zero), zero, scale};
}

Value scaled_matmul(const Quantized& a, const Quantized& b) {
  const Value scale = a.scale * b.scale;
  return cast(DType::f32, exact_matmul(a, b)) * scale;
}

}  // namespace isomorph
