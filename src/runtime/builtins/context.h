#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>

namespace isomorph {

class Team;

/// What builtins know of the call that they are part of. While one lives, it is this thread's.
class CallContext {
 public:
  /// Without a team, all work is this thread's.
  explicit CallContext(Team* team = nullptr);
  CallContext(const CallContext&) = delete;
  CallContext& operator=(const CallContext&) = delete;
  ~CallContext();

  /// How often the call has drawn before now: from the stream of that seed, or else outside any stream.
  static std::uint64_t next_draw(std::optional<std::int64_t> stream = std::nullopt);

  /// Runs `work(begin, end)`, which must not throw, over [0, tasks), on the call's threads.
  static void in_parallel(std::int64_t tasks, const std::function<void(std::int64_t, std::int64_t)>& work);

 private:
  static thread_local CallContext* current_;
  CallContext* outer_;
  Team* team_;
  std::map<std::optional<std::int64_t>, std::uint64_t> draws_;
};

}  // namespace isomorph
