#include "ops/counters.h"

#include <algorithm>
#include <map>

#include "ops/primitives/dims.h"
#include "support/error.h"

namespace isomorph {
namespace {

/// The first value of each that is taken for a counter, by its place among the carried values.
using Counters = std::map<std::size_t, Expr>;

/// Ends an attempt at the loop in which something else was taken for a counter.
struct WrongGuess {};

std::optional<Expr> known_size(const Value& x) {
  const TensorType* tensor = as_tensor(x.type());
  if (tensor == nullptr || tensor->dtype != DType::i64 || !product(tensor->shape).is(1)) return std::nullopt;
  const auto known = known_integers(x);
  return known ? std::optional(known->front()) : std::nullopt;
}

Counters possible_counters(const std::vector<Value>& initial) {
  constexpr std::int64_t huge = std::int64_t{1} << 31;  // Counting from there may be meant to wrap.
  Counters counters;
  for (std::size_t place = 0; place < initial.size(); ++place) {
    const auto first = known_size(initial[place]);
    if (first && !provably(*first >= huge || *first <= -huge)) counters.emplace(place, *first);
  }
  return counters;
}

std::vector<Value> without_counters(const std::vector<Value>& values, const Counters& counters) {
  std::vector<Value> others;
  for (std::size_t place = 0; place < values.size(); ++place) {
    if (!counters.contains(place)) others.push_back(values[place]);
  }
  return others;
}

}  // namespace

LoopResults loop_with_counters(const LoopForm& form) {
  Counters counters = possible_counters(form.initial);
  const auto with_counters = [&](std::vector<Value> others, const Expr& trips) {
    for (const auto& [place, first] : counters) {
      const Value counter = dims(DType::i64, Extents(form.initial[place].rank(), 1), {first + trips});
      others.insert(others.begin() + static_cast<std::ptrdiff_t>(place), counter);
    }
    return others;
  };
  LoopForm reduced = form;
  reduced.body = [&](const Expr& number, const std::vector<Value>& others) {
    Trip trip = form.body(number, with_counters(others, number));
    const auto strays = [&](const Counters::value_type& counter) {
      const Value& next = trip.carried[counter.first];
      const auto value = known_size(next);
      return !value || !value->same_as(counter.second + number + 1) ||
             next.rank() != form.initial[counter.first].rank();
    };
    if (std::erase_if(counters, strays) > 0) throw WrongGuess{};
    trip.carried = without_counters(trip.carried, counters);
    return trip;
  };
  while (!counters.empty()) {
    reduced.initial = without_counters(form.initial, counters);
    try {
      LoopResults results = loop(reduced);
      results.carried = with_counters(results.carried, results.trips);
      return results;
    } catch (const WrongGuess&) {  // NOLINT(bugprone-empty-catch): there are fewer counters now.
    } catch (const Error& error) {
      // The body may fail only for what it was wrongly told. If not, it will fail again.
      if (error.diagnostic().code != ErrorCode::shape_mismatch) throw;
      counters.clear();
    }
  }
  return loop(form);
}

}  // namespace isomorph
