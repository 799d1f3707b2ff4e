#pragma once

#include <array>

#include "frontends/onnx/proto.h"
#include "ir/builder.h"

namespace isomorph {

class GraphScope;

/// One node, as its importer sees it. Any misuse throws an Error, to which the node's name is added.
/// An attribute that the importer never asks for is an error too.
class OnnxNode {
 public:
  OnnxNode(const NodeProto& proto, std::int64_t opset, GraphScope& scope);

  /// The version of the node's domain that the model imports.
  std::int64_t opset() const { return opset_; }
  std::size_t input_count() const { return proto_.inputs.size(); }
  std::size_t output_count() const { return proto_.outputs.size(); }
  bool has_output(std::size_t position) const;

  Value input(std::size_t position) const;
  /// Empty if it is left out.
  Value optional_input(std::size_t position) const;
  /// Those from `first` on.
  std::vector<Value> inputs(std::size_t first = 0) const;

  /// An input that decides structure. If it is not constant, the model is specialised for the inputs that it comes
  /// from.
  Tensor constant_input(std::size_t position) const;
  std::vector<std::int64_t> constant_integers(std::size_t position) const;
  /// The sizes of an input, which must be constants; the model is specialised likewise.
  Extents constant_shape(std::size_t position) const;
  /// The elements of an integer input, which may be known only at run time.
  std::vector<Expr> integer_input(std::size_t position) const;
  /// The one integer of an input that may be left out.
  std::optional<Expr> optional_size(std::size_t position) const;

  // Attributes. Those without a fallback are required.
  bool has(std::string_view name) const { return find(name) != nullptr; }
  std::int64_t integer(std::string_view name, std::optional<std::int64_t> fallback = {}) const;
  bool flag(std::string_view name, bool fallback = false) const;
  double real(std::string_view name, std::optional<double> fallback = {}) const;
  std::string text(std::string_view name, std::optional<std::string_view> fallback = {}) const;
  /// The position of the text among `choices`, of which the first is the default.
  std::size_t choice(std::string_view name, std::initializer_list<std::string_view> choices) const;
  DType dtype(std::string_view name, std::optional<DType> fallback = {}) const;
  std::optional<std::int64_t> optional_integer(std::string_view name) const;
  std::optional<double> optional_real(std::string_view name) const;
  std::optional<DType> optional_dtype(std::string_view name) const;
  /// A list that is absent gives `fallback`.
  std::vector<std::int64_t> integers(std::string_view name, std::vector<std::int64_t> fallback = {}) const;
  std::vector<float> reals(std::string_view name, std::vector<float> fallback = {}) const;
  std::vector<std::string> texts(std::string_view name) const;
  Tensor tensor(std::string_view name) const;
  const GraphProto& graph(std::string_view name) const;
  const TypeProto& type(std::string_view name) const;
  /// Accepts an attribute that cannot change the result.
  void ignore(std::string_view name) const { find(name); }

  /// Emits a subgraph into the current Builder and gives its outputs. It sees the values of the enclosing graphs.
  /// It may be imported any number of times.
  std::vector<Value> import_graph(const GraphProto& graph, const std::vector<Value>& arguments) const;

  /// The node that gives an input, if it is the standard operator `op_type`. Nodes that pass a value on as it is, such
  /// as Identity, are looked through.
  std::optional<OnnxNode> producer(std::size_t position, std::string_view op_type) const;

  std::optional<std::int64_t> seed_option() const;

  /// Throws if an attribute, or an input at the end, was never asked for.
  void expect_all_read() const;

 private:
  const AttributeProto* find(std::string_view name) const;
  /// Null if the attribute is absent and not `required`.
  template <class T>
  const T* single(std::string_view name, std::vector<T> AttributeProto::* list, bool required) const;

  const NodeProto& proto_;
  std::int64_t opset_;
  GraphScope& scope_;
  mutable std::vector<bool> read_;
  mutable std::size_t inputs_read_ = 0;
};

/// What a node gives, in the order of its outputs. One that the node does not name may be empty or left off.
struct Outputs {
  Outputs(Value value) : values{std::move(value)} {}                 // NOLINT(google-explicit-constructor)
  Outputs(std::vector<Value> values) : values(std::move(values)) {}  // NOLINT(google-explicit-constructor)
  Outputs(std::initializer_list<Value> values) : values(values) {}
  template <std::size_t Count>
  Outputs(const std::array<Value, Count>& all)  // NOLINT(google-explicit-constructor)
      : values(all.begin(), all.end()) {}
  std::vector<Value> values;
};

/// The first opset with this meaning, which lasts until the operator's next entry.
struct Since {
  std::int64_t opset;
};

/// The operators of one domain.
class OnnxTable {
 public:
  using Importer = std::function<Outputs(const OnnxNode&)>;

  explicit OnnxTable(std::string_view domain) : domain_(domain) {}
  /// `limits` says, for docs/operators.md, what is refused.
  void add(std::string_view op_type, Since since, Importer importer, std::string_view limits = {});

 private:
  std::string_view domain_;
};

/// The importer of an operator with one input and no attributes.
inline OnnxTable::Importer of_input(Value (*formula)(const Value&)) {
  return [formula](const OnnxNode& node) { return formula(node.input(0)); };
}

/// For `const bool registered = register_onnx(import_activations);` at the end of a file in onnx/operators.
bool register_onnx(void (*add_operators)(OnnxTable&), std::string_view domain = {});

/// The IR's type for a declared one. Each unknown dimension of a tensor is a new symbol, or an undefined Expr in a
/// sequence; a tensor of unknown rank is an ObjectType.
Type type_from_onnx(const TypeProto& type);

/// The model breaks ONNX's rules.
[[noreturn]] void invalid(std::string cause);
/// The model is valid, but we cannot run it.
[[noreturn]] void unsupported(std::string cause);

}  // namespace isomorph
