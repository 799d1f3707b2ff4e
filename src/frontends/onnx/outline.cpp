#include <algorithm>
#include <protozero/pbf_writer.hpp>
#include <set>

#include "frontends/onnx/front_end.h"
#include "frontends/onnx/graph.h"
#include "frontends/onnx/tensors.h"
#include "frontends/onnx/wire.h"

// The numbers here are the field numbers of onnx.proto.

namespace isomorph {
namespace {

using Writer = protozero::pbf_writer;

void add_text(Writer& message, std::uint32_t number, std::string_view text) {
  message.add_bytes(number, text.data(), text.size());
}

/// Unlike a nested Writer, this keeps a message that is empty, such as the shape of a scalar.
std::string encoded(const std::function<void(Writer&)>& fill) {
  std::string bytes;
  Writer message(bytes);
  fill(message);
  return bytes;
}

Pieces fields_of(const Pieces& pieces, std::uint32_t number) {
  Pieces fields;
  for (Message message(pieces); message.next();) message.texts(number, fields);
  return fields;
}

std::string shape_message(const std::vector<Dimension>& shape) {
  return encoded([&](Writer& message) {
    for (const Dimension& dimension : shape) {
      message.add_message(1, encoded([&](Writer& size) {
                            const auto* name = std::get_if<std::string>(&dimension);
                            if (name == nullptr) return size.add_int64(1, std::get<std::int64_t>(dimension));
                            if (!name->empty()) size.add_string(2, *name);
                          }));
    }
  });
}

std::string wrapped(std::uint32_t number, const std::string& inner) {
  return encoded([&](Writer& message) { message.add_message(number, inner); });
}

std::string tensor_type_message(DType dtype, const std::optional<std::vector<Dimension>>& shape) {
  return wrapped(1, encoded([&](Writer& message) {
                   message.add_int64(1, onnx_number_of(dtype));
                   if (shape) message.add_message(2, shape_message(*shape));
                 }));
}

std::string type_message(const ValueInfo& info, const Object& example) {
  const auto parts = example.fields();
  if (example.kind() == Object::Kind::map) {
    return wrapped(5, encoded([&](Writer& message) {
                     message.add_int64(1, onnx_number_of(parts[0].tensor().dtype()));
                     message.add_message(2, tensor_type_message(parts[1].tensor().dtype(), std::nullopt));
                   }));
  }
  if (example.kind() == Object::Kind::sequence || info.kind == Object::Kind::sequence) {
    const bool lists_maps = !parts.empty() && parts[0].kind() == Object::Kind::map;
    return wrapped(4,
                   wrapped(1, lists_maps ? type_message({}, parts[0]) : tensor_type_message(info.dtype, std::nullopt)));
  }
  if (example.kind() != Object::Kind::tensor) return tensor_type_message(info.dtype, info.shape);
  const Extents& sizes = example.tensor().shape();
  const bool has_rank = info.shape && info.shape->size() == sizes.size();
  return tensor_type_message(example.tensor().dtype(),
                             has_rank ? info.shape : std::vector<Dimension>(sizes.begin(), sizes.end()));
}

std::string port_message(const ExcerptPort& port) {
  const std::string type = type_message(port.info, port.example);
  return encoded([&](Writer& message) {
    message.add_string(1, port.info.name);
    message.add_message(2, port.info.optional ? wrapped(9, wrapped(1, type)) : type);
  });
}

std::vector<std::string> descriptions_inside(const NodeProto& node) {
  std::vector<std::string> descriptions;
  const auto add_nodes = [&](const GraphProto& graph) {
    for (const NodeProto& inner : graph.nodes) descriptions.push_back(describe(inner));
  };
  for (const AttributeProto& attribute : node.attributes) {
    for (const GraphProto& graph : attribute.graphs) for_each_graph(graph, add_nodes);
  }
  return descriptions;
}

std::string write_excerpt(const SourceContent& source, const ModelProto& model,
                          const std::vector<const NodeProto*>& nodes, const Excerpt& excerpt) {
  std::set<std::string_view> needed;
  for (const std::size_t node : excerpt.nodes)
    std::ranges::copy(names_read_by(*nodes[node]), std::inserter(needed, needed.end()));
  for (const ExcerptPort& input : excerpt.inputs) needed.erase(input.info.name);
  std::map<std::string, Tensor> weights = excerpt.constants;
  TensorReader tensors(source);
  std::size_t weight_bytes = 0;
  for (const TensorProto& initializer : model.graph.initializers) {
    if (!needed.contains(initializer.name)) continue;
    weight_bytes += stored_bytes(initializer);
    if (weight_bytes > std::size_t{1} << 30) {
      fail({.code = ErrorCode::limit, .cause = "the nodes have over a gigabyte of weights", .remedy = "take fewer"});
    }
    weights.emplace(initializer.name, tensors.read(initializer));
  }

  const Pieces file{std::string_view(reinterpret_cast<const char*>(source.bytes.data()), source.bytes.size())};
  const Pieces node_messages = fields_of(fields_of(file, 7), 1);
  const std::string graph = encoded([&](Writer& message) {
    for (const std::size_t node : excerpt.nodes)
      add_text(message, 1, node_messages.at(nodes[node] - model.graph.nodes.data()));
    message.add_string(2, "excerpt");
    for (const auto& [name, tensor] : weights) message.add_message(5, encode_onnx_tensor(name, tensor));
    for (const ExcerptPort& input : excerpt.inputs) message.add_message(11, port_message(input));
    for (const ExcerptPort& output : excerpt.outputs) message.add_message(12, port_message(output));
  });
  return encoded([&](Writer& message) {
    // Before version 4, each initializer had to be an input too.
    message.add_int64(1, std::max<std::int64_t>(model.ir_version, 4));
    message.add_string(2, "isomorph");
    message.add_message(7, graph);
    for (const std::uint32_t opsets_or_functions : {8, 25}) {
      for (const std::string_view field : fields_of(file, opsets_or_functions))
        add_text(message, opsets_or_functions, field);
    }
  });
}

}  // namespace

Outline outline_of_onnx(const SourceContent& source, const std::vector<std::string>& outputs) {
  const auto model = std::make_shared<const ModelProto>(read_model(source));
  const std::vector<const NodeProto*> nodes = nodes_needed_for(model->graph, {outputs.begin(), outputs.end()});
  Outline outline{.write = [=](const Excerpt& excerpt) { return write_excerpt(source, *model, nodes, excerpt); }};
  std::set<std::string_view> constants;
  for (const TensorProto& initializer : model->graph.initializers) constants.insert(initializer.name);
  for (const NodeProto* node : nodes) {
    const std::vector<std::string_view> reads = names_read_by(*node);
    const auto is_known = [&](std::string_view name) { return constants.contains(name); };
    const bool is_constant = reads.empty() ? node->op_type == "Constant" : std::ranges::all_of(reads, is_known);
    if (is_constant) constants.insert(node->outputs.begin(), node->outputs.end());
    outline.nodes.push_back({describe(*node),
                             descriptions_inside(*node),
                             {reads.begin(), reads.end()},
                             {node->outputs.begin(), node->outputs.end()},
                             is_constant});
    std::erase(outline.nodes.back().writes, "");
  }
  return outline;
}

}  // namespace isomorph
