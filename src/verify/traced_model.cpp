#include "verify/traced_model.h"

#include <set>

#include "import/front_end.h"

namespace isomorph {
namespace {

std::vector<std::string> output_names(const Trial& trial) {
  std::vector<std::string> names;
  for (const ValueInfo& output : signature_of(trial.source, trial.options).outputs) names.push_back(output.name);
  return names;
}

}  // namespace

TracedModel::TracedModel(Trial given) : trial(std::move(given)), outputs(output_names(trial)), exposed(trial) {
  ImportFacts facts = facts_of(trial.options);
  facts.outputs = outputs;
  outline = outline_of(trial.source, facts);
  const std::vector<Outline::Node>& nodes = outline.nodes;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string& name : nodes[i].writes) producers[name] = i;
    for (const std::string& name : nodes[i].reads) readers[name].push_back(i);
  }
  std::set<std::string> names(outputs.begin(), outputs.end());
  for (const auto& [name, producer] : producers) {
    if (!nodes[producer].is_internal && readers.contains(name)) names.insert(name);
  }
  for (const auto& [name, tensor] : trial.options.constants) {
    if (readers.contains(name)) names.insert(name);
  }
  exposed.options.outputs.assign(names.begin(), names.end());
  values = reference_outputs(exposed);

  const Signature signature = signature_of(exposed.source, exposed.options);
  for (const auto* ports : {&signature.inputs, &signature.overridable, &signature.outputs}) {
    for (const ValueInfo& port : *ports) infos.emplace(port.name, port);
  }
}

}  // namespace isomorph
