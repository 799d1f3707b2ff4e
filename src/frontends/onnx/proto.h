#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "import/facts.h"
#include "import/imported_model.h"
#include "import/source.h"

// The messages of onnx.proto that matter here. Text and tensor data point into the source.

namespace isomorph {

using TextPairs = std::vector<std::pair<std::string_view, std::string_view>>;

/// A TensorProto or SparseTensorProto, whose data is decoded only when it is used.
struct TensorProto {
  std::string_view name;
  std::int32_t data_type = 0;
  Extents dims;
  std::vector<std::string_view> pieces;  ///< All of its bytes.
  std::optional<std::string_view> raw_data;
  TextPairs external_data;
  bool is_external = false;
  bool is_sparse = false;
  std::vector<TensorProto> sparse_parts;  ///< Values, then indices.
};

struct TypeProto {
  enum class Kind : std::uint8_t { unknown, tensor, sequence, optional, map };
  Kind kind = Kind::unknown;
  std::int32_t data_type = 0;  ///< Of a tensor's elements or a map's keys.
  std::optional<std::vector<Dimension>> shape;
  std::vector<TypeProto> element;  ///< One, for the kinds that contain something.
};

struct ValueInfoProto {
  std::string_view name;
  TypeProto type;
};

struct GraphProto;

/// A single value is a list of one.
struct AttributeProto {
  std::string_view name;
  std::string_view reference;  ///< The attribute of the enclosing function that this one stands for.
  std::vector<std::int64_t> integers;
  std::vector<float> reals;
  std::vector<std::string_view> texts;
  std::vector<TensorProto> tensors;
  std::vector<GraphProto> graphs;
  std::vector<TypeProto> types;
};

struct NodeProto {
  std::string_view name;
  std::string_view domain;  ///< Empty for "ai.onnx".
  std::string_view op_type;
  std::string_view overload;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<AttributeProto> attributes;
};

struct GraphProto {
  std::string_view name;
  std::string_view description;
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
  std::vector<ValueInfoProto> value_info;
};

using Opsets = std::vector<std::pair<std::string_view, std::int64_t>>;

struct FunctionProto {
  std::string_view domain;
  std::string_view overload;
  GraphProto body;  ///< It bears the function's name.
  std::vector<AttributeProto> defaults;
  Opsets opsets;
};

struct ModelProto {
  std::int64_t ir_version = 0;
  std::int64_t model_version = 0;
  std::string_view producer;
  std::string_view domain;
  std::string_view description;
  Opsets opsets;
  TextPairs metadata;
  GraphProto graph;
  std::vector<FunctionProto> functions;
  bool has_unknown_fields = false;  ///< Anywhere in it.
};

/// Bytes that are no ONNX model are an Error, which says what they are instead.
ModelProto read_model(const SourceContent& source);
/// None unless the bytes are a TensorProto.
std::optional<TensorProto> read_lone_tensor(const SourceContent& source);

/// Visits the graph and every graph that its nodes hold.
void for_each_graph(const GraphProto& graph, const std::function<void(const GraphProto&)>& visit);

/// The type with that number in TensorProto.DataType; an Error if we have none.
DType dtype_from_onnx(std::int64_t data_type);
std::int64_t onnx_number_of(DType dtype);

}  // namespace isomorph
