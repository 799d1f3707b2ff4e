#pragma once

#include <map>
#include <memory>
#include <string>
#include <unordered_map>

#include "onnx/proto.h"
#include "runtime/mapped_file.h"

namespace isomorph {

/// Decodes a model's tensors, each once. Data that is aligned and not packed stays where it is mapped.
class TensorReader {
 public:
  explicit TensorReader(OnnxSource source) : source_(std::move(source)) {}

  Tensor read(const TensorProto& proto);

 private:
  Tensor decode(const TensorProto& proto);
  Tensor decode_external(const TensorProto& proto);

  OnnxSource source_;
  std::map<std::string, std::shared_ptr<const MappedFile>> files_;
  std::unordered_map<const TensorProto*, Tensor> decoded_;
};

/// The number of elements. A shape that no tensor can have is an Error.
std::int64_t count_elements(const TensorProto& proto);
/// The size of the data as raw bytes.
std::size_t stored_bytes(const TensorProto& proto);

/// The file that holds an external tensor's data. One that is missing, or outside the model's folder, is an Error.
std::string external_path(const OnnxSource& source, const TensorProto& proto);

}  // namespace isomorph
