#pragma once

#include "frontends/onnx/node.h"
#include "ops/library/parts.h"

// Small steps that the operators of com.microsoft share.

namespace isomorph {

inline Value integer(const Expr& value) { return dimension(DType::i64, value); }

/// `y` in the type of the node's first input.
inline Value like_input(const OnnxNode& node, const Value& y) { return cast(node.input(0).dtype(), y); }

inline void refuse_gpu_attributes(const OnnxNode& node, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (node.integer(name, 0) != 0) unsupported(fmt::format("{} is only for GPUs", name));
  }
}

/// A reduction that drops its axis.
inline Value reduce_away(Combiner combiner, const Value& x, std::int64_t axis = -1) {
  return squeeze(reduce(combiner, x, {normalize_axis(axis, x.rank())}), {axis});
}

}  // namespace isomorph
