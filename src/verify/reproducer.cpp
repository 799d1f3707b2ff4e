#include "verify/reproducer.h"

#include <algorithm>
#include <set>

namespace isomorph {
namespace {

using Positions = std::vector<std::size_t>;

/// Each try is a compile and a run of the interpreter.
constexpr int most_tries_to_shrink = 48;

/// A list of sizes or axes. As an input it would hide from the compiler what it knew in the whole model.
bool looks_like_shape(const Tensor& tensor) {
  return tensor.dtype() == DType::i64 && tensor.shape().size() <= 1 && tensor.count() <= 8;
}

class Cutter {
 public:
  explicit Cutter(const TracedModel& model) : model_(model), nodes_(model.outline.nodes) {}

  /// The suspects, then those that are one step from them, and so on.
  std::vector<Positions> rings_around(const Positions& suspects) const {
    std::set<std::size_t> seen(suspects.begin(), suspects.end());
    std::vector<Positions> rings;
    for (Positions next = suspects; !next.empty();) {
      rings.push_back(std::exchange(next, {}));
      for (const std::size_t node : rings.back()) {
        for (const std::size_t other : neighbours_of(node)) {
          if (seen.insert(other).second) next.push_back(other);
        }
      }
    }
    return rings;
  }

  /// The nodes as a model, if `check` fails on that.
  std::optional<Reproducer> try_nodes(const Positions& chosen) const {
    const Excerpt excerpt = excerpt_of(with_sources(chosen));
    Reproducer reproducer{{.options = model_.trial.options, .tolerance = model_.trial.tolerance}};
    Trial& trial = reproducer.trial;
    trial.options.shapes.clear();
    trial.options.constants.clear();
    trial.options.outputs.clear();
    for (const std::size_t node : excerpt.nodes) reproducer.nodes.push_back(nodes_[node].description);
    for (const auto& [info, value] : excerpt.inputs) {
      if (value.kind() != Object::Kind::tensor) return std::nullopt;  // No .npz file could hold it.
      trial.inputs[info.name] = value;
    }
    try {
      trial.source = ModelSource::in_memory(model_.outline.write(excerpt));
      if (any_differs(compare_outcomes(with_new_log(trial), reference_outputs(trial)))) return reproducer;
    } catch (const Error& error) {
      // Out of their context, some nodes cannot be imported.
      if (error.diagnostic().code == ErrorCode::interrupted) throw;
    }
    return std::nullopt;
  }

 private:
  Positions neighbours_of(std::size_t node) const {
    Positions neighbours;
    for (const std::string& name : nodes_[node].reads) {
      const auto producer = model_.producers.find(name);
      if (producer != model_.producers.end() && !nodes_[producer->second].is_internal)
        neighbours.push_back(producer->second);
    }
    for (const std::string& name : nodes_[node].writes)
      std::ranges::copy(readers_of(name), std::back_inserter(neighbours));
    return neighbours;
  }

  Positions readers_of(const std::string& name) const {
    const auto found = model_.readers.find(name);
    return found != model_.readers.end() ? found->second : Positions();
  }

  /// Adds the nodes that give constants, or anything else that is no tensor to feed.
  std::set<std::size_t> with_sources(Positions pending) const {
    std::set<std::size_t> kept;
    while (!pending.empty()) {
      const std::size_t node = pending.back();
      pending.pop_back();
      if (!kept.insert(node).second) continue;
      for (const std::string& name : nodes_[node].reads) {
        const auto producer = model_.producers.find(name);
        if (producer == model_.producers.end()) continue;
        if (nodes_[producer->second].is_internal || model_.values.at(name).kind() != Object::Kind::tensor)
          pending.push_back(producer->second);
      }
    }
    return kept;
  }

  Excerpt excerpt_of(const std::set<std::size_t>& kept) const {
    Excerpt excerpt{.nodes = {kept.begin(), kept.end()}};
    std::set<std::string> defined;
    for (const std::size_t node : kept) {
      for (const std::string& name : nodes_[node].reads) {
        if (defined.insert(name).second) bring_in(name, excerpt);
      }
      for (const std::string& name : nodes_[node].writes) {
        defined.insert(name);
        // What the rest of the model uses stays an output, so that it is stored as it was there.
        const bool is_used = std::ranges::count(model_.outputs, name) > 0 ||
                             std::ranges::any_of(readers_of(name), [&](std::size_t i) { return !kept.contains(i); });
        if (is_used && model_.values.contains(name))
          excerpt.outputs.push_back({model_.infos.at(name), model_.values.at(name)});
      }
    }
    return excerpt;
  }

  /// A weight needs nothing, unless it was fed.
  void bring_in(const std::string& name, Excerpt& excerpt) const {
    const Trial& trial = model_.trial;
    if (trial.inputs.contains(name)) {
      excerpt.inputs.push_back({model_.infos.at(name), trial.inputs.at(name)});
    } else if (model_.producers.contains(name) || trial.options.constants.contains(name)) {
      const Tensor& tensor = model_.values.at(name).tensor();
      if (looks_like_shape(tensor) || !model_.producers.contains(name)) {
        excerpt.constants[name] = tensor;
      } else {
        excerpt.inputs.push_back({model_.infos.at(name), tensor});
      }
    }
  }

  const TracedModel& model_;
  const std::vector<Outline::Node>& nodes_;
};

/// Drops ever shorter runs of the nodes after the first `fixed`, the farthest first.
Reproducer shrunk(const Cutter& cutter, Reproducer best, Positions nodes, std::ptrdiff_t fixed) {
  int tries = 0;
  for (std::ptrdiff_t run = (std::ssize(nodes) - fixed + 1) / 2; run > 0; run /= 2) {
    for (std::ptrdiff_t end = std::ssize(nodes); end > fixed && tries++ < most_tries_to_shrink; end -= run) {
      Positions fewer = nodes;
      fewer.erase(fewer.begin() + std::max(fixed, end - run), fewer.begin() + end);
      if (auto smaller = cutter.try_nodes(fewer)) {
        best = std::move(*smaller);
        nodes = std::move(fewer);
      }
    }
  }
  return best;
}

}  // namespace

std::optional<Reproducer> find_reproducer(const TracedModel& model, const Positions& suspects) {
  const Cutter cutter(model);
  const std::vector<Positions> rings = cutter.rings_around(suspects);
  Positions nodes;
  for (std::size_t radius = 0; radius < rings.size(); ++radius) {
    std::ranges::copy(rings[radius], std::back_inserter(nodes));
    const bool is_power_of_two = (radius & (radius - 1)) == 0;
    if (!is_power_of_two && radius + 1 < rings.size()) continue;
    if (auto found = cutter.try_nodes(nodes)) return shrunk(cutter, std::move(*found), nodes, std::ssize(suspects));
  }
  return std::nullopt;
}

}  // namespace isomorph
