#include "ops/plain_sizes.h"

#include <string_view>

namespace isomorph {

std::string with_plain_sizes(std::string message) {
  constexpr std::string_view choice = "select(";
  for (std::size_t start = 0; (start = message.find(choice, start)) != std::string::npos;) {
    std::size_t end = start + choice.size();
    for (int depth = 1; depth > 0 && end < message.size(); ++end) {
      if (message[end] == '(') ++depth;
      if (message[end] == ')') --depth;
    }
    message.replace(start, end - start, "?");
  }
  return message;
}

}  // namespace isomorph
