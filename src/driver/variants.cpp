#include "driver/variants.h"

#include <algorithm>

#include "eval/interpreter.h"
#include "os/fork_safe.h"
#include "runtime/engine.h"
#include "support/error.h"

namespace isomorph {
namespace {

constexpr std::size_t max_variants = 32;

/// A tensor itself, or one that has the rank of a sequence's elements.
Tensor example_of(const Object& argument) {
  if (argument.kind() != Object::Kind::sequence) return argument.tensor();
  return argument.fields().empty() ? Tensor::zeros(DType::f32, {0}) : argument.fields().front().tensor();
}

/// Adds what the feeds show of the facts that `variant` needs.
void learn(const Variant& variant, const Feeds& feeds, ImportFacts& facts) {
  const std::vector<ValueInfo>& inputs = variant.signature.inputs;
  for (const StructuralInput& need : variant.needs) {
    const auto input = std::ranges::find(inputs, need.name, &ValueInfo::name);
    ensure(input != inputs.end(), "the importer needs a fact about something that is no input");
    const Tensor tensor = example_of(feeds.argument_for(*input));
    const Extents& shape = tensor.shape();
    switch (need.fact) {
      case StructuralInput::Fact::rank: facts.shapes.try_emplace(need.name, shape.size(), std::string()); break;
      case StructuralInput::Fact::shape: facts.shapes[need.name].assign(shape.begin(), shape.end()); break;
      case StructuralInput::Fact::value: facts.constants[need.name] = tensor.copy(); break;
    }
  }
  ensure(encode(facts) != encode(variant.facts), "the importer asks for a fact that it has");
}

std::vector<Object> execute(const Variant& variant, const Feeds& feeds, Profile* profile) {
  const std::vector<Object> arguments = feeds.arguments_for(variant.signature.inputs);
  return outputs_of(variant.machine ? variant.machine->call("main", arguments, profile)
                                    : interpret(variant.module, arguments));
}

}  // namespace

std::vector<Object> Variants::run(std::span<const Feed> given, Profile* profile) const {
  const Feeds feeds(given, first_.signature);
  const Variant* variant = &first_;
  std::shared_ptr<const Variant> held;
  const auto revise = [&](const auto& change) {
    ImportFacts facts = variant->facts;
    change(facts);
    held = find(facts);
    variant = held.get();
  };

  const auto is_fed = [&](const ValueInfo& weight) { return feeds.find(weight.name) != nullptr; };
  if (std::ranges::any_of(first_.signature.overridable, is_fed)) {
    revise([&](ImportFacts& facts) {
      for (const ValueInfo& weight : first_.signature.overridable) {
        if (!is_fed(weight)) continue;
        const Extents shape = feeds.argument_for(weight).tensor().shape();
        facts.shapes[weight.name].assign(shape.begin(), shape.end());
      }
    });
  }
  const auto call = [&](bool general) {
    if (general) revise([](ImportFacts& facts) { facts.general = true; });
    while (!variant->needs.empty()) revise([&](ImportFacts& facts) { learn(*variant, feeds, facts); });
    return execute(*variant, feeds, profile);
  };
  return retrying_in_general(!first_.facts.general, call);
}

std::shared_ptr<const Variant> Variants::find(const ImportFacts& facts) const {
  const std::string key = encode(facts);
  const auto look_up = [&]() -> std::shared_ptr<const Variant> {
    const std::scoped_lock lock(fork_safe_mutex<Variants>());
    const auto found = std::ranges::find(others_, key, [](const auto& entry) -> auto& { return entry.first; });
    if (found == others_.end()) return nullptr;
    others_.splice(others_.begin(), others_, found);
    return found->second;
  };
  if (auto known = look_up()) return known;
  const std::scoped_lock one_compile(making_);
  if (auto made_meanwhile = look_up()) return made_meanwhile;

  auto made = std::make_shared<const Variant>(make_(facts));
  std::shared_ptr<const Variant> dropped;  // It is freed after the lock is released.
  const std::scoped_lock lock(fork_safe_mutex<Variants>());
  others_.emplace_front(key, made);
  if (others_.size() > max_variants) {
    dropped = std::move(others_.back().second);
    others_.pop_back();
  }
  return made;
}

std::vector<std::shared_ptr<const Variant>> Variants::others() const {
  const std::scoped_lock lock(fork_safe_mutex<Variants>());
  std::vector<std::shared_ptr<const Variant>> variants;
  for (const auto& [key, variant] : others_) variants.push_back(variant);
  return variants;
}

}  // namespace isomorph
