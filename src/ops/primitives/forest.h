#pragma once

#include "ir/builder.h"

namespace isomorph {

/// Decision trees, as a model describes them.
struct Forest {
  enum class Test : std::uint8_t { at_most, below, at_least, above, equal, not_equal, member };

  /// A child is a node's number, or the complement of a leaf's.
  struct Node {
    Test test;
    std::int64_t feature;
    std::vector<double> values;  ///< One, unless the test is `member`.
    bool holds_for_nan;          ///< Even though the comparison fails.
    std::int64_t if_true;
    std::int64_t if_false;
  };

  struct Vote {
    std::int64_t target;
    double weight;
  };

  std::vector<std::int64_t> roots;
  std::vector<Node> nodes;
  std::vector<std::vector<Vote>> leaves;
  std::int64_t targets = 0;
};

/// For each row of `features` (f32 or f64), the votes of the leaves that it reaches, combined for each target in the
/// order of the trees. A target without votes gets 0. A forest that is malformed is an Error.
Value score_forest(const Forest& forest, const Value& features, Combiner combiner);

}  // namespace isomorph
