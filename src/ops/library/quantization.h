#pragma once

#include "ops/library/windows.h"
#include "ops/primitives/quantized.h"

// Quantised tensors as files give them: a scale or zero point is one for all, a vector along an axis or, with a
// `block`, one for each run of so many codes along it. A zero point may be empty.

namespace isomorph {

/// As f32, having made sure that it is finite if it is known.
Value checked_scale(const Value& scale);
/// `x` with parameters that broadcast against its codes. Without an axis, there must be one for all.
Quantized aligned(const Quantized& x, std::optional<std::int64_t> axis);

/// The codes have the zero point's type, or u8, unless `dtype` says. The division is done in `precision`, or the
/// scale's type. `saturate` applies to 8-bit floats.
Value quantize_linear(const Value& x, const Value& scale, const Value& zero, std::int64_t axis, std::int64_t block,
                      std::optional<DType> dtype, std::optional<DType> precision, bool saturate);
/// With one scale for all, in f32, to integers of the zero point's type or else of `dtype`.
Value quantize_tensor(const Value& x, const Value& scale, const Value& zero, DType dtype);
/// To u8, over the range of `x` and zero.
Quantized quantize_dynamically(const Value& x);
/// To `dtype`, or the scale's type.
Value dequantize_linear(const Value& codes, const Value& scale, const Value& zero, std::int64_t axis,
                        std::int64_t block, std::optional<DType> dtype);

/// The exact i32 sums of products of codes less their zero points, of which a vector runs along a's rows or b's
/// columns.
Value matmul_codes(const Quantized& a, const Quantized& b);
/// The product in f32, from exact sums, of operands that are aligned.
Value scaled_matmul(const Quantized& a, const Quantized& b);
/// The product's codes for `scale` and `zero`.
Value quantized_matmul(const Quantized& a, const Quantized& b, const Value& scale, const Value& zero);
// Likewise, where the weights' parameters may run along their outputs. The bias is added to the i32 sums.
Value convolve_codes(const Quantized& x, const Quantized& weights, const WindowOptions& options, std::int64_t groups);
Value quantized_convolution(const Quantized& x, const Quantized& weights, const Value& scale, const Value& zero,
                            const Value& bias, const WindowOptions& options, std::int64_t groups);

/// Along `axis`, makes a number of each `group` codes below `radix`, and packs the numbers' bits in u8 or u32 words.
Value pack_codes(const Value& codes, std::int64_t radix, std::int64_t group, std::int64_t axis, DType dtype);
Value unpack_codes(const Value& words, const Expr& count, std::int64_t radix, std::int64_t group, std::int64_t axis);
/// The f32 tensor that the bytes of a GGUF file stand for, in a format such as "q4_0".
Value dequantize_gguf(const Value& bytes, const std::string& format, const Shape& shape);

}  // namespace isomorph
