// Operators that make a tensor from a few numbers.

#include <cmath>

#include "frontends/onnx/node.h"
#include "ops/primitives/check.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/indexing.h"

namespace isomorph {

namespace {

template <class T>
Value list_of(DType dtype, const std::vector<T>& elements) {
  return Value(Tensor::of(dtype, {std::ssize(elements)}, elements));
}

Value import_constant(const OnnxNode& node) {
  if (node.has("value_float")) return scalar(DType::f32, node.real("value_float"));
  if (node.has("value_int")) return dimension(DType::i64, node.integer("value_int"));
  if (node.has("value_string")) return Value(Tensor::of(DType::string, {}, std::vector{node.text("value_string")}));
  if (node.has("value_floats")) return list_of(DType::f32, node.reals("value_floats"));
  if (node.has("value_ints")) return list_of(DType::i64, node.integers("value_ints"));
  if (node.has("value_strings")) return list_of(DType::string, node.texts("value_strings"));
  return Value(node.tensor(node.has("sparse_value") ? "sparse_value" : "value"));
}

Value constant_of_shape(const OnnxNode& node) {
  const Shape shape = node.integer_input(0);
  for (const Expr& size : shape) require_that(size >= 0, "a tensor cannot have a size of {}", {size});
  return broadcast_to(node.has("value") ? reshape(Value(node.tensor("value")), {}) : scalar(DType::f32, 0), shape);
}

/// The value of a float scalar that is known to be a whole number, such as a size that was cast.
std::optional<Expr> whole_number(const Value& x) {
  if (const Tensor* tensor = x.constant()) {
    const double value = tensor->real_at(0);
    constexpr double exact = 1 << 24;
    return std::abs(value) <= exact && value == std::trunc(value)
               ? std::optional<Expr>(static_cast<std::int64_t>(value))
               : std::nullopt;
  }
  const Call* call = Builder::current().producer(x);
  if (!match<Cast>(call) || accumulator_of(x.dtype()) != x.dtype()) return std::nullopt;
  const auto known = known_integers(Value(call->args[0]));
  return known && try_assume(known->front() <= 1 << 24) ? std::optional(known->front()) : std::nullopt;
}

Expr steps_between(const Value& start, const Value& limit, const Value& delta) {
  std::vector<Expr> numbers;
  for (const Value& operand : {start, limit, delta}) {
    if (const auto number = is_float(start.dtype()) ? whole_number(operand) : read_integer(operand))
      numbers.push_back(*number);
  }
  if (numbers.size() == 3) {
    require_that(numbers[2] != 0, "the step of a range cannot be 0");
    const Expr distance = numbers[1] - numbers[0];
    return provably(numbers[2] > 0) ? ceil_div(distance, numbers[2]) : -(-distance / numbers[2]);
  }
  const Value distance = cast(DType::f64, widened(limit) - widened(start));
  require_that(read_integer(equal(delta, 0)) == 0, "the step of a range cannot be 0");
  return read_integer(cast(DType::i64, apply(Op::ceil, {distance / cast(DType::f64, delta)})));
}

Value import_range(const OnnxNode& node) {
  node.ignore("stash_type");
  const Value start = reshape(node.input(0), {});
  const Value limit = reshape(node.input(1), {});
  const Value delta = reshape(node.input(2), {});
  expect_same_dtype(start.tensor_type(), limit.tensor_type());
  expect_same_dtype(start.tensor_type(), delta.tensor_type());
  if (!is_float(start.dtype()) && !is_integer(start.dtype())) bad_type("a range is made of numbers");
  const Value steps = iota(accumulator_of(start.dtype()), max(steps_between(start, limit, delta), 0));
  const Value offsets = steps * widened(delta);
  return cast(start.dtype(), offsets + widened(start));
}

/// For each element of the last two axes, how far it lies above the diagonal.
Value height_above_diagonal(const Value& x) {
  expect_rank(x.tensor_type(), 2);
  const Value rows = unsqueeze(iota(DType::i64, x.shape().end()[-2]), {1});
  return iota(DType::i64, x.shape().back()) - rows;
}

Value eye_like(const OnnxNode& node) {
  const Value x = node.input(0);
  expect_rank(x.tensor_type(), 2, 2);
  return cast(node.dtype("dtype", x.dtype()),
              equal(height_above_diagonal(x), dimension(DType::i64, node.integer("k", 0))));
}

Value trilu(const OnnxNode& node) {
  const Value x = node.input(0);
  const Value height = height_above_diagonal(x);
  const Value k = node.optional_input(1) ? reshape(node.input(1), {}) : scalar(DType::i64, 0);
  const Value kept = node.flag("upper", true) ? less_equal(k, height) : less_equal(height, k);
  return select(kept, x, Value(Tensor::zeros(x.dtype(), {})));
}

Value one_hot(const OnnxNode& node) {
  const Value given = cast(DType::i64, node.input(0));
  const std::int64_t axis = normalize_axis(node.integer("axis", -1), given.rank() + 1);
  const Expr depth = read_integer(cast(DType::i64, node.input(1)));
  require_that(depth >= 0, "the depth cannot be {}", {depth});
  // Before opset 11, a negative index chose no class.
  const Value indices =
      node.opset() < 11 ? given : apply(Op::select, {less(given, 0), given + dimension(DType::i64, depth), given});
  const Value classes = along_axis(iota(DType::i64, depth), axis, given.rank() + 1);
  const Value values = reshape(node.input(2), {2});
  return apply(Op::select,
               {equal(unsqueeze(indices, {axis}), classes), slice(values, 0, 1, 1), slice(values, 0, 0, 1)});
}

void import_generators(OnnxTable& onnx) {
  onnx.add("Constant", Since{1}, import_constant);
  onnx.add("ConstantOfShape", Since{9}, constant_of_shape);
  onnx.add("Range", Since{11}, import_range);
  onnx.add("EyeLike", Since{9}, eye_like);
  onnx.add("Trilu", Since{14}, trilu);
  onnx.add("OneHot", Since{9}, one_hot);
}

const bool registered = register_onnx(import_generators);

}  // namespace

}  // namespace isomorph
