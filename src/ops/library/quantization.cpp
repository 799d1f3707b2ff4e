#include "ops/library/quantization.h"

#include "ops/library/loose_window.h"
#include "ops/library/maths.h"
#include "ops/library/parts.h"

namespace isomorph {
namespace {

constexpr std::string_view parameter_name = "the scale or zero point";

bool is_single(const Value& parameter, std::int64_t block = 0) {
  return product(parameter.shape()).is(1) && (block == 0 || parameter.rank() <= 1);
}

Value per_block(const Value& parameter, const Value& x, std::int64_t axis, std::int64_t block) {
  if (block < 0) bad_argument("block_size is negative");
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

Value single(const Value& parameter) {
  return parameter ? require_shape(is_single(parameter) ? reshape(parameter, {}) : parameter, {}, parameter_name)
                   : Value();
}

Value checked_zero(const Value& zero, DType dtype) {
  if (zero && zero.dtype() != dtype) {
    bad_argument(
        fmt::format("the zero point holds {}, but its tensor holds {}", name_of(zero.dtype()), name_of(dtype)));
  }
  return zero;
}

/// A scale that something is divided by.
Value checked_divisor(const Value& given) {
  const Value scale = checked_scale(given);
  if (scale.constant() != nullptr && std::ranges::count(scale.constant()->elements<float>(), 0.0F) > 0) {
    bad_argument("the scale to quantise with is zero");
  }
  return scale;
}

/// The type that a scale is applied in.
DType precision_of(const Value& scale) {
  return is_float(scale.dtype()) && scale.dtype() != DType::f8e8m0 ? scale.dtype() : DType::f32;
}

Value codes_of(DType dtype, const Value& steps, const Value& zero, bool saturate = true) {
  if (!is_float(dtype)) return quantize(dtype, steps, zero);
  return cast_number(zero ? steps + cast(DType::f32, zero) : steps, dtype, saturate);
}

Value centred(const Quantized& x, DType wide = DType::i32) {
  const DType dtype = x.codes.dtype();
  if (is_integer(wide) && !is_integer(dtype)) {
    fail({.code = ErrorCode::unsupported,
          .cause = fmt::format("the operands should hold integers, not {}", name_of(dtype)),
          .remedy = "dequantise them first"});
  }
  const Value steps = cast(wide, x.codes);
  return x.zero ? steps - cast(wide, x.zero) : steps;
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

Quantized as_matrix(const Quantized& x, std::int64_t axis) {
  return {x.codes, for_matrix(checked_zero(x.zero, x.codes.dtype()), x.codes, axis)};
}

Value requantize(const Value& sums, const Value& factor, const Value& zero) {
  return codes_of(zero.dtype(), cast(DType::f32, sums) * factor, zero);
}

Value numbers_of(const Quantized& x, std::int64_t axis, std::int64_t block) {
  const Value& codes = x.codes;
  const Value scale = checked_scale(x.scale);
  const Value zero = checked_zero(x.zero, codes.dtype());
  const auto fitted = [&](const Value& parameter) { return spread(parameter, codes, axis, block); };
  if (is_float(codes.dtype())) {
    const Value steps = centred({codes, fitted(zero)}, DType::f32);
    return steps * fitted(scale);
  }
  if (block == 0 || is_single(scale, block)) return dequantize({codes, fitted(zero), fitted(scale)});
  axis = normalize_axis(axis, codes.rank());
  const Value zeros = zero ? per_block(zero, codes, axis, block) : scalar(codes.dtype(), 0);
  return emit(DequantizeBlocks{axis, block}, {codes, per_block(scale, codes, axis, block), zeros});
}

}  // namespace

Value checked_scale(const Value& scale) {
  if (!scale) bad_argument("a scale is missing");
  if (!is_float(scale.dtype()) && scale.dtype() != DType::i32) {
    bad_argument(fmt::format("the scale holds {}, not floats", name_of(scale.dtype())));
  }
  const Value real = cast(DType::f32, scale);
  if (const Tensor* known = real.constant()) {
    if (!std::ranges::all_of(known->elements<float>(), [](float element) { return std::isfinite(element); })) {
      bad_argument("a scale is infinite or NaN");
    }
  }
  return real;
}

Quantized aligned(const Quantized& x, std::optional<std::int64_t> axis) {
  const auto fitted = [&](const Value& parameter) {
    return axis ? spread(parameter, x.codes, *axis) : single(parameter);
  };
  return {x.codes, fitted(checked_zero(x.zero, x.codes.dtype())), x.scale ? fitted(checked_scale(x.scale)) : Value()};
}

Value quantize_linear(const Value& x, const Value& scale, const Value& zero, std::int64_t axis, std::int64_t block,
                      std::optional<DType> dtype, std::optional<DType> precision, bool saturate) {
  if (!dtype) dtype = zero ? zero.dtype() : DType::u8;
  if (!precision) precision = precision_of(scale);
  const Value zeros = spread(checked_zero(zero, *dtype), x, axis, block);
  const Value scales = spread(cast(*precision, checked_divisor(scale)), x, axis, block);
  return codes_of(*dtype, cast(DType::f32, cast(*precision, x) / scales), zeros, saturate);
}

Value quantize_tensor(const Value& x, const Value& scale, const Value& zero, DType dtype) {
  const Value point = single(zero);
  return quantize(zero ? zero.dtype() : dtype, x / single(checked_divisor(scale)), point);
}

Quantized quantize_dynamically(const Value& x) {
  // The largest of a row and of its negation are found one after the other, while the row is in the cache.
  constexpr std::int64_t least_row = 512;
  std::int64_t outer = x.rank();
  while (outer > 0 && !provably(product(tail(x.shape(), outer)) >= least_row)) --outer;
  const Value signs = along_axis(1.0 - iota(x.dtype(), 2) * 2.0, outer, x.rank() + 1);
  const Value of_rows = reduce(Combiner::max, unsqueeze(x, {outer}) * signs, axis_range(outer + 1, x.rank() + 1));
  const Value sizes = reshape(max(reduce(Combiner::max, of_rows, axis_range(0, outer)), 0), {2});
  const Value lowest = -entry(sizes, 0, 1);
  const Value range = entry(sizes, 0, 0) - lowest;
  const Value is_flat = equal(range, 0);
  const Value scale = select(is_flat, scalar(x.dtype(), 1), range / 255);
  const Value zero = quantize(DType::u8, -lowest / scale, {});
  return {quantize(DType::u8, x / scale, zero), zero, scale};
}

Value dequantize_linear(const Value& codes, const Value& scale, const Value& zero, std::int64_t axis,
                        std::int64_t block, std::optional<DType> dtype) {
  return cast(dtype.value_or(precision_of(scale)), numbers_of({codes, zero, scale}, axis, block));
}

Value matmul_codes(const Quantized& a, const Quantized& b) {
  const Quantized left = as_matrix(a, -2);
  return exact_matmul(left, as_matrix(b, -1));
}

Value scaled_matmul(const Quantized& a, const Quantized& b) {
  if (!a.scale || !b.scale) bad_argument("both operands need a scale");
  const Value scale = a.scale * b.scale;
  return cast(DType::f32, exact_matmul(a, b)) * scale;
}

Value quantized_matmul(const Quantized& a, const Quantized& b, const Value& scale, const Value& zero) {
  const Quantized left = as_matrix(a, -2);
  const Quantized right = as_matrix(b, -1);
  const bool has_floats = is_float(a.codes.dtype()) || is_float(b.codes.dtype());
  const Value sums = has_floats ? centred_matmul(left, right, DType::f32) : exact_matmul(left, right);
  const Value rows = for_matrix(checked_scale(a.scale), sums, -2);
  const Value both = rows * for_matrix(checked_scale(b.scale), sums, -1);
  const Value factor = both / for_matrix(checked_divisor(scale), sums, -2);
  return requantize(sums, factor, for_matrix(zero, sums, -2));
}

Value convolve_codes(const Quantized& x, const Quantized& weights, const WindowOptions& options, std::int64_t groups) {
  Quantized data = aligned({x.codes, x.zero}, 1);
  const Quantized filters = aligned({weights.codes, weights.zero}, 0);
  if (!constant_extents(weights.codes.shape())) {
    const Value steps = centred(data);
    return LooseWindow(options, x.codes, weights.codes).convolve(steps, centred(filters), groups);
  }
  const Window window = options.for_convolution(x.codes, weights.codes);
  if (!suit_integer_kernels(data, filters)) {
    const Value steps = centred(data);
    return conv(steps, centred(filters), window, groups);
  }
  if (groups < 1) bad_argument("group should be at least 1");
  data.codes = require_shape(x.codes, with(x.codes.shape(), 1, weights.codes.shape()[1] * groups), "the input");
  const Shape space = window.positions(tail(x.codes.shape(), 2));
  return integer_conv({window.strides, window.dilations, window.before, space, groups}, data, filters);
}

Value quantized_convolution(const Quantized& x, const Quantized& weights, const Value& scale, const Value& zero,
                            const Value& bias, const WindowOptions& options, std::int64_t groups) {
  Value sums = convolve_codes(x, weights, options, groups);
  if (bias) sums = sums + spread(bias, sums, 1);
  const Value left = require_shape(spread(checked_scale(x.scale), sums, 1), {}, "the input's scale");
  const Value both = left * spread(checked_scale(weights.scale), sums, 1);
  const Value factor = both / spread(checked_divisor(scale), sums, 1);
  return requantize(sums, factor, spread(zero, sums, 1));
}

}  // namespace isomorph
