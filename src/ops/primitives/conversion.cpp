#include "ops/primitives/conversion.h"

#include <fmt/core.h>

#include "ops/axes.h"
#include "ops/define.h"
#include "ops/primitives/elementwise.h"

namespace isomorph {
namespace {

struct Bitcast {
  static constexpr std::string_view name = "bitcast";
  static constexpr std::array fields{"dtype"};
  static constexpr Access access = Access::elementwise;
  DType dtype;

  TensorType infer(const TensorType& x) const {
    if (bits_of(x.dtype) != bits_of(dtype) || x.dtype >= DType::string || dtype >= DType::string) {
      bad_type(fmt::format("the bits of {} cannot be read as {}", to_string(x), name_of(dtype)));
    }
    return {dtype, x.shape};
  }

  Expr element(const Index& at, const View& x) const { return bitcast(dtype, x(at)); }
};

struct RoundTo {
  static constexpr std::string_view name = "round_to";
  static constexpr std::array fields{"dtype"};
  static constexpr Access access = Access::elementwise;
  DType dtype;

  TensorType infer(const TensorType& x) const { return Cast{dtype}.infer(x); }
  Expr element(const Index& at, const View& x) const { return cast(dtype, x(at)); }
};

const bool registered = define_ops<Bitcast, RoundTo>();

template <class T>
Value vector_of(DType dtype, const std::vector<T>& values) {
  return Value(Tensor::of(dtype, {std::ssize(values)}, values));
}

}  // namespace

Value bitcast(DType dtype, const Value& x) {
  // A bool is a whole byte in memory.
  if (x.dtype() == DType::boolean) return bitcast(dtype, cast(DType::u8, x));
  if (dtype == DType::boolean) return cast(dtype, bitcast(DType::u8, x));
  return x.dtype() == dtype ? x : emit(Bitcast{dtype}, {x});
}

Value explicit_cast(DType dtype, const Value& x) {
  const bool rounds = is_half(dtype) || (is_half(x.dtype()) && x.constant() == nullptr);
  return rounds && x.dtype() != dtype ? emit(RoundTo{dtype}, {x}) : cast(dtype, x);
}

bool is_explicit_cast(const Call& call) { return call.op() == op_of<RoundTo>(); }

DType builtin_number_of(DType dtype) {
  if (is_float(dtype)) return accumulator_of(dtype);
  return dtype == DType::u64 ? dtype : DType::i64;
}

Value as_builtin_number(const Value& x) { return cast(builtin_number_of(x.dtype()), x); }

void expect_builtin_number(const TensorType& x) { expect_dtype(x, builtin_number_of(x.dtype)); }

void expect_dtype(const TensorType& x, DType dtype) {
  if (x.dtype != dtype) bad_type(fmt::format("{} should hold {}", to_string(x), name_of(dtype)));
}

Value constant_vector(const std::vector<std::int64_t>& values) { return vector_of(DType::i64, values); }
Value constant_vector(const std::vector<float>& values) { return vector_of(DType::f32, values); }
Value constant_vector(const std::vector<std::string>& values) { return vector_of(DType::string, values); }

}  // namespace isomorph
