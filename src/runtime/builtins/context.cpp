#include "runtime/builtins/context.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "runtime/thread_pool.h"

namespace isomorph {

thread_local CallContext::State CallContext::current_;

CallContext::CallContext(int threads) : outer_(std::exchange(current_, {.threads = threads})) {}
CallContext::~CallContext() { current_ = outer_; }

std::uint64_t CallContext::next_draw() { return current_.draws++; }

void CallContext::in_parallel(std::int64_t tasks, const std::function<void(std::int64_t, std::int64_t)>& work) {
  const auto threads = static_cast<int>(std::min<std::int64_t>(current_.threads, tasks));
  if (threads < 2) {
    work(0, tasks);
    return;
  }
  const auto argument = std::bit_cast<std::int64_t>(&work);
  const KernelFunction kernel = [](const std::int64_t* arguments, std::int64_t begin, std::int64_t end, void*) {
    (*std::bit_cast<decltype(&work)>(*arguments))(begin, end);
    return 0;
  };
  run_in_parallel({.kernel = kernel, .arguments = &argument, .tasks = tasks, .grain = 1, .threads = threads});
}

}  // namespace isomorph
