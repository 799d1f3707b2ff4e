#include "eval/strided_copy.h"

#include <algorithm>
#include <cstdlib>
#include <string>
#include <vector>

#include "support/error.h"
#include "support/interrupt.h"

namespace isomorph {
namespace {

struct Walk {
  std::int64_t extent = 1;
  std::int64_t source_stride = 0;
  std::int64_t target_stride = 0;
};

/// The axes, innermost first. Those of extent 1 are left out, and neighbours that step as one are merged.
std::vector<Walk> walks_of(const Extents& shape, const Extents& strides) {
  std::vector<Walk> walks;
  std::int64_t target_stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; target_stride *= shape[axis]) {
    if (shape[axis] == 1) continue;
    if (!walks.empty() && walks.back().extent * walks.back().source_stride == strides[axis]) {
      walks.back().extent *= shape[axis];
    } else {
      walks.push_back({shape[axis], strides[axis], target_stride});
    }
  }
  if (walks.empty()) walks.push_back({1, 1, 1});
  return walks;
}

/// Goes tile by tile, so that a transposition uses each cache line that it fetches in full.
template <class T>
void copy_plane(const T* source, T* target, const Walk& columns, const Walk& rows) {
  constexpr std::int64_t tile = 32;
  const std::int64_t width = columns.source_stride == 1 ? columns.extent : tile;
  for (std::int64_t top = 0; top < rows.extent; top += tile) {
    for (std::int64_t left = 0; left < columns.extent; left += width) {
      if (left % (256 * tile) == 0) check_interrupt();
      const std::int64_t count = std::min(width, columns.extent - left);
      for (std::int64_t row = top; row < std::min(top + tile, rows.extent); ++row) {
        const T* from = source + row * rows.source_stride + left * columns.source_stride;
        T* to = target + row * rows.target_stride + left;
        if (columns.source_stride == 1) {
          std::copy_n(from, count, to);
        } else {
          for (std::int64_t i = 0, stride = columns.source_stride; i < count; ++i) to[i] = from[i * stride];
        }
      }
    }
  }
}

template <class T>
void copy_walks(const T* source, T* target, std::span<const Walk> walks) {
  if (walks.size() <= 2) return copy_plane(source, target, walks[0], walks.size() == 2 ? walks[1] : Walk{});
  const Walk& outer = walks.back();
  for (std::int64_t i = 0; i < outer.extent; ++i) {
    copy_walks(source + i * outer.source_stride, target + i * outer.target_stride, walks.first(walks.size() - 1));
  }
}

bool stays_inside(std::int64_t count, std::int64_t start, std::span<const Walk> walks) {
  std::int64_t low = start;
  std::int64_t high = start;
  for (const Walk& walk : walks) (walk.source_stride < 0 ? low : high) += (walk.extent - 1) * walk.source_stride;
  return low >= 0 && high < count;
}

}  // namespace

Tensor strided_copy(const Tensor& source, std::int64_t start, const Extents& shape, const Extents& strides) {
  if (std::ranges::count(shape, 0) > 0) return Tensor::allocate(source.dtype(), shape);
  std::vector<Walk> walks = walks_of(shape, strides);
  ensure(stays_inside(source.count(), start, walks), "a view reaches outside its tensor");
  if (walks.size() == 1 && walks[0].source_stride == 1 && walks[0].extent == source.count()) {
    return source.reshaped(shape);
  }
  if (walks.size() > 2 && walks[0].source_stride != 1) {
    // The plane that is tiled pairs the target's densest axis with the source's.
    const auto densest = std::min_element(walks.begin() + 1, walks.end(), [](const Walk& a, const Walk& b) {
      return std::abs(a.source_stride) < std::abs(b.source_stride);
    });
    std::rotate(walks.begin() + 1, densest, densest + 1);
  }

  Tensor target = Tensor::allocate(source.dtype(), shape);
  const auto copy_as = [&]<class T>(const T&) {
    copy_walks(source.elements<T>().data() + start, target.mutable_elements<T>().data(), walks);
  };
  switch (size_of(source.dtype())) {
    case 1: copy_as(std::uint8_t{}); break;
    case 2: copy_as(std::uint16_t{}); break;
    case 4: copy_as(std::uint32_t{}); break;
    case 8: copy_as(std::uint64_t{}); break;
    default: copy_as(std::string{});
  }
  return target;
}

}  // namespace isomorph
