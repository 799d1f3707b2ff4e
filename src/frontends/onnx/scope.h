#pragma once

#include <map>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "frontends/onnx/stretches.h"
#include "frontends/onnx/tensors.h"
#include "ir/builder.h"
#include "ir/term_table.h"
#include "ops/outcomes.h"

namespace isomorph {

/// What all the graphs of one import share.
class ImportContext {
 public:
  ImportContext(const SourceContent& source, const ModelProto& model, const ImportFacts& options);

  /// Null unless the model defines the node's operator.
  const FunctionProto* function_for(const NodeProto& node) const;
  /// The opset of a domain in `function`, or in the model if that is null. The newest, if the file does not say.
  std::int64_t opset_of(std::string_view domain, const FunctionProto* function) const;

  [[noreturn]] void postpone_for(const std::vector<StructuralInput>& needs);

  const ModelProto& model;
  const ImportFacts& options;
  TensorReader tensors;
  std::vector<StructuralInput> structural_inputs;
  OutcomeTable outcomes;
  /// The inputs that are sequences or optionals of tensors of unknown rank.
  std::vector<StructuralInput> unranked_containers;
  std::int64_t surveyed_nodes = 0;
  std::int64_t imported_nodes = 0;

 private:
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const FunctionProto*> functions_;
};

/// Ends the import of a node that cannot go on for a reason that is already on record: a blocker upstream, or a
/// structural input.
struct Postponed {};

/// The named values of one graph, or of one arm of a stretch of it, as it is imported.
class GraphScope {
 public:
  /// Of the main graph.
  explicit GraphScope(ImportContext& context);
  GraphScope(const GraphScope&) = delete;
  GraphScope& operator=(const GraphScope&) = delete;

  ImportContext& context() const { return context_; }

  /// Makes `name` an input of the model. One without a value postpones the nodes that read it.
  void define_input(std::string_view name, const Value& value);
  Value value(std::string_view name);
  /// The value if it has been computed, and else an empty one.
  Value peek(std::string_view name);
  /// The node that computed a value, and its scope; nulls if none did.
  std::pair<const NodeProto*, GraphScope*> producer_of(std::string_view name);
  std::int64_t opset_of(const NodeProto& node) const;
  /// Announces the nodes that will be imported, in order, and the names that are wanted once the stretches have ended.
  void plan(std::vector<const NodeProto*> nodes, std::vector<std::string_view> results);
  /// Imports the next of them. If it throws, the node's outputs postpone their readers.
  void import_node(const NodeProto& node);
  std::vector<Value> import_subgraph(const GraphProto& graph, const std::vector<Value>& arguments);

  /// What an attribute stands for, which in a function may be one of the call's, or nothing.
  const AttributeProto* resolve(const AttributeProto& attribute) const;

  Stretches& stretches() { return *stretches_; }
  /// A scope for one arm of a stretch of this one.
  std::unique_ptr<GraphScope> arm(std::shared_ptr<Agenda> agenda);
  /// Imports the agenda's current node, here or in a stretch.
  void place(const NodeProto& node);
  /// Likewise, of a node that can take its operands as they are.
  void import_here(const NodeProto& node);
  /// Gives a name its value, or a more exact one.
  void define(std::string_view name, const Value& value);

  /// Postpones `node` for the model's inputs that `name` is made of, whose value or shape it needs. If `name` is
  /// computed, that is an Error.
  [[noreturn]] void specialise(const NodeProto& node, std::string_view name, StructuralInput::Fact fact);

 private:
  struct Entry {
    Value value;
    const TensorProto* initializer = nullptr;
    const NodeProto* producer = nullptr;
    bool is_model_input = false;
    std::pair<const NodeProto*, GraphScope*> origin;  ///< What `producer_of` gives.
    /// For a parameter of a function, the caller's name for it, which is empty if the call leaves it out.
    std::optional<std::string_view> argument;
  };

  /// A function being expanded.
  struct Expansion {
    const FunctionProto& function;
    const NodeProto& call;
    GraphScope& caller;
  };

  GraphScope(ImportContext& context, const GraphProto& graph, GraphScope* parent, const Expansion* expansion);

  /// The innermost scope that has the name, if any.
  GraphScope* owner_of(std::string_view name);
  std::vector<Value> outputs_of(const NodeProto& node);
  std::optional<std::vector<Value>> outputs_for_each_structure(const NodeProto& node);
  std::vector<Value> expand(const FunctionProto& function, const NodeProto& call);
  std::vector<Value> import_body(const GraphProto& graph);
  /// Postpones a node that has failed on a value from a sequence of unknown rank.
  void ask_for_ranks(const NodeProto& node);
  std::vector<StructuralInput> inputs_behind(const NodeProto& node, std::string_view name, StructuralInput::Fact fact);

  ImportContext& context_;
  GraphScope* parent_;
  const Expansion* expansion_;
  GrowingTable<std::pmr::unordered_map<std::string_view, Entry>> entries_;
  std::optional<Stretches> stretches_;
};

}  // namespace isomorph
