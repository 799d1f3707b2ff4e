#pragma once

#include "frontends/onnx/node.h"

// How the operators of com.microsoft give weights that are quantised in blocks.

namespace isomorph {

/// `x` as `shape`. Files give these flat as often as not.
Value shaped(const Value& x, const Shape& shape, std::string_view what);

/// Zero points that are packed along the last axis as the codes are; by default the middle code.
Value packed_zeros(const Value& given, const Shape& shape, std::int64_t bits);

}  // namespace isomorph
