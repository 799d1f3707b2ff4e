#include "frontends/onnx/ports.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "frontends/onnx/node.h"
#include "ir/dimensions.h"
#include "ops/broadcast.h"
#include "ops/primitives/check.h"
#include "ops/primitives/elementwise.h"
#include "runtime/signature.h"
#include "support/bad_option.h"
#include "support/comma_list.h"

namespace isomorph {

namespace {

using Kind = TypeProto::Kind;

OnnxPort declared_port(std::string_view name, const TypeProto& type) {
  const TypeProto* tensor = &type;
  while (!tensor->element.empty()) tensor = &tensor->element.front();
  return {std::string(name), type_from_onnx(type), dtype_from_onnx(tensor->data_type), tensor->shape};
}

/// A given name replaces a declared size, which makes it dynamic. So does a size replace a declared zero, by which
/// early exporters meant "any".
OnnxShape refined(const OnnxPort& port, OnnxShape given) {
  const auto is_negative = [](const OnnxDimension& size) { return size < OnnxDimension(0); };
  bool fits = std::ranges::none_of(given, is_negative) && (!port.shape || port.shape->size() == given.size());
  for (std::size_t axis = 0; fits && port.shape && axis < given.size(); ++axis) {
    const OnnxDimension& declared = (*port.shape)[axis];
    if (given[axis] == OnnxDimension("")) given[axis] = declared;
    const bool both_fixed = declared.index() == 0 && given[axis].index() == 0;
    fits = !both_fixed || declared == given[axis] || declared == OnnxDimension(0);
  }
  if (!fits) {
    bad_option(fmt::format("the input \"{}\" is given the shape {}, but has {}", port.name, to_string(given),
                           port.shape ? to_string(*port.shape) : "no negative size"),
               "give it the rank and the fixed sizes that the model declares");
  }
  return given;
}

Value fixed_input(const OnnxPort& port, Tensor tensor) {
  if (port.shape && port.shape->empty() && tensor.count() == 1) tensor = tensor.reshaped({});
  refined(port, {tensor.shape().begin(), tensor.shape().end()});
  const DType dtype = *port.dtype;
  if (tensor.dtype() == dtype) return Value(tensor);
  if (tensor.dtype() != DType::string && dtype != DType::string) {
    Value converted = cast(dtype, Value(tensor));
    const Tensor* elements = converted.constant();
    bool is_exact = elements != nullptr;
    for (std::int64_t i = 0; is_exact && i < tensor.count(); ++i) is_exact = elements->real_at(i) == tensor.real_at(i);
    if (is_exact || is_float(dtype)) return converted;
  }
  bad_option(fmt::format("the constant for the input \"{}\" does not fit its type, {}", port.name, name_of(dtype)),
             "give it values of that type");
}

template <class Settings>
void expect_input_names(const Settings& settings, std::string_view option, const GraphProto& graph) {
  for (const auto& [name, setting] : settings) {
    if (std::ranges::find(graph.inputs, name, &ValueInfoProto::name) != graph.inputs.end()) continue;
    const std::string names =
        comma_list(graph.inputs, [](const ValueInfoProto& input) { return fmt::format("\"{}\"", input.name); });
    bad_option(fmt::format("{} names \"{}\", which is no input of the model", option, name),
               names.empty() ? "leave it out: the model has no inputs" : "use one of " + names);
  }
}

}  // namespace

Ports::Ports(GraphScope& scope, ImportedModel& result) : scope_(scope), result_(result) {
  const ImportContext& context = scope.context();
  const GraphProto& graph = context.model.graph;
  expect_input_names(context.options.shapes, "shapes", graph);
  expect_input_names(context.options.constants, "constants", graph);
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
      result.blockers.push_back(error.at(fmt::format("input \"{}\"", input.name)).diagnostic());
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

  OnnxPort port = declared_port(input.name, input.type);
  const TypeProto& content = input.type.kind == Kind::optional ? input.type.element[0] : input.type;
  const bool lists_tensors = input.type.kind == Kind::sequence && input.type.element[0].kind == Kind::tensor;
  if ((is_fixed || (is_shaped && !lists_tensors)) && content.kind != Kind::tensor) {
    bad_option(fmt::format("the input \"{}\" is no tensor", port.name), "leave it out of shapes and constants");
  }
  if (is_fixed) return scope_.define_input(input.name, fixed_input(port, constant->second));
  if (is_shaped) port.shape = refined(port, shape->second);

  if (lists_tensors && is_shaped) {
    port.type = SequenceType{*port.dtype, TensorType{*port.dtype, Shape(port.shape->size())}};
  } else if (lists_tensors && !port.shape) {
    context.unranked_sequences.push_back(
        {port.name, StructuralInput::Fact::rank, "the model does not give the rank of its elements"});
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
Value Ports::add_tensor_parameter(OnnxPort& port) {
  Shape given;
  Shape assumed;
  for (const OnnxDimension& dimension : *port.shape) {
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

OnnxDimension Ports::dimension_to_show(const Expr& inferred, const OnnxDimension* declared) const {
  if (const auto size = inferred.as_integer()) return *size;
  if (declared != nullptr && declared->index() == 1 && *declared != OnnxDimension("")) return *declared;
  return inferred.is_symbol() && named_sizes_.contains(inferred.name()) ? inferred.name() : "";
}

void Ports::add_output(std::string_view name, const Value& value) {
  OnnxPort port{std::string(name), ObjectType{}};
  try {
    const auto found = declared_.find(name);
    if (found != declared_.end() && found->second->kind != Kind::unknown) port = declared_port(name, *found->second);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the declaration is only a hint.
  }
  if (value) port.type = value.type();
  if (const auto* sequence = port.type.as<SequenceType>()) port.dtype = sequence->dtype;
  if (const TensorType* tensor = as_tensor(value.type())) {
    const bool has_hint = port.shape && port.shape->size() == tensor->shape.size();
    OnnxShape shape;
    for (const Expr& size : tensor->shape)
      shape.push_back(dimension_to_show(size, has_hint ? &(*port.shape)[shape.size()] : nullptr));
    port.dtype = tensor->dtype;
    port.shape = std::move(shape);
  }
  result_.outputs.push_back(std::move(port));
}

void Ports::expect_declared_dtype(std::string_view name, const Value& value) const {
  const auto found = declared_.find(name);
  const TensorType* tensor = as_tensor(value.type());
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
