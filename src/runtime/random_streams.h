#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

namespace isomorph {

/// How far the streams of one model's seeded nodes have come. All its variants and threads share it.
class RandomStreams {
 public:
  /// One call of the model, on this thread. It takes the next stretch of the streams when it first draws, and keeps
  /// that if another variant takes over. If an exception ends it, it hands the stretch back unless a later one is
  /// taken.
  class Call {
   public:
    explicit Call(RandomStreams& streams);
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call();

    /// The number of this thread's stretch; 0 outside a Call, as in the interpreter.
    static std::uint64_t stretch();
    /// The `default_seed` of this thread's model.
    static std::optional<std::int64_t> default_seed();

   private:
    RandomStreams& streams_;
    Call* outer_;
    int exceptions_;
    std::optional<std::uint64_t> stretch_;
  };

  /// Starts a stream for the nodes that have no seed, which otherwise ask the system. Set it before the first call.
  std::optional<std::int64_t> default_seed;

 private:
  std::atomic<std::uint64_t> taken_ = 0;
};

}  // namespace isomorph
