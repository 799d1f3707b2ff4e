#include "frontends/onnx/ports.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "frontends/onnx/node.h"
#include "import/mixed_ranks.h"
#include "ir/dimensions.h"
#include "ops/broadcast.h"
#include "ops/primitives/check.h"
#include "support/bad_option.h"

namespace isomorph {

namespace {

using Kind = TypeProto::Kind;

Port declared_port(std::string_view name, const TypeProto& type) {
  const TypeProto* tensor = &type;
  while (!tensor->element.empty()) tensor = &tensor->element.front();
  return {std::string(name), type_from_onnx(type), dtype_from_onnx(tensor->data_type), tensor->shape};
}

Type tensor_of_shape(const Port& port) {
  Shape shape;
  for (const Dimension& size : *port.shape) shape.push_back(size.index() == 0 ? std::get<std::int64_t>(size) : Expr());
  return TensorType{*port.dtype, shape};
}

/// Only the ranks of its elements count.
Type sequence_of_shape(const Port& port) {
  const std::size_t highest = port.shape->size();
  const std::size_t doubtful = std::ranges::count(*port.shape, Dimension(std::string(axis_of_some_elements)));
  std::vector<Type> elements;
  for (std::size_t rank = highest - doubtful; rank <= highest; ++rank)
    elements.emplace_back(TensorType{*port.dtype, Shape(rank)});
  if (elements.size() == 1) return SequenceType{*port.dtype, elements.front()};
  note_mixed_elements(*port.dtype, elements);
  return SequenceType{*port.dtype, ObjectType{}};
}

}  // namespace

Ports::Ports(GraphScope& scope, ImportedModel& result) : scope_(scope), result_(result) {
  const ImportContext& context = scope.context();
  const GraphProto& graph = context.model.graph;
  std::vector<std::string_view> names;
  for (const ValueInfoProto& input : graph.inputs) names.push_back(input.name);
  expect_only_inputs(context.options, names);
  for (const auto* infos : {&graph.value_info, &graph.outputs}) {
    for (const ValueInfoProto& info : *infos) declared_[info.name] = &info.type;
  }

  std::unordered_set<std::string_view> initialized;
  for (const TensorProto& initializer : graph.initializers) initialized.insert(initializer.name);
  std::unordered_set<std::string_view> seen;
  for (const ValueInfoProto& input : graph.inputs) {
    try {
      if (!seen.insert(input.name).second) invalid("it is declared twice");
      add_input(input, initialized.contains(input.name));
    } catch (const Error& error) {
      if (error.diagnostic().code == ErrorCode::bad_option) throw;
      result.blockers.push_back({error.at(fmt::format("input \"{}\"", input.name)).diagnostic()});
      scope.define_input(input.name, {});
    }
  }
}

void Ports::add_input(const ValueInfoProto& input, bool has_initializer) {
  ImportContext& context = scope_.context();
  const auto constant = context.options.constants.find(std::string(input.name));
  const auto shape = context.options.shapes.find(std::string(input.name));
  const bool is_fixed = constant != context.options.constants.end();
  const bool is_shaped = shape != context.options.shapes.end();
  if (has_initializer && !is_fixed && !is_shaped) {
    const bool is_overridable = context.model.ir_version >= 4 && input.type.kind == Kind::tensor;
    if (is_overridable) result_.overridable.push_back(declared_port(input.name, input.type));
    return;
  }

  Port port = declared_port(input.name, input.type);
  const TypeProto& content = input.type.kind == Kind::optional ? input.type.element[0] : input.type;
  const bool holds_tensors = (content.kind == Kind::sequence ? content.element[0] : content).kind == Kind::tensor;
  if ((is_fixed && content.kind != Kind::tensor) || (is_shaped && !holds_tensors)) {
    bad_option(fmt::format("the input \"{}\" is no tensor", port.name), "leave it out of shapes and constants");
  }
  if (is_fixed) return scope_.define_input(input.name, fixed_input(port, constant->second));
  if (is_shaped) port.shape = refined_shape(port, shape->second);

  if (holds_tensors && input.type.kind != Kind::tensor) {
    if (is_shaped) {
      const Type type = content.kind == Kind::sequence ? sequence_of_shape(port) : tensor_of_shape(port);
      port.type = input.type.kind == Kind::optional ? OptionalType{type} : type;
    } else if (!port.shape) {
      context.unranked_containers.push_back(
          {port.name, StructuralInput::Fact::rank, "the model does not give the rank of what it holds"});
      if (content.kind == Kind::sequence) note_unknown_elements(*port.dtype);
    }
  }

  Value value;
  if (input.type.kind != Kind::tensor) {
    // What may be absent cannot bind a symbol.
    port.type =
        map_dimensions(port.type, [](const Expr& size) { return size.defined() && size.is_symbol() ? Expr() : size; });
    value = Value(params_.emplace_back(Var{port.name, port.type}));
  } else if (port.shape) {
    value = add_tensor_parameter(port);
  } else {
    context.structural_inputs.push_back({port.name, StructuralInput::Fact::rank, "the model does not give its rank"});
  }
  scope_.define_input(input.name, value);
  result_.inputs.push_back(std::move(port));
}

/// Each unknown size is a symbol of its own, as names never prove equality. They only suggest it.
Value Ports::add_tensor_parameter(Port& port) {
  Shape given;
  Shape assumed;
  for (const Dimension& dimension : *port.shape) {
    const auto* name = std::get_if<std::string>(&dimension);
    if (name == nullptr) {
      assumed.push_back(given.emplace_back(std::get<std::int64_t>(dimension)));
      continue;
    }
    const bool is_anonymous = name->empty() || *name == "?";
    const Expr size = symbol(is_anonymous ? fmt::format("{}.{}", port.name, given.size()) : *name);
    const Expr namesake = is_anonymous ? size : named_sizes_.try_emplace(*name, size).first->second;
    symbols_.push_back(given.emplace_back(size));
    assumed.push_back(try_assume(size == namesake) ? namesake : size);
  }
  port.type = TensorType{*port.dtype, given};
  const Term& param = params_.emplace_back(Var{port.name, port.type});
  return same(given, assumed) ? Value(param) : relabel(Value(param), assumed);
}

Dimension Ports::dimension_to_show(const Expr& inferred, const Dimension* declared) const {
  if (const auto size = inferred.as_integer()) return *size;
  if (declared != nullptr && declared->index() == 1 && *declared != Dimension("")) return *declared;
  return inferred.is_symbol() && named_sizes_.contains(inferred.name()) ? inferred.name() : "";
}

void Ports::add_output(std::string_view name, const Value& value) {
  Port port{std::string(name), ObjectType{}};
  try {
    const auto found = declared_.find(name);
    if (found != declared_.end() && found->second->kind != Kind::unknown) port = declared_port(name, *found->second);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the declaration is only a hint.
  }
  if (value) port.type = value.type();
  if (const Type some = possible_types(value).front(); as_tensor(some) != nullptr) port.dtype = as_tensor(some)->dtype;
  if (const auto* sequence = port.type.as<SequenceType>()) port.dtype = sequence->dtype;
  if (const TensorType* tensor = as_tensor(value.type())) {
    const bool has_hint = port.shape && port.shape->size() == tensor->shape.size();
    std::vector<Dimension> shape;
    for (const Expr& size : tensor->shape)
      shape.push_back(dimension_to_show(size, has_hint ? &(*port.shape)[shape.size()] : nullptr));
    port.shape = std::move(shape);
  }
  result_.outputs.push_back(std::move(port));
}

void Ports::expect_declared_dtype(std::string_view name, const Value& value) const {
  const auto found = declared_.find(name);
  const Type type = possible_types(value).front();
  const TensorType* tensor = as_tensor(type);
  if (found == declared_.end() || tensor == nullptr) return;
  const TypeProto& declared = *found->second;
  if (declared.kind != Kind::tensor || declared.data_type == 0) return;
  if (const DType dtype = dtype_from_onnx(declared.data_type); dtype != tensor->dtype) {
    fail({.code = ErrorCode::type_mismatch,
          .cause = fmt::format("\"{}\" is declared as {}, but is {}", name, name_of(dtype), name_of(tensor->dtype)),
          .remedy = "correct the declared type, or export the model again"});
  }
}

}  // namespace isomorph
