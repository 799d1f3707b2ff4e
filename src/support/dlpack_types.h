#pragma once

#include <fmt/core.h>

#include <array>
#include <cstdint>
#include <utility>

#include "support/bad_option.h"
#include "support/dtype.h"

namespace isomorph {

/// DLPack's DLDataTypeCode, by number, as older headers lack most. Types of under 8 bits are left out: DLPack packs
/// them.
inline constexpr auto dlpack_codes = std::to_array<std::pair<DType, std::uint8_t>>({
    {DType::i8, 0},
    {DType::i16, 0},
    {DType::i32, 0},
    {DType::i64, 0},
    {DType::u8, 1},
    {DType::u16, 1},
    {DType::u32, 1},
    {DType::u64, 1},
    {DType::f16, 2},
    {DType::f32, 2},
    {DType::f64, 2},
    {DType::bf16, 4},
    {DType::boolean, 6},
    {DType::f8e4m3fn, 10},
    {DType::f8e4m3fnuz, 11},
    {DType::f8e5m2, 12},
    {DType::f8e5m2fnuz, 13},
    {DType::f8e8m0, 14},
});

/// `Type` is DLDataType, or its like.
template <class Type>
Type to_dlpack_type(DType wanted) {
  for (const auto& [dtype, code] : dlpack_codes) {
    if (dtype == wanted) return {.code = code, .bits = static_cast<std::uint8_t>(8 * size_of(dtype)), .lanes = 1};
  }
  bad_option(fmt::format("DLPack has no type like {}", name_of(wanted)), "read the tensor's own data");
}

DType from_dlpack_type(const auto& type) {
  for (const auto& [dtype, code] : dlpack_codes) {
    if (code == type.code && 8 * size_of(dtype) == type.bits && type.lanes == 1) return dtype;
  }
  bad_option(fmt::format("no tensor has the DLPack type {} of {} bits and {} lanes", type.code, type.bits, type.lanes),
             "convert it");
}

}  // namespace isomorph
