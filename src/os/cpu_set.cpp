#include "os/cpu_set.h"

#include <pthread.h>
#include <unistd.h>

namespace isomorph {

const CpuSet CpuSet::at_first_ = usable();

CpuSet CpuSet::usable() { return of_thread(getpid()) | of_thread(0); }

CpuSet CpuSet::for_team(int threads) {
  const CpuSet process = of_thread(getpid());
  return process.count() >= threads ? process : process | of_thread(0) | at_first_;
}

int CpuSet::count() const { return CPU_COUNT(&cpus_); }

bool CpuSet::operator==(const CpuSet& other) const { return CPU_EQUAL(&cpus_, &other.cpus_); }

void CpuSet::confine(std::thread::native_handle_type thread) const {
  pthread_setaffinity_np(thread, sizeof cpus_, &cpus_);
}

void CpuSet::confine_this_thread() const { confine(pthread_self()); }

CpuSet CpuSet::of_thread(int id) {
  CpuSet set;
  sched_getaffinity(id, sizeof set.cpus_, &set.cpus_);
  return set;
}

CpuSet CpuSet::operator|(const CpuSet& other) const {
  CpuSet both;
  CPU_OR(&both.cpus_, &cpus_, &other.cpus_);
  return both;
}

}  // namespace isomorph
