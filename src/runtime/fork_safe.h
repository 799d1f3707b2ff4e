#pragma once

#include <pthread.h>

#include <mutex>

namespace isomorph {

/// The process's one mutex for `Owner`. A fork waits for it, so that a child never finds it held by a thread that the
/// child lacks. Hold it briefly, and take no other lock meanwhile.
template <class Owner>
std::mutex& fork_safe_mutex() {
  static constinit std::mutex mutex;
  const auto unlock = [] { mutex.unlock(); };
  [[maybe_unused]] static const int registered = pthread_atfork([] { mutex.lock(); }, unlock, unlock);
  return mutex;
}

}  // namespace isomorph
