#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace isomorph {

struct Token {
  enum class Kind : std::uint8_t { word, quoted_name, number, string, punctuation, end };
  Kind kind = Kind::end;
  std::string text;  ///< Without quotes and escapes.
  std::size_t begin = 0;
  std::size_t end = 0;

  /// Whether this is that keyword or punctuation.
  bool is(std::string_view spelling) const {
    return (kind == Kind::word || kind == Kind::punctuation) && text == spelling;
  }
  bool is_name() const { return kind == Kind::word || kind == Kind::quoted_name; }
  bool is_literal() const { return kind == Kind::number || is("inf") || is("nan") || is("true") || is("false"); }
};

/// The tokens of a text, with a short look ahead. Every failure is a syntax Error with line and column.
class Lexer {
 public:
  Lexer(std::string_view text, std::string_view source_name);

  const Token& peek(std::size_t ahead = 0) const { return window_[(first_ + ahead) % window_.size()]; }
  Token take();
  bool accept(std::string_view spelling);
  void expect(std::string_view spelling);
  Token take_name(std::string_view what);
  /// A number, `inf`, `nan`, `true` or `false`, with its sign.
  Token take_literal();
  std::int64_t take_integer();

  /// Between the items of a list: takes the comma, or else `close`, and says whether an item follows.
  bool more(std::string_view close, bool is_first);

  [[noreturn]] void fail_at(const Token& token, const std::string& cause, std::string_view remedy = {}) const;
  [[noreturn]] void unexpected(std::string_view wanted) const;

 private:
  Token scan();
  void skip_blanks();
  void scan_number(bool is_field);
  std::string scan_string(const Token& start);
  char at(std::size_t ahead = 0) const { return position_ + ahead < text_.size() ? text_[position_ + ahead] : '\0'; }

  std::string_view text_;
  std::string_view source_name_;
  std::size_t position_ = 0;
  std::array<Token, 4> window_;
  std::size_t first_ = 0;
};

}  // namespace isomorph
