#include "frontends/onnx/survey.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>
#include <unordered_set>

#include "frontends/onnx/front_end.h"
#include "frontends/onnx/graph.h"
#include "frontends/onnx/table.h"
#include "frontends/onnx/wire.h"
#include "support/limits.h"

namespace isomorph {

namespace {

void for_each_graph(const ModelProto& model, const std::function<void(const GraphProto&)>& visit) {
  for_each_graph(model.graph, visit);
  for (const FunctionProto& function : model.functions) for_each_graph(function.body, visit);
}

class OperatorSurvey {
 public:
  explicit OperatorSurvey(const ImportContext& context) : context_(context) {}

  /// What a node amounts to when its functions are expanded.
  struct Size {
    std::int64_t nodes = 0;
    int depth = 0;
  };

  void visit(const NodeProto& node, const FunctionProto* within, int depth, Size& total) {
    limits::function_depth.check(depth);
    Size inner;
    for (const AttributeProto& attribute : node.attributes) {
      for (const GraphProto& graph : attribute.graphs) {
        for (const NodeProto& nested : graph.nodes) visit(nested, within, depth + 1, inner);
      }
    }
    const std::int64_t opset = context_.opset_of(node.domain, within);
    if (find_importer(node, opset) == nullptr) {
      const FunctionProto* function = context_.function_for(node);
      if (function == nullptr) {
        record(node, opset);
      } else {
        const Size body = size_of(*function, depth);
        inner = {inner.nodes + body.nodes, inner.depth + body.depth};
      }
    }
    total = {total.nodes + inner.nodes + 1, std::max(total.depth, inner.depth + 1)};
    limits::nodes.check(total.nodes);
    limits::function_depth.check(total.depth);
  }

  std::vector<Blocker> blockers;

 private:
  void record(const NodeProto& node, std::int64_t opset) {
    const std::string name = full_name(node);
    const auto first = first_opset(node);
    Diagnostic problem{
        .code = ErrorCode::unsupported,
        .cause = first ? fmt::format("the operator {} is supported from opset {}, but the model has opset {}", name,
                                     *first, opset)
                       : fmt::format("the operator {} is not supported", name),
        .remedy = "export the model without it: docs/operators.md lists what is supported",
        .where = describe(node)};
    if (const auto omission = omission_of(node)) {
      problem.cause += fmt::format(": {}", omission->reason);
      problem.remedy = omission->remedy;
    }
    blockers.push_back({problem, name});
  }

  Size size_of(const FunctionProto& function, int depth) {
    if (const auto known = sizes_.find(&function); known != sizes_.end()) return known->second;
    if (!entered_.insert(&function).second) {
      invalid(fmt::format("the model's functions call themselves, by way of {}", function.body.name));
    }
    Size size;
    for (const NodeProto& node : function.body.nodes) visit(node, &function, depth + 1, size);
    return sizes_[&function] = size;
  }

  const ImportContext& context_;
  std::unordered_map<const FunctionProto*, Size> sizes_;
  std::unordered_set<const FunctionProto*> entered_;
};

Diagnostic too_new(std::string cause) {
  return {.code = ErrorCode::unsupported,
          .cause = std::move(cause),
          .remedy =
              "upgrade isomorph, or export the model for an older version; or, if its operators have kept their "
              "meaning, pass newer_opsets=True (--newer-opsets)"};
}

ModelDescription::DeclaredType declared_type(const TypeProto& type) {
  constexpr std::array kinds{"unknown", "tensor", "seq", "optional", "map"};
  ModelDescription::DeclaredType declared{kinds.at(static_cast<std::size_t>(type.kind)), type.data_type};
  std::ranges::transform(type.element, std::back_inserter(declared.content), declared_type);
  return declared;
}

/// Follows a path of field numbers into a message.
Pieces fields_at(Pieces pieces, std::initializer_list<std::uint32_t> path) {
  for (const std::uint32_t number : path) {
    Pieces found;
    for (Message message(pieces); message.next();) message.texts(number, found);
    pieces = std::move(found);
  }
  return pieces;
}

/// Denotations mean nothing to an import, so `read_model` leaves them out.
std::map<std::string, std::vector<ModelDescription::Axis>> input_axes(const GraphProto& graph,
                                                                      const SourceContent& source) {
  const Pieces inputs = fields_at({{reinterpret_cast<const char*>(source.bytes.data()), source.bytes.size()}}, {7, 11});
  std::map<std::string, std::vector<ModelDescription::Axis>> all;
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
    const auto& [name, type] = graph.inputs[i];
    if (!type.shape) continue;
    const Pieces dimensions = fields_at({inputs.at(i)}, {2, 1, 2, 1});
    // Earlier ones belong to a type that a later one has replaced.
    const auto* dimension = std::to_address(dimensions.end()) - type.shape->size();
    auto& axes = all[std::string(name)];
    for (const Dimension& size : *type.shape) {
      const Pieces denotations = fields_at({*dimension++}, {3});
      axes.push_back({size, std::string(denotations.empty() ? "" : denotations.back())});
    }
  }
  for (const TensorProto& initializer : graph.initializers) all.erase(std::string(initializer.name));
  return all;
}

}  // namespace

ModelDescription describe_onnx(const SourceContent& source) {
  const ModelProto model = read_model(source);
  ModelDescription result{.producer = std::string(model.producer),
                          .graph_name = std::string(model.graph.name),
                          .domain = std::string(model.domain),
                          .text = std::string(model.description),
                          .graph_text = std::string(model.graph.description),
                          .model_version = model.model_version,
                          .format_version = model.ir_version,
                          .input_axes = input_axes(model.graph, source)};
  for (const auto* ports : {&model.graph.outputs, &model.graph.inputs}) {
    for (const auto& [name, type] : *ports) {
      if (type.kind != TypeProto::Kind::unknown) result.port_types[std::string(name)] = declared_type(type);
    }
  }
  for (const auto& [domain, version] : model.opsets) result.opsets[std::string(domain_name(domain))] = version;
  for_each_graph(model, [&](const GraphProto& graph) {
    for (const NodeProto& node : graph.nodes) ++result.operator_counts[full_name(node)];
  });
  for_each_tensor(model, [&](const TensorProto& tensor) {
    try {
      const std::int64_t count = count_elements(tensor);
      result.weight_bytes += static_cast<std::int64_t>(stored_bytes(tensor));
      result.weight_count += count;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the node that reads the tensor reports it.
    }
  });
  return result;
}

std::vector<Diagnostic> survey_versions(const ModelProto& model) {
  std::set<Opsets::value_type> opsets(model.opsets.begin(), model.opsets.end());
  for (const FunctionProto& function : model.functions) opsets.insert(function.opsets.begin(), function.opsets.end());
  std::vector<Diagnostic> blockers;
  for (const auto& [domain, version] : opsets) {
    if (const auto newest = newest_opset(domain); newest && version > *newest) {
      blockers.push_back(
          too_new(fmt::format("the model has {} opset {}, and the newest that isomorph knows is opset {}",
                              domain_name(domain), version, *newest)));
    }
  }
  // A newer IR version changes nothing but by its new fields and element types.
  if (model.ir_version > newest_ir_version && model.has_unknown_fields) {
    blockers.push_back(too_new(
        fmt::format("the model has IR version {} with new fields, and the newest that isomorph knows is IR version {}",
                    model.ir_version, newest_ir_version)));
  }
  return blockers;
}

std::vector<Blocker> survey_nodes(ImportContext& context, const std::vector<const NodeProto*>& nodes) {
  OperatorSurvey survey(context);
  OperatorSurvey::Size total;
  for (const NodeProto* node : nodes) survey.visit(*node, nullptr, 0, total);
  context.surveyed_nodes = total.nodes;
  return std::move(survey.blockers);
}

void for_each_tensor(const ModelProto& model, const std::function<void(const TensorProto&)>& visit) {
  const auto visit_all = [&](const std::vector<TensorProto>& tensors) {
    for (const TensorProto& tensor : tensors) {
      if (!tensor.is_sparse) visit(tensor);
      for (const TensorProto& part : tensor.sparse_parts) visit(part);
    }
  };
  for_each_graph(model, [&](const GraphProto& graph) {
    visit_all(graph.initializers);
    for (const NodeProto& node : graph.nodes) {
      for (const AttributeProto& attribute : node.attributes) visit_all(attribute.tensors);
    }
  });
  for (const FunctionProto& function : model.functions) {
    for (const AttributeProto& attribute : function.defaults) visit_all(attribute.tensors);
  }
}

}  // namespace isomorph
