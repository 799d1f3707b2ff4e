// Operators that make a tensor from a few numbers.

#include "frontends/onnx/node.h"
#include "ops/library/indexing.h"
#include "ops/library/parts.h"

namespace isomorph {
namespace {

Value import_constant(const OnnxNode& node) {
  if (node.has("value_float")) return scalar(DType::f32, node.real("value_float"));
  if (node.has("value_int")) return dimension(DType::i64, node.integer("value_int"));
  if (node.has("value_string")) return Value(Tensor::of(DType::string, {}, std::vector{node.text("value_string")}));
  if (node.has("value_floats")) return constant_vector(node.reals("value_floats"));
  if (node.has("value_ints")) return constant_vector(node.integers("value_ints"));
  if (node.has("value_strings")) return constant_vector(node.texts("value_strings"));
  return Value(node.tensor(node.has("sparse_value") ? "sparse_value" : "value"));
}

Value constant_of_shape(const OnnxNode& node) {
  const Shape shape = node.integer_input(0);
  for (const Expr& size : shape) require_that(size >= 0, "a tensor cannot have a size of {}", {size});
  return broadcast_to(node.has("value") ? reshape(Value(node.tensor("value")), {}) : scalar(DType::f32, 0), shape);
}

void import_generators(OnnxTable& onnx) {
  onnx.add("Constant", Since{1}, import_constant);
  onnx.add("ConstantOfShape", Since{9}, constant_of_shape);
  onnx.add("Range", Since{11}, [](const OnnxNode& node) {
    node.ignore("stash_type");
    return arange(node.input(0), node.input(1), node.input(2));
  });
  onnx.add("EyeLike", Since{9}, [](const OnnxNode& node) {
    const Value x = node.input(0);
    expect_rank(x.tensor_type(), 2, 2);
    return eye(x.shape()[0], x.shape()[1], node.dtype("dtype", x.dtype()), node.integer("k", 0));
  });
  onnx.add("Trilu", Since{14}, [](const OnnxNode& node) {
    return triangle(node.input(0), node.optional_input(1), node.flag("upper", true));
  });
  // Before opset 11, a negative index chose no class.
  onnx.add("OneHot", Since{9}, [](const OnnxNode& node) {
    const Expr depth = read_integer(cast(DType::i64, node.input(1)));
    return one_hot(node.input(0), depth, node.input(2), node.integer("axis", -1), node.opset() >= 11);
  });
}

const bool registered = register_onnx(import_generators);

}  // namespace
}  // namespace isomorph
