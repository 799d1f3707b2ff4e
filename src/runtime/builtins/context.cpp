#include "runtime/builtins/context.h"

#include <utility>

#include "runtime/thread_pool.h"

namespace isomorph {

thread_local CallContext* CallContext::current_ = nullptr;

CallContext::CallContext(int threads) : outer_(std::exchange(current_, this)), threads_(threads) {}
CallContext::~CallContext() { current_ = outer_; }

std::uint64_t CallContext::next_draw(std::optional<std::int64_t> stream) { return current_->draws_[stream]++; }

void CallContext::in_parallel(std::int64_t tasks, const std::function<void(std::int64_t, std::int64_t)>& work) {
  // Constant folding runs builtins outside any call.
  run_in_parallel(tasks, current_ != nullptr ? current_->threads_ : 1, work);
}

}  // namespace isomorph
