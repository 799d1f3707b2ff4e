#include "ops/primitives/forest.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <utility>

#include "ops/define.h"
#include "ops/primitives/check.h"
#include "ops/primitives/conversion.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/reduce.h"
#include "runtime/builtins/forest.h"
#include "support/error.h"

namespace isomorph {
namespace {

/// The tables are those of runtime/builtins/forest.h. All scores begin as `start`.
struct ScoreForest {
  static constexpr std::string_view name = "forest";
  static constexpr std::array fields{"combiner", "targets"};
  Combiner combiner;
  std::int64_t targets;

  TensorType infer(const TensorType& features, const TensorType& columns, const TensorType& roots,
                   const TensorType& forks, const TensorType& votes, const TensorType& start) const {
    if (features.dtype != DType::f64) expect_dtype(features, DType::f32);
    expect_same_dtype(features, start);
    for (const TensorType* table : {&columns, &roots, &forks, &votes}) {
      expect_dtype(*table, features.dtype == DType::f32 ? DType::i32 : DType::i64);
    }
    expect_rank(features, 2, 2);
    expect_rank(start, 0, 0);
    return {features.dtype, {features.shape[0], targets}};
  }
};

const bool registered = define_ops<ScoreForest>();

void expect_valid(bool holds, std::string cause) {
  if (!holds) fail({.code = ErrorCode::invalid_model, .cause = std::move(cause), .remedy = "export the model again"});
}

/// The routine trusts its tables: every walk must stay within them, and end.
void validate(const Forest& forest) {
  std::vector<std::int64_t> parents(forest.nodes.size());
  const auto expect_exists = [&](std::int64_t child) {
    expect_valid(child < std::ssize(forest.nodes) && ~child < std::ssize(forest.leaves),
                 "a tree leads to a node that does not exist");
  };
  std::ranges::for_each(forest.roots, expect_exists);
  for (const Forest::Node& node : forest.nodes) {
    expect_valid(node.feature >= 0 && node.feature < 1 << 30, "a tree tests a feature that cannot exist");
    for (const std::int64_t child : {node.if_true, node.if_false}) {
      expect_exists(child);
      if (child >= 0) ++parents[child];
    }
  }
  std::vector<std::int64_t> freed;
  for (std::int64_t node = 0; node < std::ssize(parents); ++node) {
    if (parents[node] == 0) freed.push_back(node);
  }
  for (std::size_t next = 0; next < freed.size(); ++next) {
    const Forest::Node& node = forest.nodes[freed[next]];
    for (const std::int64_t child : {node.if_true, node.if_false}) {
      if (child >= 0 && --parents[child] == 0) freed.push_back(child);
    }
  }
  expect_valid(freed.size() == forest.nodes.size(), "a tree has a cycle");
  expect_valid(forest.targets > 0, "the trees have no targets");
  for (const auto& leaf : forest.leaves) {
    for (const Forest::Vote& vote : leaf) {
      expect_valid(vote.target >= 0 && vote.target < forest.targets, "a leaf votes for a target that does not exist");
    }
  }
}

/// Rewrites every test as `x <= threshold`, which fails for NaN. Where NaN belongs on the lower side, the test is put
/// to the negated feature instead.
template <class T>
class Packer {
 public:
  using Word = ForestWord<T>;

  Packer(const Forest& forest, T neutral) : forks_(forest.nodes.size()) {
    column_of(0);  // For the leaves.
    for (std::vector<Forest::Vote> votes : forest.leaves) {
      std::erase_if(votes, [&](const Forest::Vote& vote) { return vote.weight == neutral; });
      if (votes.empty()) votes.push_back({0, neutral});
      leaves_.push_back(place_at(~std::ssize(votes_)));
      for (const Forest::Vote& vote : votes)
        votes_.push_back({static_cast<T>(vote.weight), ~static_cast<Word>(vote.target)});
      votes_.back().target = ~votes_.back().target;
    }
    for (std::size_t number = 0; number < forest.nodes.size(); ++number) {
      const ForestFork<T> fork = translate(forest.nodes[number]);
      forks_[number] = fork;
    }
    for (const std::int64_t root : forest.roots) roots_.push_back(place_of(root));
    std::vector<ForestFork<T>> loops;
    for (std::int64_t i = -std::ssize(votes_); i < 0; ++i) loops.push_back({0, 0, {place_at(i), place_at(i)}});
    forks_.insert(forks_.begin(), loops.begin(), loops.end());
  }

  Value score(const Value& features, const Value& start, const ScoreForest& op) const {
    const Expr& given = features.shape()[1];
    const std::int64_t needed = std::max(column_numbers_.rbegin()->first, ~column_numbers_.begin()->first) + 1;
    require_that(needed <= given, "the trees need {} features, but there are {}", {needed, given});
    return emit(op, {features, table(columns_), table(roots_), table(forks_), table(votes_), start});
  }

 private:
  static constexpr T infinity = std::numeric_limits<T>::infinity();

  /// The threshold for `x < value`.
  static T just_below(T value) { return value == -infinity ? NAN : std::nextafter(value, -infinity); }

  template <class Row>
  static Value table(const std::vector<Row>& rows) {
    constexpr std::int64_t row_bytes = sizeof(Row);
    Tensor tensor = Tensor::allocate(sizeof(Word) == 4 ? DType::i32 : DType::i64,
                                     {std::ssize(rows), row_bytes / std::int64_t{sizeof(Word)}});
    std::ranges::copy(std::as_bytes(std::span(rows)), tensor.mutable_data());
    return Value(tensor);
  }

  static Word place_at(std::int64_t fork) {
    const std::int64_t place = fork * std::int64_t{sizeof(ForestFork<T>)};
    expect_valid(std::in_range<Word>(place), "the trees have too many nodes");
    return static_cast<Word>(place);
  }

  Word place_of(std::int64_t child) const { return child >= 0 ? place_at(child) : leaves_[~child]; }

  Word column_of(Word feature) {
    const auto [entry, is_new] = column_numbers_.try_emplace(feature, columns_.size());
    if (is_new) columns_.push_back(feature);
    return static_cast<Word>(entry->second * forest_walks);
  }

  Word append(const ForestFork<T>& fork) {
    forks_.push_back(fork);
    return place_at(std::ssize(forks_) - 1);
  }

  /// Goes to `lower` if the feature is below `value`, or equal to it and `inclusive`.
  ForestFork<T> split(Word feature, T value, bool inclusive, Word lower, Word upper, bool nan_is_lower) {
    if (nan_is_lower) return split(~feature, -value, !inclusive, upper, lower, false);
    return {inclusive ? value : just_below(value), column_of(feature), {upper, lower}};
  }

  /// A binary search among sorted members.
  Word search(Word feature, std::span<const T> members, Word found, Word missing) {
    if (members.empty()) return missing;
    const std::size_t middle = members.size() / 2;
    const Word lower = search(feature, members.first(middle), found, missing);
    const Word upper = search(feature, members.subspan(middle + 1), found, missing);
    const Word not_above = append(split(feature, members[middle], false, lower, found, false));
    return append(split(feature, members[middle], true, not_above, upper, false));
  }

  ForestFork<T> translate(const Forest::Node& node) {
    const auto feature = static_cast<Word>(node.feature);
    const Word yes = place_of(node.if_true);
    const Word no = place_of(node.if_false);
    std::vector<T> values(node.values.begin(), node.values.end());
    std::erase_if(values, [](T value) { return std::isnan(value); });
    if (!values.empty() && node.test <= Forest::Test::below) {
      return split(feature, values[0], node.test == Forest::Test::at_most, yes, no, node.holds_for_nan);
    }
    if (!values.empty() && node.test <= Forest::Test::above) {
      return split(feature, values[0], node.test == Forest::Test::above, no, yes, !node.holds_for_nan);
    }
    std::ranges::sort(values);
    const bool negated = node.test == Forest::Test::not_equal;
    const Word number = negated ? search(feature, values, no, yes) : search(feature, values, yes, no);
    return split(feature, infinity, true, number, negated || node.holds_for_nan ? yes : no, false);
  }

  std::vector<Word> columns_;
  std::map<Word, std::size_t> column_numbers_;
  std::vector<ForestFork<T>> forks_;
  std::vector<ForestVote<T>> votes_;
  std::vector<Word> leaves_;
  std::vector<Word> roots_;
};

}  // namespace

Value score_forest(const Forest& forest, const Value& features, Combiner combiner) {
  validate(forest);
  expect_rank(features.tensor_type(), 2, 2);
  const DType dtype = features.dtype();
  const double neutral = identity(combiner, DType::f64).as_real().value_or(0);
  const Value start = scalar(dtype, neutral);
  const ScoreForest op{combiner, forest.targets};
  Value scores = dtype == DType::f32 ? Packer(forest, static_cast<float>(neutral)).score(features, start, op)
                                     : Packer(forest, neutral).score(features, start, op);
  return neutral == 0 ? scores : select(equal(scores, neutral), scalar(dtype, 0), scores);
}

}  // namespace isomorph
