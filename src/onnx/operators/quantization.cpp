#include <fmt/core.h>

#include "onnx/operators/cast.h"
#include "onnx/operators/window.h"
#include "ops/broadcast.h"
#include "ops/contraction.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"

namespace isomorph {
namespace {

/// A scale or zero point, shaped to broadcast against `x`: one for all, for each slice along `axis`, or for each block.
Value spread(const Value& parameter, const Value& x, std::int64_t axis, std::int64_t block = 0) {
  constexpr std::string_view what = "the scale or zero point";
  if (product(parameter.shape()).is(1) && (block == 0 || parameter.rank() <= 1)) return reshape(parameter, {});
  axis = normalize_axis(axis, x.rank());
  const Expr& extent = x.shape()[axis];
  if (block == 0) return along_axis(require_shape(parameter, {extent}, what), axis, x.rank());
  if (block < 0) invalid("block_size is negative");
  std::vector<std::int64_t> factors(x.rank(), 1);
  factors[axis] = block;
  const Value per_block = require_shape(parameter, with(x.shape(), axis, ceil_div(extent, block)), what);
  return slice(emit(Repeat{factors}, {per_block}), axis, 0, extent);
}

/// The input at `position` in the type `dtype`, spread as the node's attributes say. Empty if it is left out.
Value parameter_of(const OnnxNode& node, std::size_t position, DType dtype) {
  const Value parameter = node.optional_input(position);
  if (!parameter) return {};
  return spread(cast(dtype, parameter), node.input(0), node.integer("axis", 1), node.integer("block_size", 0));
}

/// `steps` is f32. It is rounded before the zero point is added, so that ties do not depend on that.
Value saturated_integers(DType dtype, const Value& steps, const Value& zero_point) {
  if (!is_integer(dtype)) bad_type(fmt::format("{} is no type to quantise to", name_of(dtype)));
  const Value whole = apply(Op::round, {steps});
  return cast(dtype, zero_point ? whole + cast(DType::f32, zero_point) : whole);
}

/// The type that a scale's arithmetic is done in.
DType precision_of(const Value& scale) {
  return is_float(scale.dtype()) && scale.dtype() != DType::f8e8m0 ? scale.dtype() : DType::f32;
}

Value quantize(const OnnxNode& node) {
  const Value given_zero = node.optional_input(2);
  const DType dtype = node.dtype("output_dtype", given_zero ? given_zero.dtype() : DType::u8);
  if (given_zero && given_zero.dtype() != dtype) invalid("output_dtype is not the type of the zero point");
  const DType precision = node.dtype("precision", precision_of(node.input(1)));
  const bool saturate = node.flag("saturate", true);
  const Value steps = cast(DType::f32, cast(precision, node.input(0)) / parameter_of(node, 1, precision));
  const Value zero_point = parameter_of(node, 2, DType::f32);
  if (!is_float(dtype)) return saturated_integers(dtype, steps, zero_point);
  return cast_number(dtype, zero_point ? steps + zero_point : steps, saturate);
}

Value dequantize(const OnnxNode& node) {
  const DType exact = is_float(node.input(0).dtype()) ? DType::f32 : DType::i32;
  const Value x = cast(exact, node.input(0));
  const Value zero_point = parameter_of(node, 2, exact);
  const Value steps = cast(DType::f32, zero_point ? x - zero_point : x);
  return cast(node.dtype("output_dtype", precision_of(node.input(1))), steps * parameter_of(node, 1, DType::f32));
}

Outputs quantize_dynamically(const OnnxNode& node) {
  const Value x = node.input(0);
  const auto extreme = [&](Combiner combiner) { return reshape(reduce(combiner, x, axis_range(0, x.rank())), {}); };
  const Value lowest = min(extreme(Combiner::min), 0);
  const Value range = max(extreme(Combiner::max), 0) - lowest;
  const Value scale = select(equal(range, 0), scalar(x.dtype(), 1), range / 255);
  const Value zero_point = saturated_integers(DType::u8, -lowest / scale, {});
  return {saturated_integers(DType::u8, x / scale, zero_point), scale, zero_point};
}

Value centred(const Value& x, const Value& zero_point) {
  if (!is_integer(x.dtype())) unsupported(fmt::format("the operands should hold integers, not {}", name_of(x.dtype())));
  return zero_point ? cast(DType::i32, x) - cast(DType::i32, zero_point) : cast(DType::i32, x);
}

/// A vector of parameters for a left operand has one for each row.
Value per_row(const Value& parameter) {
  if (!parameter || parameter.rank() != 1) return parameter;
  return product(parameter.shape()).is(1) ? reshape(parameter, {}) : unsqueeze(parameter, {1});
}

Value integer_product(const OnnxNode& node, std::size_t right, std::size_t left_zero, std::size_t right_zero) {
  return matmul(centred(node.input(0), per_row(node.optional_input(left_zero))),
                centred(node.input(right), node.optional_input(right_zero)));
}

Value integer_convolution(const OnnxNode& node, std::size_t weights, std::size_t data_zero, std::size_t weight_zero) {
  const auto operand = [&](std::size_t position, std::size_t zero, std::int64_t axis) {
    const Value zero_point = node.optional_input(zero);
    return centred(node.input(position), zero_point ? spread(zero_point, node.input(position), axis) : zero_point);
  };
  const Value data = operand(0, data_zero, 1);
  return conv(data, operand(weights, weight_zero, 0), read_conv_window(node, 0, weights), node.integer("group", 1));
}

Value requantize(const Value& sums, const Value& left, const Value& right, const Value& result,
                 const Value& zero_point) {
  const Value factor = widened(left) * widened(right) / widened(result);
  return saturated_integers(zero_point.dtype(), cast(DType::f32, sums) * factor, zero_point);
}

void import_quantization(OnnxTable& onnx) {
  onnx.add("QuantizeLinear", Since{10}, quantize);
  onnx.add("DequantizeLinear", Since{10}, dequantize);
  onnx.add("DynamicQuantizeLinear", Since{11}, quantize_dynamically);
  onnx.add("MatMulInteger", Since{10}, [](const OnnxNode& node) { return integer_product(node, 1, 2, 3); });
  onnx.add("ConvInteger", Since{10}, [](const OnnxNode& node) { return integer_convolution(node, 1, 2, 3); });
  onnx.add(
      "QLinearMatMul", Since{10},
      [](const OnnxNode& node) {
        return requantize(integer_product(node, 3, 2, 5), per_row(node.input(1)), node.input(4), per_row(node.input(6)),
                          per_row(node.input(7)));
      },
      "8-bit float operands");
  onnx.add("QLinearConv", Since{10}, [](const OnnxNode& node) {
    const Value sums = integer_convolution(node, 3, 2, 5);
    const auto per_channel = [&](std::size_t position) { return spread(node.input(position), sums, 1); };
    return requantize(node.optional_input(8) ? sums + per_channel(8) : sums, reshape(node.input(1), {}), per_channel(4),
                      per_channel(6), per_channel(7));
  });
}

const bool registered = register_onnx(import_quantization);

}  // namespace
}  // namespace isomorph
