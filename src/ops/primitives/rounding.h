#pragma once

#include "ir/builder.h"

namespace isomorph {

constexpr bool is_half(DType dtype) { return dtype == DType::f16 || dtype == DType::bf16; }

/// A cast that the program asks for, whose 16-bit operand or result is therefore always rounded. A plain Cast to or
/// from f16 or bf16 only marks where a tensor may be stored that way: the compiler may go on in f32.
Value explicit_cast(DType dtype, const Value& x);
bool is_explicit_cast(const Call& call);

}  // namespace isomorph
