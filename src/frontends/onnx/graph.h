#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "frontends/onnx/proto.h"

// What can be learnt about a graph from its names alone.

namespace isomorph {

/// Such as `Conv "stem/conv"`. A node without a name goes by its first output's.
std::string describe(const NodeProto& node);

/// The operator in such a description; empty for any other text.
std::string operator_in(std::string_view description);

/// The node's inputs, and the values of enclosing graphs that its subgraphs read.
std::vector<std::string_view> names_read_by(const NodeProto& node);

/// The nodes that `results` depend on, each after those that it reads and otherwise in the file's order.
/// A cycle, or a value that is defined twice, is an Error.
std::vector<const NodeProto*> nodes_needed_for(const GraphProto& graph, const std::vector<std::string_view>& results);

std::vector<std::string_view> output_names(const GraphProto& graph);

}  // namespace isomorph
