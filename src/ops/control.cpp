#include "ops/control.h"

#include <fmt/core.h>

#include <algorithm>

#include "expr/analysis.h"
#include "ir/dimensions.h"
#include "ir/structural.h"
#include "ops/fork.h"
#include "ops/open_ranks.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/movement.h"
#include "ops/primitives/sequence.h"

namespace isomorph {
namespace {

/// Forgets what was learnt after it was made.
class Horizon {
 public:
  Type visible(const Type& type) const {
    if (type.as<IndexType>() != nullptr) return *as_tensor(type);
    return map_dimensions(type, [&](const Expr& dimension) {
      const auto is_newer = [&](const Expr& other) { return other.payload() > marker_.payload(); };
      return std::ranges::any_of(symbols_of({&dimension, 1}), is_newer) ? Expr() : dimension;
    });
  }

 private:
  Expr marker_ = symbol("horizon");
};

Value as_condition(const Value& x) {
  if (!x) return dims(DType::boolean, {}, {1});
  Value condition = only_element(x);
  if (condition.dtype() != DType::boolean) {
    bad_type(fmt::format("a condition is {}, but no bool", name_of(condition.dtype())));
  }
  return condition;
}

bool is_true(const Value& condition) {
  return condition.constant() != nullptr && condition.constant()->integer_at(0) != 0;
}

Value both(const Value& a, const Value& b) {
  if (is_true(a)) return b;
  return is_true(b) ? a : a & b;
}

Type common_tensor_type(const TensorType& a, const TensorType& b) {
  expect_same_dtype(a, b);
  if (a.shape.size() != b.shape.size()) return ObjectType{};
  Shape shape = a.shape;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (!shape[axis].same_as(b.shape[axis])) shape[axis] = {};
  }
  return TensorType{a.dtype, shape};
}

bool same_type(const Type& a, const Type& b) { return StructuralKey(a) == StructuralKey(b); }

std::vector<Value> fields_of_tuple(const Value& tuple, std::size_t first, std::size_t count) {
  std::vector<Value> fields;
  for (std::size_t i = 0; i < count; ++i) fields.push_back(Builder::current().field(tuple, std::int64_t(first + i)));
  return fields;
}

void add_types(TypesByRank& types, const Value& x, const Horizon& horizon) {
  for (const Type& type : possible_types(x)) types.add(horizon.visible(type));
}

/// Emits trips, either in line or as a Loop that carries (go, trip, the carried values..., the chains...).
class LoopEmitter {
 public:
  explicit LoopEmitter(const LoopForm& form) : form_(form), state_{.trip = 0, .carried = form.initial} {
    const Value condition = as_condition(form.condition);
    counted_ = form.most_trips && is_true(condition);
    state_.go = both(condition, may_start(0));
    for (std::size_t i = 0; i < form.collected_count; ++i) state_.chains.push_back(empty_chain());
  }

  LoopResults emit() {
    // Peeling settles a carried value whose rank changes on the first trips, and spares a loop of one trip.
    constexpr int most_peeled = 16;
    const bool single = form_.most_trips && form_.most_trips->is(1);
    if (single && is_true(state_.go)) return emit_single_trip();
    while (!emit_loop(is_true(state_.go) && state_.trip.payload() < most_peeled)) {
      state_ = advance(state_);
      if (state_.go.constant() != nullptr && !is_true(state_.go)) break;
    }
    return results();
  }

 private:
  struct State {
    Value go;
    Expr trip;
    std::vector<Value> carried;
    std::vector<Value> chains;

    std::vector<Value> values(const Value& counter) const {
      std::vector<Value> all{go, counter};
      all.insert(all.end(), carried.begin(), carried.end());
      all.insert(all.end(), chains.begin(), chains.end());
      return all;
    }
    std::vector<Value> values() const { return values(dimension(DType::i64, trip)); }
  };

  Value may_start(const Expr& trip) const {
    return dimension(DType::boolean, form_.most_trips ? select(trip < *form_.most_trips, 1, 0) : 1);
  }

  LoopResults results() const {
    LoopResults results{state_.carried, {}, state_.trip};
    for (std::size_t i = 0; i < items_.size(); ++i) {
      const DType dtype = Value(Var{.type = items_[i].all().front()}).dtype();
      results.sequences.push_back(unchain(state_.chains[i], sequence_type_of(items_[i].common(), dtype)));
      results.item_types.push_back(items_[i].all());
      if (items_[i].all().size() > 1) note_mixed_elements(dtype, items_[i].all());
    }
    return results;
  }

  /// Gives each chain with its item added.
  std::vector<Value> collect(std::vector<Value> chains, const std::vector<Value>& items) {
    items_.resize(chains.size());
    for (std::size_t i = 0; i < chains.size(); ++i) {
      chains[i] = chain(chains[i], items[i]);
      add_types(items_[i], items[i], horizon_);
    }
    return chains;
  }

  LoopResults emit_single_trip() {
    const Trip trip = form_.body(0, form_.initial);
    if (std::ranges::any_of(trip.collected, [](const Value& item) { return outcomes_of(item) != nullptr; })) {
      state_ = {{}, 1, trip.carried, collect(state_.chains, trip.collected)};
      return results();
    }
    LoopResults known{trip.carried, {}, 1};
    for (const Value& item : trip.collected) {
      known.sequences.push_back(make_sequence({item}));
      known.item_types.push_back({item.type()});
    }
    return known;
  }

  State advance(const State& state) {
    Trip trip = form_.body(state.trip, state.carried);
    const Value again = as_condition(trip.again);
    counted_ = counted_ && is_true(again);
    return {both(again, may_start(state.trip + 1)), state.trip + 1, std::move(trip.carried),
            collect(state.chains, trip.collected)};
  }

  /// The loop for carried values of these types, and the types with those that its body gives added.
  std::pair<Loop, std::vector<TypesByRank>> draft(const std::vector<TypesByRank>& types) {
    const Horizon outside;
    Loop loop{.symbols = {symbol("trip")}};
    const auto variable = [&](const Type& type) {
      return Value(Var{.type = map_readable_dimensions(type, [&](const Expr& dimension) {
                         return dimension.defined() ? dimension : loop.symbols.emplace_back(symbol("size"));
                       })});
    };
    State inner{variable(state_.go.type()), loop.symbols.front(), {}, {}};
    for (const TypesByRank& type : types) inner.carried.push_back(variable(type.common()));
    for (const Value& links : state_.chains) inner.chains.push_back(variable(links.type()));
    for (const Value& value : inner.values(variable(IndexType{inner.trip}))) loop.carried.push_back(value.term());

    std::vector<TypesByRank> wider = types;
    const Block block = make_block([&] {
      for (std::size_t i = 0; i < types.size(); ++i) inner.carried[i] = types[i].describe(inner.carried[i]);
      const State next = advance(inner);
      for (std::size_t i = 0; i < types.size(); ++i) add_types(wider[i], next.carried[i], outside);
      return next.values();
    });
    loop.body = block.body;
    return {loop, wider};
  }

  /// Widens the carried types until the body keeps them. Gives up at a change of rank if `may_peel`.
  bool emit_loop(bool may_peel) {
    const Horizon all_so_far;
    std::vector<TypesByRank> types;
    for (const Value& value : state_.carried) add_types(types.emplace_back(), value, all_so_far);
    while (true) {
      const std::int64_t revision = mixed_elements_revision();
      auto [loop, wider] = draft(types);
      for (std::size_t i = 0; i < types.size(); ++i) {
        if (may_peel && types[i].is_one_tensor() && !wider[i].is_one_tensor()) return false;
      }
      if (types == wider && revision == mixed_elements_revision()) {
        bind(std::move(loop), types);
        return true;
      }
      types = wider;
    }
  }

  void bind(Loop loop, const std::vector<TypesByRank>& types) {
    TupleType type;
    for (const Value& value : state_.values()) {
      loop.initial.push_back(value.term());
      type.fields.push_back(value.type());
    }
    std::ranges::transform(types, type.fields.begin() + 2, &TypesByRank::common);
    const Value results = Builder::current().bind(std::move(loop), type);
    state_.carried = fields_of_tuple(results, 2, types.size());
    for (std::size_t i = 0; i < types.size(); ++i) state_.carried[i] = types[i].describe(state_.carried[i]);
    state_.chains = fields_of_tuple(results, 2 + types.size(), state_.chains.size());
    state_.trip = counted_ ? max(*form_.most_trips, 0) : symbol("trips");
    if (!counted_) {
      Builder::current().bind(Builder::current().field(results, 1).term(), IndexType{state_.trip}, {state_.trip});
    }
  }

  const LoopForm& form_;
  Horizon horizon_;
  State state_;
  std::vector<TypesByRank> items_;  ///< Of the collected values.
  bool counted_ = false;            ///< Whether the limit alone ends the loop.
};

}  // namespace

Block make_block(const std::function<std::vector<Value>()>& emit_body) {
  const Horizon horizon;
  Builder builder;
  const std::vector<Value> results = emit_body();
  Block block{builder.finish(builder.tuple(results)), {}};
  for (const Value& result : results) block.types.push_back(horizon.visible(result.type()));
  return block;
}

Type common_type(const Type& a, const Type& b) {
  if (as_tensor(a) != nullptr && as_tensor(b) != nullptr) return common_tensor_type(*as_tensor(a), *as_tensor(b));
  if (a.as<OptionalType>() != nullptr || b.as<OptionalType>() != nullptr) {
    return OptionalType{common_type(content_type(a), content_type(b))};
  }
  const auto* first = a.as<SequenceType>();
  const auto* second = b.as<SequenceType>();
  if (first != nullptr && second != nullptr) {
    if (is_empty(*first)) return b;
    if (is_empty(*second)) return a;
    const Type element = common_type(first->element, second->element);
    if (element.as<ObjectType>() != nullptr) note_mixed_elements(first->dtype, {first->element, second->element});
    return SequenceType{first->dtype, element};
  }
  return same_type(a, b) ? a : ObjectType{};
}

Value narrow(const Value& x, const Type& type) { return Builder::current().bind(x.term(), type, {}, true); }

std::vector<Value> branch(const Value& condition, const Block& then_block, const Block& else_block) {
  if (then_block.types.size() != else_block.types.size()) bad_type("the branches give different numbers of results");
  TupleType type;
  std::ranges::transform(then_block.types, else_block.types, std::back_inserter(type.fields), common_type);
  const Value results =
      Builder::current().bind(If{as_condition(condition).term(), then_block.body, else_block.body}, type);
  return fields_of_tuple(results, 0, type.fields.size());
}

Value LoopResults::stacked(std::size_t position, std::optional<std::int64_t> usual_rank) const {
  const auto stack = [&](const Value& sequence) { return stack_sequence(sequence, 0, trips); };
  const std::vector<Type>& types = item_types.at(position);
  if (types.size() == 1) return stack(sequences[position]);
  return for_ranks_of_elements(sequences[position], types, usual_rank, stack);
}

LoopResults loop(const LoopForm& form) { return LoopEmitter(form).emit(); }

Value row_of(const Value& x, const Expr& position) {
  expect_rank(x.tensor_type(), 1);
  const Slice row{with(Index(x.rank(), 0), 0, position), Index(x.rank(), 1), with(x.shape(), 0, 1)};
  return reshape(x.shape()[0].is(1) ? x : emit(row, {x}), tail(x.shape(), 1));
}

}  // namespace isomorph
