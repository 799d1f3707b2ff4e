#include "driver/variants.h"

#include <algorithm>
#include <array>
#include <exception>

#include "eval/interpreter.h"
#include "import/mixed_ranks.h"
#include "os/fork_safe.h"
#include "runtime/corner.h"
#include "runtime/engine.h"
#include "runtime/malformed.h"
#include "support/error.h"

namespace isomorph {
namespace {

constexpr std::size_t max_variants = 32;

/// For an empty sequence or optional, the first of these that the model takes will do.
constexpr std::array<std::size_t, 6> ranks_of_nothing{1, 2, 3, 4, 5, 0};

bool holds_nothing(const Object& argument) {
  return argument.kind() == Object::Kind::none ||
         (argument.kind() == Object::Kind::sequence && argument.fields().empty());
}

/// The shape that tells the rank of a tensor, or those of a sequence's elements.
std::vector<Dimension> ranks_in(const Object& argument, std::size_t rank_of_nothing) {
  std::vector<std::size_t> ranks;
  if (holds_nothing(argument)) {
    ranks.push_back(rank_of_nothing);
  } else if (argument.kind() == Object::Kind::sequence) {
    for (const Object& element : argument.fields()) ranks.push_back(element.tensor().shape().size());
  } else {
    ranks.push_back(corner_of(argument).shape.size());
  }
  const auto [lowest, highest] = std::ranges::minmax(ranks);
  std::vector<Dimension> shape(highest - lowest, std::string(axis_of_some_elements));
  shape.resize(highest, std::string());
  return shape;
}

/// Whether an import with the same facts would fail in the same way.
bool is_lasting(ErrorCode code) {
  return code == ErrorCode::shape_mismatch || code == ErrorCode::type_mismatch || code == ErrorCode::invalid_model ||
         code == ErrorCode::unsupported;
}

/// The facts of `variant`, with what the feeds show of those that it needs.
ImportFacts learn(const Variant& variant, const Feeds& feeds, std::size_t rank_of_nothing) {
  ImportFacts facts = variant.facts;
  const std::vector<ValueInfo>& inputs = variant.signature.inputs;
  for (const StructuralInput& need : variant.needs) {
    const auto input = std::ranges::find(inputs, need.name, &ValueInfo::name);
    ensure(input != inputs.end(), "the importer needs a fact about something that is no input");
    const Object argument = feeds.argument_for(*input);
    switch (need.fact) {
      case StructuralInput::Fact::rank: facts.shapes.try_emplace(need.name, ranks_in(argument, rank_of_nothing)); break;
      case StructuralInput::Fact::shape: {
        const Extents& shape = argument.tensor().shape();
        facts.shapes[need.name].assign(shape.begin(), shape.end());
        break;
      }
      case StructuralInput::Fact::value: facts.constants[need.name] = argument.tensor().copy(); break;
    }
  }
  ensure(encode(facts) != encode(variant.facts), "the importer asks for a fact that it has");
  return facts;
}

std::vector<Object> execute(const Variant& variant, const Feeds& feeds, const CallOptions& options) {
  const std::vector<Object> arguments = feeds.arguments_for(variant.signature.inputs);
  if (!variant.machine) return outputs_of(interpret(variant.module, arguments));
  refuse_if_malformed(variant.machine->executable(), arguments);
  return outputs_of(variant.machine->call("main", arguments, options));
}

}  // namespace

std::vector<Object> Variants::run(std::span<const Feed> given, const CallOptions& options) const {
  const Feeds feeds(given, first_.signature);
  return weights_.are_in(feeds) ? run_with_weights(given, options) : run_from(first_, given, feeds, options);
}

std::vector<Object> Variants::run_with_weights(std::span<const Feed> given, const CallOptions& options) const {
  const auto [facts, feeds] = weights_.plan(given);
  return run_from(*find(facts), feeds, Feeds(feeds, first_.signature), options);
}

std::vector<Object> Variants::run_from(const Variant& start, std::span<const Feed> given, const Feeds& feeds,
                                       const CallOptions& options) const {
  const Variant* variant = &start;
  std::shared_ptr<const Variant> held;
  const auto change_to = [&](std::shared_ptr<const Variant> other) {
    held = std::move(other);
    variant = held.get();
  };
  const auto call = [&] {
    while (!variant->needs.empty()) change_to(specialised(*variant, feeds));
    return execute(*variant, feeds, options);
  };
  return retrying_in_general(call, [&] {
    if (variant->facts.general) throw;
    refuse_if_general_is_blocked(variant->machine->executable());
    if (variant == &first_ && !weights_.allow_general()) return run_with_weights(given, options);
    ImportFacts facts = variant->facts;
    facts.general = true;
    change_to(find(facts));
    return call();
  });
}

std::shared_ptr<const Variant> Variants::specialised(const Variant& variant, const Feeds& feeds) const {
  std::exception_ptr refusal;
  // Where every input shows its rank, the facts repeat, and so does the remembered refusal.
  for (const std::size_t rank : ranks_of_nothing) {
    const ImportFacts facts = learn(variant, feeds, rank);
    try {
      return find(facts);
    } catch (const Error& error) {
      if (!is_lasting(error.diagnostic().code)) throw;
      if (!refusal) refusal = std::current_exception();
    }
  }
  std::rethrow_exception(refusal);
}

Variant Variants::make_or_remember_refusal(const ImportFacts& facts) const {
  try {
    return make_(facts);
  } catch (const Error& error) {
    if (!is_lasting(error.diagnostic().code)) throw;
    const std::scoped_lock lock(fork_safe_mutex<Variants>());
    if (refusals_.size() == max_variants) refusals_.clear();
    refusals_.emplace(encode(facts), error.diagnostic());
    throw;
  }
}

std::shared_ptr<const Variant> Variants::find(const ImportFacts& facts) const {
  const std::string key = encode(facts);
  const auto look_up = [&]() -> std::shared_ptr<const Variant> {
    const std::scoped_lock lock(fork_safe_mutex<Variants>());
    if (const auto refused = refusals_.find(key); refused != refusals_.end()) fail(refused->second);
    const auto found = std::ranges::find(others_, key, [](const auto& entry) -> auto& { return entry.first; });
    if (found == others_.end()) return nullptr;
    others_.splice(others_.begin(), others_, found);
    return found->second;
  };
  if (auto known = look_up()) return known;
  const std::scoped_lock one_compile(making_);
  if (auto made_meanwhile = look_up()) return made_meanwhile;

  auto made = std::make_shared<const Variant>(make_or_remember_refusal(facts));
  std::shared_ptr<const Variant> dropped;  // It is freed after the lock is released.
  const std::scoped_lock lock(fork_safe_mutex<Variants>());
  others_.emplace_front(key, made);
  if (others_.size() > max_variants) {
    dropped = std::move(others_.back().second);
    others_.pop_back();
  }
  return made;
}

void Variants::for_each_machine(const std::function<void(const VirtualMachine&)>& visit) const {
  std::unique_lock lock(fork_safe_mutex<Variants>());
  const auto others = others_;
  lock.unlock();
  if (first_.machine) visit(*first_.machine);
  for (const auto& [key, variant] : others) {
    if (variant->machine) visit(*variant->machine);
  }
}

}  // namespace isomorph
