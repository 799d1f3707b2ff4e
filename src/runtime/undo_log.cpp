#include "runtime/undo_log.h"

#include <cstring>
#include <numeric>
#include <ranges>
#include <utility>

#include "os/fork_safe.h"

namespace isomorph {
namespace {

thread_local UndoLog* current = nullptr;

}  // namespace

UndoLog::Scope::Scope(UndoLog& log) : outer_(std::exchange(current, &log)) {}
UndoLog::Scope::~Scope() { current = outer_; }

void UndoLog::save_rows(const Corner& held, std::size_t axis, std::int64_t first) {
  if (current == nullptr || first >= held.shape[axis] || held.whole.count() == 0) return;
  const Extents& room = held.whole.shape();
  const auto count = std::accumulate(room.begin(), room.begin() + axis, std::int64_t{1}, std::multiplies());
  const std::int64_t stride = std::ssize(held.whole.bytes()) / count;
  const std::int64_t row = stride / room[axis];
  const std::int64_t length = (held.shape[axis] - first) * row;
  Entry entry{held.whole, first * row, stride, Tensor::allocate(DType::u8, {count, length})};
  for (std::int64_t run = 0; run < count; ++run)
    std::memcpy(entry.runs.mutable_data() + run * length, &held.whole.bytes()[entry.start + run * stride], length);
  const ForkBarrier barrier;
  current->entries_.push_back(std::move(entry));
}

void UndoLog::undo() noexcept {
  if (entries_.empty()) return;
  const ForkBarrier barrier;
  // A call that is tried again saves rows that its first try has written.
  for (auto& [whole, start, stride, runs] : std::views::reverse(entries_)) {
    const std::int64_t length = runs.shape()[1];
    for (std::int64_t run = 0; run < runs.shape()[0]; ++run)
      std::memcpy(whole.mutable_data() + start + run * stride, &runs.bytes()[run * length], length);
  }
  forget();
}

}  // namespace isomorph
