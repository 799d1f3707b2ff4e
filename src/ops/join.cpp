#include "ops/join.h"

#include <algorithm>

#include "ops/control.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/sequence.h"

namespace isomorph {
namespace {

/// Equal for the outcomes of one case.
using Signature = std::vector<std::int64_t>;

/// Of a tensor, or of those in a sequence or an optional.
std::optional<std::int64_t> rank_in(const Type& type) {
  const Type content = content_type(type);
  const auto* sequence = content.as<SequenceType>();
  const TensorType* tensor = as_tensor(sequence != nullptr ? sequence->element : content);
  return tensor != nullptr ? std::optional(std::ssize(tensor->shape)) : std::nullopt;
}

/// Whether it could be sizes or axes.
bool is_short_list(const Outcome& outcome) {
  const TensorType* tensor = as_tensor(outcome.type);
  return tensor != nullptr && (tensor->dtype == DType::i64 || tensor->dtype == DType::i32) &&
         tensor->shape.size() <= 1 && constant_extents(tensor->shape) &&
         provably(product(tensor->shape) <= Dims::limit);
}

std::vector<Signature> signatures_of(const std::vector<Outcome>& outcomes, bool keeps_constants) {
  const auto has_rank = [](const Outcome& outcome) { return rank_in(outcome.type).has_value(); };
  const auto is_constant = [](const Outcome& outcome) {
    return outcome.integers && constant_extents(*outcome.integers);
  };
  const bool by_rank = std::ranges::all_of(outcomes, has_rank);
  const bool by_length = std::ranges::all_of(outcomes, is_short_list);
  // Unlike ranks and lengths, values could multiply without end.
  constexpr std::size_t most_values = 16;
  const bool by_value =
      by_length && keeps_constants && outcomes.size() <= most_values && std::ranges::all_of(outcomes, is_constant);
  std::vector<Signature> signatures;
  for (const Outcome& outcome : outcomes) {
    Signature& signature = signatures.emplace_back(by_value ? *constant_extents(*outcome.integers) : Signature{});
    if (by_length) signature.push_back(product(as_tensor(outcome.type)->shape).payload());
    if (by_rank) signature.push_back(*rank_in(outcome.type));
  }
  return signatures;
}

/// An expression that in each member's arm equals the member's own, such as `batch` for an arm that has 1 because the
/// batch is 1. Undefined if there is none.
Expr shared_size(const Expr& tag, const std::vector<ArmOutcome>& members,
                 const std::function<Expr(const Outcome&)>& size_of) {
  if (!std::ranges::all_of(members, [&](const ArmOutcome& member) { return size_of(member.outcome).defined(); })) {
    return {};
  }
  for (const ArmOutcome& proposer : members) {
    Expr proposed = size_of(proposer.outcome);
    const auto accepts = [&](const ArmOutcome& member) {
      if (proposed.same_as(size_of(member.outcome))) return true;
      const Premise premise(tag, member.arm);
      return decided(proposed).same_as(decided(size_of(member.outcome)));
    };
    if (std::ranges::all_of(members, accepts)) return proposed;
  }
  return {};
}

Outcome merged(const Expr& tag, std::int64_t key, const std::vector<ArmOutcome>& members) {
  Outcome result{key, members.front().outcome.type};
  for (const ArmOutcome& member : members) result.type = common_type(result.type, member.outcome.type);
  if (as_tensor(result.type) == nullptr) return result;

  TensorType type = *as_tensor(result.type);
  for (std::size_t axis = 0; axis < type.shape.size(); ++axis) {
    type.shape[axis] = shared_size(tag, members, [&](const Outcome& one) { return as_tensor(one.type)->shape[axis]; });
  }
  result.type = type;
  const auto is_known = [](const ArmOutcome& member) { return member.outcome.integers.has_value(); };
  if (!constant_extents(type.shape) || !std::ranges::all_of(members, is_known)) return result;

  std::vector<Expr> integers(members.front().outcome.integers->size());
  for (std::size_t i = 0; i < integers.size(); ++i) {
    integers[i] = shared_size(tag, members, [&](const Outcome& one) { return (*one.integers)[i]; });
  }
  if (std::ranges::all_of(integers, &Expr::defined)) result.integers = std::move(integers);
  return result;
}

}  // namespace

Cases::Cases(const Expr& tag, const std::vector<ArmOutcome>& candidates, bool keeps_constants)
    : common_(candidates.front().outcome.type) {
  std::vector<Outcome> outcomes;
  for (const ArmOutcome& candidate : candidates) {
    // Tensors of different ranks must still have one data type, which an object would not tell.
    common_ = common_type(common_, common_type(candidates.front().outcome.type, candidate.outcome.type));
    outcomes.push_back(candidate.outcome);
  }
  std::vector<Signature> distinct;
  std::vector<std::vector<ArmOutcome>> members;
  for (std::size_t position = 0; const Signature& signature : signatures_of(outcomes, keeps_constants)) {
    const std::int64_t key = std::ranges::find(distinct, signature) - distinct.begin();
    if (key == std::ssize(distinct)) {
      distinct.push_back(signature);
      members.emplace_back();
    }
    keys_.push_back(key);
    members[key].push_back(candidates[position++]);
  }
  for (const auto& group : members) cases_.push_back(merged(tag, std::ssize(cases_), group));
}

bool are_one_case(const std::vector<Outcome>& outcomes) {
  const std::vector<Signature> signatures = signatures_of(outcomes, true);
  return std::ranges::count(signatures, signatures.front()) == std::ssize(signatures);
}

}  // namespace isomorph
