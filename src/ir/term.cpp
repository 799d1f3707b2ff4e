#include "ir/term.h"

#include <bit>

namespace isomorph {
namespace {

std::atomic<std::uint64_t> next_serial{1};

}  // namespace

Node::Node(const NodeKind* kind) : kind(kind), serial(next_serial.fetch_add(1, std::memory_order_relaxed)) {}

void Term::release(const Node* node) noexcept {
  if (node->references.fetch_sub(1, std::memory_order_acq_rel) != 1) return;

  // Dead nodes wait in a list that is linked through their counts; only the outermost call deletes.
  thread_local const Node* waiting = nullptr;
  thread_local bool deleting = false;
  node->references.store(std::bit_cast<std::int64_t>(std::exchange(waiting, node)), std::memory_order_relaxed);
  if (std::exchange(deleting, true)) return;
  while (waiting != nullptr) {
    delete std::exchange(waiting, std::bit_cast<const Node*>(waiting->references.load(std::memory_order_relaxed)));
  }
  deleting = false;
}

}  // namespace isomorph
