#include "schedule/regions.h"

#include <algorithm>
#include <memory>
#include <ranges>

#include "ir/rewrite_log.h"
#include "ir/term_table.h"
#include "ir/traverse.h"
#include "ops/primitives/check.h"
#include "ops/primitives/movement.h"

namespace isomorph {
namespace {

bool is_formula(const Term& value) {
  const auto* call = value.as<Call>();
  return call != nullptr && call->op() != nullptr && call->op()->builtin.empty();
}

/// The variables that `value` mentions, its own included.
std::vector<Term> variables_in(const Term& value) {
  std::vector<Term> variables;
  post_order_visit(value, [&](const Term& term) {
    if (term.as<Var>() != nullptr) variables.push_back(term);
  });
  return variables;
}

bool any_in(const std::vector<Term>& terms, const TermSet& set) {
  return std::ranges::any_of(terms, [&](const Term& term) { return set.contains(term); });
}

/// Keeps one region open. Any other binding goes before it if it can, and otherwise waits for it to close.
class Cutter {
 public:
  void add(const Binding& binding) {
    if (!is_formula(binding.value)) return add_other(binding);
    if (!binding.checked) return add_formula(binding);
    const Call& call = *binding.value.as<Call>();
    std::vector<Type> types;
    for (const Term& argument : call.args) types.push_back(Value(argument).type());
    const Term unchecked = Var{.type = call.op()->infer(call.attrs, types)};
    add_formula({unchecked, binding.value});
    add_other({binding.var, unchecked, binding.symbols, true});
  }

  std::vector<Stage> finish() {
    close();
    return std::move(stages_);
  }

 private:
  void add_formula(const Binding& binding) {
    if (open_->waiting_decides_sizes || any_in(binding.value.as<Call>()->args, open_->waiting_variables)) close();
    open_->region.bindings.push_back(binding);
    open_->variables.insert(binding.var);
  }

  void add_other(const Binding& binding) {
    const bool is_check = match<Check>(binding.value.as<Call>()).has_value();
    const bool goes_first = is_check ? !open_->waiting_decides_sizes
                                     : open_->waiting.empty() && !any_in(variables_in(binding.value), open_->variables);
    (goes_first ? stages_ : open_->waiting).push_back({binding});
    if (goes_first) return;
    open_->waiting_variables.insert(binding.var);
    open_->waiting_decides_sizes |= binding.checked;
  }

  void close() {
    if (!open_->region.bindings.empty()) stages_.push_back({.region = std::move(open_->region)});
    std::ranges::move(open_->waiting, std::back_inserter(stages_));
    open_ = std::make_unique<Open>();
  }

  struct Open {
    Region region;
    TermSet variables;
    std::vector<Stage> waiting;
    TermSet waiting_variables;
    bool waiting_decides_sizes = false;
  };

  std::vector<Stage> stages_;
  std::unique_ptr<Open> open_ = std::make_unique<Open>();
};

/// Walks the stages backward, finding what each region must give and where each variable dies.
class Liveness {
 public:
  Liveness(const std::vector<Stage>& stages, const std::vector<Term>& parameters, const Term& result) {
    own_.insert(parameters.begin(), parameters.end());
    live_.insert(result);
    for (const Stage& stage : stages) {
      own_.insert(stage.binding.var);
      for (const Binding& binding : stage.region.bindings) own_.insert(binding.var);
    }
  }

  void prepend(const Binding& binding) {
    std::vector<Term> variables = variables_in(binding.value);
    variables.push_back(binding.var);
    prepend({binding}, variables);
  }

  void prepend(const Region& region) {
    TermSet inner;
    for (const Binding& binding : region.bindings) inner.insert(binding.var);
    // A reshape that only passes a tensor from outside to outside needs no copy.
    for (const Binding& binding : region.bindings | std::views::reverse) {
      const Call& call = *binding.value.as<Call>();
      if (live_.contains(binding.var) && call.op() == op_of<Reshape>() && !any_in(call.args, inner) &&
          may_rewrite<"reshape-without-copy">(call.origin)) {
        prepend(binding);
        live_.erase(binding.var);
      }
    }

    Stage stage;
    TermSet needed;
    std::vector<Term> inputs;
    for (const Binding& binding : region.bindings | std::views::reverse) {
      const bool is_result = live_.contains(binding.var);
      if (!is_result && !needed.contains(binding.var)) continue;
      if (is_result) stage.region.results.push_back(binding.var);
      stage.region.bindings.push_back(binding);
      for (const Term& argument : binding.value.as<Call>()->args) {
        if (needed.insert(argument).second && !inner.contains(argument)) inputs.push_back(argument);
      }
    }
    std::ranges::reverse(stage.region.results);
    std::ranges::reverse(stage.region.bindings);
    if (!stage.region.results.empty()) prepend(std::move(stage), inputs);
  }

  std::vector<Stage> finish() {
    std::ranges::reverse(reversed_);
    return std::move(reversed_);
  }

 private:
  void prepend(Stage stage, const std::vector<Term>& variables) {
    for (const Term& variable : variables) {
      if (own_.contains(variable) && live_.insert(variable).second) stage.last_uses.push_back(variable);
    }
    reversed_.push_back(std::move(stage));
  }

  TermSet own_;
  TermSet live_;
  std::vector<Stage> reversed_;
};

}  // namespace

std::vector<Stage> cut_into_stages(const Let& block, const std::vector<Term>& parameters) {
  Cutter cutter;
  for (const Binding& binding : block.bindings) cutter.add(binding);
  const std::vector<Stage> stages = cutter.finish();

  Liveness liveness(stages, parameters, block.body);
  for (const Stage& stage : stages | std::views::reverse) {
    if (stage.binding.var) {
      liveness.prepend(stage.binding);
    } else {
      liveness.prepend(stage.region);
    }
  }
  return liveness.finish();
}

}  // namespace isomorph
