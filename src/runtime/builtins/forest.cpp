#include "runtime/builtins/forest.h"

#include <algorithm>

#include "runtime/builtins/arguments.h"
#include "runtime/builtins/combine.h"
#include "runtime/builtins/context.h"

namespace isomorph {
namespace {

/// Walks that go on side by side, so that their loads overlap.
constexpr std::int64_t walks = 8;

template <class T, class Combine>
class Forest {
 public:
  using Word = ForestWord<T>;

  Forest(Arguments arguments, Tensor& scores)
      : features_(arguments[0].tensor().elements<T>().data()),
        width_(arguments[0].tensor().shape()[1]),
        roots_(arguments[1].tensor().elements<Word>()),
        forks_(reinterpret_cast<const ForestFork<T>*>(arguments[2].tensor().bytes().data())),
        votes_(reinterpret_cast<const ForestVote<T>*>(arguments[3].tensor().bytes().data())),
        scores_(scores.mutable_elements<T>().data()),
        targets_(scores.shape()[1]) {}

  /// Each row meets the trees in order, however the rows are divided.
  void score(std::int64_t first, std::int64_t limit) const {
    const std::int64_t grouped = limit - ((limit - first) % walks);
    for (const Word root : roots_) {
      for (std::int64_t row = first; row < grouped; row += walks) score_rows(root, row);
    }
    for (std::int64_t row = grouped; row < limit; ++row) score_row(row);
  }

 private:
  using Places = std::array<Word, walks>;

  void score_rows(Word root, std::int64_t first) const {
    Places places;
    places.fill(root);
    descend(places, features_ + (first * width_), width_);
    for (std::int64_t walk = 0; walk < walks; ++walk) count(places[walk], first + walk);
  }

  void score_row(std::int64_t row) const {
    for (std::size_t first = 0; first < roots_.size(); first += walks) {
      const auto trees = roots_.subspan(first, std::min<std::size_t>(walks, roots_.size() - first));
      Places places;
      places.fill(-1);
      std::ranges::copy(trees, places.begin());
      descend(places, features_ + (row * width_), 0);
      for (std::size_t walk = 0; walk < trees.size(); ++walk) count(places[walk], row);
    }
  }

  /// Until every walk is at a leaf. Those that are there early idle on the first fork. Masks take the place of
  /// branches, which would be mispredicted half of the time.
  [[gnu::always_inline]] void descend(Places& places, const T* features, std::int64_t stride) const {
    constexpr int sign_bit = (8 * sizeof(Word)) - 1;
    for (Word all = 0; all >= 0;) {
      all = -1;
#pragma GCC unroll 8
      for (std::int64_t walk = 0; walk < walks; ++walk) {
        const Word arrived = places[walk] >> sign_bit;
        const ForestFork<T>& fork = forks_[places[walk] & ~arrived];
        const Word next = fork.next[features[(walk * stride) + fork.feature] <= fork.threshold];
        places[walk] = (places[walk] & arrived) | (next & ~arrived);
        all &= places[walk];
      }
    }
  }

  void count(Word leaf, std::int64_t row) const {
    T* scores = scores_ + (row * targets_);
    const ForestVote<T>* vote = votes_ + ~leaf;
    for (; vote->target < 0; ++vote) scores[~vote->target] = Combine{}(scores[~vote->target], vote->weight);
    scores[vote->target] = Combine{}(scores[vote->target], vote->weight);
  }

  const T* features_;
  std::int64_t width_;
  std::span<const Word> roots_;
  const ForestFork<T>* forks_;
  const ForestVote<T>* votes_;
  T* scores_;
  std::int64_t targets_;
};

template <class T>
Object score_with(Arguments arguments) {
  const Tensor& start = arguments[4].tensor();
  const std::int64_t rows = arguments[0].tensor().shape()[0];
  Tensor scores = Tensor::allocate(start.dtype(), {rows, start.count()});
  for (std::int64_t row = 0; row < rows; ++row) {
    std::ranges::copy(start.elements<T>(), scores.mutable_elements<T>().begin() + (row * start.count()));
  }
  // A task's rows share each tree while it is cached, and are work enough to wake a thread for.
  constexpr std::int64_t least_walks = 1024;
  constexpr std::int64_t cached_bytes = 64 << 10;
  const std::int64_t trees = std::max<std::int64_t>(arguments[1].tensor().count(), 1);
  const std::int64_t row_bytes = (arguments[0].tensor().shape()[1] + start.count()) * sizeof(T);
  const std::int64_t task_rows = walks * (1 + (least_walks / walks / trees));
  const std::int64_t block_rows = walks * (4 + (cached_bytes / walks / row_bytes));
  return with_combiner<T>(only<std::string>(arguments[5]), [&]<class Combine>(Combine) {
    const Forest<T, Combine> forest(arguments, scores);
    CallContext::in_parallel((rows + task_rows - 1) / task_rows, [&](std::int64_t begin, std::int64_t end) {
      const std::int64_t limit = std::min(end * task_rows, rows);
      for (std::int64_t row = begin * task_rows; row < limit; row += block_rows)
        forest.score(row, std::min(row + block_rows, limit));
    });
    return scores;
  });
}

Object forest(Arguments arguments) {
  return arguments[0].tensor().dtype() == DType::f32 ? score_with<float>(arguments) : score_with<double>(arguments);
}

const bool registered = register_builtin("forest", forest);

}  // namespace
}  // namespace isomorph
