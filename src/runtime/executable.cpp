#include "runtime/executable.h"

#include <algorithm>

#include "os/pages.h"

namespace isomorph {

void gather_constants(Executable& executable) {
  // A large tensor with memory of its own is on large pages already.
  const auto stays = [](const Tensor& constant) {
    return constant.dtype() == DType::string || (constant.bytes().size() >= huge_page && constant.is_exclusive());
  };
  std::vector<Tensor*> moving;
  std::size_t total = 0;
  for (Tensor& constant : executable.constants) {
    if (stays(constant)) continue;
    moving.push_back(&constant);
    total += round_up(std::ssize(constant.bytes()), constant_alignment);
  }
  const auto pages = std::make_shared<Pages>(Pages::reserved(total));
  std::byte* next = pages->data();
  for (Tensor* constant : moving) {
    std::byte* end = next;
    // Piece by piece, so that a constant in a file is never resident twice.
    for_each_piece(constant->bytes(), [&](auto piece) { end = std::ranges::copy(piece, end).out; });
    *constant = Tensor::borrow(constant->dtype(), constant->shape(), next, pages);
    next += round_up(end - next, constant_alignment);
    release_idle_pages();
  }
}

}  // namespace isomorph
