#include "onnx/proto.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "onnx/wire.h"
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
  TensorProto tensor{.message = message.rest()};
  while (message.next()) {
    message.integers(1, tensor.dims) || message.integer(2, tensor.data_type) || message.text(8, tensor.name) ||
        message.text(9, tensor.raw_data) || message.messages(13, tensor.external_data, read_text_pair) ||
        message.integer(14, tensor.is_external) || message.skip();
  }
  return tensor;
}

TensorProto read_sparse_tensor(Message message) {
  TensorProto tensor{.is_sparse = true};
  TensorProto values;
  TensorProto indices;
  while (message.next()) {
    message.message(1, values, read_tensor) || message.message(2, indices, read_tensor) ||
        message.integers(3, tensor.dims) || message.skip();
  }
  tensor.name = values.name;
  tensor.data_type = values.data_type;
  tensor.sparse_parts = {values, indices};
  return tensor;
}

OnnxDimension read_dimension(Message message) {
  std::int64_t size = -1;
  std::string_view name;
  while (message.next()) message.integer(1, size) || message.text(2, name) || message.skip();
  return size >= 0 ? OnnxDimension(size) : OnnxDimension(std::string(name));
}

OnnxShape read_shape(Message message) {
  OnnxShape shape;
  while (message.next()) message.messages(1, shape, read_dimension) || message.skip();
  return shape;
}

TypeProto read_type(Message message, int depth) {
  using enum TypeProto::Kind;
  limits::message_depth.check(depth);
  const auto nested = [&](Message inner) { return read_type(inner, depth + 1); };
  const auto as = [&](TypeProto::Kind kind) {
    return [&, kind](Message inner) {
      TypeProto type{.kind = kind};
      while (inner.next()) {
        inner.integer(1, type.data_type) || (kind == tensor && inner.message(2, type.shape, read_shape)) ||
            inner.messages(kind == map ? 2 : 1, type.element, nested) || inner.skip();
      }
      type.element.resize(kind == tensor ? 0 : 1);
      return type;
    };
  };
  TypeProto type;
  while (message.next()) {
    message.message(1, type, as(tensor)) || message.message(4, type, as(sequence)) ||
        message.message(5, type, as(map)) || message.message(9, type, as(optional)) || message.skip();
  }
  return type;
}

ValueInfoProto read_value_info(Message message) {
  ValueInfoProto info;
  const auto type = [](Message inner) { return read_type(inner, 0); };
  while (message.next()) message.text(1, info.name) || message.message(2, info.type, type) || message.skip();
  return info;
}

GraphProto read_graph(Message message, int depth);

AttributeProto read_attribute(Message message, int depth) {
  AttributeProto attribute;
  const auto graph = [&](Message inner) { return read_graph(inner, depth + 1); };
  const auto type = [](Message inner) { return read_type(inner, 0); };
  std::int64_t kind = 0;
  while (message.next()) {
    message.text(1, attribute.name) || message.integer(20, kind) || message.text(21, attribute.reference) ||
        message.reals(2, attribute.reals) || message.reals(7, attribute.reals) ||
        message.integers(3, attribute.integers) || message.integers(8, attribute.integers) ||
        message.texts(4, attribute.texts) || message.texts(9, attribute.texts) ||
        message.messages(5, attribute.tensors, read_tensor) ||
        message.messages(22, attribute.tensors, read_sparse_tensor) || message.messages(6, attribute.graphs, graph) ||
        message.messages(14, attribute.types, type) || message.skip();
  }
  // Writers that follow proto3 leave out a value of zero.
  if (kind == 1) attribute.reals.resize(1);
  if (kind == 2) attribute.integers.resize(1);
  if (kind == 3) attribute.texts.resize(1);
  return attribute;
}

NodeProto read_node(Message message, int depth) {
  check_interrupt();
  NodeProto node;
  const auto attribute = [&](Message inner) { return read_attribute(inner, depth); };
  while (message.next()) {
    message.texts(1, node.inputs) || message.texts(2, node.outputs) || message.text(3, node.name) ||
        message.text(4, node.op_type) || message.messages(5, node.attributes, attribute) ||
        message.text(7, node.domain) || message.text(8, node.overload) || message.skip();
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
        message.messages(15, graph.initializers, read_sparse_tensor) || message.skip();
  }
  return graph;
}

FunctionProto read_function(Message message) {
  FunctionProto function;
  GraphProto& body = function.body;
  const auto untyped = [](Message name) { return ValueInfoProto{.name = name.rest()}; };
  const auto node = [](Message inner) { return read_node(inner, 0); };
  const auto attribute = [](Message inner) { return read_attribute(inner, 0); };
  while (message.next()) {
    message.text(1, body.name) || message.messages(4, body.inputs, untyped) ||
        message.messages(5, body.outputs, untyped) || message.messages(7, body.nodes, node) ||
        message.messages(9, function.opsets, read_opset) || message.text(10, function.domain) ||
        message.messages(11, function.defaults, attribute) || message.text(13, function.overload) || message.skip();
  }
  function.domain = canonical_domain(function.domain);
  return function;
}

ModelProto read_model_fields(Message message) {
  ModelProto model;
  std::optional<GraphProto> graph;
  const auto outermost = [](Message inner) { return read_graph(inner, 0); };
  while (message.next()) {
    message.integer(1, model.ir_version) || message.text(2, model.producer) || message.text(4, model.domain) ||
        message.integer(5, model.model_version) || message.text(6, model.description) ||
        message.message(7, graph, outermost) || message.messages(8, model.opsets, read_opset) ||
        message.messages(14, model.metadata, read_text_pair) || message.messages(25, model.functions, read_function) ||
        message.skip();
  }
  if (!graph) throw std::invalid_argument("it holds no graph");
  model.graph = std::move(*graph);
  return model;
}

/// What people get when a download or a checkout goes wrong.
void reject_impostors(std::string_view bytes) {
  struct Impostor {
    std::string_view start;
    std::string_view what;
    std::string_view remedy;
  };
  constexpr std::string_view download = "download the model itself, from the link to the raw file";
  static constexpr std::array<Impostor, 7> impostors{{
      {git_lfs_start, "a Git LFS pointer", "run `git lfs pull` in its repository, or download the file itself"},
      {"<!doctype html", "an HTML page", download},
      {"<html", "an HTML page", download},
      {"\x1f\x8b", "a gzip file", "unpack it with gunzip, or with tar if it is an archive"},
      {"pk\x03\x04", "a zip file", "unzip it; if it is a PyTorch checkpoint, export it with torch.onnx.export"},
      {"pk\x05\x06", "an empty zip file", "download or export the model again"},
      {"gguf", "a GGUF file", "use an ONNX export of the model"},
  }};
  if (bytes.empty()) {
    fail({.code = ErrorCode::bad_file, .cause = "the file is empty", .remedy = "download or export the model again"});
  }
  if (bytes.starts_with("\xef\xbb\xbf")) bytes.remove_prefix(3);
  std::string start(bytes.substr(std::min(bytes.find_first_not_of(" \t\r\n"), bytes.size()), 32));
  for (char& letter : start) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  for (const Impostor& impostor : impostors) {
    if (!start.starts_with(impostor.start)) continue;
    fail({.code = ErrorCode::bad_file,
          .cause = fmt::format("this is {}, not an ONNX model", impostor.what),
          .remedy = std::string(impostor.remedy)});
  }
}

[[noreturn]] void reject_damaged(std::string_view reason) {
  fail({.code = ErrorCode::bad_file,
        .cause = fmt::format("this is not an ONNX model, or a damaged one: {}", reason),
        .remedy = "check the path, and download or export the model again"});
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

ModelProto read_model(const OnnxSource& source) {
  const std::string_view bytes(reinterpret_cast<const char*>(source.bytes.data()), source.bytes.size());
  reject_impostors(bytes);
  try {
    return read_model_fields(Message(bytes));
  } catch (const protozero::end_of_buffer_exception&) {
    reject_damaged("it ends in the middle of a field, as a truncated file does");
  } catch (const protozero::exception&) {
    reject_damaged("it is no protobuf message");
  } catch (const std::logic_error& error) {
    reject_damaged(error.what());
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
