#include "os/cpu_quota.h"
#include "support/integers.h"

#include <fstream>
#include <sstream>

namespace isomorph {
namespace {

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

}  // namespace isomorph
