#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <latch>
#include <thread>

#include "os/fork_safe.h"

namespace isomorph {
namespace {

bool succeeds_in_child(const auto& work) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(work() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

TEST(Fork, WaitsForTheInitialiserOfAStaticVariable) {
  std::latch begun(1);
  const auto answer = [&] {
    static const int value = [&] {
      begun.count_down();
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      return 42;
    }();
    return value;
  };
  const std::jthread first(answer);
  begun.wait();
  EXPECT_TRUE(succeeds_in_child([&] { return answer() == 42; }));
}

TEST(Fork, DoesNotWaitForATurnWhichTheChildFindsFree) {
  TurnMutex mutex;
  std::latch held(1);
  std::latch forked(1);
  const std::jthread holder([&] {
    const std::scoped_lock turn(mutex);
    held.count_down();
    forked.wait();
  });
  held.wait();
  EXPECT_TRUE(succeeds_in_child([&] { return std::unique_lock(mutex).owns_lock(); }));
  forked.count_down();
}

}  // namespace
}  // namespace isomorph
