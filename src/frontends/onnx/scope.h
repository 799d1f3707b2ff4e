#pragma once

#include <map>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "frontends/onnx/tensors.h"
#include "ir/builder.h"
#include "ir/term_table.h"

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
  /// The results of Ifs whose branches differ in rank, each with the inputs that decide the branch.
  std::unordered_map<Term, std::vector<StructuralInput>> unranked;
  /// The inputs that are sequences of tensors of unknown rank.
  std::vector<StructuralInput> unranked_sequences;
  std::int64_t surveyed_nodes = 0;
  std::int64_t imported_nodes = 0;

 private:
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const FunctionProto*> functions_;
};

/// Ends the import of a node that cannot go on for a reason that is already on record: a blocker upstream, or a
/// structural input.
struct Postponed {};

/// The named values of one graph, as it is imported.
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
  /// The node that computed a value, and its scope; nulls if none did.
  std::pair<const NodeProto*, GraphScope*> producer_of(std::string_view name);
  std::int64_t opset_of(const NodeProto& node) const;
  /// If it throws, the node's outputs postpone their readers.
  void import_node(const NodeProto& node);
  std::vector<Value> import_subgraph(const GraphProto& graph, const std::vector<Value>& arguments);

  /// What an attribute stands for, which in a function may be one of the call's, or nothing.
  const AttributeProto* resolve(const AttributeProto& attribute) const;

  /// Records the model's inputs that decide the value or the shape of `name`, and postpones `node`.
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
  std::vector<Value> expand(const FunctionProto& function, const NodeProto& call);
  std::vector<Value> import_body(const GraphProto& graph);
  void note_unranked_outputs(const NodeProto& branch);
  /// Postpones a node that has failed on an unranked input, if the branch can be fixed.
  void settle_ranks_for(const NodeProto& node);
  std::vector<StructuralInput> inputs_deciding(const NodeProto& node, std::string_view name,
                                               StructuralInput::Fact fact);
  std::vector<StructuralInput> trace(std::string_view name, StructuralInput::Fact fact, const std::string& reason,
                                     bool through_sizes);

  ImportContext& context_;
  GraphScope* parent_;
  const Expansion* expansion_;
  GrowingTable<std::pmr::unordered_map<std::string_view, Entry>> entries_;
};

}  // namespace isomorph
