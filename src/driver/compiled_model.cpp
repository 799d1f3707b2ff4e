#include "driver/compiled_model.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <sstream>

#include "import/front_end.h"
#include "runtime/host.h"
#include "runtime/parse_target.h"
#include "support/bad_option.h"

namespace isomorph {
namespace {

CompileOptions settled(CompileOptions options) {
  if (options.opt_level < 0 || options.opt_level > 3) {
    bad_option(fmt::format("opt_level is {}", options.opt_level), "use a level from 0 to 3");
  }
  if (options.precision != "f32" && options.precision != "bf16") {
    bad_option(fmt::format("precision is \"{}\"", options.precision), "use f32 or bf16");
  }
  if (options.exact && options.precision != "f32") {
    bad_option(fmt::format("exact keeps the model's own arithmetic, but the precision {} rounds it", options.precision),
               "leave out one of the two");
  }
  if (options.padding != "compute" && options.padding != "skip") {
    bad_option(fmt::format("padding is \"{}\"", options.padding), "use compute or skip");
  }
  if (options.padding == "skip" && (options.exact || options.opt_level == 0)) {
    bad_option(fmt::format("padding is \"skip\", but {} leaves attention and its masks as they are written",
                           options.exact ? "exact" : "opt_level 0"),
               "leave out one of the two");
  }
  options.threads = settled_threads(options.threads);
  return options;
}

/// Of a list with commas, without those that mean the same as an earlier one.
std::vector<std::string> targets_in(const std::string& list) {
  std::vector<std::string> names;
  std::set<std::string> seen;
  std::istringstream stream(list + ',');
  for (std::string name; std::getline(stream, name, ',');) {
    if (seen.insert(parse_target(name).describe()).second) names.push_back(name);
  }
  return names;
}

/// A reader chooses a target by one variant, and must then be able to run the other.
void need_the_same(Cpu& first, Cpu& general) {
  std::vector<std::string> both;
  std::ranges::set_union(first.features, general.features, std::back_inserter(both));
  first.features = general.features = both;
}

const Executable& executable_of(const Variant& variant) {
  if (!variant.machine) refuse_structural(variant.needs);
  return variant.machine->executable();
}

}  // namespace

CompiledModel::CompiledModel(const ModelSource& source, const CompileOptions& options) : source_(source.lean()) {
  ImportFacts facts = facts_of(options);
  facts.general = !source.front_end().has_variants;
  const std::vector<std::string> names = targets_in(options.target);
  CompileOptions for_one = settled(options);
  threads_ = for_one.threads;
  for (const std::string& name : names) {
    for_one.target = name;
    targets_.emplace_back(source_, facts, [this, for_one](const ImportFacts& more) { return compile(more, for_one); });
  }
  const auto fittest = std::ranges::max_element(names, {}, [](const std::string& name) {
    const Target target = parse_target(name);
    return fitness_for_host(target.cpu, target.describe());
  });
  best_ = &*std::next(targets_.begin(), fittest - names.begin());
  // A writer may have been halfway through a file all the while that it was read.
  if (history_.compiles > 0) source.expect_unchanged();
  if (facts.general) source_ = {};  // No other variant is made, so the source's weights can go.
}

Variant CompiledModel::compile(const ImportFacts& facts, const CompileOptions& options) {
  std::vector<Tensor> held;
  for (const Variants& variants : targets_) {
    variants.for_each_machine([&](const VirtualMachine& machine) {
      std::ranges::copy(machine.executable().constants, std::back_inserter(held));
    });
  }
  Variant variant = compile_variant(source_, facts, options, held);
  const std::scoped_lock lock(mutex_);
  if (!variant.pass_times.empty()) ++history_.compiles;
  std::ranges::copy(variant.pass_times, std::back_inserter(history_.pass_times));
  return variant;
}

const Signature& CompiledModel::signature() const { return best_->first().signature; }

std::vector<Object> CompiledModel::run(std::span<const Feed> feeds, const CallOptions& options) const {
  const RandomStreams::Call call(random_streams);
  return best_->run(feeds, options);
}

const VirtualMachine& CompiledModel::machine() const {
  const auto& machine = best_->first().machine;
  if (!machine) bad_option("the model's structure depends on its inputs", "use run, which takes them by name");
  return *machine;
}

std::string CompiledModel::as_text() const {
  const Variant& first = best_->first();
  if (first.machine) return to_string(first.machine->executable());
  std::string text;
  for (const StructuralInput& need : first.needs)
    text += fmt::format("// Specialised on \"{}\": {}\n", need.name, need.reason);
  best_->for_each_machine([&](const VirtualMachine& machine) { text += "\n" + to_string(machine.executable()); });
  return text;
}

void CompiledModel::trim() const { best_->for_each_machine(&VirtualMachine::trim); }

std::vector<Executable> CompiledModel::executables() const {
  std::vector<Executable> executables;
  for (const Variants& variants : targets_) {
    executables.push_back(executable_of(variants.first()));
    ImportFacts facts = variants.first().facts;
    if (!executables.back().has_general) continue;
    facts.general = true;
    executables.push_back(executable_of(*variants.find(facts)));
    need_the_same(executables.end()[-2].cpu, executables.back().cpu);
  }
  return executables;
}

CompiledModel::History CompiledModel::history() const {
  const std::scoped_lock lock(mutex_);
  return history_;
}

void refuse_structural(const std::vector<StructuralInput>& needs) {
  const StructuralInput& need = needs.at(0);
  bad_option(fmt::format("the input \"{}\" decides the model's structure: {}", need.name, need.reason),
             need.fact == StructuralInput::Fact::value ? "give its value in constants (or --constant)"
                                                       : "give its shape in shapes (or --shape)");
}

}  // namespace isomorph
