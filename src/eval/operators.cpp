#include "eval/operators.h"

#include <fmt/core.h>

#include <string>
#include <vector>

#include "eval/formula.h"
#include "ir/dimensions.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/movement.h"
#include "runtime/builtin.h"
#include "support/error.h"

namespace isomorph {
namespace {

std::int64_t integer_of(const Attr& attr) {
  if (const auto* flag = std::get_if<bool>(&attr.value)) return *flag ? 1 : 0;
  if (const auto* dtype = std::get_if<DType>(&attr.value)) return static_cast<std::int64_t>(*dtype);
  const std::optional<std::int64_t> integer = detail::read_dimension(attr, "of a builtin").as_integer();
  ensure(integer.has_value(), "an attribute of a builtin is symbolic");
  return *integer;
}

template <class T>
Tensor tensor_of(DType dtype, Extents shape, std::span<const Attr> items) {
  std::vector<T> elements;
  for (const Attr& item : items) elements.push_back(std::get<T>(item.value));
  return Tensor::of(dtype, std::move(shape), elements);
}

Tensor run_formula(const OpDef& op, const Attrs& attrs, std::span<const Object> operands) {
  std::vector<Tensor> inputs;
  std::vector<TensorType> tensor_types;
  for (const Object& operand : operands) tensor_types.push_back(type_of(inputs.emplace_back(operand.tensor())));
  const Type type = op.infer(attrs, std::vector<Type>(tensor_types.begin(), tensor_types.end()));
  const TensorType& result = *as_tensor(type);
  if (&op == op_of<Reshape>()) return inputs[0].reshaped(*constant_extents(result.shape));
  return Formula(result, op, attrs, tensor_types).evaluate(inputs);
}

}  // namespace

Tensor attribute_tensor(const Attr& attr) {
  if (const auto* term = std::get_if<Term>(&attr.value)) {
    ensure(term->as<Constant>() != nullptr, "an attribute of a builtin is a term, but no constant");
    return term->as<Constant>()->tensor;
  }
  const auto* list = std::get_if<Attr::List>(&attr.value);
  const std::span<const Attr> items = list != nullptr ? std::span<const Attr>(*list) : std::span(&attr, 1);
  const Extents shape = list != nullptr ? Extents{std::ssize(items)} : Extents{};
  if (!items.empty() && std::holds_alternative<double>(items[0].value)) {
    return tensor_of<double>(DType::f64, shape, items);
  }
  if (!items.empty() && std::holds_alternative<std::string>(items[0].value)) {
    return tensor_of<std::string>(DType::string, shape, items);
  }
  std::vector<std::int64_t> integers;
  for (const Attr& item : items) integers.push_back(integer_of(item));
  return Tensor::of(DType::i64, shape, integers);
}

Object run_primitive(const OpDef& op, const Attrs& attrs, std::span<const Object> operands) {
  if (op.element) return run_formula(op, attrs, operands);
  const Builtin routine = find_builtin(op.builtin);
  if (routine == nullptr) internal_error(fmt::format("{} has no routine", op.name));
  std::vector<Object> arguments(operands.begin(), operands.end());
  for (const std::string_view field : op.fields) {
    arguments.emplace_back(attribute_tensor(detail::find_attribute(attrs, field)));
  }
  return routine(arguments);
}

}  // namespace isomorph
