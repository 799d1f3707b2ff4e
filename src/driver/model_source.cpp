#include "driver/model_source.h"

#include <fmt/core.h>

#include "driver/needed_shapes.h"
#include "ir/builder.h"

namespace isomorph {
namespace {

ValueInfo describe_type(std::string name, Type type) {
  ValueInfo value{.name = std::move(name), .kind = Object::Kind::none};
  if (const auto* optional = type.as<OptionalType>()) {
    value.optional = true;
    type = Type(optional->element);
  }
  if (const TensorType* tensor = as_tensor(type)) {
    value.kind = Object::Kind::tensor;
    value.dtype = tensor->dtype;
    value.shape.emplace();
    for (const Expr& extent : tensor->shape) {
      const auto size = extent.defined() ? extent.as_integer() : std::nullopt;
      value.shape->push_back(size ? Dimension(*size) : Dimension(extent.defined() ? to_string(extent) : ""));
    }
  } else if (const auto* sequence = type.as<SequenceType>()) {
    value.kind = Object::Kind::sequence;
    value.dtype = sequence->dtype;
  } else if (const auto* map = type.as<MapType>()) {
    value.kind = Object::Kind::map;
    value.dtype = map->value;
    value.key = map->key;
  }
  return value;
}

std::vector<ValueInfo> describe_ports(const std::vector<OnnxPort>& ports) {
  std::vector<ValueInfo> values;
  for (const OnnxPort& port : ports) {
    ValueInfo& value = values.emplace_back(describe_type(port.name, port.type));
    if (value.kind == Object::Kind::none && port.dtype) value.kind = Object::Kind::tensor;
    if (value.kind != Object::Kind::tensor) continue;
    value.dtype = port.dtype.value_or(value.dtype);
    value.shape = port.shape;
  }
  return values;
}

}  // namespace

Signature signature_of(const ImportedModel& model) {
  return {.inputs = with_needed_shapes(describe_ports(model.inputs), model.module),
          .outputs = describe_ports(model.outputs),
          .overridable = describe_ports(model.overridable),
          .metadata = {model.metadata.begin(), model.metadata.end()},
          .warnings = model.warnings};
}

Signature signature_of(const Term& module) {
  const auto& functions = module.as<Module>()->functions;
  if (!functions.contains("main")) return {};
  const Function& main = *functions.at("main").as<Function>();
  Signature signature;
  for (const Term& parameter : main.params) {
    signature.inputs.push_back(describe_type(parameter.as<Var>()->name, parameter.as<Var>()->type));
  }
  signature.inputs = with_needed_shapes(std::move(signature.inputs), module);
  const Type result = Value(main.body.as<Let>()->body).type();
  if (const auto* tuple = result.as<TupleType>()) {
    for (const Type& field : tuple->fields) {
      signature.outputs.push_back(describe_type(fmt::format("output{}", signature.outputs.size()), field));
    }
  } else {
    signature.outputs.push_back(describe_type("output", result));
  }
  return signature;
}

}  // namespace isomorph
