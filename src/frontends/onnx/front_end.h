#pragma once

#include "import/front_end.h"

// The entries of ONNX's FrontEnd, which says what each is for.

namespace isomorph {

ImportedModel import_onnx(const SourceContent& source, const ImportFacts& facts);
ModelDescription describe_onnx(const SourceContent& source);
Outline outline_of_onnx(const SourceContent& source, const std::vector<std::string>& outputs);
/// Large attributes lose their elements too. Of a file that is no protobuf message, it has the fields before the first
/// that makes no sense.
std::string skeleton_of(std::size_t size, const std::function<std::span<const std::byte>()>& next_piece);
/// None if the model cannot be read, of which the importer will tell.
std::set<std::string> external_locations_in(const std::string& skeleton);
/// The text of docs/operators.md.
std::string describe_onnx_operators();

// Files that hold one TensorProto, as the inputs and outputs in ONNX's test data do.
std::pair<std::string, Tensor> decode_onnx_tensor(const SourceContent& file);
std::string encode_onnx_tensor(std::string_view name, const Tensor& tensor);

}  // namespace isomorph
