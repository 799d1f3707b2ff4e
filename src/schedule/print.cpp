#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "ir/term_table.h"
#include "ir/text/spelling.h"
#include "ops/positions.h"
#include "ops/primitives/check.h"
#include "schedule/plan.h"
#include "support/comma_list.h"

namespace isomorph {
namespace {

std::string text_of(const Candidate& candidate) {
  return fmt::format("{}, {:.0f} cycles", candidate.generator, std::ceil(candidate.cycles));
}

/// Prints one function.
class PlanPrinter {
 public:
  explicit PlanPrinter(std::string& text) : text_(text) {}

  void block(const PlannedBlock& stages, int depth) {
    for (const auto& [binding, last_uses, schedule, blocks] : stages) {
      if (schedule) region(*schedule, depth);
      if (schedule || match<Check>(binding.value.as<Call>())) continue;
      line(depth, statement(binding));
      for (const PlannedBlock& inner : blocks) {
        line(depth + 1, "block");
        block(inner, depth + 2);
      }
    }
  }

 private:
  void region(const Schedule& schedule, int depth) {
    line(depth, "region");
    auto launch = schedule.launches.begin();
    for (std::size_t root = 0; root < schedule.calls.size(); ++root) {
      if (!schedule.calls[root].is_stored) continue;
      line(depth + 1, stored_value(schedule, root));
      for (const std::size_t i : group_of(schedule.calls, root)) {
        const bool is_view = i != root && schedule.calls[i].call->op()->access == Access::view;
        line(depth + 2, (is_view ? "view " : "") + statement(schedule.region.bindings[i]));
      }
      for (; launch != schedule.launches.end() && launch->root == root; ++launch) {
        const std::string what =
            launch->kernel.method == layout_copy ? "copy" : "kernel " + in_quotes(launch->kernel.method);
        line(depth + 2, fmt::format("{} by {}", what, text_of(launch->kernel.chosen)));
        for (const Candidate& loser : launch->kernel.losers) line(depth + 3, "not by " + text_of(loser));
      }
    }
  }

  std::string stored_value(const Schedule& schedule, std::size_t i) {
    const TensorType& type = schedule.calls[i].type;
    const Destination& place = *schedule.layouts.place_of(i);
    const Index at = counters_over(type.shape);
    const Axes order = order_in(place.buffer[place.offset(at)], at);
    const std::string axes = comma_list(order, [](std::int64_t axis) { return std::to_string(axis); });
    const auto whole = schedule.layouts.whole_of(i);
    const std::string name = name_of(schedule.region.bindings[i].var);  // Names are numbered as they are asked for.
    return fmt::format("{} {}: {}, {}{}", schedule.calls[i].is_result ? "result" : "store", name, to_string(type),
                       std::ranges::is_sorted(order) ? "row-major" : "axes [" + axes + "]",
                       whole ? ", inside " + name_of(schedule.region.bindings[*whole].var) : "");
  }

  std::string statement(const Binding& binding) {
    const std::string start = name_of(binding.var) + " = ";
    const auto* call = binding.value.as<Call>();
    if (call == nullptr || call->op() == nullptr) return start + std::string(binding.value.node()->kind->name);
    return fmt::format("{}{}({}){}", start, call->op()->name,
                       comma_list(call->args, [&](const Term& atom) { return name_of(atom); }),
                       call->origin.empty() ? "" : as_comment(call->origin));
  }

  /// A constant goes by its type.
  std::string name_of(const Term& atom) {
    if (atom.as<Constant>() != nullptr) return to_string(Value(atom).tensor_type());
    std::string& name = names_[atom];
    if (!name.empty()) return spell_name(name);
    name = atom.as<Var>()->name;
    const std::string stem = name.empty() ? "v" : name + "_";
    while (name.empty() || !taken_.insert(name).second) name = stem + std::to_string(numbered_++);
    return spell_name(name);
  }

  void line(int depth, std::string content) {
    // The name of a size may hold control characters.
    std::ranges::replace_if(content, [](unsigned char letter) { return letter < ' '; }, '?');
    text_ += fmt::format("{:{}}{}\n", "", 2 * depth, content);
  }

  std::string& text_;
  TermMap<std::string> names_;
  std::set<std::string> taken_;
  int numbered_ = 0;
};

}  // namespace

std::string to_string(const Plan& plan) {
  std::string text;
  for (const auto& [name, body] : plan.functions) {
    text += fmt::format("def {}\n", spell_name(name));
    PlanPrinter(text).block(body, 1);
  }
  return text;
}

}  // namespace isomorph
