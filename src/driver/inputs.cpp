#include "driver/inputs.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "driver/needed_shapes.h"
#include "ir/builder.h"
#include "runtime/corner.h"
#include "support/error.h"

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

[[noreturn]] void refuse(const ValueInfo& input, const std::string& problem, std::string remedy) {
  fail({.code = ErrorCode::bad_input,
        .cause = fmt::format("the model takes {}, but {}", to_string(input), problem),
        .remedy = std::move(remedy),
        .where = fmt::format("input \"{}\"", input.name)});
}

void check_type(const ValueInfo& input, const Object& value, DType dtype) {
  if (value.kind() != Object::Kind::tensor) refuse(input, "the value holds something else", "pass arrays");
  if (value.tensor().dtype() == dtype) return;
  refuse(input, fmt::format("the value has type {}", numpy_name_of(value.tensor().dtype())),
         fmt::format("convert it to {}", numpy_name_of(dtype)));
}

Object checked_tensor(const ValueInfo& input, const Object& value) {
  const Corner corner = is_corner(value) ? corner_of(value) : Corner{};
  const Object& memory = corner.whole ? value.fields().front() : value;
  check_type(input, memory, input.dtype);
  if (!input.shape) return value;
  const Tensor& tensor = memory.tensor();
  const Extents& shape = corner.whole ? corner.shape : tensor.shape();
  if (input.shape->empty() && shape.size() == 1 && shape[0] == 1) return value.tensor().reshaped({});
  if (shape.size() != input.shape->size()) {
    refuse(input, fmt::format("the value is {}, of rank {}", describe(tensor.dtype(), shape), shape.size()),
           fmt::format("give it rank {}{}", input.shape->size(),
                       shape.size() + 1 == input.shape->size() ? "; the batch axis may be missing" : ""));
  }
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const auto* size = std::get_if<std::int64_t>(&(*input.shape)[axis]);
    if (size == nullptr || *size == shape[axis]) continue;
    refuse(input,
           fmt::format("the value is {}: axis {} has size {}", describe(tensor.dtype(), shape), axis, shape[axis]),
           fmt::format("give axis {} size {}, or compile the model for another shape", axis, *size));
  }
  return value;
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

Feeds::Feeds(std::span<const Feed> feeds, const Signature& signature) : sorted_(feeds.size()) {
  std::ranges::transform(feeds, sorted_.begin(), [](const Feed& feed) { return &feed; });
  std::ranges::sort(sorted_, {}, &Feed::name);
  const auto is_fed = [&](const ValueInfo& input) { return find(input.name) != nullptr; };
  const auto used =
      std::ranges::count_if(signature.inputs, is_fed) + std::ranges::count_if(signature.overridable, is_fed);
  if (used != std::ssize(feeds)) refuse_names(signature);
}

void Feeds::refuse_names(const Signature& signature) const {
  std::set<std::string_view> known;
  for (const ValueInfo& weight : signature.overridable) known.insert(weight.name);
  std::string names;
  for (const ValueInfo& input : signature.inputs) {
    known.insert(input.name);
    names += fmt::format("{}\"{}\"", names.empty() ? "" : ", ", input.name);
  }
  for (const Feed* feed : sorted_) {
    if (known.contains(feed->name)) continue;
    fail({.code = ErrorCode::bad_input,
          .cause = fmt::format("the model has no input \"{}\"", feed->name),
          .remedy = names.empty() ? "it takes no inputs" : "its inputs are " + names});
  }
  fail({.code = ErrorCode::bad_input,
        .cause = "two feeds, or two of the model's inputs, have one name",
        .remedy = "give each input once, or call the function with its arguments in order"});
}

const Object* Feeds::find(std::string_view name) const {
  const auto found = std::ranges::lower_bound(sorted_, name, {}, &Feed::name);
  return found != sorted_.end() && (*found)->name == name ? &(*found)->value : nullptr;
}

Object Feeds::argument_for(const ValueInfo& input) const {
  const Object* value = find(input.name);
  if (value == nullptr || (value->kind() == Object::Kind::none && input.kind != Object::Kind::none)) {
    if (!input.optional) refuse(input, "the value is missing", "give a value for every input");
    return {};
  }
  if (input.kind == Object::Kind::tensor) return checked_tensor(input, *value);
  if (input.kind == Object::Kind::none) return *value;
  if (value->kind() != input.kind) {
    refuse(input, "the value is of another kind", input.kind == Object::Kind::map ? "pass a dict" : "pass a list");
  }
  if (input.kind == Object::Kind::map) {
    check_type(input, value->fields().front(), input.key);
    check_type(input, value->fields().back(), input.dtype);
  } else {
    for (const Object& item : value->fields())
      check_type(input, item.kind() == Object::Kind::map ? item.fields().back() : item, input.dtype);
  }
  return *value;
}

}  // namespace isomorph
