#include "os/fork_safe.h"

#include <pthread.h>

namespace isomorph {
namespace {

/// A fork is the writer. It goes first, or threads whose barriers overlap would keep it waiting for ever.
constexpr pthread_rwlock_t open_gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
constinit pthread_rwlock_t gate = open_gate;
constinit thread_local int depth = 0;
constinit std::uint32_t generation = 1;

}  // namespace

void ForkBarrier::raise() {
  if (depth++ == 0) pthread_rwlock_rdlock(&gate);
}

void ForkBarrier::lower() {
  if (--depth == 0) pthread_rwlock_unlock(&gate);
}

bool ForkBarrier::is_raised() { return depth > 0; }

std::uint32_t process_generation() { return generation; }

bool watch_forks() {
  const auto in_child = [] {
#ifdef __SANITIZE_THREAD__
    pthread_rwlock_unlock(&gate);  // It does not see the next line open the gate.
#endif
    gate = open_gate;  // Unlocking would hand it to the parent's threads.
    ++generation;
  };
  return pthread_atfork([] { pthread_rwlock_wrlock(&gate); }, [] { pthread_rwlock_unlock(&gate); }, in_child) == 0;
}

}  // namespace isomorph
