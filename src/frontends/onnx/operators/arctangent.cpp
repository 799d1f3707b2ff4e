// ONNX has no atan2, so both of PyTorch's exporters write
//
//     angle = Atan(Div(y, x))
//     Where(Less(x, 0), Where(Greater(y, 0), Add(angle, pi), Sub(angle, pi)), angle)
//
// To the letter, that is -pi for a negative real number and NaN for zero, where the model was trained on pi and 0. The
// first term of every real spectrum is such a number.

#include <numbers>

#include "frontends/onnx/node.h"
#include "ops/library/maths.h"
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

/// atan2, if `where` ends those nodes; otherwise empty.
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
  return arctangent(y, x, {left->input(1), above->input(1)}, {plus->input(1), minus->input(1)});
}

void import_where(OnnxTable& onnx) {
  onnx.add("Where", Since{9}, [](const OnnxNode& node) {
    const Value angle = exported_atan2(node);
    return angle ? angle : select(node.input(0), node.input(1), node.input(2));
  });
}

const bool registered = register_onnx(import_where);

}  // namespace
}  // namespace isomorph
