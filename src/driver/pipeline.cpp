#include "driver/pipeline.h"

#include <algorithm>
#include <array>
#include <utility>

#include "driver/kernel_compiler.h"
#include "driver/spill.h"
#include "ir/rewrite_log.h"
#include "kernels/tuned/bf16.h"
#include "language/blocks.h"
#include "language/lift_lambdas.h"
#include "optimise/passes.h"
#include "runtime/parse_target.h"
#include "support/error.h"
#include "support/interrupt.h"

namespace isomorph {
namespace {

struct Pass {
  std::string_view name;
  Term (*run)(const Term&);
  int least_level = 0;
  Term (*run_exactly)(const Term&) = run;  ///< What stands for it with `exact`.
  bool needs_bf16 = false;
};

Term unchanged(const Term& module) { return module; }

constexpr std::array graph_passes{
    Pass{"limit-nesting", limit_nesting},
    Pass{"spill-weights", spill_weights},
    Pass{"inline-composites", inline_composites},
    Pass{"fold-constants", fold_constants},
    Pass{"number-strings", number_strings},
    Pass{"widen-halves", widen_halves, 1, widen_halves_exactly},
    Pass{"raise-attention", raise_attention, 1, unchanged},
    Pass{"merge-common-subexpressions", merge_common_subexpressions},
    Pass{"keep-quantized", keep_quantized, 1, expand_quantized_weights},
    // After merging, so that it sees the true use counts.
    Pass{"simplify-graph", simplify_graph, 1, simplify_moves},
    // These two after scales have gone into the weights, which are then joined, or rounded once.
    Pass{"merge-projections", merge_projections, 1, unchanged},
    Pass{"multiply-in-bf16", [](const Term& module) { return multiply_in_bf16(module, gains_from_bf16); }, 1, unchanged,
         true},
    Pass{"append-in-place", append_in_place, 1},
    Pass{"sink-relabels", sink_relabels, 1},
    Pass{"remove-dead-code", remove_dead_code},
    Pass{"spill-weights", spill_weights},  // Again, for what simplifying has folded.
    Pass{"lift-lambdas", lift_lambdas},    // Last, so that a lambda's body has been simplified in its context.
};

}  // namespace

bool uses_bf16(const CompileOptions& options) {
  return options.precision == "bf16" && options.opt_level > 0 && parse_target(options.target).machine.has_bf16_dots;
}

std::vector<std::string_view> pass_names() {
  std::vector<std::string_view> names{"import"};
  for (const Pass& pass : graph_passes) {
    if (std::ranges::count(names, pass.name) == 0) names.push_back(pass.name);
  }
  return names;
}

Bytecode Compilation::to_bytecode(Term module, const Machine& machine, bool parameters_are_assumed) {
  const RewriteScope scope(options_.rewrites.get());
  if (options_.after_pass) options_.after_pass("import", module);
  for (const Pass& pass : graph_passes) {
    const bool would_leak = pass.run == spill_weights && options_.audience == Audience::process;
    if (!would_leak && options_.opt_level >= pass.least_level && (!pass.needs_bf16 || uses_bf16(options_))) {
      begin(pass.name);
      module = options_.exact ? pass.run_exactly(module) : pass.run(module);
    }
    if (options_.after_pass) options_.after_pass(pass.name, module);
  }

  Machine planned = machine;
  planned.converts_bf16 = machine.converts_bf16 && uses_bf16(options_);  // That instruction flushes denormals.
  const auto lower = [&](const Region& region) {
    begin("lower-regions");
    LoweredRegion lowered = lower_region(region, planned, {options_.opt_level, options_.exact});
    begin("assemble");
    return lowered;
  };
  begin("assemble");
  return compile_bytecode(std::exchange(module, {}), {lower, parameters_are_assumed});
}

Executable Compilation::build(Term module, bool parameters_are_assumed) {
  const Target target = parse_target(options_.target);
  Bytecode bytecode = to_bytecode(std::move(module), target.machine, parameters_are_assumed);
  Executable executable{
      .program = std::move(bytecode.program), .constants = std::move(bytecode.constants), .target = target.describe()};

  begin("generate-code");
  CompiledKernels compiled = compile_kernels(bytecode.kernels, target.cpu, options_);
  executable.machine_code = std::move(compiled.machine_code);
  executable.program.kernels = std::move(compiled.symbols);
  executable.cpu = std::move(compiled.needs);

  begin("gather-constants");
  gather_constants(executable);
  return executable;
}

void Compilation::begin(std::string_view stage) {
  check_interrupt();
  times();
  present_ = std::ranges::find(times_, stage, &PassTime::name) - times_.begin();
  if (present_ == times_.size()) times_.push_back({std::string(stage), 0});
  if (options_.progress) options_.progress(stage, 0, 0);
}

std::vector<PassTime> Compilation::times() {
  const auto before = std::exchange(since_, std::chrono::steady_clock::now());
  if (!times_.empty()) times_[present_].seconds += std::chrono::duration<double>(since_ - before).count();
  return times_;
}

Compilation::~Compilation() {
  if (options_.progress) options_.progress("", 0, 0);
}

}  // namespace isomorph
