#pragma once

#include <vector>

#include "frontends/onnx/scope.h"

// What is learnt about a model before any of it is imported.

namespace isomorph {

/// One blocker for each version that is too new for us to know what it means.
std::vector<Diagnostic> survey_versions(const ModelProto& model);

/// A blocker for each node whose operator we lack, among `nodes`, their subgraphs and the functions that they call.
/// Functions that cannot be expanded are an Error. Counts the nodes into `context`.
std::vector<Blocker> survey_nodes(ImportContext& context, const std::vector<const NodeProto*>& nodes);

/// Visits every tensor in the file: initializers and attributes, in subgraphs and functions too.
void for_each_tensor(const ModelProto& model, const std::function<void(const TensorProto&)>& visit);

}  // namespace isomorph
