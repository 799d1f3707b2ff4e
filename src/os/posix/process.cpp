#include "os/process.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>

#include "support/error.h"

namespace isomorph {

bool is_main_thread() { return gettid() == getpid(); }
void name_this_thread(const char* name) { pthread_setname_np(pthread_self(), name); }
void sleep_while(const void* word, std::uint32_t value) {
  syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, nullptr);
}
void wake_one(const void* word) { syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1); }
bool call_in_children(void (*renew)()) { return pthread_atfork(nullptr, nullptr, renew) == 0; }

std::int64_t coarse_milliseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

std::int64_t thread_nanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

std::uint64_t random_bits() {
  std::uint64_t bits = 0;
  ensure(getentropy(&bits, sizeof bits) == 0, "the system gave no random bytes");
  return bits;
}

bool is_stderr_a_terminal() { return isatty(STDERR_FILENO) != 0; }

}  // namespace isomorph
