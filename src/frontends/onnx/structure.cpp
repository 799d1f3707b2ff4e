#include "frontends/onnx/structure.h"

#include "ops/open_ranks.h"

namespace isomorph {
namespace {

using Fact = StructuralInput::Fact;
using Role = StructuralOperand::Role;

std::optional<StructuralOperand> of_operator(std::string_view domain, std::string_view op) {
  const bool is_standard = domain.empty();
  if (!is_standard && domain != "com.microsoft") return std::nullopt;
  if (op == "GatherND") return {{1, Role::points, Fact::shape}};
  if (op == (is_standard ? "Unsqueeze" : "ExpandDims")) return {{1, Role::new_axes, Fact::value}};
  if (!is_standard) return std::nullopt;
  if (op == "Squeeze" || op.starts_with("Reduce")) return {{1, Role::axes, Fact::value}};
  if (op == "Reshape" || op == "Expand") return {{1, Role::sizes, Fact::shape}};
  if (op == "ConstantOfShape") return {{0, Role::sizes, Fact::shape}};
  return std::nullopt;
}

}  // namespace

std::optional<StructuralOperand> structural_operand(const NodeProto& node) {
  const auto operand = of_operator(node.domain, node.op_type);
  const bool is_given = operand && operand->position < node.inputs.size() && !node.inputs[operand->position].empty();
  return is_given && !node.inputs[0].empty() ? operand : std::nullopt;
}

std::optional<std::vector<Value>> for_structures(const StructuralOperand& operand, const Value& first_input,
                                                 const Value& given,
                                                 const std::function<std::vector<Value>(const Value&)>& import) {
  if (operand.role == Role::axes) return for_sets_of_axes(given, first_input.rank(), import);
  if (operand.role == Role::new_axes) {
    const auto added = product(given.shape()).as_integer();
    return added ? for_sets_of_axes(given, first_input.rank() + *added, import) : std::nullopt;
  }
  if (given.rank() == 0 || given.shape().back().as_integer()) return std::nullopt;
  const std::int64_t longest = operand.role == Role::points ? first_input.rank() : given.shape().back().bounds().high;
  return for_lengths(given, longest, import);
}

}  // namespace isomorph
