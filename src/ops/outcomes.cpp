#include "ops/outcomes.h"

#include <fmt/core.h>

#include <algorithm>

#include "expr/analysis.h"
#include "ir/dimensions.h"
#include "ir/structural.h"
#include "ops/axes.h"
#include "ops/control.h"
#include "ops/define.h"
#include "ops/primitives/check.h"
#include "ops/primitives/dims.h"

namespace isomorph {
namespace {

/// Ends the search for a loop's state that gains an axis on every trip. The lowest ranks are kept.
constexpr std::size_t most_ranks = 16;

thread_local OutcomeTable* current_table = nullptr;
thread_local const Premise* innermost_premise = nullptr;

struct ReadRank {
  static constexpr std::string_view name = "read_rank";

  Type infer(const Type& /*value*/) const { return IndexType{symbol("rank", {.low = -1})}; }
};

const bool registered = define_ops<ReadRank>();

}  // namespace

std::vector<std::int64_t> Outcomes::keys() const {
  std::vector<std::int64_t> all;
  for (const Outcome& outcome : cases) all.push_back(outcome.key);
  return all;
}

void TypesByRank::add(const Type& type) {
  if (types_.empty()) {
    types_ = {type};
  } else if (as_tensor(type) == nullptr || as_tensor(types_.front()) == nullptr) {
    types_ = {common_type(common(), type)};
  } else if (const auto alike = std::ranges::find(types_, rank_of(type), rank_of); alike != types_.end()) {
    *alike = common_type(*alike, type);
  } else {
    expect_same_dtype(*as_tensor(types_.front()), *as_tensor(type));
    types_.push_back(type);
    if (types_.size() > most_ranks) types_.erase(std::ranges::max_element(types_, {}, rank_of));
  }
}

bool TypesByRank::operator==(const TypesByRank& other) const {
  return std::ranges::equal(types_, other.types_,
                            [](const Type& a, const Type& b) { return StructuralKey(a) == StructuralKey(b); });
}

Type TypesByRank::common() const {
  Type result = types_.front();
  for (const Type& type : types_) result = common_type(result, type);
  return result;
}

Value TypesByRank::describe(const Value& x) const {
  if (types_.size() == 1) return x;
  Outcomes outcomes{read_rank(x), {}};
  Expr is_listed = boolean(false);
  for (const Type& type : types_) {
    outcomes.cases.push_back({rank_of(type), type});
    is_listed = is_listed || outcomes.tag == rank_of(type);
  }
  if (types_.size() == most_ranks) {
    require_that(is_listed, fmt::format("a value reaches rank {{}}, but may pass through only {} ranks", most_ranks),
                 {outcomes.tag});
  }
  return with_outcomes(x, std::move(outcomes));
}

OutcomeTable::OutcomeTable() : previous_(std::exchange(current_table, this)) {}

OutcomeTable::~OutcomeTable() { current_table = previous_; }

const Outcomes* outcomes_of(const Value& x) {
  if (current_table == nullptr) return nullptr;
  const auto found = current_table->entries.find(x.term());
  return found != current_table->entries.end() ? &found->second : nullptr;
}

Value with_outcomes(const Value& x, Outcomes outcomes) {
  if (current_table != nullptr) current_table->entries[x.term()] = std::move(outcomes);
  return x;
}

std::vector<Type> possible_types(const Value& x) {
  const Outcomes* outcomes = outcomes_of(x);
  if (outcomes == nullptr) return {x.type()};
  std::vector<Type> types;
  for (const Outcome& outcome : outcomes->cases) types.push_back(outcome.type);
  return types;
}

void note_mixed_elements(DType dtype, const std::vector<Type>& types) {
  if (current_table == nullptr) return;
  TypesByRank& noted = current_table->mixed_elements[dtype];
  const TypesByRank before = noted;
  for (const Type& type : types) {
    if (as_tensor(type) == nullptr) continue;
    // A symbol need not be in scope where an element is read.
    noted.add(map_dimensions(type, [](const Expr& size) { return size.as_integer() ? size : Expr(); }));
  }
  if (noted != before) ++current_table->revision;
}

void note_unknown_elements(DType dtype) {
  if (current_table != nullptr) current_table->mixed_elements[dtype].add(ObjectType{});
}

const TypesByRank* mixed_elements(DType dtype) {
  if (current_table == nullptr) return nullptr;
  const TypesByRank& noted = current_table->mixed_elements[dtype];
  return noted.all().size() > 1 ? &noted : nullptr;
}

std::int64_t mixed_elements_revision() { return current_table != nullptr ? current_table->revision : 0; }

Premise::Premise(const Expr& tag, std::int64_t key) : outer_(innermost_premise), facts_{{tag, key}} {
  if (tag.op() == Op::select && tag.operand(1).as_integer() && tag.operand(2).as_integer()) {
    add_condition(tag.operand(0), tag.operand(1).is(key));
  }
  innermost_premise = this;
}

Premise::~Premise() { innermost_premise = outer_; }

void Premise::add_condition(const Expr& condition, bool holds) {
  if (condition.op() == Op::bit_not) return add_condition(condition.operand(0), !holds);
  facts_.emplace_back(condition, boolean(holds));
  if (!holds) return;
  for (const Expr& size : symbols_of({&condition, 1})) {
    if (condition.same_as(size == 1)) facts_.emplace_back(size, 1);
  }
}

Expr Premise::applied_to(const Expr& expr) const {
  const Expr so_far = outer_ != nullptr ? outer_->applied_to(expr) : expr;
  if (so_far.same_as(facts_.front().first)) return facts_.front().second;
  return map_nodes(so_far, [&](const Expr& node) {
    const auto fact = std::ranges::find_if(facts_, [&](const auto& known) { return known.first.same_as(node); });
    return fact != facts_.end() ? fact->second : node;
  });
}

Expr decided(const Expr& expr) { return innermost_premise != nullptr ? innermost_premise->applied_to(expr) : expr; }

Value settled(const Value& x) {
  const Outcomes* outcomes = outcomes_of(x);
  const auto key = outcomes != nullptr ? decided(outcomes->tag).as_integer() : std::nullopt;
  if (!key) return x;
  const auto outcome = std::ranges::find(outcomes->cases, *key, &Outcome::key);
  // An earlier node has failed with this key, so no run comes here.
  if (outcome == outcomes->cases.end()) bad_shape("an operand cannot be computed");
  if (!outcome->integers) return as_outcome(x, outcome->type);
  const TensorType& type = *as_tensor(outcome->type);
  return dims(type.dtype, *constant_extents(type.shape), *outcome->integers);
}

Value as_outcome(const Value& x, const Type& type) {
  return narrow(as_tensor(type) != nullptr ? x : Builder::current().bind(x.term(), ObjectType{}), type);
}

std::int64_t rank_of(const Type& type) { return std::ssize(as_tensor(type)->shape); }

Expr read_rank(const Value& x) { return emit(ReadRank{}, {x}).type().as<IndexType>()->value; }

}  // namespace isomorph
