#include "driver/variant_compiler.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "cache/disk_cache.h"
#include "cache/executable_cache.h"
#include "os/pages.h"
#include "runtime/host.h"
#include "runtime/parse_target.h"
#include "support/bad_option.h"
#include "support/error.h"
#include "support/plain_integer.h"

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
  options.threads = settled_threads(options.threads);
  return options;
}

Signature with_warnings(Signature signature, const CompileOptions& options) {
  if (options.precision == "bf16" && !uses_bf16(options)) {
    signature.warnings.push_back(
        fmt::format("the model runs in f32, not bf16, because {}",
                    options.opt_level == 0 ? "opt_level is 0"
                                           : fmt::format("the target {} has no bf16 dot products", options.target)));
  }
  return signature;
}

/// A flag, a rate, or a list of sizes or axes. Like a shape it is no weight, and becomes part of the kernels anyway.
bool is_setting(const Tensor& constant) {
  const DType dtype = constant.dtype();
  if (dtype != DType::i64 && dtype != DType::i32 && dtype != DType::boolean) return false;
  if (constant.shape().size() > 1 || constant.count() > 8) return false;
  for (std::int64_t at = 0; at < constant.count(); ++at) {
    if (!is_plain_integer(constant.integer_at(at))) return false;
  }
  return true;
}

/// Empty if the executable is not to be cached.
std::string cache_key(const ModelSource& source, const ImportFacts& facts, const CompileOptions& options) {
  if (!options.cache || options.audience == Audience::process) return "";
  if (!options.passes.empty() || options.rewrites || options.after_pass || options.after_schedule) return "";
  // Every level above 0 gives the same code.
  return fmt::format("{} {} {} {} {}\n{}", options.opt_level > 0, options.exact, options.precision,
                     parse_target(options.target).describe(), source.digest(), encode(facts));
}

}  // namespace

VariantCompiler::VariantCompiler(CompileOptions options) : options_(settled(std::move(options))) {}

Variant VariantCompiler::compile(const ModelSource& source, const ImportFacts& facts) {
  const CompileOptions options = options_for(source.readers(), facts);
  const std::string key = cache_key(source, facts, options);
  if (auto cached = key.empty() ? std::nullopt : find_executable(key, options.audience, options.threads))
    return load(facts, std::move(*cached));

  Compilation compilation(options);
  auto [executable, needs, kept] = run_pipeline(source, facts, compilation);
  executable.signature = with_warnings(std::move(executable.signature), options_);
  if (!needs.empty()) return {.facts = facts, .signature = executable.signature, .needs = needs, .source = kept};
  if (!key.empty()) {
    compilation.begin("write-cache");
    store_executable(key, options.audience, executable);
  }
  record(compilation);
  return load(facts, std::move(executable));
}

CompileOptions VariantCompiler::options_for(const Readers& readers, const ImportFacts& facts) const {
  CompileOptions options = options_;
  options.audience = readers.audience_in(cache_folder());
  // A pass may bring weights of its own.
  if (!options.passes.empty()) options.audience = std::min(options.audience, Audience::user);
  if (!std::ranges::all_of(std::views::values(facts.constants), is_setting)) options.audience = Audience::process;
  if (options.cache_weights) options.audience = std::max(options.audience, Audience::user);
  return options;
}

Variant VariantCompiler::load(const ImportFacts& facts, Executable executable) const {
  return {.facts = facts,
          .signature = executable.signature,
          .machine = std::make_unique<VirtualMachine>(std::move(executable), options_.threads)};
}

void VariantCompiler::record(Compilation& compilation) {
  release_idle_pages();
  trim_heap();
  const std::scoped_lock lock(mutex_);
  ++history_.compiles;
  std::ranges::move(compilation.times(), std::back_inserter(history_.pass_times));
}

VariantCompiler::History VariantCompiler::history() const {
  const std::scoped_lock lock(mutex_);
  return history_;
}

}  // namespace isomorph
