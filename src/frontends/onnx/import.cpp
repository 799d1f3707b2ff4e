#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <unordered_set>

#include "eval/fold.h"
#include "frontends/onnx/front_end.h"
#include "frontends/onnx/graph.h"
#include "frontends/onnx/node.h"
#include "frontends/onnx/ports.h"
#include "frontends/onnx/survey.h"
#include "ops/primitives/check.h"
#include "support/bad_option.h"

namespace isomorph {

namespace {

/// Runs one step of the import. What stops it is noted, so that the rest can still be looked at.
template <class Step>
void attempt(std::string_view where, std::vector<Blocker>& blockers, const Step& step) {
  try {
    step();
  } catch (const Postponed&) {  // NOLINT(bugprone-empty-catch): its cause is on record.
  } catch (const Error& error) {
    if (error.diagnostic().code == ErrorCode::interrupted) throw;
    const Diagnostic problem = error.at(where).diagnostic();
    const Diagnostic* last = blockers.empty() ? nullptr : &blockers.back().problem;
    if (last == nullptr || last->cause != problem.cause || last->where != problem.where) blockers.push_back({problem});
  }
}

std::vector<std::string_view> wanted_outputs(const GraphProto& graph, const ImportFacts& options) {
  if (options.outputs.empty()) return output_names(graph);
  std::unordered_set<std::string_view> names;
  for (const ValueInfoProto& input : graph.inputs) names.insert(input.name);
  for (const TensorProto& initializer : graph.initializers) names.insert(initializer.name);
  for (const NodeProto& node : graph.nodes) names.insert(node.outputs.begin(), node.outputs.end());
  for (const std::string& name : options.outputs) {
    if (!name.empty() && names.contains(name)) continue;
    bad_option(fmt::format("outputs names \"{}\", which is no value of the model", name),
               "name an output of the graph or of one of its nodes");
  }
  return {options.outputs.begin(), options.outputs.end()};
}

void expect_sound_file(const ModelProto& model) {
  if (model.opsets.empty()) invalid("the model imports no opset, so the meaning of its operators is unknown");
  std::unordered_set<std::string_view> names;
  for (const NodeProto& node : model.graph.nodes) {
    // ONNX Runtime makes initializers of Constant nodes before it compares names.
    if (!node.name.empty() && node.op_type != "Constant" && !names.insert(node.name).second)
      invalid(fmt::format("two nodes are named \"{}\"", node.name));
  }
}

std::set<std::string> external_locations_of(const ModelProto& model) {
  std::set<std::string> locations;
  for_each_tensor(model, [&](const TensorProto& tensor) {
    if (tensor.is_external) locations.insert(external_location(tensor));
  });
  return locations;
}

/// One entry for each input, with the most that is needed of it.
std::vector<StructuralInput> merged(const std::vector<StructuralInput>& needs) {
  std::vector<StructuralInput> inputs;
  for (const StructuralInput& need : needs) {
    const auto known = std::ranges::find(inputs, need.name, &StructuralInput::name);
    if (known == inputs.end()) {
      inputs.push_back(need);
    } else if (need.fact > known->fact) {
      *known = need;
    }
  }
  return inputs;
}

void import_main_graph(ImportContext& context, ImportedModel& result) {
  const GraphProto& graph = context.model.graph;
  const std::vector<std::string_view> names = wanted_outputs(graph, context.options);
  const AssumptionScope assumptions(!context.options.general);
  BoundedFolder folder;
  Builder builder(std::ref(folder));
  GraphScope scope(context);
  Ports ports(scope, result);

  std::vector<const NodeProto*> nodes;
  std::vector<Value> outputs(names.size());
  attempt({}, result.blockers, [&] {
    expect_sound_file(context.model);
    nodes = nodes_needed_for(graph, names);
    std::ranges::move(survey_nodes(context, nodes), std::back_inserter(result.blockers));
    scope.plan(nodes, names);
    for (const NodeProto* node : nodes) {
      const std::size_t known = result.blockers.size();
      attempt(describe(*node), result.blockers, [&] {
        scope.import_node(*node);
        for (const std::string_view name : node->outputs)
          ports.expect_declared_dtype(name, scope.stretches().sample(name));
      });
      if (result.blockers.size() == known) continue;
      Blocker& blocker = result.blockers.back();
      blocker.op = operator_in(blocker.problem.where);
      if (blocker.problem.code == ErrorCode::limit) return;
    }
    scope.stretches().end_all();
    for (std::size_t i = 0; i < names.size(); ++i) {
      attempt(fmt::format("output \"{}\"", names[i]), result.blockers, [&] {
        if (names[i].empty()) invalid("it has no name");
        outputs[i] = scope.value(names[i]);
      });
    }
  });
  for (std::size_t i = 0; i < names.size(); ++i) ports.add_output(names[i], outputs[i]);

  result.structural_inputs = merged(context.structural_inputs);
  const bool is_complete = std::ranges::all_of(outputs, &Value::operator bool);
  if (!result.blockers.empty() || !result.structural_inputs.empty()) return;
  ensure(is_complete, "an output of the model was postponed for no reason");
  result.module = Module{.functions = {{"main", ports.function(builder.finish(builder.tuple(outputs)))}}};
}

}  // namespace

ImportedModel import_onnx(const SourceContent& source, const ImportFacts& facts) {
  const ModelProto model = read_model(source);
  ImportedModel result;
  for (const auto& [key, value] : model.metadata) result.metadata.emplace(key, value);
  for (Diagnostic& doubt : survey_versions(model)) {
    if (facts.newer_opsets) {
      result.warnings.push_back(doubt.cause + ", which it is read as");
    } else {
      result.blockers.push_back({std::move(doubt)});
    }
  }
  attempt({}, result.blockers, [&] {
    for (const std::string& location : external_locations_of(model)) external_file(source, location);
  });
  ImportContext context(source, model, facts);
  import_main_graph(context, result);
  const auto is_mismatch = [](const Blocker& blocker) { return blocker.problem.code == ErrorCode::shape_mismatch; };
  if (facts.general || !std::ranges::all_of(result.blockers, is_mismatch) || result.blockers.empty()) return result;

  // Sizes may fail to fit only because of what was assumed of them.
  ImportFacts general = facts;
  general.general = true;
  return import_onnx(source, general);
}

std::set<std::string> external_locations_in(const std::string& skeleton) {
  // That is the key under which a tensor names its file. Most models are spared the parse.
  if (skeleton.find("location") == std::string::npos) return {};
  try {
    return external_locations_of(read_model({.bytes = std::as_bytes(std::span(skeleton))}));
  } catch (const Error& error) {
    if (error.diagnostic().code == ErrorCode::interrupted) throw;
    return {};
  }
}

}  // namespace isomorph
