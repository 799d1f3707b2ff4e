// ONNX has no atan2, so both of PyTorch's exporters write
//
//     angle = Atan(Div(y, x))
//     Where(Less(x, 0), Where(Greater(y, 0), Add(angle, pi), Sub(angle, pi)), angle)
//
// To the letter, that is -pi for a negative real number and NaN for zero, where the model was trained on pi and 0. The
// first term of every real spectrum is such a number.

#include "frontends/onnx/operators/arctangent.h"

#include <numbers>

#include "ops/primitives/elementwise.h"

namespace isomorph {
namespace {

bool is_same(const Value& a, const Value& b) { return a.term() == b.term(); }

bool is_number(const Value& x, double number) {
  const Tensor* known = x.constant();
  return known != nullptr && known->count() == 1 && is_float(x.dtype()) && known->real_at(0) == number;
}

/// TorchScript's exporter rounds it to f32 even for doubles.
bool is_pi(const Value& x) {
  if (!is_float(x.dtype()) || bits_of(x.dtype()) < 16) return false;
  return is_number(x, std::numbers::pi_v<float>) ||
         is_number(x, scalar(x.dtype(), std::numbers::pi).constant()->real_at(0));
}

/// A number of the sign of `x` that is not zero.
Value with_signed_zero(const Value& x) { return select(equal(x, 0), 1 / x, x); }

}  // namespace

Value exported_atan2(const OnnxNode& where) {
  const auto left = where.producer(0, "Less");
  const auto turned = where.producer(1, "Where");
  const auto angle = where.producer(2, "Atan");
  if (!left || !turned || !angle) return {};
  const auto slope = angle->producer(0, "Div");
  const auto above = turned->producer(0, "Greater");
  const auto plus = turned->producer(1, "Add");
  const auto minus = turned->producer(2, "Sub");
  if (!slope || !above || !plus || !minus) return {};

  const Value y = slope->input(0);
  const Value x = slope->input(1);
  const auto compares = [](const OnnxNode& test, const Value& operand) {
    return is_same(test.input(0), operand) && is_number(test.input(1), 0);
  };
  const auto turns = [&](const OnnxNode& step) {
    return is_same(step.input(0), where.input(2)) && is_pi(step.input(1));
  };
  if (!compares(*left, x) || !compares(*above, y) || !turns(*plus) || !turns(*minus)) return {};

  // The model's own constants take part, as their ranks broadcast into the result's.
  const Value is_left = less(with_signed_zero(x), left->input(1));
  const Value is_above = less(above->input(1), with_signed_zero(y));
  // Two zeros or two infinities have no quotient.
  const Value diagonal = select(equal(is_left, is_above), scalar(x.dtype(), -1), scalar(x.dtype(), 1));
  const Value is_zero = equal(x, 0);
  const Value tie = select(is_zero, diagonal * 0.0, diagonal);
  const Value size = abs(x);
  const Value is_tie = equal(size, abs(y));
  const Value acute = apply(Op::atan, {select(is_tie, tie, y / x)});
  const Value up = acute + plus->input(1);
  return select(is_left, select(is_above, up, acute - minus->input(1)), acute);
}

}  // namespace isomorph
