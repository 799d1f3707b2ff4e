#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "runtime/builtins/arguments.h"
#include "support/interrupt.h"

namespace isomorph {
namespace {

struct Box {
  /// From two opposite corners.
  explicit Box(std::span<const float> corners)
      : top(std::min(corners[0], corners[2])),
        left(std::min(corners[1], corners[3])),
        bottom(std::max(corners[0], corners[2])),
        right(std::max(corners[1], corners[3])),
        area((bottom - top) * (right - left)) {}

  /// Whether the intersection over the union exceeds `limit`.
  bool overlaps(const Box& other, float limit) const {
    const float height = std::min(bottom, other.bottom) - std::max(top, other.top);
    const float width = std::min(right, other.right) - std::max(left, other.left);
    const float shared = std::max(height, 0.0F) * std::max(width, 0.0F);
    return shared > 0 && shared / (area + other.area - shared) > limit;
  }

  float top, left, bottom, right, area;
};

struct Limits {
  std::int64_t count;
  float overlap;
  float score;  ///< NaN if there is none.
};

/// The boxes of one class that no better one suppresses, best first.
std::vector<std::int64_t> survivors(std::span<const float> boxes, std::span<const float> scores, const Limits& limits) {
  // A heap, because usually few are wanted. Positions are negated so that the first of equal scores wins.
  std::vector<std::pair<float, std::int64_t>> waiting;
  for (std::int64_t box = 0; box < std::ssize(scores); ++box) {
    if (std::isnan(limits.score) || scores[box] > limits.score) waiting.emplace_back(scores[box], -box);
  }
  std::ranges::make_heap(waiting);

  std::vector<Box> kept;
  std::vector<std::int64_t> positions;
  for (; !waiting.empty() && std::ssize(kept) < limits.count; waiting.pop_back()) {
    check_interrupt();
    std::ranges::pop_heap(waiting);
    const std::int64_t position = -waiting.back().second;
    const Box box(boxes.subspan(4 * position, 4));
    if (std::ranges::any_of(kept, [&](const Box& better) { return box.overlaps(better, limits.overlap); })) continue;
    kept.push_back(box);
    positions.push_back(position);
  }
  return positions;
}

Object suppress_boxes(Arguments arguments) {
  const std::span<const float> boxes = arguments[0].tensor().elements<float>();
  const Tensor& scores = arguments[1].tensor();
  const Limits limits{only<std::int64_t>(arguments[2]), only<float>(arguments[3]), only<float>(arguments[4])};
  if (!(limits.overlap >= 0 && limits.overlap <= 1)) {
    fail({.code = ErrorCode::bad_value,
          .cause = fmt::format("the threshold for overlap is {}", limits.overlap),
          .remedy = "give one from 0 to 1"});
  }
  const std::int64_t classes = scores.shape()[1];
  const std::int64_t count = scores.shape()[2];
  std::vector<std::int64_t> selected;
  for (std::int64_t row = 0; row * count < scores.count(); ++row) {
    const std::int64_t image = row / classes;
    for (const std::int64_t box :
         survivors(boxes.subspan(image * count * 4), scores.elements<float>().subspan(row * count, count), limits)) {
      selected.insert(selected.end(), {image, row % classes, box});
    }
  }
  return Tensor::of(DType::i64, {std::ssize(selected) / 3, 3}, selected);
}

const bool registered = register_builtin("suppress_boxes", suppress_boxes);

}  // namespace
}  // namespace isomorph
