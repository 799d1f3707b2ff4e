#include "driver/shared_constants.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "os/pages.h"
#include "runtime/executable.h"

namespace isomorph {
namespace {

/// Equal constants agree in this, whatever their shapes. It only narrows the search.
std::tuple<DType, std::int64_t, std::uint64_t> sample_of(const Tensor& constant) {
  constexpr std::size_t most_bytes = 4 << 10;
  const auto bytes = constant.bytes();
  const auto middle = bytes.subspan(bytes.size() / 2);
  return {constant.dtype(), constant.count(), digest_of(middle.first(std::min(most_bytes, middle.size()))).low};
}

}  // namespace

std::vector<Tensor*> share_constants(std::span<Tensor> constants, std::span<const Tensor> held) {
  std::multimap<std::tuple<DType, std::int64_t, std::uint64_t>, const Tensor*> candidates;
  for (const Tensor& constant : held) {
    if (constant.dtype() != DType::string) candidates.emplace(sample_of(constant), &constant);
  }
  const auto twin_of = [&](const Tensor& constant) {
    if (candidates.empty() || constant.dtype() == DType::string) return Tensor();
    for (auto [next, end] = candidates.equal_range(sample_of(constant)); next != end; ++next) {
      Tensor twin = next->second->reshaped(constant.shape());
      if (twin.same_content(constant)) return twin;
    }
    return Tensor();
  };
  std::vector<Tensor*> rest;
  std::vector<Tensor> replaced;
  for (Tensor& constant : constants) {
    if (Tensor twin = twin_of(constant)) {
      replaced.push_back(std::exchange(constant, std::move(twin)));
    } else {
      rest.push_back(&constant);
    }
  }
  // Only now, as reading one constant of a mapped file brings in the pages around it.
  for (const Tensor& constant : replaced) constant.release_pages();
  return rest;
}

void gather_constants(std::vector<Tensor*> constants) {
  // A large tensor with memory of its own is on large pages already.
  std::erase_if(constants, [](const Tensor* constant) {
    return constant->dtype() == DType::string || (constant->bytes().size() >= huge_page && constant->is_exclusive());
  });
  std::size_t total = 0;
  for (const Tensor* constant : constants) total += round_up(std::ssize(constant->bytes()), constant_alignment);
  const auto pages = std::make_shared<Pages>(Pages::reserved(total));
  std::byte* next = pages->data();
  for (Tensor* constant : constants) {
    std::byte* end = next;
    // Piece by piece, so that a constant in a file is never resident twice.
    for_each_piece(constant->bytes(), [&](auto piece) { end = std::ranges::copy(piece, end).out; });
    *constant = Tensor::borrow(constant->dtype(), constant->shape(), next, pages);
    next += round_up(end - next, constant_alignment);
    release_idle_pages();
  }
}

}  // namespace isomorph
