#pragma once

#include <array>

#include "ops/primitives/contraction.h"

// The few primitives that every form of quantisation comes down to. An integer `code` stands for the number
// (code - zero) * scale.

namespace isomorph {

/// round(steps) + zero, with ties to even, saturated to an integer type of at most 16 bits. NaN gives the lowest code.
struct Quantize {
  static constexpr std::string_view name = "quantize";
  static constexpr std::array fields{"dtype"};
  static constexpr Access access = Access::elementwise;
  DType dtype;

  TensorType infer(const TensorType& steps, const TensorType& zero) const;
  Expr element(const Index& at, const View& steps, const View& zero) const;
};

/// (codes - zero) * scale in f32.
struct Dequantize {
  static constexpr std::string_view name = "dequantize";
  static constexpr Access access = Access::elementwise;

  TensorType infer(const TensorType& codes, const TensorType& scale, const TensorType& zero) const;
  Expr element(const Index& at, const View& codes, const View& scale, const View& zero) const;
};

/// Likewise, with a scale for each run of `block` codes along `axis`. The zeros have that shape too, or rank 0.
struct DequantizeBlocks {
  static constexpr std::string_view name = "dequantize_blocks";
  static constexpr std::array fields{"axis", "block"};
  static constexpr Access access = Access::gather;
  std::int64_t axis;
  std::int64_t block;

  TensorType infer(const TensorType& codes, const TensorType& scales, const TensorType& zeros) const;
  Expr element(const Index& at, const View& codes, const View& scales, const View& zeros) const;
};

/// The element of `table`, a u8[256], that each u8 code names.
struct LookUp {
  static constexpr std::string_view name = "look_up";
  static constexpr Access access = Access::elementwise;

  TensorType infer(const TensorType& codes, const TensorType& table) const;
  Expr element(const Index& at, const View& codes, const View& table) const;
};

/// Rows [rows..., blocks, block] times packed weights, giving f32 [rows..., columns]. Each block's sum is taken first,
/// exactly if the rows are i8 and the zeros integers, and then scaled.
struct BlockMatMul {
  static constexpr std::string_view name = "block_matmul";
  static constexpr std::array fields{"bits"};
  static constexpr Access access = Access::window;
  std::int64_t bits;  ///< 2, 4 or 8.

  /// `codes` are unsigned and packed from the low bits up, in u8 [columns, blocks, block * bits / 8]; `scales` and
  /// `zeros` broadcast to [columns, blocks]; `row_scales` broadcast to [rows..., blocks, 1].
  TensorType infer(const TensorType& rows, const TensorType& codes, const TensorType& scales, const TensorType& zeros,
                   const TensorType& row_scales) const;
  Expr element(const Index& at, const View& rows, const View& codes, const View& scales, const View& zeros,
               const View& row_scales) const;
};

/// Codes, and what broadcasts against them to give numbers.
struct Quantized {
  Value codes;
  Value zero;   ///< Of the codes' type; 0 if it is empty.
  Value scale;  ///< f32; 1 if it is empty.
};

/// An empty `zero` is 0.
Value quantize(DType dtype, const Value& steps, const Value& zero);
Value dequantize(const Quantized& x);

/// Whether the integer kernels take these: codes of at most 8 bits, of which the left ones share one zero.
bool suit_integer_kernels(const Quantized& left, const Quantized& right);
/// The exact i32 sums of (a - zero) * (b - zero), as `matmul` takes them. Scales are ignored.
Value integer_matmul(const Quantized& a, const Quantized& b);
/// Likewise. The weights' zero varies with the output channel at most.
Value integer_conv(const Conv& op, const Quantized& x, const Quantized& weights);

/// `x` [rows..., depth] times the weights of a BlockMatMul, which may be deeper. With `rounds_rows`, each block of `x`
/// is first rounded to 8 bits.
Value block_matmul(const Value& x, const Quantized& weights, std::int64_t bits, bool rounds_rows);
/// Gives each field of `bits` bits in the last axis of u8 `bytes` an element of its own, the lowest first.
Value unpack_fields(const Value& bytes, std::int64_t bits);

}  // namespace isomorph
