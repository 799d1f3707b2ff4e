#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <functional>
#include <memory>
#include <utility>

#include "os/letter_case.h"
#include "runtime/builtins/arguments.h"

// The routines of ops/primitives/strings.h.

namespace isomorph {
namespace {

using Strings = std::span<const std::string>;

bool is_blank(char letter) { return letter == ' ' || (letter >= '\t' && letter <= '\r'); }

Object join_strings(Arguments arguments) {
  auto second = arguments[1].tensor().elements<std::string>().begin();
  return map_elements<std::string>(arguments[0].tensor(), DType::string,
                                   [&](const std::string& first) { return first + *second++; });
}

Object rank_strings(Arguments arguments) {
  const Strings strings = arguments[0].tensor().elements<std::string>();
  std::vector<std::string_view> sorted(strings.begin(), strings.end());
  std::ranges::sort(sorted);
  return map_elements<std::string>(arguments[0].tensor(), DType::i64, [&](std::string_view text) -> std::int64_t {
    return std::ranges::lower_bound(sorted, text) - sorted.begin();
  });
}

std::string_view trimmed(std::string_view text) {
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

using Pieces = std::vector<std::string_view>;

/// An empty delimiter stands for runs of white space. A negative limit is none.
void split(std::string_view text, std::string_view delimiter, std::int64_t limit, Pieces& pieces) {
  if (delimiter.empty()) text = trimmed(text);
  if (text.empty()) return;
  for (; limit != 0; --limit) {
    const std::size_t end =
        delimiter.empty() ? std::ranges::find_if(text, is_blank) - text.begin() : text.find(delimiter);
    if (end >= text.size()) break;
    pieces.push_back(text.substr(0, end));
    text = delimiter.empty() ? trimmed(text.substr(end)) : text.substr(end + delimiter.size());
  }
  pieces.push_back(text);
}

/// The pieces that `cut` adds for each string along a new axis, padded with empty ones, and how many there are.
Object pieces_of(const Tensor& x, const std::function<void(std::string_view, Pieces&)>& cut) {
  Pieces all;
  std::int64_t width = 0;
  const Tensor counts = map_elements<std::string>(x, DType::i64, [&](const std::string& text) -> std::int64_t {
    const std::int64_t before = std::ssize(all);
    cut(text, all);
    width = std::max<std::int64_t>(width, std::ssize(all) - before);
    return std::ssize(all) - before;
  });
  Extents shape = x.shape();
  shape.push_back(width);
  Tensor pieces = Tensor::allocate(DType::string, std::move(shape));
  auto row = pieces.mutable_elements<std::string>().begin();
  for (auto next = all.begin(); const std::int64_t count : counts.elements<std::int64_t>()) {
    next = std::ranges::copy_n(next, count, row).in;
    row += width;
  }
  return {Object::Kind::tuple, {pieces, counts}};
}

Object split_strings(Arguments arguments) {
  return pieces_of(arguments[0].tensor(), [&](std::string_view text, Pieces& pieces) {
    split(text, only<std::string>(arguments[1]), only<std::int64_t>(arguments[2]), pieces);
  });
}

Object change_case(Arguments arguments) {
  const bool upper = flag_of(arguments[1]);
  const char first = upper ? 'a' : 'A';
  return map_elements<std::string>(arguments[0].tensor(), DType::string, [&](std::string text) {
    if (std::ranges::any_of(text, [](unsigned char byte) { return byte >= 0x80; })) return in_case(text, upper);
    for (char& letter : text)
      letter = letter >= first && letter < first + 26 ? static_cast<char>(letter ^ 0x20) : letter;
    return text;
  });
}

/// Each thread keeps its latest patterns, since compiling one takes longer than matching a few texts.
std::shared_ptr<const RE2> compiled(const std::string& source, bool prefers_longest) {
  constexpr std::size_t most_kept = 8;
  thread_local std::vector<std::shared_ptr<const RE2>> kept;
  for (const auto& pattern : kept) {
    if (pattern->pattern() == source && pattern->options().longest_match() == prefers_longest) return pattern;
  }
  RE2::Options options(RE2::Quiet);
  options.set_longest_match(prefers_longest);
  auto pattern = std::make_shared<const RE2>(source, options);
  if (!pattern->ok()) {
    fail({.code = ErrorCode::invalid_model,
          .cause = "the regular expression is not valid: " + pattern->error(),
          .remedy = "write it in RE2's syntax"});
  }
  if (kept.size() == most_kept) kept.erase(kept.begin());
  return kept.emplace_back(std::move(pattern));
}

/// Adds the longest matches from left to right, or else what lies between them, if they have enough letters.
void add_tokens(std::string_view text, const RE2& pattern, bool separates, std::int64_t least_letters,
                std::vector<std::string_view>& tokens) {
  const auto add = [&](std::string_view token) {
    const auto letters = std::ranges::count_if(token, [](unsigned char byte) { return (byte & 0xc0U) != 0x80; });
    if (letters >= least_letters) tokens.push_back(token);
  };
  std::size_t done = 0;
  re2::StringPiece match;
  const std::string_view source = pattern.pattern();
  const bool is_literal = source.size() == 1 && std::string_view("^$.|").find(source[0]) == std::string_view::npos;
  const auto find_from = [&](std::size_t from) {
    if (!is_literal) return pattern.Match(text, from, text.size(), RE2::UNANCHORED, &match, 1);
    const std::size_t found = text.find(source[0], from);
    if (found != std::string_view::npos) match = text.substr(found, 1);
    return found != std::string_view::npos;
  };
  for (std::size_t from = 0; from < text.size() && find_from(from);) {
    const std::size_t start = match.data() - text.data();
    from = start + std::max<std::size_t>(match.size(), 1);
    if (match.empty()) continue;
    add(separates ? text.substr(done, start - done) : text.substr(start, match.size()));
    done = from;
  }
  if (separates) add(text.substr(done));
}

/// Each pattern works on the tokens that the one before it gave.
Object tokenize_in_turn(const Tensor& texts, const Tensor& sources, bool separates, std::int64_t least_letters) {
  std::vector<std::shared_ptr<const RE2>> patterns;
  for (const std::string& source : sources.elements<std::string>()) patterns.push_back(compiled(source, true));
  Pieces earlier;
  return pieces_of(texts, [&](std::string_view text, Pieces& tokens) {
    const std::ptrdiff_t first = std::ssize(tokens);
    tokens.push_back(text);
    for (const auto& pattern : patterns) {
      earlier.assign(tokens.begin() + first, tokens.end());
      tokens.resize(first);
      for (const std::string_view piece : earlier) add_tokens(piece, *pattern, separates, least_letters, tokens);
    }
  });
}

Object tokenize_strings(Arguments arguments) {
  return tokenize_in_turn(arguments[0].tensor(), arguments[1].tensor(), flag_of(arguments[2]),
                          only<std::int64_t>(arguments[3]));
}

Object separate_strings(Arguments arguments) {
  return tokenize_in_turn(arguments[0].tensor(), arguments[1].tensor(), true, only<std::int64_t>(arguments[2]));
}

Object match_strings(Arguments arguments) {
  const auto pattern = compiled(only<std::string>(arguments[1]), false);
  return map_elements<std::string>(arguments[0].tensor(), DType::boolean,
                                   [&](const std::string& text) { return RE2::FullMatch(text, *pattern); });
}

template <class T>
std::string format_number(T number) {
  if (std::isnan(number)) return "NaN";
  if (std::isinf(number)) return number > 0 ? "INF" : "-INF";
  if constexpr (std::is_same_v<T, float>) return fmt::format("{:.8g}", number);
  return fmt::format("{}", number);
}

Object format_numbers(Arguments arguments) {
  const Tensor& x = arguments[0].tensor();
  return with_number_type(x.dtype(), [&]<class T>(T) { return map_elements<T>(x, DType::string, format_number<T>); });
}

template <class T>
bool parse_whole(std::string_view text, T& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc{} && end == text.data() + text.size();
}

template <class T>
T parse_number(const std::string& original) {
  std::string_view text = trimmed(original);
  if (text.starts_with('+')) text.remove_prefix(1);
  if (T number{}; parse_whole(text, number)) return number;
  // Such as "100.5" for an integer, or "1e400" for a float.
  using Limits = std::numeric_limits<T>;
  if (long double real = 0; parse_whole(text, real)) {
    if (!Limits::is_integer || (real >= Limits::lowest() && real <= Limits::max())) return static_cast<T>(real);
  }
  fail({.code = ErrorCode::bad_value,
        .cause = fmt::format("{:?} is not a number that the type can hold", original.substr(0, 80)),
        .remedy = R"(give text such as "12", "-3.5e2", "INF" or "NaN")"});
}

Object parse_numbers(Arguments arguments) {
  const auto dtype = static_cast<DType>(only<std::int64_t>(arguments[1]));
  return with_number_type(
      dtype, [&]<class T>(T) { return map_elements<std::string>(arguments[0].tensor(), dtype, parse_number<T>); });
}

const bool registered =
    register_builtin("join_strings", join_strings) && register_builtin("rank_strings", rank_strings) &&
    register_builtin("split_strings", split_strings) && register_builtin("tokenize_strings", tokenize_strings) &&
    register_builtin("separate_strings", separate_strings) && register_builtin("change_case", change_case) &&
    register_builtin("match_strings", match_strings) && register_builtin("format_numbers", format_numbers) &&
    register_builtin("parse_numbers", parse_numbers);

}  // namespace
}  // namespace isomorph
