#include "runtime/builtins/context.h"

#include <utility>

#include "runtime/thread_pool.h"

namespace isomorph {

thread_local CallContext* CallContext::current_ = nullptr;

CallContext::CallContext(Team* team) : outer_(std::exchange(current_, this)), team_(team) {}
CallContext::~CallContext() { current_ = outer_; }

std::uint64_t CallContext::next_draw(std::optional<std::int64_t> stream) { return current_->draws_[stream]++; }

void CallContext::in_parallel(std::int64_t tasks, const std::function<void(std::int64_t, std::int64_t)>& work) {
  // Constant folding runs builtins outside any call.
  current_ != nullptr && current_->team_ != nullptr ? current_->team_->run(tasks, work) : work(0, tasks);
}

}  // namespace isomorph
