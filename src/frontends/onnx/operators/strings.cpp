#include "ops/primitives/strings.h"

#include "frontends/onnx/node.h"
#include "ops/library/parts.h"
#include "ops/primitives/classical.h"
#include "ops/primitives/search.h"

namespace isomorph {
namespace {

/// If no word is left, there is one empty string.
Value without_stop_words(const Value& words, const Value& stop_words, bool case_sensitive) {
  const auto comparable = [&](const Value& x) { return case_sensitive ? x : change_case(x, false); };
  const Value places = look_up(comparable(stop_words), comparable(words));
  const Value kept = take(words, squeeze(nonzero(equal(places, dimension(DType::i64, stop_words.shape()[0]))), {0}), 0);
  return pad(kept, {0}, {max(1 - kept.shape()[0], 0)}, PadMode::constant,
             constant_vector(std::vector<std::string>{""}));
}

Value normalize_strings(const OnnxNode& node) {
  const Value x = node.input(0);
  expect_rank(x.tensor_type(), 1, 2);
  const bool case_sensitive = node.flag("is_case_sensitive");
  const std::size_t action = node.choice("case_change_action", {"NONE", "LOWER", "UPPER"});
  const std::vector<std::string> stop_words = node.texts("stopwords");
  const std::string locale = node.text("locale", "");
  const bool maps_case = action != 0 || (!case_sensitive && !stop_words.empty());
  // These languages pair the dotted and the dotless i otherwise.
  if (maps_case && (locale.starts_with("tr") || locale.starts_with("az")))
    unsupported("changing or ignoring case is not supported in the locale " + locale);
  Value result = x;
  if (!stop_words.empty()) {
    result = without_stop_words(reshape(x, {x.shape().back()}), constant_vector(stop_words), case_sensitive);
    if (x.rank() == 2) result = unsqueeze(result, {0});
  }
  return action == 0 ? result : change_case(result, action == 2);
}

/// The n-grams of the lengths that count. A token is the last place in the pool that holds it.
std::vector<Ngram> read_ngrams(const OnnxNode& node, std::span<const std::int64_t> pool,
                               std::span<const std::int64_t> columns) {
  const std::int64_t shortest = node.integer("min_gram_length");
  const std::int64_t longest = node.integer("max_gram_length");
  std::vector<std::int64_t> starts = node.integers("ngram_counts");
  starts.push_back(std::ssize(pool));
  if (starts.front() < 0 || !std::ranges::is_sorted(starts)) invalid("ngram_counts does not fit the pool");
  std::vector<Ngram> ngrams;
  std::size_t number = 0;
  for (std::int64_t length = 1; length < std::ssize(starts); ++length) {
    for (std::int64_t first = starts[length - 1]; first < starts[length]; first += length, ++number) {
      if (first + length > starts[length] || number >= columns.size()) invalid("ngram_indexes does not fit the pool");
      if (length < shortest || length > longest) continue;
      ngrams.push_back({{pool.begin() + first, pool.begin() + first + length}, columns[number]});
    }
  }
  return ngrams;
}

Value vectorize_text(const OnnxNode& node) {
  const Value x = node.input(0).rank() == 0 ? unsqueeze(node.input(0), {0}) : node.input(0);
  expect_rank(x.tensor_type(), 1, 2);
  const bool has_text = x.dtype() == DType::string;
  const Value pool =
      has_text ? constant_vector(node.texts("pool_strings")) : constant_vector(node.integers("pool_int64s"));
  const Value pool_tokens = look_up(pool, pool);
  const std::vector<std::int64_t> columns = node.integers("ngram_indexes");
  if (columns.empty() || std::ranges::min(columns) < 0 || std::ranges::max(columns) >= 1 << 30)
    invalid("ngram_indexes should list columns");
  ensure(pool_tokens.constant() != nullptr, "the pool's tokens were not folded");
  const Tensor& tokens = *pool_tokens.constant();

  const std::int64_t width = std::ranges::max(columns) + 1;
  const Value texts = look_up(pool, has_text ? x : cast(DType::i64, x));
  Value counts =
      count_ngrams(x.rank() == 1 ? unsqueeze(texts, {0}) : texts, tokens.count() + 1,
                   read_ngrams(node, tokens.elements<std::int64_t>(), columns), width, node.integer("max_skip_count"));
  if (x.rank() == 1) counts = squeeze(counts, {0});

  const std::size_t mode = node.choice("mode", {"TF", "IDF", "TFIDF"});
  const std::vector<float> listed = node.reals("weights");
  if (!listed.empty() && listed.size() != columns.size()) invalid("each n-gram needs a weight");
  std::vector<float> weights(width, 1);
  for (std::size_t i = 0; i < listed.size(); ++i) weights[columns[i]] = listed[i];
  return mode == 0 ? counts : (mode == 1 ? min(counts, 1) : counts) * constant_vector(weights);
}

void import_strings(OnnxTable& onnx) {
  onnx.add("StringConcat", Since{20}, [](const OnnxNode& node) { return join_strings(node.input(0), node.input(1)); });
  onnx.add("StringNormalizer", Since{10}, normalize_strings,
           "Case follows Unicode's simple mappings, so mapping it is refused in the Turkish and Azerbaijani locales.");
  onnx.add("StringSplit", Since{20}, [](const OnnxNode& node) {
    const Pieces pieces = split_strings(node.input(0), node.text("delimiter", ""), node.integer("maxsplit", -1));
    return Outputs{pieces.strings, pieces.counts};
  });
  onnx.add("RegexFullMatch", Since{20},
           [](const OnnxNode& node) { return match_strings(node.input(0), node.text("pattern")); });
  onnx.add("TfIdfVectorizer", Since{9}, vectorize_text);
}

const bool registered = register_onnx(import_strings);

}  // namespace
}  // namespace isomorph
