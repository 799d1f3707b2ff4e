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
  for (Tensor* moved : moving) {
    Tensor& constant = *moved;
    // Piece by piece, so that a constant in a file is never resident twice.
    for_each_piece(constant.bytes(),
                   [&](std::span<const std::byte> piece) { next = std::ranges::copy(piece, next).out; });
    const std::size_t size = constant.bytes().size();
    constant = Tensor::borrow(constant.dtype(), constant.shape(), next - size, pages);
    next += round_up(std::ssize(constant.bytes()), constant_alignment) - size;
    release_idle_pages();
  }
}

}  // namespace isomorph
