#include "driver/pipeline.h"

#include <algorithm>
#include <array>
#include <utility>

#include "bytecode/bytecode.h"
#include "bytecode/input_checks.h"
#include "driver/kernel_compiler.h"
#include "driver/spill.h"
#include "import/decoded_weights.h"
#include "import/foresight.h"
#include "ir/rewrite_log.h"
#include "kernels/tuned/contraction.h"
#include "kernels/tuned/recurrence.h"
#include "language/blocks.h"
#include "language/passes.h"
#include "optimise/passes.h"
#include "runtime/parse_target.h"

namespace isomorph {
namespace {

bool always(const CompileOptions& /*options*/) { return true; }
bool optimises(const CompileOptions& options) { return options.opt_level > 0; }
bool may_change_bits(const CompileOptions& options) { return optimises(options) && !options.exact; }
bool skips_padding(const CompileOptions& options) { return options.padding == "skip"; }
bool computes_padding(const CompileOptions& options) { return may_change_bits(options) && !skips_padding(options); }
bool may_write_weights(const CompileOptions& options) { return options.audience != Audience::process; }

Term narrow_factors(const Term& module) { return multiply_in_bf16(module, gains_from_bf16); }
Term inline_for_generators(const Term& module) { return inline_composites_except(module, recurs_in_one_kernel); }

struct Pass {
  std::string_view name;
  Term (*run)(const Term&);
  bool (*is_wanted)(const CompileOptions&) = always;
  Term (*run_exactly)(const Term&) = run;      ///< What stands for it with `exact`.
  std::string_view warning_if_idle;            ///< For one that the user asks for.
  Term (*run_instead)(const Term&) = nullptr;  ///< If it is not wanted.

  Term operator()(const Term& module, const CompileOptions& options) const {
    if (!is_wanted(options)) return run_instead != nullptr ? run_instead(module) : module;
    return options.exact ? run_exactly(module) : run(module);
  }
};

constexpr std::array graph_passes{
    Pass{"limit-nesting", limit_nesting},
    Pass{"spill-weights", spill_weights, may_write_weights},
    Pass{"inline-composites", inline_for_generators, optimises, inline_for_generators, {}, inline_composites},
    Pass{"fold-constants", fold_constants},
    Pass{"number-strings", number_strings},
    Pass{"widen-halves", widen_halves, optimises, widen_halves_exactly},
    Pass{"raise-attention", raise_attention, may_change_bits},
    Pass{"merge-common-subexpressions", merge_common_subexpressions},
    Pass{"keep-quantized", keep_quantized, optimises, expand_quantized_weights},
    Pass{"simplify-graph", simplify_graph, optimises, simplify_moves},  // After merging, to see the true use counts.
    Pass{"skip-unread-rows", skip_unread_rows, computes_padding},  // Before queries are joined with keys and values.
    Pass{"skip-padding", skip_padding, skips_padding, skip_padding,
         "padding is \"skip\", but no attention mask that hides padding was found, so every position is computed"},
    Pass{"multiply-by-distance", multiply_by_distance, may_change_bits},  // After those, which follow its rows.
    Pass{"ungroup-channels", ungroup_channels, optimises},
    // These three after scales have gone into the weights, which are then reordered, joined, or rounded once.
    Pass{"flatten-convolutions", flatten_convolutions, optimises},
    Pass{"merge-projections", merge_projections, may_change_bits},
    Pass{"multiply-in-bf16", narrow_factors, uses_bf16},
    Pass{"skip-hidden-keys", skip_hidden_keys, may_change_bits},
    Pass{"divide-reductions", divide_reductions, optimises},
    Pass{"append-in-place", append_in_place, optimises},
    Pass{"sink-relabels", sink_relabels, optimises},
    Pass{"remove-dead-code", remove_dead_code},
    Pass{"spill-weights", spill_weights, may_write_weights},  // Again, for what simplifying has folded.
    Pass{"lift-lambdas", lift_lambdas},  // Last, so that a lambda's body has been simplified in its context.
};

/// Notes in the executable what every call must meet, and what will become of one that breaks an assumption. Says
/// whether there is any.
bool note_general(const ModelSource& source, const ImportFacts& facts, const ImportedModel& imported,
                  const CompileOptions& options, Executable& executable) {
  const std::optional<ImportedModel> general = foresee_general(source, facts, imported);
  if (general && !general->blockers.empty()) {
    executable.signature.warnings.push_back(warning_about_general(general->blockers.front()));
    executable.input_checks = refusing_input_checks(executable.signature.warnings.back());
    return true;
  }
  const Term& unassuming = general ? general->module : imported.module;
  // A user's pass may take a check away.
  if (unassuming && source.front_end().has_variants && options.passes.empty())
    executable.input_checks = compile_input_checks(unassuming);
  executable.has_general = general.has_value();
  return executable.has_general;
}

}  // namespace

Built run_pipeline(const ModelSource& source, const ImportFacts& facts, Compilation& compilation) {
  const CompileOptions& options = compilation.options();

  // Source to graph, in normal form
  compilation.begin("import");
  ModelSource kept = source.kept();
  std::optional<DecodedWeights> decoded(kept);
  ImportedModel imported = import_model(kept, facts);
  Executable executable;
  executable.signature = signature_of(imported);
  if (!imported.structural_inputs.empty()) {
    refuse_blockers(blockers_behind_structure(kept, facts, imported), source);
    return {std::move(executable), imported.structural_inputs, kept};
  }
  const bool assumes = note_general(kept, facts, imported, options, executable);
  decoded.reset();
  kept = {};
  Term module = std::move(imported.module);
  for (const UserPass& pass : options.passes) module = compilation.run(pass, module);
  if (imported.casts_are_explicit) module = make_casts_explicit(module);
  compilation.show("import", module);

  // Graph to graph
  const RewriteScope scope(options.rewrites.get());
  for (const Pass& pass : graph_passes) {
    if (pass.is_wanted(options)) compilation.begin(pass.name);
    Term next = pass(module, options);
    if (next == module && pass.is_wanted(options) && !pass.warning_if_idle.empty())
      executable.signature.warnings.emplace_back(pass.warning_if_idle);
    module = std::move(next);
    compilation.show(pass.name, module);
  }

  // Graph to plan
  compilation.begin("schedule");
  Plan plan = plan_module(std::move(module), plan_options(options));
  if (options.after_schedule) options.after_schedule(to_string(plan));

  // Plan to loop IR and bytecode, which take turns region by region
  const auto emit = [&](Schedule& schedule) {
    compilation.begin("emit-kernels");
    EmittedSchedule emitted = emit_kernels(schedule);
    compilation.begin("assemble");
    return emitted;
  };
  compilation.begin("assemble");
  Bytecode bytecode = compile_bytecode(std::move(plan), {.emit = emit, .parameters_are_assumed = assumes});
  executable.program = std::move(bytecode.program);
  executable.constants = std::move(bytecode.constants);

  // Loop IR to machine code
  compilation.begin("generate-code");
  const Target target = parse_target(options.target);
  CompiledKernels compiled = compile_kernels(bytecode.kernels, target.cpu, options);
  executable.target = target.describe();
  executable.machine_code = std::move(compiled.machine_code);
  executable.program.kernels = std::move(compiled.symbols);
  executable.cpu = std::move(compiled.needs);
  return {std::move(executable)};
}

bool uses_bf16(const CompileOptions& options) {
  return options.precision == "bf16" && options.opt_level > 0 && parse_target(options.target).machine.has_bf16_dots;
}

std::vector<std::string_view> pass_names() {
  std::vector<std::string_view> names{"import"};
  for (const Pass& pass : graph_passes) {
    if (std::ranges::count(names, pass.name) == 0) names.push_back(pass.name);
  }
  names.emplace_back("schedule");
  return names;
}

Term run_pass(std::string_view name, const Term& module, const CompileOptions& options) {
  const auto pass = std::ranges::find(graph_passes, name, &Pass::name);
  return pass != graph_passes.end() ? (*pass)(module, options) : module;
}

PlanOptions plan_options(const CompileOptions& options) {
  Machine machine = parse_target(options.target).machine;
  machine.converts_bf16 = machine.converts_bf16 && uses_bf16(options);  // That instruction flushes denormals.
  return {machine, optimises(options), options.exact};
}

}  // namespace isomorph
