#include "ir/text/spelling.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>

#include "support/narrow_float.h"

namespace isomorph {
namespace {

constexpr auto keywords = std::to_array<std::string_view>(
    {"_",   "as",     "checked",  "closure", "def",  "else",  "false",  "fn",       "if",      "in",
     "inf", "loop",   "map",      "match",   "nan",  "none",  "object", "optional", "partial", "read",
     "ref", "return", "sequence", "true",    "type", "where", "with",   "write"});

template <class Number, class... Base>
std::optional<Number> read_number(std::string_view text, Base... base) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base...);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

std::uint64_t low_bits(int count) { return ~std::uint64_t{0} >> (64 - count); }

std::optional<std::uint64_t> read_integer_element(DType dtype, std::string_view text) {
  const std::uint64_t mask = low_bits(bits_of(dtype));
  if (is_unsigned(dtype)) {
    const auto value = read_number<std::uint64_t>(text);
    return value <= mask ? value : std::nullopt;
  }
  const auto value = read_number<std::int64_t>(text);
  const auto highest = static_cast<std::int64_t>(mask >> 1);
  if (!value || *value > highest || *value < -highest - 1) return std::nullopt;
  return static_cast<std::uint64_t>(*value) & mask;
}

std::string with_point(const std::string& text) {
  return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
}

}  // namespace

bool is_name_start(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') || letter == '_';
}
bool is_name_part(char letter) { return is_name_start(letter) || (letter >= '0' && letter <= '9'); }

bool is_identifier(std::string_view name) {
  return !name.empty() && is_name_start(name.front()) && std::ranges::all_of(name, is_name_part);
}

bool is_reserved(std::string_view name) { return std::ranges::binary_search(keywords, name) || dtype_named(name); }

std::optional<DType> dtype_named(std::string_view name) {
  const std::optional<DType> dtype = parse_dtype(name);
  return dtype && name_of(*dtype) == name ? dtype : std::nullopt;
}

std::string in_quotes(std::string_view text) {
  std::string result = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') result += '\\';
    if (letter >= ' ' && letter <= '~') {
      result += letter;
    } else {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(letter));
    }
  }
  return result + '"';
}

std::string spell_name(std::string_view name) {
  return is_identifier(name) ? std::string(name) : "%" + in_quotes(name);
}

std::string as_comment(std::string text) {
  std::ranges::replace_if(text, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
  return "  // " + text;
}

std::int64_t canonical_bits(double value) {
  return std::isnan(value) ? 0x7ff8000000000000 : std::bit_cast<std::int64_t>(value);
}

std::string spell_real(double value) { return std::isnan(value) ? "nan" : with_point(fmt::format("{}", value)); }

std::string spell_element(const Tensor& tensor, std::int64_t position) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::string) return in_quotes(tensor.elements<std::string>()[position]);
  std::uint64_t bits = 0;
  std::memcpy(&bits, &tensor.bytes()[position * size_of(dtype)], size_of(dtype));
  std::string text;
  if (dtype == DType::boolean) {
    text = bits != 0 ? "true" : "false";
  } else if (is_integer(dtype)) {
    text = is_signed(dtype) ? std::to_string(tensor.integer_at(position)) : std::to_string(bits);
  } else if (dtype == DType::f64) {
    text = spell_real(tensor.real_at(position));
  } else {
    text = with_point(fmt::format("{}", static_cast<float>(tensor.real_at(position))));
  }
  return read_element(dtype, text) == bits ? text : fmt::format("0x{:x}", bits);
}

std::optional<std::uint64_t> read_element(DType dtype, std::string_view text) {
  if (text.starts_with("0x")) {
    const auto bits = read_number<std::uint64_t>(text.substr(2), 16);
    return bits <= low_bits(8 * size_of(dtype)) ? bits : std::nullopt;
  }
  if (dtype == DType::boolean) {
    return text == "true" || text == "false" ? std::optional<std::uint64_t>(text == "true") : std::nullopt;
  }
  if (is_integer(dtype)) return read_integer_element(dtype, text);
  if (dtype == DType::f32) {
    const auto value = read_number<float>(text);
    return value ? std::optional<std::uint64_t>(std::bit_cast<std::uint32_t>(*value)) : std::nullopt;
  }
  const auto value = read_number<double>(text);
  if (!value) return std::nullopt;
  return dtype == DType::f64 ? std::bit_cast<std::uint64_t>(*value) : encode_narrow(dtype, *value);
}

}  // namespace isomorph
