#include "support/interrupt.h"

#include <atomic>

#include "support/error.h"

namespace isomorph {
namespace {

std::atomic<bool (*)()> hook{nullptr};

}  // namespace

void set_interrupt_hook(bool (*requested)()) { hook = requested; }

void check_interrupt() {
  const auto requested = hook.load(std::memory_order_relaxed);
  if (requested != nullptr && requested())
    fail({.code = ErrorCode::interrupted, .cause = "the work was stopped on request"});
}

}  // namespace isomorph
