#include "runtime/random_streams.h"

#include <exception>
#include <utility>

namespace isomorph {
namespace {

thread_local RandomStreams::Call* current_call = nullptr;

}  // namespace

RandomStreams::Call::Call(RandomStreams& streams)
    : streams_(streams), outer_(std::exchange(current_call, this)), exceptions_(std::uncaught_exceptions()) {}

RandomStreams::Call::~Call() {
  current_call = outer_;
  if (!stretch_) return;
  if (std::uncaught_exceptions() > exceptions_) {
    std::uint64_t next = *stretch_ + 1;
    streams_.taken_.compare_exchange_strong(next, *stretch_);
  } else if (outer_ != nullptr && &outer_->streams_ == &streams_) {
    // An interface may yet fail to hand the outputs over.
    outer_->stretch_ = stretch_;
  }
}

std::uint64_t RandomStreams::Call::stretch() {
  if (current_call == nullptr) return 0;
  if (!current_call->stretch_) current_call->stretch_ = current_call->streams_.taken_++;
  return *current_call->stretch_;
}

std::optional<std::int64_t> RandomStreams::Call::default_seed() {
  return current_call != nullptr ? current_call->streams_.default_seed : std::nullopt;
}

}  // namespace isomorph
