#include "ir/text/spelling.h"

#include <fmt/core.h>

#include <bit>
#include <cmath>

namespace isomorph {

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

std::int64_t canonical_bits(double value) {
  return std::isnan(value) ? 0x7ff8000000000000 : std::bit_cast<std::int64_t>(value);
}

}  // namespace isomorph
