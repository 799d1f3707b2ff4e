#include "runtime/host.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "runtime/parse_target.h"
#include "runtime/thread_pool.h"
#include "support/bad_option.h"
#include "support/comma_list.h"
#include "support/error.h"

namespace isomorph {
namespace {

const Cpu& host() {
  static const Cpu cpu = parse_target("host").cpu;
  return cpu;
}

std::vector<std::string> lacking_on_host(std::vector<std::string> features) {
  std::erase_if(features, [](const std::string& name) { return host().has(name); });
  return features;
}

}  // namespace

std::int64_t fitness_for_host(const Cpu& needs, std::string_view target) {
  if (needs.triple != host().triple) return std::numeric_limits<std::int64_t>::min();
  if (!host_runs(needs)) return -std::ssize(lacking_on_host(needs.features));
  // Not by its needs: code with VNNI can need as few features as slower code that happens to use BMI.
  const auto is_named = [&](const std::string& name) { return target.find(" +" + name + " ") != std::string::npos; };
  return std::ranges::count_if(host().features, is_named);
}

bool host_runs(const Cpu& cpu) { return cpu.triple == host().triple && lacking_on_host(cpu.features).empty(); }

void require_host(const Cpu& cpu) {
  if (host_runs(cpu)) return;
  const std::vector<std::string> lacking = lacking_on_host(cpu.features);
  fail({.code = ErrorCode::unsupported,
        .cause = cpu.triple != host().triple
                     ? fmt::format("the model was compiled for {}, but this machine is {}", cpu.triple, host().triple)
                     : fmt::format("the model's code needs {}, which this CPU lacks", comma_list(lacking)),
        .remedy = "compile it for a target that this CPU has; one file may hold several"});
}

int settled_threads(int threads) {
  if (threads >= 0 && threads <= max_threads) return threads == 0 ? default_threads() : threads;
  bad_option(fmt::format("threads is {}", threads), fmt::format("use from 1 to {} threads", max_threads));
}

}  // namespace isomorph
