#pragma once

#include "ir/builder.h"

namespace isomorph {

/// The same bits as another type of the same width.
Value bitcast(DType dtype, const Value& x);

constexpr bool is_half(DType dtype) { return dtype == DType::f16 || dtype == DType::bf16; }

/// A cast that the program asks for, whose 16-bit operand or result is therefore always rounded. A plain Cast to or
/// from f16 or bf16 only marks where a tensor may be stored that way: the compiler may go on in f32.
Value explicit_cast(DType dtype, const Value& x);
bool is_explicit_cast(const Call& call);

/// `x` as f32, f64, i64 or u64, whichever holds it exactly. Builtins compute in these.
Value as_builtin_number(const Value& x);
DType builtin_number_of(DType dtype);
/// For type rules: throws unless `x` has one of those types.
void expect_builtin_number(const TensorType& x);
void expect_dtype(const TensorType& x, DType dtype);

/// A constant vector.
Value constant_vector(const std::vector<std::int64_t>& values);
Value constant_vector(const std::vector<float>& values);
Value constant_vector(const std::vector<std::string>& values);

}  // namespace isomorph
