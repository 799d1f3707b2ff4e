#pragma once

#include <string>
#include <unordered_map>

#include "frontends/onnx/proto.h"

namespace isomorph {

/// Decodes a model's tensors, each once. Data that is aligned and not packed stays in the source.
class TensorReader {
 public:
  explicit TensorReader(SourceContent source) : source_(std::move(source)) {}

  Tensor read(const TensorProto& proto);

 private:
  Tensor decode(const TensorProto& proto);
  Tensor decode_external(const TensorProto& proto);

  SourceContent source_;
  std::unordered_map<const TensorProto*, Tensor> decoded_;
};

/// The number of elements. A shape that no tensor can have is an Error.
std::int64_t count_elements(const TensorProto& proto);
/// The size of the data as raw bytes.
std::size_t stored_bytes(const TensorProto& proto);

/// What the model calls the file of an external tensor.
std::string external_location(const TensorProto& proto);
/// An Error if the source lacks it.
const ExternalFile& external_file(const SourceContent& source, const std::string& location);

}  // namespace isomorph
