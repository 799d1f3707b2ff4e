#include "verify/check.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_map>

#include "import/imported_model.h"
#include "ir/functional.h"
#include "ir/rewrite_log.h"
#include "ir/traverse.h"
#include "ops/primitives/quantized.h"
#include "support/bad_option.h"

namespace isomorph {
namespace {

Model load(const ModelSource& source, int threads) {
  try {
    return Model::load(source.read().bytes, threads);
  } catch (const Error& error) {
    throw error.at(source.path());
  }
}

CompileOptions seeded(const Trial& trial) {
  CompileOptions options = trial.options;
  options.seed = options.seed.value_or(0);
  return options;
}

/// For each result of `main`, the coarsest of anything that it depends on.
std::vector<Rounding> roundings_in(const Term& module) {
  const auto& functions = module.as<Module>()->functions;
  if (!functions.contains("main")) return {};
  std::unordered_map<Term, Rounding> known;
  Rounding in_others = Rounding::f64;
  const auto coarsest_in = [&](const Term& value) {
    Rounding rounding = Rounding::f64;
    post_order_visit(value, [&](const Term& term) {
      const auto* var = term.as<Var>();
      const TensorType* type = var != nullptr ? as_tensor(var->type) : nullptr;
      if (type != nullptr) rounding = std::max(rounding, rounding_of(type->dtype));
      if (const auto found = known.find(term); found != known.end()) rounding = std::max(rounding, found->second);
      if (term.as<GlobalVar>() != nullptr) rounding = std::max(rounding, in_others);
      if (match<Quantize>(term.as<Call>())) rounding = Rounding::coarse;
    });
    return rounding;
  };
  for (const auto& [name, function] : functions) {
    if (name != "main") in_others = std::max(in_others, coarsest_in(function));
  }
  const Let& block = *functions.at("main").as<Function>()->body.as<Let>();
  std::vector<Term> results(model_of(module).outputs.size(), block.body);
  for (const Binding& binding : block.bindings) {
    known[binding.var] = coarsest_in(binding.value);
    if (binding.var == block.body && binding.value.as<Tuple>() != nullptr) results = children_of(binding.value);
  }
  std::vector<Rounding> roundings(results.size());
  std::ranges::transform(results, roundings.begin(), coarsest_in);
  return roundings;
}

void expect_just_outputs(const NamedValues& expected, const Trial& trial) {
  const Signature signature = read_signature(trial.source, trial.options);
  std::set<std::string> outputs;
  std::string problems;
  const auto add = [&](const std::string& problem) { problems += (problems.empty() ? "" : "; ") + problem; };
  for (const ValueInfo& output : signature.outputs) {
    if (outputs.insert(output.name).second && !expected.contains(output.name))
      add(fmt::format("nothing is expected of the output \"{}\"", output.name));
  }
  for (const auto& [name, value] : expected) {
    if (!outputs.contains(name) && trial.options.outputs.empty())
      add(fmt::format("the expected \"{}\" is no output", name));
  }
  if (problems.empty()) return;
  fail({.code = ErrorCode::bad_input,
        .cause = problems,
        .remedy = "give one value under the name of each output, or name those to check in outputs (or --value)"});
}

}  // namespace

Trial with_new_log(Trial trial, std::optional<std::size_t> limit) {
  trial.options.rewrites = std::make_shared<RewriteLog>(limit);
  return trial;
}

Signature read_signature(const ModelSource& source, const CompileOptions& options) {
  return source.is_compiled() ? load(source, 1).signature() : signature_of(source, options);
}

NamedValues reference_outputs(const Trial& trial) {
  if (trial.source.is_compiled()) {
    bad_option("a compiled model no longer holds the graph that the interpreter needs",
               "give the model that it came from, or check this one against expected outputs (--expected)");
  }
  if (trial.options.padding == "skip") {
    bad_option("padding is \"skip\", but the interpreter computes every position",
               "leave that option out, or check against expected outputs (--expected)");
  }
  const auto outputs = interpret_model(trial.source, feeds_of(trial.inputs), seeded(trial));
  return {outputs.begin(), outputs.end()};
}

std::vector<Comparison> compare_outputs(const Trial& trial, const NamedValues& reference) {
  std::vector<Rounding> roundings;  // Of the variant that was compiled last, which is the one that runs.
  CompileOptions options = seeded(trial);
  options.after_pass = [&](std::string_view pass, const Term& module) {
    if (pass == "inline-composites") roundings = roundings_in(module);
    if (pass == "multiply-in-bf16" && options.precision == "bf16") {
      std::ranges::transform(roundings, roundings_in(module), roundings.begin(), std::ranges::max);
    }
    if (trial.options.after_pass) trial.options.after_pass(pass, module);
  };
  const Model model =
      trial.source.is_compiled() ? load(trial.source, options.threads) : Model::compile(trial.source, options);
  const std::vector<Object> outputs = model.run(feeds_of(trial.inputs));

  // A .iso file does not say how it rounds, beyond the types of its outputs.
  roundings.resize(outputs.size(), Rounding::f32);
  std::vector<Comparison> comparisons;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const std::string& name = model.signature().outputs[i].name;
    comparisons.push_back(compare(name, outputs[i], reference.at(name), roundings[i], trial.tolerance));
  }
  return comparisons;
}

std::vector<Comparison> compare_outcomes(const Trial& trial, const NamedValues& reference, bool* failed) {
  using enum ErrorCode;
  try {
    return compare_outputs(trial, reference);
  } catch (const Error& error) {
    const auto& [code, cause, remedy, where] = error.diagnostic();
    if (code != bad_value && code != shape_mismatch && code != type_mismatch && code != internal) throw;
    if (failed != nullptr) *failed = true;
    const std::string problem =
        fmt::format("the compiled model fails{}{}: {}", where.empty() ? "" : " at ", where, cause);
    std::vector<Comparison> comparisons;
    for (const ValueInfo& output : signature_of(trial.source, trial.options).outputs) {
      comparisons.push_back(
          {.name = output.name, .problem = problem, .absolute_error = HUGE_VAL, .relative_error = HUGE_VAL});
    }
    return comparisons;
  }
}

std::vector<Comparison> check(const Trial& trial, const std::optional<NamedValues>& expected) {
  if (expected) expect_just_outputs(*expected, trial);
  return compare_outputs(trial, expected ? *expected : reference_outputs(trial));
}

bool all_agree(const std::vector<Comparison>& comparisons) {
  return std::ranges::all_of(comparisons, &Comparison::agrees);
}

bool any_differs(const std::vector<Comparison>& comparisons) {
  return std::ranges::any_of(comparisons, [](const Comparison& one) { return !one.agrees() && !one.is_all_nan(); });
}

}  // namespace isomorph
