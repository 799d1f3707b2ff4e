#include "runtime/builtins/forest.h"

#include <algorithm>
#include <utility>

#include "runtime/builtins/arguments.h"
#include "runtime/builtins/context.h"
#include "support/integers.h"

namespace isomorph {
namespace {

constexpr std::int64_t walks = forest_walks;
constexpr std::make_index_sequence<walks> each_walk;

template <class T, class Combine>
class Forest {
 public:
  using Word = ForestWord<T>;

  Forest(Arguments arguments, Tensor& scores)
      : features_(arguments[0].tensor()),
        columns_(arguments[1].tensor().elements<Word>()),
        roots_(arguments[2].tensor().elements<Word>()),
        forks_(arguments[3].tensor().bytes().data() + (arguments[4].tensor().shape()[0] * fork_bytes)),
        votes_(reinterpret_cast<const ForestVote<T>*>(arguments[4].tensor().bytes().data())),
        scores_(scores.mutable_elements<T>().data()),
        targets_(scores.shape()[1]) {}

  /// The rows of a task share each tree while it is cached, and are work enough to wake a thread for.
  void score_all() const {
    constexpr std::int64_t least_walks = 1024;
    constexpr std::int64_t cached_values = 32 << 10;
    const std::int64_t rows = features_.shape()[0];
    const std::int64_t task_rows = walks * (1 + (least_walks / walks / (std::ssize(roots_) + 1)));
    const std::int64_t batch_rows = walks * (4 + (cached_values / walks / (std::ssize(columns_) + targets_)));
    CallContext::in_parallel(ceil_div(rows, task_rows), [&](std::int64_t begin, std::int64_t end) {
      const std::int64_t limit = std::min(end * task_rows, rows);
      for (std::int64_t row = begin * task_rows; row < limit; row += batch_rows) {
        score(row, std::min(batch_rows, limit - row));
      }
    });
  }

 private:
  using Places = std::array<std::int64_t, walks>;
  static constexpr std::int64_t fork_bytes = sizeof(ForestFork<T>);

  /// Each row meets the trees in order, however the rows are divided.
  void score(std::int64_t first, std::int64_t rows) const {
    const std::int64_t width = std::ssize(columns_);
    std::vector<T> tested((rows + walks) * width);
    // The rows of a group are interleaved, so that its walks need only one pointer.
    const auto start_of = [&](std::int64_t row) { return &tested[(row / walks * walks * width) + (row % walks)]; };
    for (std::int64_t row = 0; row < rows; ++row) {
      const T* source = features_.elements<T>().data() + ((first + row) * features_.shape()[1]);
      T* target = start_of(row);
      for (std::int64_t i = 0; i < width; ++i) {
        target[i * walks] = columns_[i] >= 0 ? source[columns_[i]] : -source[~columns_[i]];
      }
    }
    const std::int64_t grouped = rows / walks * walks;
    for (const Word root : roots_) {
      for (std::int64_t row = 0; row < grouped; row += walks) score_group(root, &tested[row * width], first + row);
    }
    for (std::int64_t row = grouped; row < rows; ++row) score_row(start_of(row), first + row);
  }

  void score_group(Word root, const T* tested, std::int64_t first) const {
    const Places leaves = descend<1>(tested, [&](std::size_t) { return root; }, each_walk);
    for (std::int64_t walk = 0; walk < walks; ++walk) count(leaves[walk], first + walk);
  }

  void score_row(const T* tested, std::int64_t row) const {
    for (std::size_t first = 0; first < roots_.size(); first += walks) {
      const std::size_t trees = std::min<std::size_t>(walks, roots_.size() - first);
      const auto root_of = [&](std::size_t walk) { return roots_[first + std::min(walk, trees - 1)]; };
      const Places leaves = descend<0>(tested, root_of, each_walk);
      for (std::size_t walk = 0; walk < trees; ++walk) count(leaves[walk], row);
    }
  }

  /// Until every walk is at a leaf: a branch for each test would be mispredicted half of the time. The walks are
  /// spelled out so that their places stay in registers.
  template <std::size_t row_step, std::size_t... walk>
  Places descend(const T* tested, const auto& root_of, std::index_sequence<walk...> /*walks*/) const {
    const auto step = [forks = forks_](std::int64_t place, const T* columns) -> std::int64_t {
      const auto& fork = *reinterpret_cast<const ForestFork<T>*>(forks + place);
      return fork.next[columns[fork.column] <= fork.threshold];
    };
    Places places{root_of(walk)...};
    while ((places[walk] & ...) >= 0) ((places[walk] = step(places[walk], tested + (walk * row_step))), ...);
    return {places[walk]...};
  }

  void count(std::int64_t leaf, std::int64_t row) const {
    T* scores = scores_ + (row * targets_);
    const ForestVote<T>* vote = votes_ + (static_cast<std::size_t>(~leaf) / fork_bytes);
    for (; vote->target < 0; ++vote) scores[~vote->target] = Combine{}(scores[~vote->target], vote->weight);
    scores[vote->target] = Combine{}(scores[vote->target], vote->weight);
  }

  const Tensor& features_;
  std::span<const Word> columns_;
  std::span<const Word> roots_;
  const std::byte* forks_;
  const ForestVote<T>* votes_;
  T* scores_;
  std::int64_t targets_;
};

template <class T>
Object score_with(Arguments arguments) {
  const Tensor& start = arguments[5].tensor();
  Tensor scores = Tensor::allocate(start.dtype(), {arguments[0].tensor().shape()[0], only<std::int64_t>(arguments[7])});
  std::ranges::fill(scores.mutable_elements<T>(), only<T>(start));
  return with_combiner<T>(only<std::string>(arguments[6]), [&]<class Combine>(Combine) {
    Forest<T, Combine>(arguments, scores).score_all();
    return scores;
  });
}

Object forest(Arguments arguments) {
  return arguments[0].tensor().dtype() == DType::f32 ? score_with<float>(arguments) : score_with<double>(arguments);
}

const bool registered = register_builtin("forest", forest);

}  // namespace
}  // namespace isomorph
