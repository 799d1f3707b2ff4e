#include "driver/overridden_weights.h"

#include <algorithm>
#include <mutex>

#include "import/decoded_weights.h"
#include "import/foresight.h"
#include "ir/adt.h"
#include "ir/nodes.h"
#include "runtime/corner.h"

namespace isomorph {
namespace {

constexpr std::size_t most_small_bytes = 16 << 10;

/// The model's own values of some weights, which may borrow from a copy of its files.
std::vector<Tensor> own_values(const ModelSource& source, ImportFacts facts, const std::vector<std::string>& names) {
  facts.outputs = names;
  ImportedModel model = import_model(source, facts);
  if (!model.module) {
    // No node is needed, so any rank will do.
    for (const StructuralInput& need : model.structural_inputs) facts.shapes.try_emplace(need.name);
    model = import_model(source, facts);
  }
  const Let& body = *as_module(model.module).functions.at("main").as<Function>()->body.as<Let>();
  const auto result = std::ranges::find(body.bindings, body.body, &Binding::var);
  std::vector<Tensor> values;
  for (const Term& weight : result == body.bindings.end() ? std::vector{body.body} : result->value.as<Tuple>()->fields)
    values.push_back(weight.as<Constant>()->tensor);
  return values;
}

bool fits(const Tensor& value, const ValueInfo& weight) {
  const auto allows = [](const Dimension& declared, std::int64_t size) {
    return declared.index() == 1 || declared == Dimension(size);
  };
  return value.dtype() == weight.dtype && (!weight.shape || std::ranges::equal(*weight.shape, value.shape(), allows));
}

}  // namespace

bool OverriddenWeights::are_in(const Feeds& feeds) const {
  return std::ranges::any_of(signature_.overridable,
                             [&](const ValueInfo& each) { return feeds.find(each.name) != nullptr; });
}

bool OverriddenWeights::claim(Middle wanted) {
  Middle before = Middle::open;
  return middle_.compare_exchange_strong(before, wanted) || before == wanted;
}

OverriddenWeights::Weights OverriddenWeights::find_feedable() const {
  const ModelSource kept = source_.kept();
  const DecodedWeights decoded(kept);
  std::vector<std::string> names;
  for (const ValueInfo& weight : signature_.overridable) names.push_back(weight.name);
  const std::vector<Tensor> values = own_values(kept, facts_, names);
  Weights weights;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (!fits(values[i], signature_.overridable[i])) continue;
    const bool is_small = is_float(values[i].dtype()) && values[i].bytes().size() <= most_small_bytes;
    weights[names[i]] = {values[i].shape().size(), is_small, is_small ? values[i].copy() : Tensor()};
  }
  for (std::size_t before = 0; !weights.empty() && weights.size() != before;) {
    before = weights.size();
    ImportFacts facts = facts_;
    facts.general = true;
    for (const auto& [name, weight] : weights) facts.shapes[name].assign(weight.rank, std::string());
    const ImportedModel trial = import_quickly(kept, facts);
    for (const StructuralInput& need : trial.structural_inputs) weights.erase(need.name);
    if (trial.blockers.empty()) continue;
    for (const ValueInfo& weight : signature_.overridable) {
      if (!is_float(weight.dtype)) weights.erase(weight.name);
    }
    if (weights.size() == before) weights.clear();
  }
  return weights;
}

void OverriddenWeights::load(const std::vector<std::string>& names) {
  const std::vector<Tensor> values = own_values(source_, facts_, names);
  for (std::size_t i = 0; i < names.size(); ++i) {
    Tensor own = values[i].copy();
    const ForkBarrier barrier;
    feedable_->at(names[i]).own = std::move(own);
  }
}

OverriddenWeights::Call OverriddenWeights::plan(std::span<const Feed> given) {
  const Feeds feeds(given, signature_);
  Call call{facts_, {given.begin(), given.end()}};
  // A mistake in the feeds is refused before anything slow.
  feeds.arguments_for(signature_.inputs);
  for (const ValueInfo& weight : signature_.overridable) {
    if (feeds.find(weight.name) == nullptr) continue;
    const Extents shape = corner_of(feeds.argument_for(weight)).shape;
    call.facts.shapes[weight.name].assign(shape.begin(), shape.end());
  }

  const std::scoped_lock lock(mutex_);
  if (!feedable_) {
    Weights found = find_feedable();
    const ForkBarrier barrier;
    feedable_ = std::move(found);
  }
  const auto is_fed = [&](const std::string& name) { return feeds.find(name) != nullptr; };
  const auto is_large = [](const auto& entry) { return !entry.second.is_small; };
  const auto is_large_and_fed = [&](const auto& entry) { return is_large(entry) && is_fed(entry.first); };
  const bool has_both = std::ranges::any_of(*feedable_, is_large) && !std::ranges::all_of(*feedable_, is_large);
  const bool takes_all =
      !has_both || std::ranges::any_of(*feedable_, is_large_and_fed) || !claim(Middle::small_weights);
  std::vector<std::string> missing;
  for (const auto& [name, weight] : *feedable_) {
    if (takes_all && !weight.own && !is_fed(name)) missing.push_back(name);
  }
  if (!missing.empty()) load(missing);
  for (const auto& [name, weight] : *feedable_) {
    if (!takes_all && !weight.is_small) continue;
    std::vector<Dimension>& shape = call.facts.shapes[name];
    shape.assign(is_fed(name) ? shape.size() : weight.rank, std::string());
    if (!is_fed(name)) call.feeds.push_back({name, weight.own});
    call.facts.general = true;
  }
  return call;
}

}  // namespace isomorph
