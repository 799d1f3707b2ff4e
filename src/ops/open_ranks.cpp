#include "ops/open_ranks.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "ops/broadcast.h"
#include "ops/fork.h"
#include "ops/primitives/check.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/indexing.h"
#include "ops/primitives/movement.h"
#include "ops/primitives/sequence.h"

namespace isomorph {
namespace {

using Values = std::vector<Value>;

/// Of those for which all outcomes are listed.
constexpr std::int64_t highest_rank = 12;

bool may_be_one(const Expr& size) { return !provably(decided(size != 1)); }

/// What is left of `sizes`, of which none is a constant 1, given that `ones` of them are 1.
Shape without_ones(const Shape& sizes, std::int64_t ones) {
  Shape kept(sizes.size() - ones);
  const std::int64_t doubtful = std::ranges::count_if(sizes, may_be_one);
  std::int64_t doubtful_before = 0;
  Expr ones_before = 0;
  for (std::int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
    const Expr& size = sizes[axis];
    const std::int64_t doubtful_after = doubtful - doubtful_before - (may_be_one(size) ? 1 : 0);
    // If it is kept, it moves down by the ones before it.
    for (auto moves = std::max<std::int64_t>(ones - doubtful_after, 0); moves <= std::min(ones, doubtful_before);
         ++moves) {
      Expr& place = kept[axis - moves];
      place = place.defined() ? select(size != 1 && ones_before == moves, size, place) : size;
    }
    doubtful_before = doubtful - doubtful_after;
    ones_before = ones_before + select(size == 1, 1, 0);
  }
  return kept;
}

/// The sets of `count` axes, or of any number, as masks. Empty if they are too many.
std::vector<std::int64_t> sets_of_axes(std::int64_t rank, std::optional<std::int64_t> count) {
  constexpr std::size_t most_sets = 70;  // Any count of 8 axes, or any number of 6.
  if (rank > highest_rank) return {};
  std::vector<std::int64_t> sets;
  for (unsigned set = 0; set < 1U << rank; ++set) {
    if (!count || std::popcount(set) == *count) sets.push_back(set);
  }
  return sets.size() <= most_sets ? sets : std::vector<std::int64_t>{};
}

/// The mask of the axes in a list, which is checked.
Expr read_set_of_axes(const Value& listed, std::int64_t rank) {
  const Expr length = product(listed.shape());
  const Value list = reshape(listed, {length});
  const Index axes = read_integers(length.as_integer() ? list : with_extent(list, 0, rank));
  for (std::int64_t i = 0; i < std::ssize(axes); ++i) {
    require_that(length <= i || (-rank <= axes[i] && axes[i] < rank),
                 fmt::format("a tensor of rank {} has no axis {{}}", rank), {axes[i]});
  }
  Expr set = 0;
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    Expr times = 0;
    for (std::int64_t i = 0; i < std::ssize(axes); ++i) {
      times = times + select(i < length && (axes[i] == axis || axes[i] == axis - rank), 1, 0);
    }
    require_that(times <= 1, fmt::format("axis {} is given twice", axis));
    set = set + times * (std::int64_t{1} << axis);
  }
  return set;
}

}  // namespace

Value squeeze_ones(const Value& x) {
  Shape sizes = x.shape();
  std::erase_if(sizes, [](const Expr& size) { return decided(size).is(1); });
  Expr ones = 0;
  for (const Expr& size : sizes) ones = ones + select(size == 1, 1, 0);
  Fork fork(ones, axis_range(0, std::ranges::count_if(sizes, may_be_one) + 1));
  return fork.join([&](std::int64_t count) { return Values{reshape(x, without_ones(sizes, count))}; }).front();
}

Values for_lengths(const Value& list, std::int64_t longest, const std::function<Values(const Value&)>& formula) {
  constexpr std::int64_t usual_limit = 8;
  if (longest > highest_rank) longest = usual_limit;
  const Expr length = list.shape().back();
  require_that(length <= longest, fmt::format("a list has {{}} entries, but at most {} fit", longest), {length});
  return Fork(length, axis_range(0, longest + 1)).join([&](std::int64_t fixed) {
    return formula(relabel(list, with(list.shape(), list.rank() - 1, fixed)));
  });
}

Value for_ranks_of_elements(const Value& sequence, const std::vector<Type>& types,
                            std::optional<std::int64_t> usual_rank, const std::function<Value(const Value&)>& formula) {
  Axes ranks;
  std::ranges::transform(types, std::back_inserter(ranks), rank_of);
  if (!usual_rank || !contains(ranks, *usual_rank)) usual_rank = std::ranges::max(ranks);
  const Expr first = read_rank(sequence);
  const auto of_rank = [&](std::int64_t rank) {
    const Type& type = *std::ranges::find(types, rank, rank_of);
    return Values{formula(as_outcome(sequence, sequence_type_of(type, as_tensor(type)->dtype)))};
  };
  return Fork(select(first < 0, *usual_rank, first), ranks).join(of_rank).front();
}

std::optional<Values> for_sets_of_axes(const Value& listed, std::int64_t rank,
                                       const std::function<Values(const Value&)>& formula) {
  const Expr length = product(listed.shape());
  require_that(length <= rank, fmt::format("{{}} axes are given, but there are only {}", rank), {length});
  const std::vector<std::int64_t> sets = sets_of_axes(rank, length.as_integer());
  if (sets.empty()) return std::nullopt;
  Fork fork(read_set_of_axes(listed, rank), sets);
  return fork.join([&](std::int64_t mask) {
    Index axes;
    for (std::int64_t axis = 0; axis < rank; ++axis) {
      if (((mask >> axis) & 1) != 0) axes.emplace_back(axis);
    }
    return formula(dims(axes));
  });
}

}  // namespace isomorph
