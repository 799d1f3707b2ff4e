#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace isomorph {

/// An element type. Types under 8 bits take one byte each in memory, in its low bits, as in ml_dtypes.
enum class DType : std::uint8_t {
  boolean,
  i2,
  i4,
  i8,
  i16,
  i32,
  i64,
  u2,
  u4,
  u8,
  u16,
  u32,
  u64,
  f4e2m1,
  f6e2m3,
  f6e3m2,
  f8e4m3fn,
  f8e4m3fnuz,
  f8e5m2,
  f8e5m2fnuz,
  f8e8m0,
  f16,
  bf16,
  f32,
  f64,
  string,  ///< Elements are std::string objects; only builtins touch them.
  index,   ///< Sizes and positions in expressions: never overflows, and division rounds down. No tensor has it.
};

constexpr bool is_float(DType dtype) { return dtype >= DType::f4e2m1 && dtype <= DType::f64; }
constexpr bool is_unsigned(DType dtype) { return dtype >= DType::u2 && dtype <= DType::u64; }
constexpr bool is_signed(DType dtype) { return (dtype >= DType::i2 && dtype <= DType::i64) || dtype == DType::index; }
constexpr bool is_integer(DType dtype) { return is_signed(dtype) || is_unsigned(dtype); }

/// Significant bits.
int bits_of(DType dtype);
/// Bytes that one element takes in memory.
int size_of(DType dtype);
/// The short name, such as "f32".
std::string_view name_of(DType dtype);
/// The name in NumPy or ml_dtypes, such as "float32".
std::string_view numpy_name_of(DType dtype);
/// Reads either name.
std::optional<DType> parse_dtype(std::string_view name);

}  // namespace isomorph
