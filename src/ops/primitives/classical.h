#pragma once

#include "ir/builder.h"

// What classical machine learning needs beyond formulas. Forests are in forest.h.

namespace isomorph {

/// Probabilities [rows, classes] from the chances [rows, pairs] that each class beats each later one.
Value couple_pairs(const Value& chances, std::int64_t classes);

struct Ngram {
  std::vector<std::int64_t> tokens;
  std::int64_t column;
};
/// How often each n-gram occurs in each row of `tokens`, as f32[rows, columns]. Its tokens may be up to `most_skipped`
/// places apart, all equally far. All tokens are in [0, radix).
Value count_ngrams(const Value& tokens, std::int64_t radix, const std::vector<Ngram>& ngrams, std::int64_t columns,
                   std::int64_t most_skipped);

/// A sequence with one map for each row of `values`.
Value zip_maps(const Value& keys, const Value& values);

struct MapEntries {
  Value keys;
  Value values;
};
MapEntries unzip_map(const Value& map);

}  // namespace isomorph
