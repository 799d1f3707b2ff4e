#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

namespace isomorph {

/// What people hand over in place of the file that is wanted.
struct FileFormat {
  std::string_view what;    ///< Such as "a GGUF file".
  std::string_view remedy;  ///< The next step towards a model that runs.
};

inline constexpr std::string_view onnx_model_format = "an ONNX model";
inline constexpr std::string_view onnx_tensor_format = "a lone ONNX tensor (a TensorProto)";

/// How the small text file begins that Git LFS leaves in the place of a large one.
inline constexpr std::string_view git_lfs_start = "version https://git-lfs";

/// A guess from the first bytes, for the message about a file that could not be read.
std::optional<FileFormat> guess_format(std::span<const std::byte> file);

}  // namespace isomorph
