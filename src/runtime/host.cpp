#include "runtime/host.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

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

}  // namespace

std::int64_t fitness_for_host(const Cpu& cpu) {
  if (cpu.triple != host().triple) return std::numeric_limits<std::int64_t>::min();
  const auto lacking = std::ranges::count_if(cpu.features, [](const std::string& name) { return !host().has(name); });
  return lacking > 0 ? -lacking : std::ssize(cpu.features);
}

bool host_runs(const Cpu& cpu) { return fitness_for_host(cpu) >= 0; }

void require_host(const Cpu& cpu) {
  if (host_runs(cpu)) return;
  std::vector<std::string> lacking = cpu.features;
  std::erase_if(lacking, [](const std::string& name) { return host().has(name); });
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
