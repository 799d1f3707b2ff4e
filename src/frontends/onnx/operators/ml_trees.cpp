#include <map>
#include <ranges>
#include <unordered_map>

#include "frontends/onnx/operators/ml_scores.h"
#include "ops/library/parts.h"
#include "ops/primitives/forest.h"

namespace isomorph {
namespace {

std::vector<double> reals_of(const Tensor& tensor) {
  std::vector<double> values(tensor.count());
  for (std::int64_t i = 0; i < tensor.count(); ++i) values[i] = tensor.real_at(i);
  return values;
}

/// A list of floats, which may instead come as a tensor of doubles.
std::vector<double> read_reals(const OnnxNode& node, const std::string& name) {
  const std::vector<float> values = node.reals(name);
  if (node.has(name + "_as_tensor")) return reals_of(node.tensor(name + "_as_tensor"));
  return {values.begin(), values.end()};
}

/// A list with an entry for each of `count` nodes or leaves. Flags may be left out.
std::vector<std::int64_t> read_column(const OnnxNode& node, const std::string& name, std::size_t count,
                                      bool optional = false) {
  std::vector<std::int64_t> values = node.integers(name);
  if (optional && values.empty()) values.resize(count);
  if (values.size() != count)
    invalid(fmt::format("\"{}\" has {} entries, but should have {}", name, values.size(), count));
  return values;
}

/// The columns that both forms of the operators have.
std::vector<Forest::Node> read_nodes(const OnnxNode& node, const std::vector<double>& thresholds) {
  const std::size_t count = thresholds.size();
  const auto features = read_column(node, "nodes_featureids", count);
  const auto if_true = read_column(node, "nodes_truenodeids", count);
  const auto if_false = read_column(node, "nodes_falsenodeids", count);
  const auto holds_for_nan = read_column(node, "nodes_missing_value_tracks_true", count, true);
  node.ignore("nodes_hitrates");
  node.ignore("nodes_hitrates_as_tensor");
  std::vector<Forest::Node> nodes;
  nodes.reserve(count);
  for (std::size_t i = 0; i < count; ++i) {
    nodes.push_back(
        {Forest::Test::at_most, features[i], {thresholds[i]}, holds_for_nan[i] != 0, if_true[i], if_false[i]});
  }
  return nodes;
}

Forest::Test test_named(std::string_view mode) {
  constexpr std::array<std::string_view, 6> names{"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                                  "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  const auto* found = std::ranges::find(names, mode);
  if (found == names.end()) invalid(fmt::format("\"{}\" is no kind of tree node", mode));
  return static_cast<Forest::Test>(found - names.begin());
}

/// A tree may list its nodes in any order, so each root is found by climbing from the tree's first node.
void climb_to_roots(Forest& forest) {
  std::unordered_map<std::int64_t, std::int64_t> parents;
  for (std::int64_t fork = 0; fork < std::ssize(forest.nodes); ++fork)
    parents[forest.nodes[fork].if_true] = parents[forest.nodes[fork].if_false] = fork;
  // Each step uses up its edge, so that a cycle ends the climb.
  for (std::int64_t& root : forest.roots) {
    while (const auto edge = parents.extract(root)) root = edge.mapped();
  }
}

/// The older form, in which leaves are nodes and each tree numbers its own. `prefix` starts the names of the votes.
Forest read_named_forest(const OnnxNode& node, const std::string& prefix, std::int64_t targets) {
  const std::vector<Forest::Node> nodes = read_nodes(node, read_reals(node, "nodes_values"));
  const auto trees = read_column(node, "nodes_treeids", nodes.size());
  const auto names = read_column(node, "nodes_nodeids", nodes.size());
  const std::vector<std::string> modes = node.texts("nodes_modes");
  if (modes.size() != nodes.size()) invalid("each tree node needs a mode");

  Forest forest{.targets = targets};
  std::map<std::int64_t, std::unordered_map<std::int64_t, std::int64_t>> places;
  for (std::int64_t i = 0, forks = 0; i < std::ssize(nodes); ++i) {
    const std::int64_t place = modes[i] == "LEAF" ? ~std::ssize(forest.leaves) : forks++;
    if (place < 0) forest.leaves.emplace_back();
    if (!places.contains(trees[i])) forest.roots.push_back(place);
    if (!places[trees[i]].emplace(names[i], place).second)
      invalid(fmt::format("tree {} has two nodes {}", trees[i], names[i]));
  }
  const auto place_of = [&](std::int64_t tree, std::int64_t name) {
    const auto found = places[tree].find(name);
    if (found == places[tree].end()) invalid(fmt::format("tree {} has no node {}", tree, name));
    return found->second;
  };
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (modes[i] == "LEAF") continue;
    Forest::Node& fork = forest.nodes.emplace_back(nodes[i]);
    fork.test = test_named(modes[i]);
    for (std::int64_t* child : {&fork.if_true, &fork.if_false}) *child = place_of(trees[i], *child);
  }
  climb_to_roots(forest);

  const std::vector<double> weights = read_reals(node, prefix + "_weights");
  const auto vote_trees = read_column(node, prefix + "_treeids", weights.size());
  const auto vote_nodes = read_column(node, prefix + "_nodeids", weights.size());
  const auto vote_targets = read_column(node, prefix + "_ids", weights.size());
  for (std::size_t i = 0; i < weights.size(); ++i) {
    // Some converters also give weights to inner nodes, which count for nothing.
    const std::int64_t place = place_of(vote_trees[i], vote_nodes[i]);
    if (place < 0) forest.leaves[~place].push_back({vote_targets[i], weights[i]});
  }
  return forest;
}

Forest read_numbered_forest(const OnnxNode& node) {
  Forest forest{.roots = node.integers("tree_roots"),
                .nodes = read_nodes(node, reals_of(node.tensor("nodes_splits"))),
                .targets = node.integer("n_targets")};
  const std::size_t count = forest.nodes.size();
  const std::vector<double> modes = reals_of(node.tensor("nodes_modes"));
  if (modes.size() != count) invalid("each tree node needs a mode");
  const auto true_is_leaf = read_column(node, "nodes_trueleafs", count);
  const auto false_is_leaf = read_column(node, "nodes_falseleafs", count);
  const std::vector<double> members =
      node.has("membership_values") ? reals_of(node.tensor("membership_values")) : std::vector<double>{};
  auto next_set = members.begin();
  for (std::size_t i = 0; i < count; ++i) {
    Forest::Node& fork = forest.nodes[i];
    if (!(modes[i] >= 0 && modes[i] <= static_cast<int>(Forest::Test::member)))
      invalid("a tree node has an unknown mode");
    fork.test = static_cast<Forest::Test>(modes[i]);
    if (true_is_leaf[i] != 0) fork.if_true = ~fork.if_true;
    if (false_is_leaf[i] != 0) fork.if_false = ~fork.if_false;
    if (fork.test != Forest::Test::member) continue;
    const auto end = std::find_if(next_set, members.end(), [](double value) { return std::isnan(value); });
    if (end == members.end()) invalid("membership_values has too few sets");
    fork.values.assign(next_set, end);
    next_set = end + 1;
  }
  const std::vector<double> weights = reals_of(node.tensor("leaf_weights"));
  const auto targets = read_column(node, "leaf_targetids", weights.size());
  for (std::size_t i = 0; i < weights.size(); ++i) forest.leaves.push_back({{targets[i], weights[i]}});
  return forest;
}

/// In the order of TreeEnsemble's numbers.
enum class Aggregate : std::uint8_t { average, sum, min, max };

Value aggregated(const OnnxNode& node, const Forest& forest, Aggregate aggregate) {
  constexpr std::array combiners{Combiner::sum, Combiner::sum, Combiner::min, Combiner::max};
  const Value features =
      node.has("nodes_values_as_tensor") && node.tensor("nodes_values_as_tensor").dtype() == DType::f64
          ? cast(DType::f64, read_features(node))
          : read_features(node);
  const Value scores = score_forest(forest, features, combiners.at(static_cast<std::size_t>(aggregate)));
  return aggregate == Aggregate::average ? scores / static_cast<double>(forest.roots.size()) : scores;
}

Value plus_base(const Value& scores, const std::vector<double>& base) {
  return base.empty() ? scores : scores + as_row("base_values", base, *scores.shape()[1].as_integer(), scores.dtype());
}

Value regress(const OnnxNode& node) {
  constexpr std::array aggregates{Aggregate::sum, Aggregate::average, Aggregate::min, Aggregate::max};
  const Aggregate aggregate = aggregates.at(node.choice("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"}));
  const Value scores = aggregated(node, read_named_forest(node, "target", node.integer("n_targets", 1)), aggregate);
  return cast(DType::f32, transformed(plus_base(scores, read_reals(node, "base_values")), read_transform(node)));
}

/// The one score of two classes is a probability if no weight is negative, else a margin.
bool is_probability(const Forest& forest) {
  return std::ranges::all_of(forest.leaves | std::views::join,
                             [](const Forest::Vote& vote) { return vote.weight >= 0; });
}

/// Converters give the second class's score as votes for the first, and nothing else.
Outputs classify_by_one_score(const OnnxNode& node, Forest forest, const Value& labels) {
  forest.targets = 1;
  std::vector<double> base = read_reals(node, "base_values");
  base.resize(std::min<std::size_t>(base.size(), 1));
  const Value score = plus_base(aggregated(node, forest, Aggregate::sum), base);
  const Transform transform = read_transform(node);
  const bool complements = transform == Transform::probit || (is_probability(forest) && transform == Transform::none);
  const Value both = concat({complements ? 1.0 - score : -score, score}, 1);
  return {label_by_threshold(labels, score, is_probability(forest) ? 0.5 : 0),
          cast(DType::f32, transformed(both, transform))};
}

Outputs classify(const OnnxNode& node) {
  const Value labels = read_labels(node, "classlabels_strings", "classlabels_int64s");
  const std::int64_t classes = labels.constant()->count();
  Forest forest = read_named_forest(node, "class", classes);
  const std::vector<std::int64_t> voted = node.integers("class_ids");
  const auto has_one_score = [&](std::int64_t id) {
    return classes == 2 && std::ranges::count(voted, id) == std::ssize(voted);
  };
  if (has_one_score(0)) return classify_by_one_score(node, std::move(forest), labels);
  const Value scores = plus_base(aggregated(node, forest, Aggregate::sum), read_reals(node, "base_values"));
  const Value label = has_one_score(1)
                          ? label_by_threshold(labels, slice(scores, 1, 1, 1), is_probability(forest) ? 0.5 : 0)
                          : best_label(labels, scores);
  return {label, cast(DType::f32, transformed(scores, read_transform(node)))};
}

template <class Enum>
Enum read_enumerator(const OnnxNode& node, std::string_view name, Enum fallback, Enum last) {
  const std::int64_t number = node.integer(name, static_cast<std::int64_t>(fallback));
  if (number < 0 || number > static_cast<std::int64_t>(last)) invalid(fmt::format("{} is no {}", number, name));
  return static_cast<Enum>(number);
}

void import_trees(OnnxTable& onnx) {
  onnx.add("TreeEnsembleClassifier", Since{1}, classify);
  onnx.add("TreeEnsembleRegressor", Since{1}, regress);
  onnx.add("TreeEnsemble", Since{5}, [](const OnnxNode& node) {
    const Value scores = aggregated(node, read_numbered_forest(node),
                                    read_enumerator(node, "aggregate_function", Aggregate::sum, Aggregate::max));
    return cast(node.input(0).dtype(),
                transformed(scores, read_enumerator(node, "post_transform", Transform::none, Transform::probit)));
  });
}

const bool registered = register_onnx(import_trees, ml_domain);

}  // namespace
}  // namespace isomorph
