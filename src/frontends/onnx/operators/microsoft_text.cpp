// ONNX Runtime's Tokenizer, which scikit-learn's text vectorisers are exported with.

#include "frontends/onnx/node.h"
#include "ops/library/parts.h"
#include "ops/primitives/strings.h"

namespace isomorph {
namespace {

Value text(std::string content) { return constant_vector(std::vector{std::move(content)}); }

Pieces tokens_of(const OnnxNode& node) {
  const std::int64_t least_letters = node.integer("mincharnum");
  const std::vector<std::string> separators = node.texts("separators");
  if (!separators.empty() && separators != std::vector<std::string>{""})
    return separate_strings(node.input(0), constant_vector(separators), least_letters);
  // An empty separator and the pattern "." both ask for every character, line breaks included.
  const std::string pattern = separators.empty() ? node.text("tokenexp") : ".";
  return find_in_strings(node.input(0), pattern == "." ? "(?s)." : pattern, least_letters);
}

Value tokenize(const OnnxNode& node) {
  auto [tokens, counts] = tokens_of(node);
  Value ends = unsqueeze(counts, {-1});
  if (node.flag("mark")) {
    // Where no text has a token, there are no marks either.
    const Index margin = with(Index(tokens.rank(), 0), tokens.rank() - 1, min(tokens.shape().back(), 1));
    tokens = pad(tokens, margin, margin, PadMode::constant, text("\x02"));
    const Value is_last = equal(iota(DType::i64, tokens.shape().back()), ends + 1);
    tokens = select(is_last, text("\x03"), tokens);
    ends = ends + 2;
  }
  const Value is_token = less(iota(DType::i64, tokens.shape().back()), ends);
  return select(is_token, tokens, text(node.text("pad_value")));
}

void import_text(OnnxTable& onnx) {
  onnx.add("Tokenizer", Since{1}, tokenize, "An input without texts gains the axis of tokens too.");
}

const bool registered = register_onnx(import_text, "com.microsoft");

}  // namespace
}  // namespace isomorph
