#include "runtime/builtins/context.h"

#include <utility>

#include "runtime/thread_pool.h"

namespace isomorph {

thread_local CallContext::State CallContext::current_;

CallContext::CallContext(int threads) : outer_(std::exchange(current_, {.threads = threads})) {}
CallContext::~CallContext() { current_ = outer_; }

std::uint64_t CallContext::next_draw() { return current_.draws++; }

void CallContext::in_parallel(std::int64_t tasks, const std::function<void(std::int64_t, std::int64_t)>& work) {
  run_in_parallel(tasks, current_.threads, work);
}

}  // namespace isomorph
