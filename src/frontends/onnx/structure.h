#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "frontends/onnx/proto.h"
#include "ir/builder.h"

// The operands that decide the rank of a node's result, and so must be known when the node is imported.

namespace isomorph {

struct StructuralOperand {
  enum class Role : std::uint8_t {
    axes,      ///< Of the first input.
    new_axes,  ///< Of the result.
    sizes,     ///< One for each axis of the result, so only their number counts.
    points,    ///< Into the first input, so only their number of coordinates counts.
  };
  std::size_t position;
  Role role;
  StructuralInput::Fact fact;  ///< What must be known of it.
};

std::optional<StructuralOperand> structural_operand(const NodeProto& node);

/// `import` of the operand as each thing that it may be. Empty if those are too many.
std::optional<std::vector<Value>> for_structures(const StructuralOperand& operand, const Value& first_input,
                                                 const Value& given,
                                                 const std::function<std::vector<Value>(const Value&)>& import);

}  // namespace isomorph
