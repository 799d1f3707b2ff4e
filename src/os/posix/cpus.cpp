#include "os/cpus.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <bit>
#include <fstream>
#include <sstream>
#include <utility>

#include "support/integers.h"

namespace isomorph {
namespace {

/// Linux keeps a set for each thread and none for the process; as `taskset` does, we take the main thread's for that.
CpuSet cpus_of_thread(pid_t id) {
  cpu_set_t cpus{};
  sched_getaffinity(id, sizeof cpus, &cpus);
  return std::bit_cast<CpuSet>(cpus);
}

const CpuSet cpus_at_first = usable_cpus();

/// Of one group, by the file of cgroup v2 or the two of v1. These spell no limit as "max" and -1.
std::int64_t quota_in(const std::string& folder) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? ceil_div(quota, period) : 0;
}

}  // namespace

CpuSet usable_cpus() { return cpus_of_thread(getpid()) | cpus_of_thread(0); }

CpuSet cpus_for_team(int threads) {
  const CpuSet process = cpus_of_thread(getpid());
  return std::cmp_greater_equal(process.count(), threads) ? process : process | cpus_of_thread(0) | cpus_at_first;
}

void confine(std::thread::native_handle_type thread, const CpuSet& cpus) {
  const auto set = std::bit_cast<cpu_set_t>(cpus);
  pthread_setaffinity_np(thread, sizeof set, &set);
}

void confine_this_thread(const CpuSet& cpus) { confine(pthread_self(), cpus); }

std::int64_t cpu_quota(const std::string& root) {
  std::int64_t least = 0;
  std::ifstream listed(root + "/proc/self/cgroup");
  std::istringstream roots("0::/\n1:cpu:/");  // Without /proc, only these can be found.
  std::istream& groups = listed.is_open() ? static_cast<std::istream&>(listed) : roots;
  std::string number;
  std::string controllers;
  std::string group;
  while (std::getline(groups, number, ':') && std::getline(groups, controllers, ':') && std::getline(groups, group)) {
    if (!controllers.empty() && (',' + controllers + ',').find(",cpu,") == std::string::npos) continue;
    const std::string mount = root + (controllers.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    // Every group above limits this one. In a container, the mount itself may be the process's group.
    group += '/';
    for (auto end = group.find('/'); end != std::string::npos; end = group.find('/', end + 1)) {
      const std::int64_t quota = quota_in(mount + group.substr(0, end));
      if (quota > 0 && (least == 0 || quota < least)) least = quota;
    }
  }
  return least;
}

std::int64_t data_cache_bytes(int level) {
  return sysconf(level == 1 ? _SC_LEVEL1_DCACHE_SIZE : _SC_LEVEL2_CACHE_SIZE);
}

}  // namespace isomorph
