// Elementwise functions, comparisons and logic.

#include "expr/op_table.h"
#include "frontends/onnx/node.h"
#include "ops/library/maths.h"
#include "ops/library/parts.h"

namespace isomorph {
namespace {

struct Direct {
  std::string_view op_type;
  std::int64_t since;
  Op op;
};

constexpr auto direct_operators = std::to_array<Direct>({
    {"Abs", 1, Op::abs},
    {"Acos", 7, Op::acos},
    {"Acosh", 9, Op::acosh},
    {"Asin", 7, Op::asin},
    {"Asinh", 9, Op::asinh},
    {"Atan", 7, Op::atan},
    {"Atanh", 9, Op::atanh},
    {"Ceil", 1, Op::ceil},
    {"Cos", 7, Op::cos},
    {"Cosh", 9, Op::cosh},
    {"Erf", 9, Op::erf},
    {"Exp", 1, Op::exp},
    {"Expm1", 29, Op::expm1},
    {"Floor", 1, Op::floor},
    {"Log1p", 29, Op::log1p},
    {"Neg", 1, Op::negate},
    {"Not", 1, Op::bit_not},
    {"Round", 11, Op::round},
    {"Sigmoid", 1, Op::sigmoid},
    {"Sin", 7, Op::sin},
    {"Sinh", 9, Op::sinh},
    {"Sqrt", 1, Op::sqrt},
    {"Tan", 7, Op::tan},
    {"Tanh", 1, Op::tanh},
    {"BitwiseNot", 18, Op::bit_not},
    {"Add", 1, Op::add},
    {"Sub", 1, Op::subtract},
    {"Mul", 1, Op::multiply},
    {"Div", 1, Op::divide},
    {"And", 1, Op::bit_and},
    {"Or", 1, Op::bit_or},
    {"Xor", 1, Op::bit_xor},
    {"BitwiseAnd", 18, Op::bit_and},
    {"BitwiseOr", 18, Op::bit_or},
    {"BitwiseXor", 18, Op::bit_xor},
    {"Equal", 1, Op::equal},
    {"Less", 1, Op::less},
    {"LessOrEqual", 12, Op::less_equal},
});

Value combine_inputs(Op op, const OnnxNode& node) {
  Value result = node.input(0);
  for (const Value& next : node.inputs(1)) result = apply(op, {result, next});
  return result;
}

void import_elementwise(OnnxTable& onnx) {
  for (const Direct& entry : direct_operators) {
    onnx.add(entry.op_type, Since{entry.since}, [op = entry.op](const OnnxNode& node) {
      const Value x = node.input(0);
      if (arity_of(op) == 2) return apply(op, {x, node.input(1)});
      // Erf was once defined for integers.
      if (op == Op::erf && is_integer(x.dtype())) return cast(x.dtype(), apply(op, {cast(DType::f64, x)}));
      return apply(op, {x});
    });
  }
  onnx.add("Greater", Since{1}, [](const OnnxNode& node) { return less(node.input(1), node.input(0)); });
  onnx.add("GreaterOrEqual", Since{12}, [](const OnnxNode& node) { return less_equal(node.input(1), node.input(0)); });

  onnx.add("Sum", Since{1}, [](const OnnxNode& node) { return add_all(node.inputs()); });
  onnx.add("Min", Since{1}, [](const OnnxNode& node) { return combine_inputs(Op::min, node); });
  onnx.add("Max", Since{1}, [](const OnnxNode& node) { return combine_inputs(Op::max, node); });
  onnx.add("Mean", Since{1}, [](const OnnxNode& node) { return add_all(node.inputs(), node.input_count()); });

  onnx.add("Log", Since{1}, of_input(logarithm));
  onnx.add("Reciprocal", Since{1}, [](const OnnxNode& node) { return 1 / node.input(0); });
  onnx.add("Pow", Since{1}, [](const OnnxNode& node) { return power(node.input(0), node.input(1)); });
  onnx.add("Mod", Since{10}, [](const OnnxNode& node) {
    return node.flag("fmod") ? apply(Op::remainder, {node.input(0), node.input(1)})
                             : floor_modulo(node.input(0), node.input(1));
  });
  onnx.add("BitShift", Since{11}, [](const OnnxNode& node) {
    if (!node.has("direction")) invalid("the attribute \"direction\" is missing");
    const bool left = node.choice("direction", {"LEFT", "RIGHT"}) == 0;
    return apply(left ? Op::shift_left : Op::shift_right, {node.input(0), node.input(1)});
  });
  onnx.add("Sign", Since{9}, of_input(sign));
  onnx.add("IsNaN", Since{9}, of_input(is_nan));
  onnx.add("IsInf", Since{10}, [](const OnnxNode& node) {
    return is_infinite(node.input(0), node.flag("detect_positive", true), node.flag("detect_negative", true));
  });

  onnx.add("Clip", Since{1}, [](const OnnxNode& node) {
    constexpr double largest = std::numeric_limits<float>::max();
    return min(max(node.input(0), node.real("min", -largest)), node.real("max", largest));
  });
  onnx.add("Clip", Since{11},
           [](const OnnxNode& node) { return clip(node.input(0), node.optional_input(1), node.optional_input(2)); });
}

const bool registered = register_onnx(import_elementwise);

}  // namespace
}  // namespace isomorph
