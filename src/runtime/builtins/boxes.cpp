#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "runtime/builtins/arguments.h"
#include "runtime/builtins/selection.h"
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

  float top, left, bottom, right, area;
};

/// Boxes side by side, so that testing them vectorises. Unused places hold empty boxes, which overlap nothing.
struct Shelf {
  static constexpr std::size_t size = 16;

  void put(std::size_t place, const Box& box) {
    top[place] = box.top;
    left[place] = box.left;
    bottom[place] = box.bottom;
    right[place] = box.right;
    area[place] = box.area;
  }

  /// Whether the intersection over the union of `box` and any of these exceeds `limit`.
  bool overlaps(const Box box, float limit) const {
    int count = 0;
    for (std::size_t i = 0; i < size; ++i) {
      const float height = std::min(bottom[i], box.bottom) - std::max(top[i], box.top);
      const float width = std::min(right[i], box.right) - std::max(left[i], box.left);
      const float shared = height * width;
      count += int{height > 0} & int{width > 0} & int{shared / (box.area + area[i] - shared) > limit};
    }
    return count > 0;
  }

  std::array<float, size> top{}, left{}, bottom{}, right{}, area{};
};

struct Limits {
  std::int64_t count;
  float overlap;
  float score;  ///< NaN if there is none.
};

/// The boxes whose scores exceed a limit.
struct Candidates {
  explicit Candidates(std::size_t room) : scores(room), positions(room) {}

  void choose(std::span<const float> all, float limit) {
    constexpr std::size_t block = 32;
    const bool takes_all = std::isnan(limit);
    std::size_t found = 0;
    for (std::size_t first = 0; first < all.size(); first += block) {
      // Most blocks have none, which vectors find out.
      if (!takes_all && first + block <= all.size()) {
        int passing = 0;
        for (std::size_t i = 0; i < block; ++i) passing += int{all[first + i] > limit};
        if (passing == 0) continue;
      }
      for (std::size_t i = first; i < std::min(first + block, all.size()); ++i) {
        scores[found] = all[i];
        positions[found] = static_cast<std::int64_t>(i);
        found += int{takes_all} | int{all[i] > limit};
      }
    }
    count = static_cast<std::int64_t>(found);
  }

  std::vector<float> scores;
  std::vector<std::int64_t> positions;
  std::int64_t count = 0;
};

/// The boxes of one class that no better one suppresses, best first.
std::vector<std::int64_t> survivors(std::span<const float> boxes, const Candidates& candidates, const Limits& limits) {
  std::vector<Shelf> kept;
  std::vector<std::int64_t> positions;
  // Usually few are wanted, so only the best are put in order, and more of them if those run out.
  for (std::int64_t done = 0; done < candidates.count && std::ssize(positions) < limits.count;) {
    const std::int64_t wanted = std::min(limits.count, candidates.count);
    const Tensor order = largest_floats(std::span(candidates.scores).first(candidates.count),
                                        std::min((wanted * 3 / 2) + (4 * done), candidates.count));
    for (const std::int64_t next : order.elements<std::int64_t>().subspan(std::exchange(done, order.count()))) {
      if (std::ssize(positions) == limits.count) break;
      check_interrupt();
      const Box box(boxes.subspan(4 * candidates.positions[next], 4));
      if (std::ranges::any_of(kept, [&](const Shelf& better) { return better.overlaps(box, limits.overlap); }))
        continue;
      if (positions.size() % Shelf::size == 0) kept.emplace_back();
      kept.back().put(positions.size() % Shelf::size, box);
      positions.push_back(candidates.positions[next]);
    }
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
  Candidates candidates(scores.count() > 0 ? count : 0);
  for (std::int64_t row = 0; row * count < scores.count(); ++row) {
    const std::int64_t image = row / classes;
    candidates.choose(scores.elements<float>().subspan(row * count, count), limits.score);
    for (const std::int64_t box : survivors(boxes.subspan(image * count * 4), candidates, limits)) {
      selected.insert(selected.end(), {image, row % classes, box});
    }
  }
  return Tensor::of(DType::i64, {std::ssize(selected) / 3, 3}, selected);
}

const bool registered = register_builtin("suppress_boxes", suppress_boxes);

}  // namespace
}  // namespace isomorph
