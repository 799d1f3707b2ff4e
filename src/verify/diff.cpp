#include "verify/diff.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "ir/rewrite_log.h"

namespace isomorph {
namespace {

using Positions = std::vector<std::size_t>;

/// A firing such that the results agree if it and all later ones are refused, and differ if only the later ones are.
std::optional<Firing> bisect(const Trial& trial, const NamedValues& reference) {
  const auto agrees = [&](const Trial& logged) { return !any_differs(compare_outcomes(logged, reference)); };
  const Trial whole = with_new_log(trial);
  if (agrees(whole) || !agrees(with_new_log(trial, 0))) return std::nullopt;
  const std::vector<Firing> firings = whole.options.rewrites->firings();
  std::size_t good = 0;
  for (std::size_t bad = firings.size(); bad - good > 1;) {
    const std::size_t middle = good + ((bad - good) / 2);
    (agrees(with_new_log(trial, middle)) ? good : bad) = middle;
  }
  return firings.at(good);
}

/// The earliest of the values that fail and lead to an output that fails. `all_nan` chooses between the two ways to.
std::optional<Comparison> first_failing_value(const TracedModel& model, const std::vector<Comparison>& values,
                                              bool all_nan) {
  std::map<std::string, Comparison> differing;
  for (const Comparison& value : values) {
    if (!value.agrees() && value.is_all_nan() == all_nan) differing[value.name] = value;
  }
  std::set<std::string> matters;
  for (const std::string& output : model.outputs) {
    if (differing.contains(output)) matters.insert(output);
  }
  std::optional<Comparison> first;
  for (const Outline::Node& node : std::views::reverse(model.outline.nodes)) {
    for (const std::string& name : node.writes) {
      if (!matters.contains(name)) continue;
      matters.insert(node.reads.begin(), node.reads.end());
      if (differing.contains(name)) first = differing[name];
    }
  }
  return first;
}

/// The node of that description, or the one that holds it; failing that, those that give the outputs that differ.
Positions suspects_for(const Diff& found, const TracedModel& model) {
  if (found.value) return {model.producers.at(found.value->name)};
  const std::vector<Outline::Node>& nodes = model.outline.nodes;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (nodes[i].description == found.node || std::ranges::count(nodes[i].inner, found.node) > 0) return {i};
  }
  Positions suspects;
  for (const Comparison& output : found.outputs) {
    if (!output.agrees() && model.producers.contains(output.name)) suspects.push_back(model.producers.at(output.name));
  }
  return suspects;
}

}  // namespace

Diff diff(const Trial& trial) {
  const TracedModel model(trial);
  Diff found{.outputs = compare_outcomes(with_new_log(trial), model.values)};
  if (all_agree(found.outputs)) return found;

  std::optional<Firing> culprit;
  const std::vector<Comparison> values = compare_outcomes(with_new_log(model.exposed), model.values, &found.fails);
  if (!found.fails) found.value = first_failing_value(model, values, !any_differs(found.outputs));
  if (found.value) {
    found.node = model.outline.nodes[model.producers.at(found.value->name)].description;
  } else if (culprit = bisect(trial, model.values); culprit) {
    found.node = culprit->node;
  }
  // NaN that the interpreter gives too is no fault of the compiler.
  if (!any_differs(found.outputs)) return found;
  found.reproducer = find_reproducer(model, suspects_for(found, model));
  if (found.value && found.reproducer) {
    culprit = bisect(found.reproducer->trial, reference_outputs(found.reproducer->trial));
  } else if (found.value) {
    culprit = bisect(trial, model.values);
  }
  if (culprit) found.rewrite = culprit->rewrite;
  return found;
}

std::string to_string(const Diff& diff) {
  std::vector<std::string> lines;
  for (const Comparison& output : diff.outputs) lines.push_back(to_string(output));
  if (!any_differs(diff.outputs)) {
    if (diff.value) lines.push_back(fmt::format("the first value that is all NaN comes from {}", diff.node));
    return fmt::format("{}", fmt::join(lines, "\n"));
  }
  if (diff.value) {
    lines.push_back(fmt::format("the results first part at {}\n  {}", diff.node, to_string(*diff.value)));
  } else if (diff.fails) {
    lines.emplace_back("the values between the nodes cannot be compared, as an error stops their run");
  } else {
    lines.emplace_back("exposing the values between the nodes hides the difference");
  }
  if (!diff.rewrite.empty()) {
    const bool names_node = !diff.value && !diff.node.empty();
    lines.push_back(fmt::format("it comes with the rewrite {}{}", diff.rewrite, names_node ? " at " + diff.node : ""));
  } else {
    lines.emplace_back("it does not come with any optional rewrite");
  }
  return fmt::format("{}", fmt::join(lines, "\n"));
}

}  // namespace isomorph
