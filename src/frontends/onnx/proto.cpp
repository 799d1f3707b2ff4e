#include "frontends/onnx/proto.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "frontends/onnx/wire.h"
#include "support/file_formats.h"
#include "support/interrupt.h"
#include "support/limits.h"

// The numbers here are the field numbers of onnx.proto.

namespace isomorph {

namespace {

std::string_view canonical_domain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

TextPairs::value_type read_text_pair(Message message) {
  TextPairs::value_type pair;
  while (message.next()) message.text(1, pair.first) || message.text(2, pair.second) || message.skip();
  return pair;
}

Opsets::value_type read_opset(Message message) {
  Opsets::value_type opset;
  while (message.next()) message.text(1, opset.first) || message.integer(2, opset.second) || message.skip();
  return {canonical_domain(opset.first), opset.second};
}

TensorProto read_tensor(Message message) {
  TensorProto tensor{.pieces = message.pieces()};
  while (message.next()) {
    std::int32_t location = -1;
    message.integers(1, tensor.dims) || message.integer(2, tensor.data_type) || message.text(8, tensor.name) ||
        message.text(9, tensor.raw_data) || message.messages(13, tensor.external_data, read_text_pair) ||
        message.integer(14, location) || message.skip({3, 4, 5, 6, 7, 10, 11, 12, 16});
    // Protobuf passes over a value that its enumeration lacks.
    if (location == 0 || location == 1) tensor.is_external = location == 1;
  }
  return tensor;
}

TensorProto read_sparse_tensor(Message message) {
  TensorProto tensor{.is_sparse = true};
  Pieces values;
  Pieces indices;
  while (message.next())
    message.texts(1, values) || message.texts(2, indices) || message.integers(3, tensor.dims) || message.skip();
  tensor.sparse_parts = {read_tensor(message.merged(values)), read_tensor(message.merged(indices))};
  tensor.name = tensor.sparse_parts[0].name;
  tensor.data_type = tensor.sparse_parts[0].data_type;
  return tensor;
}

/// The size and the name are a oneof.
Dimension read_dimension(Message message) {
  Dimension dimension = "";
  while (message.next()) {
    if (std::int64_t size = 0; message.integer(1, size)) {
      dimension = size >= 0 ? Dimension(size) : Dimension("");
    } else if (std::string name; message.text(2, name)) {
      dimension = std::move(name);
    } else {
      message.skip({3});
    }
  }
  return dimension;
}

std::vector<Dimension> read_shape(Message message) {
  std::vector<Dimension> shape;
  while (message.next()) message.messages(1, shape, read_dimension) || message.skip();
  return shape;
}

/// The members of TypeProto's oneof. The two that we lack are opaque types and sparse tensors.
constexpr auto type_kinds = [] {
  using enum TypeProto::Kind;
  return std::to_array<std::pair<std::uint32_t, TypeProto::Kind>>(
      {{1, tensor}, {4, sequence}, {5, map}, {9, optional}, {7, unknown}, {8, unknown}});
}();

TypeProto read_type(Message message, int depth) {
  using enum TypeProto::Kind;
  limits::message_depth.check(depth);
  TypeProto type;
  Pieces chosen;
  while (message.next()) {
    std::string_view piece;
    const auto* member =
        std::ranges::find_if(type_kinds, [&](const auto& entry) { return message.text(entry.first, piece); });
    if (member == type_kinds.end()) {
      message.skip({6});
      continue;
    }
    if (std::exchange(type.kind, member->second) != member->second) chosen.clear();
    chosen.push_back(piece);
  }
  if (type.kind == unknown) return type;

  const bool has_data_type = type.kind == tensor || type.kind == map;
  Pieces content;
  for (Message inner = message.merged(chosen); inner.next();)
    (has_data_type && inner.integer(1, type.data_type)) || inner.texts(has_data_type ? 2 : 1, content) || inner.skip();
  if (type.kind != tensor) {
    type.element.push_back(read_type(message.merged(content), depth + 1));
  } else if (!content.empty()) {
    type.shape = read_shape(message.merged(content));
  }
  return type;
}

ValueInfoProto read_value_info(Message message) {
  ValueInfoProto info;
  Pieces type;
  while (message.next()) message.text(1, info.name) || message.texts(2, type) || message.skip({3, 4});
  info.type = read_type(message.merged(type), 0);
  return info;
}

GraphProto read_graph(Message message, int depth);

AttributeProto read_attribute(Message message, int depth) {
  constexpr std::int32_t last_kind = 14;
  AttributeProto attribute;
  std::int32_t kind = 0;
  std::optional<float> real;
  std::optional<std::int64_t> integer;
  std::optional<std::string_view> text;
  Pieces tensor;
  Pieces sparse_tensor;
  Pieces graph;
  Pieces type;
  while (message.next()) {
    std::int32_t stated = -1;
    message.text(1, attribute.name) || message.integer(20, stated) || message.text(21, attribute.reference) ||
        message.real(2, real) || message.integer(3, integer) || message.text(4, text) || message.texts(5, tensor) ||
        message.texts(22, sparse_tensor) || message.texts(6, graph) || message.texts(14, type) ||
        message.reals(7, attribute.reals) || message.integers(8, attribute.integers) ||
        message.texts(9, attribute.texts) || message.skip({10, 11, 13, 15, 23});
    if (stated >= 0 && stated <= last_kind) kind = stated;
  }
  // Writers that follow proto3 leave out a value of zero.
  if (real || kind == 1) attribute.reals.push_back(real.value_or(0));
  if (integer || kind == 2) attribute.integers.push_back(integer.value_or(0));
  if (text || kind == 3) attribute.texts.push_back(text.value_or(""));
  if (!tensor.empty()) attribute.tensors.push_back(read_tensor(message.merged(tensor)));
  if (!sparse_tensor.empty()) attribute.tensors.push_back(read_sparse_tensor(message.merged(sparse_tensor)));
  if (!graph.empty()) attribute.graphs.push_back(read_graph(message.merged(graph), depth + 1));
  if (!type.empty()) attribute.types.push_back(read_type(message.merged(type), 0));
  return attribute;
}

NodeProto read_node(Message message, int depth) {
  check_interrupt();
  NodeProto node;
  const auto attribute = [&](Message inner) { return read_attribute(inner, depth); };
  while (message.next()) {
    message.texts(1, node.inputs) || message.texts(2, node.outputs) || message.text(3, node.name) ||
        message.text(4, node.op_type) || message.messages(5, node.attributes, attribute) ||
        message.text(7, node.domain) || message.text(8, node.overload) || message.skip({6, 9, 10});
  }
  node.domain = canonical_domain(node.domain);
  return node;
}

GraphProto read_graph(Message message, int depth) {
  limits::message_depth.check(depth);
  GraphProto graph;
  const auto node = [&](Message inner) { return read_node(inner, depth); };
  while (message.next()) {
    message.messages(1, graph.nodes, node) || message.text(2, graph.name) || message.text(10, graph.description) ||
        message.messages(5, graph.initializers, read_tensor) || message.messages(11, graph.inputs, read_value_info) ||
        message.messages(12, graph.outputs, read_value_info) ||
        message.messages(13, graph.value_info, read_value_info) ||
        message.messages(15, graph.initializers, read_sparse_tensor) || message.skip({14, 16});
  }
  return graph;
}

FunctionProto read_function(Message message) {
  FunctionProto function;
  GraphProto& body = function.body;
  const auto untyped = [](const Message& name) { return ValueInfoProto{.name = name.rest()}; };
  const auto node = [](Message inner) { return read_node(inner, 0); };
  const auto attribute = [](Message inner) { return read_attribute(inner, 0); };
  while (message.next()) {
    message.text(1, body.name) || message.messages(4, body.inputs, untyped) ||
        message.messages(5, body.outputs, untyped) || message.messages(7, body.nodes, node) ||
        message.messages(9, function.opsets, read_opset) || message.text(10, function.domain) ||
        message.messages(11, function.defaults, attribute) || message.text(13, function.overload) ||
        message.skip({6, 8, 12, 14});
  }
  function.domain = canonical_domain(function.domain);
  return function;
}

/// None if it has no graph.
std::optional<ModelProto> read_model_fields(std::string_view bytes) {
  ModelProto model;
  Message message(bytes, &model.has_unknown_fields);
  Pieces graph;
  while (message.next()) {
    message.integer(1, model.ir_version) || message.text(2, model.producer) || message.text(4, model.domain) ||
        message.integer(5, model.model_version) || message.text(6, model.description) || message.texts(7, graph) ||
        message.messages(8, model.opsets, read_opset) || message.messages(14, model.metadata, read_text_pair) ||
        message.messages(25, model.functions, read_function) || message.skip({3, 20, 26});
  }
  if (graph.empty()) return std::nullopt;
  model.graph = read_graph(message.merged(graph), 0);
  return model;
}

std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

[[noreturn]] void reject_model(const SourceContent& source, std::string_view reason) {
  Diagnostic problem{.code = ErrorCode::bad_file,
                     .cause = fmt::format("this is not an ONNX model, or a damaged one: {}", reason),
                     .remedy = "check the path, and download or export the model again",
                     .where = source.path};
  if (source.bytes.empty()) {
    problem.cause = "the file is empty";
    problem.remedy = "download or export the model again";
  } else if (const auto format = guess_format(source.bytes); format && format->what != onnx_model_format) {
    problem.cause = fmt::format("this is {}, not an ONNX model{}", format->what,
                                format->what.starts_with("ONNX") ? " in binary form" : "");
    problem.remedy = format->remedy;
  }
  fail(problem);
}

/// By their numbers in TensorProto.DataType.
constexpr auto dtypes = [] {
  using enum DType;
  constexpr auto none = std::nullopt;
  return std::array<std::optional<DType>, 29>{
      none, f32,  u8,       i8,         u16,    i16,        i32, i64, string, boolean, f16, f64, u32,    u64,   none,
      none, bf16, f8e4m3fn, f8e4m3fnuz, f8e5m2, f8e5m2fnuz, u4,  i4,  f4e2m1, f8e8m0,  u2,  i2,  f6e2m3, f6e3m2};
}();

}  // namespace

ModelProto read_model(const SourceContent& source) {
  try {
    if (auto model = read_model_fields(as_text(source.bytes))) return std::move(*model);
  } catch (const protozero::end_of_buffer_exception&) {
    reject_model(source, "it ends in the middle of a field, as a truncated file does");
  } catch (const protozero::exception&) {
    reject_model(source, "it is no protobuf message");
  } catch (const Error& error) {
    throw error.at(source.path);
  }
  reject_model(source, "it holds no graph");
}

std::optional<TensorProto> read_lone_tensor(const SourceContent& source) {
  try {
    TensorProto tensor = read_tensor(Message(as_text(source.bytes)));
    return tensor.data_type != 0 ? std::optional(std::move(tensor)) : std::nullopt;
  } catch (const protozero::exception&) {
    return std::nullopt;
  }
}

void for_each_graph(const GraphProto& graph, const std::function<void(const GraphProto&)>& visit) {
  visit(graph);
  for (const NodeProto& node : graph.nodes) {
    for (const AttributeProto& attribute : node.attributes) {
      for (const GraphProto& inner : attribute.graphs) for_each_graph(inner, visit);
    }
  }
}

std::int64_t onnx_number_of(DType dtype) { return std::ranges::find(dtypes, dtype) - dtypes.begin(); }

DType dtype_from_onnx(std::int64_t data_type) {
  if (data_type >= 0 && data_type < std::ssize(dtypes) && dtypes[data_type]) return *dtypes[data_type];
  const bool is_complex = data_type == 14 || data_type == 15;
  fail(
      {.code = ErrorCode::unsupported,
       .cause = is_complex ? "complex numbers are not supported" : fmt::format("element type {} is unknown", data_type),
       .remedy = "export the model with the element types that docs/operators.md lists"});
}

}  // namespace isomorph
