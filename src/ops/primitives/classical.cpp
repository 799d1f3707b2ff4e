#include "ops/primitives/classical.h"

#include <map>

#include "ops/axes.h"
#include "ops/define.h"
#include "ops/primitives/conversion.h"
#include "ops/primitives/elementwise.h"

namespace isomorph {
namespace {

struct CouplePairs {
  static constexpr std::string_view name = "couple_pairs";
  static constexpr std::array fields{"classes"};
  std::int64_t classes;

  TensorType infer(const TensorType& chances) const {
    expect_dtype(chances, DType::f64);
    expect_rank(chances, 2, 2);
    if (!chances.shape[1].is(classes * (classes - 1) / 2)) bad_shape("each pair of classes needs a chance");
    return {DType::f64, {chances.shape[0], classes}};
  }
};

/// The n-grams are a trie. `edges` is sorted, and its entry `i`, `node * radix + token`, leads to the node `i + 1`;
/// the root is node 0. An n-gram that ends with that edge is counted in `columns[i]`, unless that is negative.
struct CountNgrams {
  static constexpr std::string_view name = "count_ngrams";
  static constexpr std::array fields{"radix", "width", "most_skipped"};
  std::int64_t radix;
  std::int64_t width;
  std::int64_t most_skipped;

  TensorType infer(const TensorType& tokens, const TensorType& edges, const TensorType& columns) const {
    for (const TensorType* operand : {&tokens, &edges, &columns}) expect_dtype(*operand, DType::i64);
    expect_rank(tokens, 2, 2);
    return {DType::f32, {tokens.shape[0], width}};
  }
};

struct ZipMaps {
  static constexpr std::string_view name = "zip_maps";

  Type infer(const TensorType& keys, const TensorType& values) const {
    expect_builtin_number(values);
    expect_rank(values, 2, 2);
    if (!same(keys.shape, tail(values.shape, 1))) bad_shape("each column needs a key");
    return SequenceType{values.dtype, MapType{keys.dtype, values.dtype}};
  }
};

struct UnzipMap {
  static constexpr std::string_view name = "unzip_map";

  Type infer(const Type& type) const {
    const auto* map = type.as<MapType>();
    if (map == nullptr) bad_type("a map is needed here");
    const Shape shape{symbol("entries")};
    return TupleType{{TensorType{map->key, shape}, TensorType{map->value, shape}}};
  }
};

const bool registered = define_ops<CouplePairs, CountNgrams, ZipMaps, UnzipMap>();

}  // namespace

Value couple_pairs(const Value& chances, std::int64_t classes) {
  return cast(chances.dtype(), emit(CouplePairs{classes}, {cast(DType::f64, chances)}));
}

Value count_ngrams(const Value& tokens, std::int64_t radix, const std::vector<Ngram>& ngrams, std::int64_t columns,
                   std::int64_t most_skipped) {
  // Nodes are numbered level by level, so that the edges come out sorted.
  std::vector<std::int64_t> edges;
  std::vector<std::int64_t> edge_columns;
  std::multimap<std::int64_t, const Ngram*> level;
  for (const Ngram& ngram : ngrams) level.emplace(ngram.tokens.at(0), &ngram);
  for (std::size_t depth = 1; !level.empty(); ++depth) {
    for (const auto& [edge, ngram] : std::exchange(level, {})) {
      if (edges.empty() || edges.back() != edge) {
        edges.push_back(edge);
        edge_columns.push_back(-1);
      }
      if (ngram->tokens.size() == depth) {
        edge_columns.back() = ngram->column;
      } else {
        level.emplace((std::ssize(edges) * radix) + ngram->tokens[depth], ngram);
      }
    }
  }
  return emit(CountNgrams{radix, columns, most_skipped},
              {tokens, constant_vector(edges), constant_vector(edge_columns)});
}

Value zip_maps(const Value& keys, const Value& values) { return emit(ZipMaps{}, {keys, values}); }

MapEntries unzip_map(const Value& map) {
  const Value entries = emit(UnzipMap{}, {map});
  return {Builder::current().field(entries, 0), Builder::current().field(entries, 1)};
}

}  // namespace isomorph
