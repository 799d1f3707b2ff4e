#pragma once

#include <span>

#include "ir/op.h"
#include "runtime/object.h"

// Calls of operators whose attributes are free of symbols.

namespace isomorph {

/// Runs a formula or a builtin.
Object run_primitive(const OpDef& op, const Attrs& attrs, std::span<const Object> operands);

/// An attribute as a builtin gets it (see runtime/builtin.h).
Tensor attribute_tensor(const Attr& attr);

}  // namespace isomorph
