#include "frontends/onnx/scope.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "frontends/onnx/graph.h"
#include "frontends/onnx/table.h"
#include "ops/primitives/dims.h"
#include "support/interrupt.h"
#include "support/limits.h"

namespace isomorph {

namespace {

using Fact = StructuralInput::Fact;

std::string_view name_of(Fact fact) { return fact == Fact::value ? "value" : "shape"; }

bool is_settled(const Value& value, Fact fact) {
  const TensorType* tensor = as_tensor(value.type());
  return value.constant() != nullptr || (fact == Fact::shape && tensor != nullptr && constant_extents(tensor->shape));
}

bool is_short_list(const Value& value) {
  const TensorType* tensor = as_tensor(value.type());
  return tensor != nullptr && tensor->shape.size() <= 1 && !provably(product(tensor->shape) > Dims::limit);
}

/// Gives the Builder's origin back when a node is done, as nodes nest.
class OriginScope {
 public:
  explicit OriginScope(std::string origin) : previous_(Builder::current().origin()) {
    Builder::current().set_origin(std::move(origin));
  }
  OriginScope(const OriginScope&) = delete;
  OriginScope& operator=(const OriginScope&) = delete;
  ~OriginScope() { Builder::current().set_origin(std::move(previous_)); }

 private:
  std::string previous_;
};

}  // namespace

ImportContext::ImportContext(const SourceContent& source, const ModelProto& model, const ImportFacts& options)
    : model(model), options(options), tensors(source) {
  for (const FunctionProto& function : model.functions) {
    functions_[{function.domain, function.body.name, function.overload}] = &function;
  }
}

const FunctionProto* ImportContext::function_for(const NodeProto& node) const {
  const auto found = functions_.find({node.domain, node.op_type, node.overload});
  return found == functions_.end() ? nullptr : found->second;
}

std::int64_t ImportContext::opset_of(std::string_view domain, const FunctionProto* function) const {
  const std::int64_t newest = newest_opset(domain).value_or(1);
  for (const Opsets* opsets : {function != nullptr ? &function->opsets : &model.opsets, &model.opsets}) {
    const auto found =
        std::find_if(opsets->rbegin(), opsets->rend(), [&](const auto& opset) { return opset.first == domain; });
    if (found != opsets->rend()) return std::min(found->second, newest);
  }
  return newest;
}

void ImportContext::postpone_for(const std::vector<StructuralInput>& needs) {
  structural_inputs.insert(structural_inputs.end(), needs.begin(), needs.end());
  throw Postponed{};
}

GraphScope::GraphScope(ImportContext& context) : GraphScope(context, context.model.graph, nullptr, nullptr) {}

GraphScope::GraphScope(ImportContext& context, const GraphProto& graph, GraphScope* parent, const Expansion* expansion)
    : context_(context), parent_(parent), expansion_(expansion) {
  for (const TensorProto& initializer : graph.initializers) entries_[initializer.name] = {.initializer = &initializer};
}

void GraphScope::define_input(std::string_view name, const Value& value) {
  entries_[name] = {.value = value, .is_model_input = true};
}

GraphScope* GraphScope::owner_of(std::string_view name) {
  GraphScope* scope = this;
  while (scope != nullptr && !scope->entries_.contains(name)) scope = scope->parent_;
  return scope;
}

Value GraphScope::value(std::string_view name) {
  if (name.empty()) return {};
  GraphScope* owner = owner_of(name);
  if (owner == nullptr) invalid(fmt::format("nothing defines the value \"{}\"", name));
  Entry& entry = owner->entries_[name];
  if (entry.argument) return owner->expansion_->caller.value(*entry.argument);
  if (!entry.value && entry.initializer != nullptr) entry.value = Value(context_.tensors.read(*entry.initializer));
  if (!entry.value) throw Postponed{};
  return entry.value;
}

std::pair<const NodeProto*, GraphScope*> GraphScope::producer_of(std::string_view name) {
  GraphScope* owner = owner_of(name);
  if (owner == nullptr) return {};
  const Entry& entry = owner->entries_[name];
  return entry.argument ? owner->expansion_->caller.producer_of(*entry.argument) : entry.origin;
}

std::int64_t GraphScope::opset_of(const NodeProto& node) const {
  return context_.opset_of(node.domain, expansion_ != nullptr ? &expansion_->function : nullptr);
}

void GraphScope::import_node(const NodeProto& node) {
  check_interrupt();
  for (const std::string_view name : node.outputs) entries_[name] = {.producer = &node};
  const OriginScope origin(describe(node));
  try {
    limits::repeated_nodes.check(++context_.imported_nodes - limits::repeats_per_node * context_.surveyed_nodes);
    const std::vector<Value> outputs = outputs_of(node);
    for (std::size_t position = 0; position < node.outputs.size(); ++position) {
      if (node.outputs[position].empty()) continue;
      if (position >= outputs.size() || !outputs[position])
        invalid(fmt::format("the operator has no output {}", position));
      const bool passes_on = (node.op_type == "Identity" || node.op_type.starts_with("Cast")) && !node.inputs.empty() &&
                             value(node.inputs[0]).term() == outputs[position].term();
      entries_[node.outputs[position]] = {.value = outputs[position],
                                          .producer = &node,
                                          .origin = passes_on ? producer_of(node.inputs[0]) : std::pair(&node, this)};
    }
    if (node.domain.empty() && node.op_type == "If") note_unranked_outputs(node);
  } catch (const Error& error) {
    if (error.diagnostic().code == ErrorCode::type_mismatch) settle_ranks_for(node);
    throw error.at(describe(node));
  }
}

void GraphScope::note_unranked_outputs(const NodeProto& branch) {
  for (const std::string_view name : branch.outputs) {
    const Value output = value(name);
    if (output.type().as<ObjectType>() == nullptr || context_.unranked.contains(output.term())) continue;
    context_.unranked[output.term()] = inputs_deciding(branch, branch.inputs[0], Fact::value);
  }
}

void GraphScope::settle_ranks_for(const NodeProto& node) {
  for (const std::string_view name : node.inputs) {
    if (value(name).type().as<ObjectType>() == nullptr) continue;
    const auto found = context_.unranked.find(value(name).term());
    if (found == context_.unranked.end()) {
      if (context_.unranked_sequences.empty()) continue;
      context_.postpone_for(context_.unranked_sequences);
    }
    if (found->second.empty()) {
      unsupported(fmt::format("the rank of \"{}\" depends on the branch that an If takes as it runs", name));
    }
    context_.postpone_for(found->second);
  }
}

std::vector<Value> GraphScope::outputs_of(const NodeProto& node) {
  const std::int64_t opset = opset_of(node);
  if (const OnnxTable::Importer* importer = find_importer(node, opset)) {
    const OnnxNode view(node, opset, *this);
    Outputs outputs = (*importer)(view);
    view.expect_all_read();
    return std::move(outputs.values);
  }
  const FunctionProto* function = context_.function_for(node);
  // The survey has reported the operator.
  if (function == nullptr) throw Postponed{};
  return expand(*function, node);
}

std::vector<Value> GraphScope::expand(const FunctionProto& function, const NodeProto& call) {
  const auto& parameters = function.body.inputs;
  if (call.inputs.size() > parameters.size())
    invalid(fmt::format("the function takes only {} inputs", parameters.size()));
  const Expansion expansion{function, call, *this};
  GraphScope inner(context_, function.body, nullptr, &expansion);
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    inner.entries_[parameters[i].name] = {.argument = i < call.inputs.size() ? call.inputs[i] : ""};
  }
  return inner.import_body(function.body);
}

std::vector<Value> GraphScope::import_subgraph(const GraphProto& graph, const std::vector<Value>& arguments) {
  GraphScope inner(context_, graph, this, expansion_);
  // Old files list initializers among the inputs, after the real ones.
  const auto is_initialized = [&](const ValueInfoProto& input) { return inner.entries_.contains(input.name); };
  if (arguments.size() > graph.inputs.size() ||
      !std::all_of(graph.inputs.begin() + std::ssize(arguments), graph.inputs.end(), is_initialized)) {
    invalid(fmt::format("the subgraph \"{}\" has {} inputs, but is given {}", graph.name, graph.inputs.size(),
                        arguments.size()));
  }
  for (std::size_t i = 0; i < arguments.size(); ++i) inner.entries_[graph.inputs[i].name] = {.value = arguments[i]};
  std::vector<Value> outputs = inner.import_body(graph);
  if (!std::ranges::all_of(outputs, &Value::operator bool)) invalid("an output of a subgraph has no value");
  return outputs;
}

std::vector<Value> GraphScope::import_body(const GraphProto& graph) {
  const std::vector<std::string_view> names = output_names(graph);
  for (const NodeProto* node : nodes_needed_for(graph, names)) import_node(*node);
  std::vector<Value> outputs;
  for (const std::string_view name : names) outputs.push_back(value(name));
  return outputs;
}

const AttributeProto* GraphScope::resolve(const AttributeProto& attribute) const {
  if (attribute.reference.empty()) return &attribute;
  if (expansion_ == nullptr)
    invalid(fmt::format("the attribute \"{}\" refers to a function's, outside any function", attribute.name));
  for (const AttributeProto& given : expansion_->call.attributes) {
    if (given.name != attribute.reference) continue;
    if (const AttributeProto* resolved = expansion_->caller.resolve(given)) return resolved;
  }
  const auto& defaults = expansion_->function.defaults;
  const auto fallback = std::ranges::find(defaults, attribute.reference, &AttributeProto::name);
  return fallback == defaults.end() ? nullptr : &*fallback;
}

void GraphScope::specialise(const NodeProto& node, std::string_view name, Fact fact) {
  const std::vector<StructuralInput> needs = inputs_deciding(node, name, fact);
  if (!needs.empty()) context_.postpone_for(needs);
  unsupported(fmt::format("the {} of \"{}\" decides the program's structure, but is known only as it runs",
                          name_of(fact), name));
}

std::vector<StructuralInput> GraphScope::inputs_deciding(const NodeProto& node, std::string_view name, Fact fact) {
  const std::string reason =
      fmt::format("{} needs the {} of \"{}\" when it is compiled", describe(node), name_of(fact), name);
  const std::vector<StructuralInput> needs = trace(name, fact, reason, false);
  return needs.empty() ? trace(name, fact, reason, true) : needs;
}

/// Walks back to the model's inputs that can still be fixed. A shape is taken to follow from
/// the operands' shapes, or with `through_sizes` from the values of short lists too.
std::vector<StructuralInput> GraphScope::trace(std::string_view name, Fact fact, const std::string& reason,
                                               bool through_sizes) {
  std::vector<std::tuple<GraphScope*, std::string_view, Fact>> pending{{this, name, fact}};
  std::set<std::pair<const Entry*, Fact>> seen;
  std::vector<StructuralInput> needs;
  while (!pending.empty()) {
    auto [scope, current, wanted] = pending.back();
    pending.pop_back();
    scope = scope->owner_of(current);
    if (scope == nullptr) continue;
    const Entry& entry = scope->entries_[current];
    if (through_sizes && is_short_list(entry.value)) wanted = Fact::value;
    if (!seen.emplace(&entry, wanted).second || is_settled(entry.value, wanted)) continue;
    if (entry.argument) {
      pending.emplace_back(&scope->expansion_->caller, *entry.argument, wanted);
    } else if (entry.producer != nullptr) {
      const bool reads_shape = entry.producer->op_type == "Shape" || entry.producer->op_type == "Size";
      for (const std::string_view operand : names_read_by(*entry.producer)) {
        pending.emplace_back(scope, operand, reads_shape ? Fact::shape : wanted);
      }
    } else if (entry.is_model_input && as_tensor(entry.value.type()) != nullptr) {
      // Compiling once for each image would be no help.
      const bool is_small = is_short_list(entry.value) || provably(product(entry.value.shape()) <= Dims::limit);
      if (wanted == Fact::value && !is_small) return {};
      needs.push_back({std::string(current), wanted, reason});
    }
  }
  return needs;
}

}  // namespace isomorph
