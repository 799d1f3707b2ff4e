#include "ir/text/lexer.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "ir/text/page.h"
#include "ir/text/spelling.h"
#include "support/error.h"

namespace isomorph {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

}  // namespace

Lexer::Lexer(std::string_view text, std::string_view source_name) : text_(text), source_name_(source_name) {
  if (constexpr std::string_view byte_order_mark = "\xef\xbb\xbf"; text_.starts_with(byte_order_mark))
    text_.remove_prefix(byte_order_mark.size());
  for (Token& token : window_) token = scan();
}

Token Lexer::take() {
  Token token = std::exchange(window_[first_], scan());
  first_ = (first_ + 1) % window_.size();
  return token;
}

bool Lexer::accept(std::string_view spelling) {
  if (!peek().is(spelling)) return false;
  take();
  return true;
}

void Lexer::expect(std::string_view spelling) {
  if (!accept(spelling)) unexpected(fmt::format("`{}`", spelling));
}

Token Lexer::take_name(std::string_view what) {
  if (!peek().is_name()) unexpected(what);
  return take();
}

Token Lexer::take_literal() {
  const std::size_t begin = peek().begin;
  const bool is_negative = accept("-");
  if (!peek().is_literal()) unexpected("a number");
  Token token = take();
  token.begin = begin;
  if (is_negative) token.text.insert(0, 1, '-');
  return token;
}

std::int64_t Lexer::take_integer() {
  const Token token = take_literal();
  const auto bits = read_element(DType::i64, token.text);
  if (!bits) fail_at(token, fmt::format("{} is no integer of 64 bits", token.text));
  return static_cast<std::int64_t>(*bits);
}

bool Lexer::more(std::string_view close, bool is_first) {
  if (!is_first && !accept(",") && !peek().is(close)) unexpected(fmt::format("`,` or `{}`", close));
  return !accept(close);
}

void Lexer::fail_at(const Token& token, const std::string& cause, std::string_view remedy) const {
  const std::string_view before = text_.substr(0, token.begin);
  const std::size_t line = std::ranges::count(before, '\n') + 1;
  const std::size_t column = before.size() - (before.rfind('\n') + 1) + 1;
  std::string shown(text_);
  std::ranges::replace_if(shown, [](char letter) { return letter != '\n' && (letter < ' ' || letter > '~'); }, ' ');
  std::string place = excerpt({std::move(shown), token.begin, token.end}, 0);
  place.pop_back();
  fail({.code = ErrorCode::syntax,
        .cause = cause + "\n" + place,
        .remedy = std::string(remedy.empty() ? "see the grammar in docs/ir.md" : remedy),
        .where = fmt::format("{}:{}:{}", source_name_, line, column)});
}

void Lexer::unexpected(std::string_view wanted) const {
  const std::string found =
      peek().kind == Token::Kind::end ? "the end of the text" : in_quotes(peek().text.substr(0, 40));
  fail_at(peek(), fmt::format("expected {}, but found {}", wanted, found));
}

void Lexer::skip_blanks() {
  while (at() == ' ' || at() == '\n' || at() == '\t' || at() == '\r' || (at() == '/' && at(1) == '/')) {
    position_ = at() == '/' ? std::min(text_.find_first_of("\r\n", position_), text_.size()) : position_ + 1;
  }
}

Token Lexer::scan() {
  skip_blanks();
  Token token{.begin = position_, .end = position_};
  if (position_ == text_.size()) return token;
  if (at() == '"' || (at() == '%' && at(1) == '"')) {
    token.kind = at() == '%' ? Token::Kind::quoted_name : Token::Kind::string;
    position_ += at() == '%' ? 2 : 1;
    token.text = scan_string(token);
    token.end = position_;
    return token;
  }
  if (is_name_start(at())) {
    token.kind = Token::Kind::word;
    while (is_name_part(at())) ++position_;
  } else if (is_digit(at())) {
    token.kind = Token::Kind::number;
    scan_number(position_ > 0 && text_[position_ - 1] == '.');
  } else {
    constexpr std::array<std::string_view, 6> pairs{"->", "=>", "==", "<=", ">=", "!="};
    token.kind = Token::Kind::punctuation;
    position_ += std::ranges::count(pairs, text_.substr(position_, 2)) + 1;
  }
  token.end = position_;
  token.text = text_.substr(token.begin, token.end - token.begin);
  return token;
}

/// In `pair.0.1` the numbers are two fields, not one real.
void Lexer::scan_number(bool is_field) {
  const bool is_decimal = at(1) != 'x';
  const auto continues = [&] {
    const bool is_exponent_sign = (at() == '-' || at() == '+') && (text_[position_ - 1] | ' ') == 'e';
    return is_name_part(at()) || (!is_field && is_decimal && (at() == '.' || is_exponent_sign));
  };
  while (continues()) ++position_;
}

std::string Lexer::scan_string(const Token& start) {
  std::string text;
  for (; at() != '"'; ++position_) {
    if (position_ >= text_.size() || at() == '\n') fail_at(start, "this string does not end on its line");
    if (at() != '\\') {
      text += at();
    } else if (at(1) == '"' || at(1) == '\\') {
      text += text_[++position_];
    } else if (const auto code =
                   at(1) == 'x' ? read_element(DType::u8, std::string{'0', 'x', at(2), at(3)}) : std::nullopt) {
      text += static_cast<char>(*code);
      position_ += 3;
    } else {
      fail_at({.begin = position_, .end = position_ + 2}, "unknown escape",
              R"(write \", \\ or \x and two hexadecimal digits)");
    }
  }
  ++position_;
  return text;
}

}  // namespace isomorph
