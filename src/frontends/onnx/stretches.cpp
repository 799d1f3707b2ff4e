#include "frontends/onnx/stretches.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <map>
#include <unordered_set>

#include "frontends/onnx/graph.h"
#include "frontends/onnx/scope.h"
#include "frontends/onnx/table.h"
#include "ops/axes.h"
#include "ops/fork.h"
#include "ops/primitives/elementwise.h"

namespace isomorph {
namespace {

using Names = std::vector<std::string_view>;

/// Stretches inside stretches multiply the copies of each node. Past this many, the outer one ends, which merges them.
constexpr std::size_t most_copies = 4;
/// A node with operands of more independent outcomes than this takes them two at a time, if it can.
constexpr std::size_t most_choices = 3;

bool is_one_of(const NodeProto& node, std::initializer_list<std::string_view> op_types) {
  return node.domain.empty() && std::ranges::count(op_types, node.op_type) > 0;
}

bool has_pairwise_form(const NodeProto& node) {
  return is_one_of(node, {"Concat", "Max", "Mean", "Min", "SequenceConstruct", "Sum"}) && node.outputs.size() == 1;
}

/// Imports a chain of nodes like `node`, which each take one more of the `operands`.
Value import_chain(GraphScope& scope, const NodeProto& node, const std::vector<Value>& operands) {
  NodeProto link = node;
  if (link.name.empty()) link.name = node.outputs[0];
  link.inputs.clear();
  std::deque<std::string> names;
  GraphProto chain;
  for (const std::string_view operand : node.inputs) {
    chain.inputs.push_back({operand});
    link.inputs.push_back(operand);
    link.outputs = {names.emplace_back(fmt::format("{}\n{}", node.outputs[0], names.size()))};
    chain.nodes.push_back(link);
    link.inputs = link.outputs;
    if (link.op_type == "SequenceConstruct") link.op_type = "SequenceInsert";
  }
  chain.outputs.push_back({names.back()});
  return scope.import_subgraph(chain, operands).front();
}

Value import_in_pairs(GraphScope& scope, const NodeProto& node) {
  std::vector<Value> operands;
  for (const std::string_view name : node.inputs) operands.push_back(scope.value(name));
  if (!std::ranges::all_of(operands, &Value::operator bool)) invalid("an input is left out");
  if (!is_one_of(node, {"Mean", "Sum"})) return import_chain(scope, node, operands);

  // Partial sums must not be rounded to a narrow type.
  const DType dtype = Value(Var{.type = possible_types(operands.front()).front()}).dtype();
  const auto widen = [&](const Value& term) {
    expect_same_dtype({dtype, {}}, term.tensor_type());
    return widened(term);
  };
  if (accumulator_of(dtype) != dtype) {
    for (Value& operand : operands) operand = for_outcomes(operand, widen);
  }
  NodeProto sum = node;
  sum.op_type = "Sum";
  const auto count = static_cast<double>(operands.size());
  return for_outcomes(import_chain(scope, sum, operands),
                      [&](const Value& total) { return cast(dtype, node.op_type == "Mean" ? total / count : total); });
}

}  // namespace

Agenda::Agenda(std::vector<const NodeProto*> nodes, Names results)
    : nodes_(std::move(nodes)), results_(std::move(results)) {}

Agenda::Use Agenda::use_of(std::string_view name) {
  if (uses_.empty()) {
    for (std::size_t count = 0; const NodeProto* node : nodes_) {
      ++count;
      for (const std::string_view read : names_read_by(*node)) uses_[read].last_reader = count;
    }
    for (const std::string_view result : results_) uses_[result].is_result = true;
  }
  return uses_[name];
}

bool Agenda::is_needed(std::string_view name, bool current_is_done) {
  const Use use = use_of(name);
  return use.is_result || use.last_reader >= started_ + (current_is_done ? 1 : 0);
}

struct Stretches::Stretch {
  explicit Stretch(const Outcomes& outcomes) : fork(outcomes.tag, outcomes.keys()) {}

  std::size_t copies() const {
    std::size_t total = 0;
    for (const auto& [key, arm] : arms) {
      std::size_t most = 1;
      for (const Stretch& inner : arm->stretches().open_) most = std::max(most, inner.copies());
      total += most;
    }
    return total;
  }

  bool agrees_on(std::string_view name) const {
    std::vector<Value> values;
    for (const auto& [key, arm] : arms) values.push_back(arm->peek(name));
    return Fork::agree(values);
  }

  Fork fork;
  std::map<Fork::Key, std::unique_ptr<GraphScope>> arms;
  Names names;                                     ///< That its nodes define.
  std::unordered_set<std::string_view> differing;  ///< Those that keep it open.
};

Stretches::Stretches(GraphScope& scope, std::shared_ptr<Agenda> agenda) : scope_(scope), agenda_(std::move(agenda)) {}

Stretches::~Stretches() = default;

void Stretches::place(const NodeProto& node) {
  if (scope_.context().outcomes.entries.empty()) return scope_.import_here(node);
  for (const std::string_view name : node.inputs) settle(name);
  const Names read = names_read_by(node);
  const bool in_pairs = has_pairwise_form(node) && has_many_choices(node);
  std::vector<Stretch*> holders = holders_of(read);
  for (; holders.size() > (in_pairs ? 0 : 1); holders.pop_back()) end(*holders.back(), false);

  if (in_pairs) return scope_.define(node.outputs[0], import_in_pairs(scope_, node));
  Stretch* stretch = holders.empty() ? stretch_for_inputs(node) : holders.front();
  stretch != nullptr ? extend(*stretch, node, read) : scope_.import_here(node);
}

std::vector<Stretches::Stretch*> Stretches::holders_of(const Names& names) const {
  std::vector<Stretch*> holders;
  for (const std::string_view name : names) {
    const auto found = holders_.find(name);
    if (found != holders_.end() && std::ranges::count(holders, found->second) == 0) holders.push_back(found->second);
  }
  return holders;
}

void Stretches::settle(std::string_view name) {
  const Value value = scope_.peek(name);
  const Value outcome = settled(value);
  if (outcome.term() == value.term()) return;
  scope_.define(name, outcome);
  settled_.push_back(name);
}

bool Stretches::has_many_choices(const NodeProto& node) const {
  std::unordered_set<const ExprNode*> tags;
  for (const Stretch* holder : holders_of(node.inputs)) tags.insert(holder->fork.tag().node());
  for (const std::string_view name : node.inputs) {
    if (const Outcomes* outcomes = outcomes_of(scope_.peek(name))) tags.insert(outcomes->tag.node());
  }
  return tags.size() > most_choices;
}

Stretches::Stretch* Stretches::stretch_for_inputs(const NodeProto& node) {
  // These only hand their operands on, to nodes that will fork if they must.
  const bool is_call = find_importer(node, scope_.opset_of(node)) == nullptr;
  if (is_call || is_one_of(node, {"Identity", "If", "Loop"})) return nullptr;
  for (const std::string_view name : node.inputs) {
    const Outcomes* outcomes = outcomes_of(scope_.peek(name));
    if (outcomes == nullptr) continue;
    const Expr tag = decided(outcomes->tag);
    const auto alike = std::ranges::find_if(open_, [&](const Stretch& one) { return one.fork.tag().same_as(tag); });
    if (alike != open_.end()) return &*alike;
    Stretch& stretch = open_.emplace_back(*outcomes);
    for (const Fork::Key key : stretch.fork.keys()) stretch.arms[key] = scope_.arm(agenda_);
    return &stretch;
  }
  return nullptr;
}

void Stretches::extend(Stretch& stretch, const NodeProto& node, const Names& read) {
  stretch.fork.extend([&](Fork::Key key) {
    GraphScope& arm = *stretch.arms.at(key);
    try {
      arm.place(node);
    } catch (const Error&) {
      arm.stretches().end_all();  // The fork looks for what the arm has assumed.
      throw;
    }
  });
  const std::vector<Fork::Key> left = stretch.fork.keys();
  std::erase_if(stretch.arms, [&](const auto& arm) { return std::ranges::count(left, arm.first) == 0; });

  for (const std::string_view name : read) {
    if (!agenda_->is_read_later(name)) stretch.differing.erase(name);
  }
  for (const std::string_view name : node.outputs) {
    if (name.empty()) continue;
    stretch.names.push_back(name);
    holders_[name] = &stretch;
    if (agenda_->is_read_later(name) && !stretch.agrees_on(name)) stretch.differing.insert(name);
  }
  const std::size_t arms = stretch.arms.size();
  if (arms == 1 || stretch.differing.empty() || stretch.copies() > std::max(arms, most_copies)) end(stretch, true);
}

void Stretches::end(Stretch& stretch, bool current_is_done) {
  Names names = stretch.names;
  std::erase_if(names, [&](std::string_view name) { return !agenda_->is_needed(name, current_is_done); });
  // What the only arm has settled stays so.
  if (stretch.arms.size() == 1) {
    const Names& learnt = stretch.arms.begin()->second->stretches().settled_;
    names.insert(names.end(), learnt.begin(), learnt.end());
    settled_.insert(settled_.end(), learnt.begin(), learnt.end());
  }
  const std::vector<Value> values = stretch.fork.join([&](Fork::Key key) {
    GraphScope& arm = *stretch.arms.at(key);
    arm.stretches().end_all(current_is_done);
    std::vector<Value> results;
    for (const std::string_view name : names) results.push_back(arm.value(name));
    return results;
  });
  for (std::size_t i = 0; i < names.size(); ++i) scope_.define(names[i], values[i]);
  for (const std::string_view name : stretch.names) holders_.erase(name);
  open_.remove_if([&](const Stretch& one) { return &one == &stretch; });
}

void Stretches::end_all(bool current_is_done) {
  while (!open_.empty()) end(open_.front(), current_is_done);
}

Value Stretches::sample(std::string_view name) const {
  const auto holder = holders_.find(name);
  return holder == holders_.end() ? scope_.peek(name) : holder->second->arms.begin()->second->stretches().sample(name);
}

}  // namespace isomorph
