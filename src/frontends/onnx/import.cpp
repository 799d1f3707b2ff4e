#include "frontends/onnx/import.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <unordered_set>

#include "eval/fold.h"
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
void attempt(std::string_view where, std::vector<Diagnostic>& blockers, const Step& step) {
  try {
    step();
  } catch (const Postponed&) {  // NOLINT(bugprone-empty-catch): its cause is on record.
  } catch (const Error& error) {
    if (error.diagnostic().code == ErrorCode::interrupted) throw;
    const Diagnostic blocker = error.at(where).diagnostic();
    const auto is_repeat = [&](const Diagnostic& other) {
      return other.cause == blocker.cause && other.where == blocker.where;
    };
    if (blockers.empty() || !is_repeat(blockers.back())) blockers.push_back(blocker);
  }
}

std::vector<std::string_view> wanted_outputs(const GraphProto& graph, const ImportOptions& options) {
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
    if (!node.name.empty() && !names.insert(node.name).second)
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
    nodes = schedule(graph, names);
    for (Diagnostic& blocker : survey_nodes(context, nodes)) result.blockers.push_back(std::move(blocker));
    for (const NodeProto* node : nodes) {
      attempt(describe(*node), result.blockers, [&] {
        scope.import_node(*node);
        for (const std::string_view name : node->outputs) ports.expect_declared_dtype(name, scope.value(name));
      });
      if (!result.blockers.empty() && result.blockers.back().code == ErrorCode::limit) return;
    }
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

std::string placed(const std::string& where, const OnnxSource& source) {
  if (where.empty() || where == source.path) return source.path;
  return source.path.empty() ? where : fmt::format("{} in {}", where, source.path);
}

ModelProto read_placed_model(const OnnxSource& source) {
  try {
    return read_model(source);
  } catch (const Error& error) {
    throw error.at(source.path);
  }
}

}  // namespace

ImportedModel inspect_onnx(const OnnxSource& source, const ImportOptions& options) {
  const ModelProto model = read_placed_model(source);
  ImportedModel result;
  describe_file(model, result);
  for (Diagnostic& doubt : survey_versions(model)) {
    if (options.newer_opsets) {
      result.warnings.push_back(doubt.cause + ", which it is read as");
    } else {
      result.blockers.push_back(std::move(doubt));
    }
  }
  attempt({}, result.blockers, [&] {
    for (const std::string& location : external_locations_of(model)) external_file(source, location);
  });
  ImportContext context(source, model, options);
  import_main_graph(context, result);
  const auto is_mismatch = [](const Diagnostic& blocker) { return blocker.code == ErrorCode::shape_mismatch; };
  if (options.general || !std::ranges::all_of(result.blockers, is_mismatch) || result.blockers.empty()) return result;

  // Sizes may fail to fit only because of what was assumed of them.
  ImportOptions general = options;
  general.general = true;
  return inspect_onnx(source, general);
}

ImportedModel import_onnx(const OnnxSource& source, const ImportOptions& options) {
  ImportedModel result = inspect_onnx(source, options);
  if (result.blockers.empty()) return result;
  Diagnostic all = result.blockers.front();
  if (result.blockers.size() > 1) {
    all.cause = fmt::format("{} things block the import", result.blockers.size());
    all.where.clear();
    for (const Diagnostic& blocker : result.blockers) {
      all.cause += fmt::format("\n    {}{}{}", blocker.where, blocker.where.empty() ? "" : ": ", blocker.cause);
      if (all.remedy.find(blocker.remedy) == std::string::npos) all.remedy += "\n          " + blocker.remedy;
    }
  }
  all.where = placed(all.where, source);
  fail(all);
}

std::set<std::string> external_locations_of(const OnnxSource& source) {
  return external_locations_of(read_model(source));
}

}  // namespace isomorph
