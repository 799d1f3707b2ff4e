#pragma once

#include <bitset>
#include <cstdint>
#include <string>
#include <thread>
#include <vector>

namespace isomorph {

/// CPUs that a thread may run on. It is empty if the system does not tell them.
using CpuSet = std::bitset<1024>;

/// Those of the main thread and of the calling one.
CpuSet usable_cpus();
/// Where a team of `threads` belongs, whichever thread starts it: on the main thread's CPUs. If those are too few,
/// that thread was only pinned, and the team also gets the caller's and those that the process had at first.
CpuSet cpus_for_team(int threads);
void confine(std::thread::native_handle_type thread, const CpuSet& cpus);
void confine_this_thread(const CpuSet& cpus);

/// The CPUs' worth of time that the process's container allows it, rounded up; 0 if it sets no limit. Tests give a
/// `root` that stands for that of the file system.
std::int64_t cpu_quota(const std::string& root = "");

/// Of the cache at level 1 or 2. Not positive if the system does not tell it.
std::int64_t data_cache_bytes(int level);

/// Those features of this CPU that kernels can use, by LLVM's names and sorted. Any maker's CPU is asked alike.
const std::vector<std::string>& host_features();

}  // namespace isomorph
