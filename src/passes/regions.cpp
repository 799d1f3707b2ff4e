#include "passes/regions.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "ir/traverse.h"
#include "ops/check.h"
#include "ops/movement.h"
#include "support/rewrite_log.h"

namespace isomorph {
namespace {

using Terms = std::unordered_set<Term>;

bool is_formula(const Term& value) {
  const auto* call = value.as<Call>();
  return call != nullptr && call->op() != nullptr && call->op()->builtin.empty();
}

template <class O>
bool calls(const Binding& binding) {
  const auto* call = binding.value.as<Call>();
  return call != nullptr && call->op() == op_of<O>();
}

/// The variables that `value` mentions, its own included.
std::vector<Term> variables_in(const Term& value) {
  std::vector<Term> variables;
  post_order_visit(value, [&](const Term& term) {
    if (term.as<Var>() != nullptr) variables.push_back(term);
  });
  return variables;
}

bool any_in(const std::vector<Term>& terms, const Terms& set) {
  return std::ranges::any_of(terms, [&](const Term& term) { return set.contains(term); });
}

/// Keeps one region open. Any other binding goes before it if it can, and otherwise waits for it to close.
class Cutter {
 public:
  explicit Cutter(std::vector<Stage> stages = {}) : stages_(std::move(stages)) {}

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
    if (waiting_decides_sizes_ || any_in(binding.value.as<Call>()->args, waiting_variables_)) close();
    open_.bindings.push_back(binding);
    open_variables_.insert(binding.var);
  }

  void add_other(const Binding& binding) {
    const bool is_check = calls<Check>(binding);
    const bool goes_first =
        is_check ? !waiting_decides_sizes_ : waiting_.empty() && !any_in(variables_in(binding.value), open_variables_);
    (goes_first ? stages_ : waiting_).push_back({binding});
    if (goes_first) return;
    waiting_variables_.insert(binding.var);
    waiting_decides_sizes_ |= binding.checked;
  }

  void close() {
    if (!open_.bindings.empty()) stages_.push_back({.region = std::move(open_)});
    std::ranges::move(waiting_, std::back_inserter(stages_));
    *this = Cutter(std::move(stages_));
  }

  std::vector<Stage> stages_;
  Region open_;
  Terms open_variables_;
  std::vector<Stage> waiting_;
  Terms waiting_variables_;
  bool waiting_decides_sizes_ = false;
};

/// Walks the stages backward, finding what each region must give and where each variable dies.
class Liveness {
 public:
  Liveness(const std::vector<Stage>& stages, const std::vector<Term>& parameters, const Term& result)
      : own_(parameters.begin(), parameters.end()), live_{result} {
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
    Terms inner;
    for (const Binding& binding : region.bindings) inner.insert(binding.var);
    // A reshape that only passes a tensor from outside to outside needs no copy.
    for (const Binding& binding : region.bindings | std::views::reverse) {
      if (live_.contains(binding.var) && calls<Reshape>(binding) && !any_in(arguments(binding), inner) &&
          may_rewrite<"reshape-without-copy">(binding.value.as<Call>()->origin)) {
        prepend(binding);
        live_.erase(binding.var);
      }
    }

    Stage stage;
    Terms needed;
    std::vector<Term> inputs;
    for (const Binding& binding : region.bindings | std::views::reverse) {
      const bool is_result = live_.contains(binding.var);
      if (!is_result && !needed.contains(binding.var)) continue;
      if (is_result) stage.region.results.push_back(binding.var);
      stage.region.bindings.push_back(binding);
      for (const Term& argument : arguments(binding)) {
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
  static const std::vector<Term>& arguments(const Binding& binding) { return binding.value.as<Call>()->args; }

  void prepend(Stage stage, const std::vector<Term>& variables) {
    for (const Term& variable : variables) {
      if (own_.contains(variable) && live_.insert(variable).second) stage.last_uses.push_back(variable);
    }
    reversed_.push_back(std::move(stage));
  }

  Terms own_;
  Terms live_;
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
