#include "ops/define.h"

#include <fmt/core.h>

#include "ops/axes.h"

namespace isomorph::detail {

void expect_operands(std::string_view op, std::size_t given, std::size_t expected) {
  if (given < expected) bad_type(fmt::format("{} takes more than {} operands", op, given));
  if (given > expected) bad_type(fmt::format("{} takes {} operands, but has {}", op, expected, given));
}

std::vector<TensorType> tensor_types(std::string_view op, std::span<const Type> types) {
  std::vector<TensorType> tensors;
  for (const Type& type : types) {
    const TensorType* tensor = as_tensor(type);
    if (tensor == nullptr) bad_type(fmt::format("operand {} of {} is not a tensor of known rank", tensors.size(), op));
    tensors.push_back(*tensor);
  }
  return tensors;
}

Type infer_from_body(const std::function<Value(std::span<const Value>)>& body, std::span<const Type> types) {
  const Builder scratch{Builder::Folder()};
  std::vector<Value> operands;
  for (const Type& type : types) operands.emplace_back(Term(Var{"operand", type}));
  return body(operands).type();
}

}  // namespace isomorph::detail
