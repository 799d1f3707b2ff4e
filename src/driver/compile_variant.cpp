#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "cache/disk_cache.h"
#include "cache/executable_cache.h"
#include "driver/pipeline.h"
#include "driver/shared_constants.h"
#include "driver/variants.h"
#include "os/pages.h"
#include "runtime/parse_target.h"
#include "support/plain_integer.h"

namespace isomorph {
namespace {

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
  return fmt::format("{} {} {} {} {} {}\n{}", options.opt_level > 0, options.exact, options.precision, options.padding,
                     parse_target(options.target).describe(), source.digest(), encode(facts));
}

Audience audience_for(const ModelSource& source, const ImportFacts& facts, const CompileOptions& options) {
  Audience audience = source.readers().audience_in(cache_folder());
  // A pass may bring weights of its own.
  if (!options.passes.empty()) audience = std::min(audience, Audience::user);
  if (!std::ranges::all_of(std::views::values(facts.constants), is_setting)) audience = Audience::process;
  return options.cache_weights ? std::max(audience, Audience::user) : audience;
}

}  // namespace

Variant compile_variant(const ModelSource& source, const ImportFacts& facts, CompileOptions options,
                        std::span<const Tensor> held) {
  options.audience = audience_for(source, facts, options);
  const auto loaded = [&](Executable executable, std::vector<PassTime> pass_times) {
    return Variant{.facts = facts,
                   .signature = executable.signature,
                   .machine = std::make_unique<VirtualMachine>(std::move(executable), options.threads),
                   .pass_times = std::move(pass_times)};
  };
  const std::string key = cache_key(source, facts, options);
  if (auto cached = key.empty() ? std::nullopt : find_executable(key, options.audience, options.threads)) {
    share_constants(cached->constants, held);
    return loaded(std::move(*cached), {});
  }

  Compilation compilation(options);
  auto [executable, needs, kept] = run_pipeline(source, facts, compilation);
  executable.signature = with_warnings(std::move(executable.signature), options);
  if (!needs.empty()) return {.facts = facts, .signature = executable.signature, .needs = needs, .source = kept};
  compilation.begin("gather-constants");
  gather_constants(share_constants(executable.constants, held));
  if (!key.empty()) {
    compilation.begin("write-cache");
    store_executable(key, options.audience, executable);
  }
  release_idle_pages();
  trim_heap();
  return loaded(std::move(executable), compilation.times());
}

}  // namespace isomorph
