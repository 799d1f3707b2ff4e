#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "frontends/onnx/import.h"

// Files that hold one TensorProto, as the inputs and outputs in ONNX's test data do.

namespace isomorph {

/// The tensor and its name, which may be empty.
std::pair<std::string, Tensor> decode_onnx_tensor(const SourceContent& file);
std::string encode_onnx_tensor(std::string_view name, const Tensor& tensor);

}  // namespace isomorph
