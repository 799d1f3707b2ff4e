#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>

namespace isomorph {

/// An ONNX file of `size` bytes without the elements of its large tensors and attributes, made in one pass over its
/// pieces. Of a file that is no protobuf message, the fields before the first that makes no sense.
std::string skeleton_of(std::size_t size, const std::function<std::span<const std::byte>()>& next_piece);

}  // namespace isomorph
