#include "frontends/onnx/node.h"

#include <fmt/core.h>

#include <algorithm>

#include "frontends/onnx/scope.h"
#include "ops/axes.h"
#include "ops/primitives/dims.h"
#include "support/comma_list.h"

namespace isomorph {

namespace {

std::size_t count_values(const AttributeProto& attribute) {
  return attribute.integers.size() + attribute.reals.size() + attribute.texts.size() + attribute.tensors.size() +
         attribute.graphs.size() + attribute.types.size();
}

template <class T>
const std::vector<T>& only(const AttributeProto& attribute, std::string_view name,
                           std::vector<T> AttributeProto::* list) {
  if ((attribute.*list).size() != count_values(attribute)) {
    invalid(fmt::format("the attribute \"{}\" has the wrong type", name));
  }
  return attribute.*list;
}

Type declared_type(const TypeProto& type, bool in_sequence) {
  switch (type.kind) {
    case TypeProto::Kind::tensor: {
      const DType dtype = dtype_from_onnx(type.data_type);
      if (!type.shape) return ObjectType{};
      Shape shape;
      for (const Dimension& dimension : *type.shape) {
        const auto* size = std::get_if<std::int64_t>(&dimension);
        shape.push_back(size != nullptr ? Expr(*size) : in_sequence ? Expr() : symbol("size"));
      }
      return TensorType{dtype, shape};
    }
    case TypeProto::Kind::sequence: {
      const TypeProto& element = type.element[0];
      const TypeProto& tensor = element.kind == TypeProto::Kind::map ? element.element[0] : element;
      if (tensor.kind != TypeProto::Kind::tensor) unsupported("a sequence can hold only tensors or maps");
      return SequenceType{dtype_from_onnx(tensor.data_type), declared_type(element, true)};
    }
    case TypeProto::Kind::optional: return OptionalType{declared_type(type.element[0], in_sequence)};
    case TypeProto::Kind::map:
      return MapType{dtype_from_onnx(type.data_type), dtype_from_onnx(type.element[0].data_type)};
    case TypeProto::Kind::unknown: break;
  }
  unsupported("the type is missing, or is none of tensor, sequence, optional and map");
}

}  // namespace

OnnxNode::OnnxNode(const NodeProto& proto, std::int64_t opset, GraphScope& scope)
    : proto_(proto), opset_(opset), scope_(scope), read_(proto.attributes.size()) {}

bool OnnxNode::has_output(std::size_t position) const {
  return position < output_count() && !proto_.outputs[position].empty();
}

Value OnnxNode::input(std::size_t position) const {
  Value value = optional_input(position);
  if (!value) invalid(fmt::format("input {} is missing", position));
  return value;
}

Value OnnxNode::optional_input(std::size_t position) const {
  inputs_read_ = std::max(inputs_read_, position + 1);
  return position < input_count() ? scope_.value(proto_.inputs[position]) : Value();
}

std::vector<Value> OnnxNode::inputs(std::size_t first) const {
  inputs_read_ = std::max(inputs_read_, first);
  std::vector<Value> values;
  for (std::size_t position = first; position < input_count(); ++position) values.push_back(input(position));
  return values;
}

Tensor OnnxNode::constant_input(std::size_t position) const {
  const Value value = input(position);
  if (const Tensor* tensor = value.constant()) return *tensor;
  if (product(value.shape()).is(0) && constant_extents(value.shape())) {
    return Tensor::allocate(value.dtype(), *constant_extents(value.shape()));
  }
  expect_rank(value.tensor_type(), 0, 1);
  scope_.specialise(proto_, proto_.inputs[position], StructuralInput::Fact::value);
}

std::vector<std::int64_t> OnnxNode::constant_integers(std::size_t position) const {
  return *constant_extents(read_integers(Value(constant_input(position))));
}

Extents OnnxNode::constant_shape(std::size_t position) const {
  if (auto extents = constant_extents(input(position).shape())) return std::move(*extents);
  scope_.specialise(proto_, proto_.inputs[position], StructuralInput::Fact::shape);
}

std::vector<Expr> OnnxNode::integer_input(std::size_t position) const {
  const Value list = input(position);
  if (!constant_extents(list.shape())) expect_rank(list.tensor_type(), 0, 1);
  constant_shape(position);
  return read_integers(list);
}

std::optional<Expr> OnnxNode::optional_size(std::size_t position) const {
  return optional_input(position) ? std::optional(read_integer(input(position))) : std::nullopt;
}

const AttributeProto* OnnxNode::find(std::string_view name) const {
  const auto found = std::ranges::find(proto_.attributes, name, &AttributeProto::name);
  if (found == proto_.attributes.end()) return nullptr;
  read_[found - proto_.attributes.begin()] = true;
  return scope_.resolve(*found);
}

template <class T>
const T* OnnxNode::single(std::string_view name, std::vector<T> AttributeProto::* list, bool required) const {
  const AttributeProto* attribute = find(name);
  if (attribute == nullptr) {
    if (required) invalid(fmt::format("the attribute \"{}\" is missing", name));
    return nullptr;
  }
  const std::vector<T>& values = only(*attribute, name, list);
  if (values.size() != 1) invalid(fmt::format("the attribute \"{}\" should have one value", name));
  return &values.front();
}

std::int64_t OnnxNode::integer(std::string_view name, std::optional<std::int64_t> fallback) const {
  const std::int64_t* value = single(name, &AttributeProto::integers, !fallback);
  return value != nullptr ? *value : *fallback;
}

bool OnnxNode::flag(std::string_view name, bool fallback) const { return integer(name, fallback ? 1 : 0) != 0; }

double OnnxNode::real(std::string_view name, std::optional<double> fallback) const {
  const float* value = single(name, &AttributeProto::reals, !fallback);
  return value != nullptr ? *value : static_cast<float>(*fallback);
}

std::string OnnxNode::text(std::string_view name, std::optional<std::string_view> fallback) const {
  const std::string_view* value = single(name, &AttributeProto::texts, !fallback);
  return std::string(value != nullptr ? *value : *fallback);
}

std::size_t OnnxNode::choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
  const std::string chosen = text(name, *choices.begin());
  const auto* found = std::ranges::find(choices, chosen);
  if (found != choices.end()) return found - choices.begin();
  const std::string known = comma_list(choices, [](std::string_view option) { return fmt::format("\"{}\"", option); });
  unsupported(fmt::format("the attribute \"{}\" is \"{}\", but only these are known: {}", name, chosen, known));
}

DType OnnxNode::dtype(std::string_view name, std::optional<DType> fallback) const {
  const std::int64_t* value = single(name, &AttributeProto::integers, !fallback);
  // Zero is ONNX's "undefined".
  return value == nullptr || (*value == 0 && fallback) ? *fallback : dtype_from_onnx(*value);
}

std::optional<std::int64_t> OnnxNode::optional_integer(std::string_view name) const {
  return has(name) ? std::optional(integer(name)) : std::nullopt;
}

std::optional<double> OnnxNode::optional_real(std::string_view name) const {
  return has(name) ? std::optional(real(name)) : std::nullopt;
}

std::optional<DType> OnnxNode::optional_dtype(std::string_view name) const {
  return integer(name, 0) != 0 ? std::optional(dtype(name)) : std::nullopt;
}

std::vector<std::int64_t> OnnxNode::integers(std::string_view name, std::vector<std::int64_t> fallback) const {
  const AttributeProto* attribute = find(name);
  if (attribute == nullptr) return fallback;
  return only(*attribute, name, &AttributeProto::integers);
}

std::vector<float> OnnxNode::reals(std::string_view name, std::vector<float> fallback) const {
  const AttributeProto* attribute = find(name);
  if (attribute == nullptr) return fallback;
  return only(*attribute, name, &AttributeProto::reals);
}

std::vector<std::string> OnnxNode::texts(std::string_view name) const {
  const AttributeProto* attribute = find(name);
  if (attribute == nullptr) return {};
  const auto& texts = only(*attribute, name, &AttributeProto::texts);
  return {texts.begin(), texts.end()};
}

Tensor OnnxNode::tensor(std::string_view name) const {
  return scope_.context().tensors.read(*single(name, &AttributeProto::tensors, true));
}

const GraphProto& OnnxNode::graph(std::string_view name) const { return *single(name, &AttributeProto::graphs, true); }

const TypeProto& OnnxNode::type(std::string_view name) const { return *single(name, &AttributeProto::types, true); }

std::vector<Value> OnnxNode::import_graph(const GraphProto& graph, const std::vector<Value>& arguments) const {
  return scope_.import_subgraph(graph, arguments);
}

std::optional<OnnxNode> OnnxNode::producer(std::size_t position, std::string_view op_type) const {
  input(position);
  const auto [node, scope] = scope_.producer_of(proto_.inputs[position]);
  if (node == nullptr || !node->domain.empty() || node->op_type != op_type) return std::nullopt;
  return OnnxNode(*node, scope->opset_of(*node), *scope);
}

std::optional<std::int64_t> OnnxNode::seed_option() const { return scope_.context().options.seed; }

void OnnxNode::expect_all_read() const {
  std::string unread;
  for (std::size_t position = 0; position < read_.size(); ++position) {
    const AttributeProto& attribute = proto_.attributes[position];
    if (read_[position] || scope_.resolve(attribute) == nullptr) continue;
    unread += fmt::format("{}\"{}\"", unread.empty() ? "" : ", ", attribute.name);
  }
  if (!unread.empty()) unsupported(fmt::format("unknown attribute {} in opset {}", unread, opset_));
  for (std::size_t position = inputs_read_; position < input_count(); ++position) {
    if (scope_.value(proto_.inputs[position]))
      unsupported(fmt::format("unknown input {} in opset {}", position, opset_));
  }
}

Type type_from_onnx(const TypeProto& type) { return declared_type(type, false); }

void invalid(std::string cause) {
  fail({.code = ErrorCode::invalid_model,
        .cause = std::move(cause),
        .remedy = "export the model again; onnx.checker.check_model may say more"});
}

void unsupported(std::string cause) {
  fail({.code = ErrorCode::unsupported,
        .cause = std::move(cause),
        .remedy = "export the model without it: docs/operators.md lists what is supported"});
}

}  // namespace isomorph
