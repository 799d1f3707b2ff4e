#pragma once

#include <cstdint>
#include <functional>

namespace isomorph {

/// What builtins know of the call that they are part of. While one lives, it is this thread's.
class CallContext {
 public:
  explicit CallContext(int threads);
  CallContext(const CallContext&) = delete;
  CallContext& operator=(const CallContext&) = delete;
  ~CallContext();

  /// How many random operators the call has run before this one.
  static std::uint64_t next_draw();

  /// Runs `work(begin, end)`, which must not throw, over [0, tasks), on the call's threads.
  static void in_parallel(std::int64_t tasks, const std::function<void(std::int64_t, std::int64_t)>& work);

 private:
  struct State {
    int threads = 1;
    std::uint64_t draws = 0;
  };

  static thread_local State current_;
  State outer_;
};

}  // namespace isomorph
