#include "import/imported_model.h"

#include <fmt/core.h>

#include <algorithm>

#include "ir/builder.h"

namespace isomorph {
namespace {

Type without_optional(const Type& type) {
  const auto* optional = type.as<OptionalType>();
  return optional != nullptr ? optional->element : type;
}

void rename_outputs(const Attr& attribute, std::vector<Port>& outputs) {
  const auto* names = std::get_if<Attr::List>(&attribute.value);
  const auto is_text = [](const Attr& name) { return std::holds_alternative<std::string>(name.value); };
  if (names == nullptr || names->size() != outputs.size() || !std::ranges::all_of(*names, is_text)) {
    fail({.code = ErrorCode::invalid_model,
          .cause = fmt::format("output_names is no list of {} strings", outputs.size()),
          .remedy = "give one name for each field of the result, or one for a result that is no tuple",
          .where = "@main"});
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i].name = std::get<std::string>((*names)[i].value);
}

}  // namespace

Port port_of(std::string name, const Type& type) {
  const TensorType* tensor = as_tensor(without_optional(type));
  if (tensor == nullptr) return {std::move(name), type};
  std::vector<Dimension> shape;
  for (const Expr& extent : tensor->shape) {
    const auto size = extent.defined() ? extent.as_integer() : std::nullopt;
    shape.push_back(size ? Dimension(*size) : Dimension(extent.defined() ? to_string(extent) : ""));
  }
  return {std::move(name), type, tensor->dtype, std::move(shape)};
}

ValueInfo info_of(const Port& port) {
  const Type type = without_optional(port.type);
  ValueInfo info{.name = port.name, .kind = Object::Kind::none, .optional = type != port.type};
  if (const auto* sequence = type.as<SequenceType>()) {
    info.kind = Object::Kind::sequence;
    info.dtype = sequence->dtype;
  } else if (const auto* map = type.as<MapType>()) {
    info.kind = Object::Kind::map;
    info.dtype = map->value;
    info.key = map->key;
  } else if (const TensorType* tensor = as_tensor(type); tensor != nullptr || port.dtype) {
    info.kind = Object::Kind::tensor;
    info.dtype = port.dtype ? *port.dtype : tensor->dtype;
    info.shape = port.shape;
  }
  return info;
}

std::vector<Diagnostic> messages_for(const std::vector<Blocker>& blockers) {
  std::vector<Diagnostic> messages;
  std::map<std::pair<std::string, std::string>, std::pair<std::size_t, int>> groups;  // The message, and a count.
  for (const auto& [problem, op] : blockers) {
    if (problem.code == ErrorCode::unsupported && !op.empty()) {
      auto& [message, count] = groups.try_emplace({op, problem.cause}, messages.size(), 0).first->second;
      if (count++ > 0) continue;
    }
    messages.push_back(problem);
  }
  for (const auto& [key, group] : groups) {
    if (group.second > 1) messages[group.first].where += fmt::format(" and {} more", group.second - 1);
  }
  return messages;
}

ImportedModel model_of(const Term& module) {
  ImportedModel model{.module = module};
  const auto& functions = module.as<Module>()->functions;
  if (!functions.contains("main")) return model;
  const Function& main = *functions.at("main").as<Function>();
  for (const Term& param : main.params) model.inputs.push_back(port_of(param.as<Var>()->name, param.as<Var>()->type));
  const Type result = Value(main.body.as<Let>()->body).type();
  if (const auto* tuple = result.as<TupleType>()) {
    for (const Type& field : tuple->fields)
      model.outputs.push_back(port_of(fmt::format("output{}", model.outputs.size()), field));
  } else {
    model.outputs.push_back(port_of("output", result));
  }
  for (const auto& [key, value] : main.attrs) {
    if (key == "output_names") rename_outputs(value, model.outputs);
  }
  return model;
}

}  // namespace isomorph
