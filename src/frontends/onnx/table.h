#pragma once

#include "frontends/onnx/node.h"

namespace isomorph {

inline constexpr std::int64_t newest_ir_version = 14;

/// None for a domain that we know nothing of.
std::optional<std::int64_t> newest_opset(std::string_view domain);
/// The domain's name as people write it.
std::string_view domain_name(std::string_view domain);
/// The operator's name, after its domain's unless that is the default one.
std::string full_name(const NodeProto& node);

/// Null if we lack the operator, or lack it in that opset.
const OnnxTable::Importer* find_importer(const NodeProto& node, std::int64_t opset);
/// The first opset in which we have the operator, if any.
std::optional<std::int64_t> first_opset(const NodeProto& node);

/// Imports a node as if it were the standard operator `op_type` of that opset.
OnnxTable::Importer as_standard(std::string_view op_type, std::int64_t opset);

/// Why an operator is left out on purpose, and what to do instead.
struct Omission {
  std::string_view reason;
  std::string_view remedy;
};
std::optional<Omission> omission_of(const NodeProto& node);

}  // namespace isomorph
