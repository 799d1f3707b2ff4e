#include "frontends/onnx/graph.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "frontends/onnx/node.h"
#include "frontends/onnx/table.h"
#include "ir/term_table.h"

namespace isomorph {

namespace {

using Names = std::vector<std::string_view>;
using Producers = GrowingTable<std::pmr::unordered_map<std::string_view, std::size_t>>;

std::unordered_set<std::string_view> names_given_to(const GraphProto& graph) {
  std::unordered_set<std::string_view> names;
  for (const ValueInfoProto& input : graph.inputs) names.insert(input.name);
  for (const TensorProto& initializer : graph.initializers) names.insert(initializer.name);
  return names;
}

void append_captures(const GraphProto& graph, Names& names) {
  auto local = names_given_to(graph);
  for (const NodeProto& node : graph.nodes) local.insert(node.outputs.begin(), node.outputs.end());
  const auto capture = [&](const Names& read) {
    for (const std::string_view name : read) {
      if (local.insert(name).second) names.push_back(name);
    }
  };
  for (const NodeProto& node : graph.nodes) capture(names_read_by(node));
  capture(output_names(graph));
}

bool is_constant(const NodeProto& node) { return node.domain.empty() && node.op_type == "Constant"; }

/// To ONNX Runtime a Constant node is one more initializer, and of those with one name the last counts.
void find_producers(const GraphProto& graph, Producers& producers) {
  const auto given = names_given_to(graph);
  for (std::size_t position = 0; position < graph.nodes.size(); ++position) {
    const NodeProto& node = graph.nodes[position];
    for (const std::string_view name : node.outputs) {
      if (name.empty()) continue;
      const auto [entry, is_new] = producers.emplace(name, position);
      const bool is_allowed =
          is_constant(node) ? is_constant(graph.nodes[entry->second]) : is_new && !given.contains(name);
      if (!is_allowed)
        invalid(fmt::format("the value \"{}\" is defined twice, the second time by {}", name, describe(node)));
      entry->second = position;
      // An input that is fed goes before it.
      if (given.contains(name) && std::ranges::count(graph.inputs, name, &ValueInfoProto::name) > 0)
        producers.erase(entry);
    }
  }
}

/// The positions of the nodes that `roots` depend on, and their own, each after those that it reads.
std::vector<std::size_t> post_order(const GraphProto& graph, const Producers& producers,
                                    const std::vector<std::size_t>& roots) {
  enum class Mark : std::uint8_t { unseen, open, done };
  std::vector<Mark> marks(graph.nodes.size(), Mark::unseen);
  std::vector<std::size_t> order;
  std::vector<std::size_t> stack(roots.rbegin(), roots.rend());
  while (!stack.empty()) {
    const std::size_t position = stack.back();
    if (marks[position] != Mark::unseen) {
      if (std::exchange(marks[position], Mark::done) == Mark::open) order.push_back(position);
      stack.pop_back();
      continue;
    }
    marks[position] = Mark::open;
    for (const std::string_view name : names_read_by(graph.nodes[position])) {
      const auto producer = producers.find(name);
      if (producer == producers.end() || marks[producer->second] == Mark::done) continue;
      if (marks[producer->second] == Mark::open) {
        invalid(fmt::format("the graph has a cycle through {}", describe(graph.nodes[position])));
      }
      stack.push_back(producer->second);
    }
  }
  return order;
}

}  // namespace

std::string describe(const NodeProto& node) {
  return fmt::format("{} \"{}\"", full_name(node),
                     node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name);
}

std::string operator_in(std::string_view description) {
  return std::string(description.ends_with('"') ? description.substr(0, description.find(" \"")) : "");
}

Names names_read_by(const NodeProto& node) {
  Names names = node.inputs;
  for (const AttributeProto& attribute : node.attributes) {
    for (const GraphProto& graph : attribute.graphs) append_captures(graph, names);
  }
  std::erase(names, "");
  return names;
}

std::vector<const NodeProto*> nodes_needed_for(const GraphProto& graph, const Names& results) {
  Producers producers;
  find_producers(graph, producers);
  std::vector<std::size_t> roots;
  for (const std::string_view name : results) {
    if (const auto producer = producers.find(name); producer != producers.end()) roots.push_back(producer->second);
  }
  std::vector<std::size_t> needed = post_order(graph, producers, roots);
  std::ranges::sort(needed);
  std::vector<const NodeProto*> nodes;
  for (const std::size_t position : post_order(graph, producers, needed)) nodes.push_back(&graph.nodes[position]);
  return nodes;
}

Names output_names(const GraphProto& graph) {
  Names names;
  for (const ValueInfoProto& output : graph.outputs) names.push_back(output.name);
  return names;
}

}  // namespace isomorph
