#include "ops/fork.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_set>
#include <utility>

#include "expr/analysis.h"
#include "ir/builder_switch.h"
#include "ir/dimensions.h"
#include "ir/structural.h"
#include "ops/control.h"
#include "ops/join.h"
#include "ops/primitives/check.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/movement.h"

namespace isomorph {
namespace {

using Values = std::vector<Value>;

/// Whether the nodes being emitted are copied for each of several outcomes, of which only some may suit them.
thread_local bool in_copy = false;

class CopyScope {
 public:
  explicit CopyScope(bool copies) : previous_(std::exchange(in_copy, in_copy || copies)) {}
  CopyScope(const CopyScope&) = delete;
  CopyScope& operator=(const CopyScope&) = delete;
  ~CopyScope() { in_copy = previous_; }

 private:
  bool previous_;
};

bool is_small(const Value& x) {
  const TensorType* tensor = as_tensor(x.type());
  return tensor != nullptr && constant_extents(tensor->shape) && provably(product(tensor->shape) <= Dims::limit);
}

Outcome only_outcome(const Value& x) { return {0, x.type(), is_small(x) ? known_integers(x) : std::nullopt}; }

bool is_same_value(const Value& a, const Value& b) {
  if (a.term() == b.term()) return true;
  return a.constant() != nullptr && b.constant() != nullptr && same(a.shape(), b.shape()) &&
         StructuralKey(a.term()) == StructuralKey(b.term());
}

/// `entries[i]` where the tag is `keys[i]`.
Expr look_up(const Expr& tag, const std::vector<std::int64_t>& keys, const std::vector<std::int64_t>& entries) {
  Expr result = entries.back();
  for (std::size_t i = keys.size() - 1; i-- > 0;) result = select(tag == keys[i], entries[i], result);
  return result;
}

/// `x`, which is known to be the only case.
Value refined(const Value& x, const Outcome& known) {
  const TensorType* tensor = as_tensor(known.type);
  if (tensor == nullptr) return x;
  if (known.integers) return dims(tensor->dtype, *constant_extents(tensor->shape), *known.integers);
  if (as_tensor(x.type()) == nullptr) return narrow(x, known.type);
  Shape shape = x.shape();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (tensor->shape[axis].defined()) shape[axis] = tensor->shape[axis];
  }
  return same(shape, x.shape()) ? x : narrow(x, TensorType{tensor->dtype, shape});
}

/// How one result leaves the arms.
struct Exit {
  Value shared;  ///< If all arms give this, nothing else is set.
  std::size_t field = 0;
  Outcomes outcomes;
  std::optional<std::size_t> tag_field;  ///< If the arms must tell which case it is.
};

}  // namespace

class Fork::Arm {
 public:
  Arm(Expr tag, Key key) : tag_(std::move(tag)), key_(key), outer_(Builder::current()) {
    const BuilderSwitch keep_current(outer_);
    builder_ = std::make_unique<Builder>();
  }
  Arm(const Arm&) = delete;
  Arm& operator=(const Arm&) = delete;
  ~Arm() {
    const BuilderSwitch keep_current(*builder_);
    builder_.reset();
  }

  Key key() const { return key_; }

  void emit(const std::function<void()>& step) {
    const BuilderSwitch inside(*builder_);
    const Premise premise(tag_, key_);
    builder_->set_origin(outer_.origin());
    step();
  }

  /// All that has been emitted.
  const std::vector<Binding>& bindings() {
    const Term latest = builder_->finish({});
    for (const Binding& binding : latest.as<Let>()->bindings) {
      for (const Expr& symbol : binding.symbols) symbols_.insert(symbol.node());
      bindings_.push_back(binding);
    }
    return bindings_;
  }

  /// What `x` may be, as far as that can be said outside the arm.
  std::vector<ArmOutcome> candidates(const Value& x) {
    std::vector<Outcome> outcomes;
    emit([&] { outcomes = outcomes_of(x) != nullptr ? outcomes_of(x)->cases : std::vector{only_outcome(x)}; });
    bindings();
    std::vector<ArmOutcome> all;
    for (Outcome& outcome : outcomes) {
      outcome.type = visible(outcome.type);
      if (outcome.integers && is_inner(*outcome.integers)) outcome.integers.reset();
      all.push_back({key_, std::move(outcome)});
    }
    return all;
  }

  /// Ends the arm with the tuple of its `fields`.
  Block finish() {
    Value tuple;
    emit([&] { tuple = builder_->tuple(fields); });
    Block block{Let{bindings(), tuple.term()}, {}};
    for (const Value& field : fields) block.types.push_back(visible(field.type()));
    return block;
  }

  Values results;
  Values fields;

 private:
  bool is_inner(std::span<const Expr> exprs) const {
    return std::ranges::any_of(symbols_of(exprs), [&](const Expr& symbol) { return symbols_.contains(symbol.node()); });
  }

  Type visible(const Type& type) const {
    if (type.as<IndexType>() != nullptr) return *as_tensor(type);
    return map_dimensions(type, [&](const Expr& size) { return is_inner({&size, 1}) ? Expr() : size; });
  }

  Expr tag_;
  Key key_;
  Builder& outer_;
  std::unique_ptr<Builder> builder_;
  std::vector<Binding> bindings_;
  std::unordered_set<const ExprNode*> symbols_;  ///< That `bindings_` bind.
};

/// Plans what the arms of a fork give.
class Fork::Exits {
 public:
  explicit Exits(const Fork& fork) : fork_(fork), arms_(fork.arms_) {}

  Exit add(std::size_t position) {
    const Value& first = arms_.front()->results[position];
    const auto gives_first = [&](const auto& arm) { return is_same_value(arm->results[position], first); };
    if (std::ranges::all_of(arms_, gives_first)) return {.shared = first};

    Exit exit{.field = arms_.front()->fields.size()};
    std::vector<ArmOutcome> candidates;
    for (const auto& arm : arms_) {
      arm->fields.push_back(arm->results[position]);
      std::ranges::move(arm->candidates(arm->fields.back()), std::back_inserter(candidates));
    }
    // The constants of many Ifs may meet in one node, which would be emitted for every combination.
    const Cases cases(fork_.tag_, candidates, !fork_.condition_);
    exit.outcomes.cases = cases.all();
    if (cases.all().size() == 1) return exit;
    add_tag(position, cases, exit);
    if (cases.common().as<ObjectType>() == nullptr) return exit;
    // The IR's branches agree in rank, unless they say that they give objects.
    for (const auto& arm : arms_) {
      Value& field = arm->fields[exit.field];
      arm->emit([&] { field = Builder::current().bind(field.term(), ObjectType{}); });
    }
    return exit;
  }

 private:
  void add_tag(std::size_t position, const Cases& cases, Exit& exit) {
    std::vector<Expr> tags;
    for (std::size_t candidate = 0; const auto& arm : arms_) {
      const Outcomes* inner = outcomes_of(arm->results[position]);
      std::vector<Key> keys(inner != nullptr ? inner->cases.size() : 1);
      for (Key& key : keys) key = cases.key_of(candidate++);
      tags.push_back(inner != nullptr ? look_up(inner->tag, inner->keys(), keys) : keys.front());
    }
    const auto constants = constant_extents(tags);
    if (!constants) {
      exit.tag_field = field_for(tags);
    } else if (*constants != axis_range(0, std::ssize(arms_))) {
      exit.outcomes.tag = look_up(fork_.tag_, fork_.keys(), *constants);
    } else {
      // Values that share a tag are settled together.
      exit.outcomes.tag = fork_.tag_;
      for (Outcome& outcome : exit.outcomes.cases) outcome.key = arms_[outcome.key]->key();
    }
  }

  std::size_t field_for(const std::vector<Expr>& tags) {
    const auto known = std::ranges::find_if(tag_fields_, [&](const auto& entry) { return same(entry.first, tags); });
    if (known != tag_fields_.end()) return known->second;
    const std::size_t field = tag_fields_.emplace_back(tags, arms_.front()->fields.size()).second;
    for (auto tag = tags.begin(); const auto& arm : arms_) {
      arm->emit([&] { arm->fields.push_back(dimension(DType::i64, *tag++)); });
    }
    return field;
  }

  const Fork& fork_;
  const std::vector<std::unique_ptr<Arm>>& arms_;
  std::vector<std::pair<std::vector<Expr>, std::size_t>> tag_fields_;
};

Fork::Fork(const Expr& tag, const std::vector<Key>& keys) : tag_(decided(tag)), origin_(Builder::current().origin()) {
  const auto known = tag_.as_integer();
  std::vector<Key> possible = known ? std::vector{*known} : keys;
  const auto is_ruled_out = [&](Key key) { return provably(tag_ != key); };
  if (!std::ranges::all_of(possible, is_ruled_out)) std::erase_if(possible, is_ruled_out);
  for (const Key key : possible) arms_.push_back(std::make_unique<Arm>(tag_, key));
}

Fork::Fork(const Value& condition) : Fork(read_integer(condition), {1, 0}) { condition_ = condition; }

Fork::~Fork() = default;

std::vector<Fork::Key> Fork::keys() const {
  std::vector<Key> all;
  for (const auto& arm : arms_) all.push_back(arm->key());
  return all;
}

void Fork::extend(const std::function<void(Key)>& step) {
  std::vector<std::pair<Arm*, Diagnostic>> failures;
  const CopyScope copying(!condition_);
  for (const auto& arm : arms_) {
    try {
      arm->emit([&] { step(arm->key()); });
    } catch (const Error& error) {
      // A count of axes or pads that suits another rank is invalid. Outside a copy, that is the model's fault.
      const ErrorCode code = error.diagnostic().code;
      if (code != ErrorCode::shape_mismatch && (code != ErrorCode::invalid_model || !in_copy)) throw;
      failures.emplace_back(arm.get(), error.at(Builder::current().origin()).diagnostic());
    }
  }
  if (failures.size() == arms_.size()) fail(failures.front().second);
  for (const auto& failure : failures) {
    forbid(*failure.first, failure.second);
    std::erase_if(arms_, [&](const auto& arm) { return arm.get() == failure.first; });
  }
}

void Fork::forbid(Arm& arm, const Diagnostic& failure) const {
  const OriginScope origin(failure.where);
  // The failure may follow from what the arm has assumed. Then the general variant must get its turn.
  const auto may_assume = [](const Binding& binding) {
    const auto check = match<Check>(binding.value.as<Call>());
    return check ? check->assumed : binding.value.as<If>() != nullptr || binding.value.as<Loop>() != nullptr;
  };
  if (std::ranges::any_of(arm.bindings(), may_assume)) {
    const Block nothing = make_block([] { return Values{}; });
    branch(is_taken(arm.key()), arm.finish(), nothing);
  }
  const char* circumstance = condition_ ? "in the branch that is taken, " : "with the ranks that this call gives, ";
  emit(Check{tag_ != arm.key(), false, circumstance + failure.cause, {}}, {});
}

Value Fork::is_taken(Key key) const {
  return condition_ && key == 1 ? condition_ : dimension(DType::boolean, select(tag_ == key, 1, 0));
}

Values Fork::join(const std::function<Values(Key)>& results) {
  const OriginScope origin(origin_);
  extend([&](Key key) {
    Arm& arm = **std::ranges::find(arms_, key, &Arm::key);
    arm.results = results(key);
    for (Value& result : arm.results) result = settled(result);
  });
  Arm& first = *arms_.front();
  if (arms_.size() == 1) {
    for (const Binding& binding : first.bindings()) Builder::current().append(binding);
    return first.results;
  }
  if (std::ranges::any_of(arms_, [&](const auto& arm) { return arm->results.size() != first.results.size(); })) {
    bad_type("the branches give different numbers of results");
  }

  Exits planner(*this);
  std::vector<Exit> exits;
  while (exits.size() < first.results.size()) exits.push_back(planner.add(exits.size()));
  const Values fields = emit_branches();
  std::map<std::size_t, Expr> tags;
  Values joined;
  for (Exit& exit : exits) {
    if (exit.tag_field) {
      Expr& tag = tags[*exit.tag_field];
      if (!tag.defined()) tag = read_integer(fields[*exit.tag_field]);
      exit.outcomes.tag = tag;
    }
    if (exit.shared) {
      joined.push_back(exit.shared);
    } else if (exit.outcomes.cases.size() == 1) {
      joined.push_back(refined(fields[exit.field], exit.outcomes.cases.front()));
    } else {
      joined.push_back(with_outcomes(fields[exit.field], std::move(exit.outcomes)));
    }
  }
  return joined;
}

Values Fork::emit_branches() const {
  Block rest = arms_.back()->finish();
  const auto choose = [&](Arm& arm) {
    const Block taken = arm.finish();
    return branch(is_taken(arm.key()), taken, rest);
  };
  for (std::size_t i = arms_.size() - 2; i > 0; --i) rest = make_block([&] { return choose(*arms_[i]); });
  return choose(*arms_.front());
}

bool Fork::agree(const Values& values) {
  std::vector<Outcome> outcomes;
  for (const Value& value : values) {
    if (!value || outcomes_of(value) != nullptr) return false;
    outcomes.push_back(only_outcome(value));
  }
  return are_one_case(outcomes);
}

Value for_outcomes(const Value& x, const std::function<Value(const Value&)>& formula) {
  const Outcomes* outcomes = outcomes_of(x);
  if (outcomes == nullptr) return formula(x);
  return Fork(outcomes->tag, outcomes->keys()).join([&](Fork::Key) { return Values{formula(settled(x))}; }).front();
}

Value only_element(const Value& x) {
  return for_outcomes(x, [](const Value& one) { return reshape(one, {}); });
}

}  // namespace isomorph
