#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/tensor.h"

// NumPy's files.

namespace isomorph::cli {

using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

/// Either byte order, either element order, and text of fixed width. A type that NumPy lacks, such as bfloat16, is
/// stored as raw bytes, and comes back as the unsigned integers with its bits.
Tensor decode_npy(std::string_view bytes);
std::string encode_npy(const Tensor& tensor);
bool numpy_has(DType dtype);

Tensor read_npy(const std::string& path);
/// An array that is not `wanted` is not read, and has an empty Tensor.
NamedTensors read_npz(const std::string& path, const std::function<bool(const std::string& name)>& wanted);

}  // namespace isomorph::cli
