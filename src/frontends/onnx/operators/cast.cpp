#include "frontends/onnx/node.h"
#include "ops/library/maths.h"
#include "ops/library/parts.h"
#include "ops/primitives/strings.h"

namespace isomorph {
namespace {

/// To f8e8m0, a bare exponent. `carry` is added to the bits of an f64 before its mantissa is dropped.
Value cast_to_exponent(const Value& x, std::int64_t carry, bool saturate) {
  constexpr int largest = 254;
  constexpr int not_a_number = 255;
  const Value size = abs(cast(DType::f64, x));
  const Value bits = bitcast(DType::i64, min(size, 0x1p200)) + dimension(DType::i64, carry);
  const Value code = apply(Op::shift_right, {bits, scalar(DType::i64, 52)}) - (1023 - 127);
  const Value valid = saturate ? equal(size, size) : less(-1.0, code) & less(code, not_a_number) & equal(size, size);
  return bitcast(DType::f8e8m0,
                 cast(DType::u8, select(valid, min(max(code, 0), largest), scalar(DType::i64, not_a_number))));
}

Value import_cast(const OnnxNode& node, DType dtype) {
  constexpr std::array<std::int64_t, 3> carries{(std::int64_t{1} << 52) - 1, 0, std::int64_t{1} << 51};
  const std::int64_t carry = carries.at(node.choice("round_mode", {"up", "down", "nearest"}));
  const bool saturate = node.flag("saturate", true);
  Value x = node.input(0);
  if (x.dtype() == dtype) return x;
  if (dtype == DType::string) return format_numbers(x);
  if (x.dtype() == DType::string) x = parse_numbers(x, dtype == DType::boolean ? DType::f64 : dtype);
  if (dtype == DType::f8e8m0) return cast_to_exponent(x, carry, saturate);

  // Before opset 24, types without minus zero did not saturate infinities.
  if (node.opset() < 24 && (dtype == DType::f8e4m3fnuz || dtype == DType::f8e5m2fnuz) && is_float(x.dtype())) {
    const Value wide = widened(x);
    x = select(equal(abs(wide), HUGE_VAL), scalar(wide.dtype(), NAN), wide);
  }
  // ONNX leaves the overflow of these undefined, and its tests expect zero.
  if (is_integer(dtype) && bits_of(dtype) < 8 && is_float(x.dtype())) {
    const Value whole = cast(DType::i32, x);
    x = select(equal(cast(DType::i32, cast(dtype, whole)), whole), whole, scalar(DType::i32, 0));
  }
  return cast_number(x, dtype, saturate);
}

void import_casts(OnnxTable& onnx) {
  onnx.add("Cast", Since{6}, [](const OnnxNode& node) { return import_cast(node, node.dtype("to")); });
  onnx.add("CastLike", Since{15}, [](const OnnxNode& node) { return import_cast(node, node.input(1).dtype()); });
  onnx.add("BitCast", Since{26}, [](const OnnxNode& node) { return bitcast(node.dtype("to"), node.input(0)); });
}

const bool registered = register_onnx(import_casts);

}  // namespace
}  // namespace isomorph
