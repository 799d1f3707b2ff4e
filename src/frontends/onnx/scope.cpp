#include "frontends/onnx/scope.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include "frontends/onnx/graph.h"
#include "frontends/onnx/structure.h"
#include "frontends/onnx/table.h"
#include "ops/fork.h"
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

/// Whether the node only gives the elements of a list another form.
bool repackages(const NodeProto& node) {
  constexpr std::array op_types{"Cast", "Concat", "Identity", "Reshape", "Squeeze", "Unsqueeze"};
  return node.domain.empty() && std::ranges::count(op_types, node.op_type) > 0;
}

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

Value GraphScope::peek(std::string_view name) {
  GraphScope* owner = owner_of(name);
  if (owner == nullptr) return {};
  const Entry& entry = owner->entries_[name];
  return entry.argument ? owner->expansion_->caller.peek(*entry.argument) : entry.value;
}

void GraphScope::define(std::string_view name, const Value& value) {
  Entry& entry = entries_[name];
  entry = {.value = value, .producer = entry.producer};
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

void GraphScope::plan(std::vector<const NodeProto*> nodes, std::vector<std::string_view> results) {
  stretches_.emplace(*this, std::make_shared<Agenda>(std::move(nodes), std::move(results)));
}

std::unique_ptr<GraphScope> GraphScope::arm(std::shared_ptr<Agenda> agenda) {
  std::unique_ptr<GraphScope> inner(new GraphScope(context_, {}, this, expansion_));
  inner->stretches_.emplace(*inner, std::move(agenda));
  return inner;
}

void GraphScope::import_node(const NodeProto& node) {
  stretches_->agenda().advance();
  place(node);
}

void GraphScope::place(const NodeProto& node) {
  check_interrupt();
  for (const std::string_view name : node.outputs) entries_[name] = {.producer = &node};
  const OriginScope origin(describe(node));
  try {
    stretches_->place(node);
  } catch (const Error& error) {
    if (error.diagnostic().code == ErrorCode::type_mismatch) ask_for_ranks(node);
    throw error.at(describe(node));
  }
}

void GraphScope::import_here(const NodeProto& node) {
  limits::repeated_nodes.check(++context_.imported_nodes - limits::repeats_per_node * context_.surveyed_nodes);
  auto forked = outputs_for_each_structure(node);
  const std::vector<Value> outputs = forked ? std::move(*forked) : outputs_of(node);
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
}

void GraphScope::ask_for_ranks(const NodeProto& node) {
  const auto has_no_rank = [&](std::string_view name) {
    return peek(name).type().as<ObjectType>() != nullptr && outcomes_of(peek(name)) == nullptr;
  };
  if (!context_.unranked_containers.empty() && std::ranges::any_of(node.inputs, has_no_rank)) {
    context_.postpone_for(context_.unranked_containers);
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

/// Empty unless the model computes an operand that decides the rank of the node's result, and it has few outcomes.
std::optional<std::vector<Value>> GraphScope::outputs_for_each_structure(const NodeProto& node) {
  const auto operand = structural_operand(node);
  if (!operand) return std::nullopt;
  const std::string_view name = node.inputs[operand->position];
  const Value given = value(name);
  if (is_settled(given, operand->fact)) return std::nullopt;
  // A point has few lengths, so even one that is an input needs no further compile.
  const bool is_point = operand->role == StructuralOperand::Role::points;
  if (!is_point && !inputs_behind(node, name, operand->fact).empty()) return std::nullopt;
  return for_structures(*operand, value(node.inputs[0]), given, [&](const Value& fixed) {
    GraphScope inner(context_, {}, this, expansion_);
    inner.define(name, fixed);
    return inner.outputs_of(node);
  });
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
  const std::vector<const NodeProto*> nodes = nodes_needed_for(graph, names);
  plan(nodes, names);
  for (const NodeProto* node : nodes) import_node(*node);
  stretches_->end_all();
  std::vector<Value> outputs;
  for (const std::string_view name : names) outputs.push_back(settled(value(name)));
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
  const std::vector<StructuralInput> needs = inputs_behind(node, name, fact);
  if (!needs.empty()) context_.postpone_for(needs);
  fail({.code = ErrorCode::unsupported,
        .cause = fmt::format("the {} of \"{}\" decides the program's structure, but is known only as it runs",
                             name_of(fact), name),
        .remedy = "fix the inputs that it is computed from, with shapes or constants (--shape, --constant)"});
}

/// The model's inputs that `name` is put together from. None if anything computes it: a model is never compiled again
/// for its data.
std::vector<StructuralInput> GraphScope::inputs_behind(const NodeProto& node, std::string_view name, Fact fact) {
  const std::string reason =
      fmt::format("{} needs the {} of \"{}\" when it is compiled", describe(node), name_of(fact), name);
  std::vector<std::tuple<GraphScope*, std::string_view, Fact>> pending{{this, name, fact}};
  std::set<std::pair<const Entry*, Fact>> seen;
  std::vector<StructuralInput> needs;
  while (!pending.empty()) {
    auto [scope, current, wanted] = pending.back();
    pending.pop_back();
    scope = current.empty() ? nullptr : scope->owner_of(current);
    if (scope == nullptr) continue;
    const Entry& entry = scope->entries_[current];
    if (!seen.emplace(&entry, wanted).second || is_settled(entry.value, wanted)) continue;
    const TensorType* input = entry.is_model_input ? as_tensor(entry.value.type()) : nullptr;
    if (entry.argument) {
      pending.emplace_back(&scope->expansion_->caller, *entry.argument, wanted);
    } else if (entry.producer != nullptr && repackages(*entry.producer)) {
      for (const std::string_view operand : entry.producer->inputs) {
        pending.emplace_back(scope, operand, wanted);
        if (entry.producer->op_type != "Concat") wanted = Fact::value;
      }
    } else if (input != nullptr && input->shape.size() <= 1) {
      needs.push_back({std::string(current), wanted, reason});
    } else if (entry.initializer == nullptr) {
      return {};
    }
  }
  return needs;
}

}  // namespace isomorph
