// Changes the IR's text by whole tokens. Changing bytes blindly nearly always gives a syntax error.

#include <algorithm>
#include <string>
#include <vector>

#include "ir/text/spelling.h"
#include "mutation.h"

namespace {

using Tokens = std::vector<std::string>;

/// Words, and single characters between them. Spaces go with the token before.
Tokens tokens_of(std::string_view text) {
  Tokens tokens(1);
  for (const char letter : text) {
    const bool joins = tokens.back().empty() || letter == ' ' ||
                       (isomorph::is_name_part(letter) && isomorph::is_name_part(tokens.back().back()));
    (joins ? tokens.back() : tokens.emplace_back()) += letter;
  }
  return tokens;
}

std::size_t write(const Tokens& tokens, char* data, std::size_t most) {
  std::string text;
  for (const std::string& token : tokens) text += token;
  return text.copy(data, most);
}

bool is_number(const std::string& token) { return token[0] >= '0' && token[0] <= '9'; }
bool is_word(const std::string& token) { return isomorph::is_name_start(token[0]); }
bool is_any(const std::string& /*token*/) { return true; }

/// One that `suits`, if a few tries find it.
Tokens::iterator pick(Tokens& tokens, Random& random, bool (*suits)(const std::string&) = is_any) {
  auto token = tokens.begin();
  for (int tries = 0; tries == 0 || (tries < 30 && !suits(*token)); ++tries)
    token = tokens.begin() + random() % tokens.size();
  return token;
}

/// The comma, bracket or line break that ends the item.
Tokens::iterator end_of_item(Tokens::iterator token, Tokens::iterator end) {
  for (int depth = 0; token != end; ++token) {
    const char letter = (*token)[0];
    depth += (letter == '(' || letter == '[' || letter == '{') - (letter == ')' || letter == ']' || letter == '}');
    if (depth < 0 || (depth == 0 && (letter == ',' || letter == '\n'))) break;
  }
  return token;
}

/// Puts a word or a whole item of `donor` in the place of one of `tokens`.
void graft(Tokens& tokens, Tokens donor, Random& random) {
  const auto place = pick(tokens, random, is_word);
  const auto gift = pick(donor, random, is_word);
  if (random() % 2 == 0) {
    *place = *gift;
  } else {
    tokens.insert(tokens.erase(place, end_of_item(place, tokens.end())), gift, end_of_item(gift, donor.end()));
  }
}

}  // namespace

extern "C" std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t most, unsigned seed) {
  Random random(seed);
  Tokens tokens = tokens_of({data, size});
  const auto token = pick(tokens, random);
  const auto end = end_of_item(token, tokens.end());
  switch (random() % 8) {
    case 0:
    case 1: return LLVMFuzzerMutate(data, size, most);
    case 2: tokens.erase(token, end == tokens.end() ? end : end + 1); break;
    case 3: {
      const Tokens item(token, end == tokens.end() ? end : end + 1);
      tokens.insert(token, item.begin(), item.end());
      break;
    }
    case 4: graft(tokens, tokens, random); break;
    default: *pick(tokens, random, is_number) = std::to_string(telling_integer(random));
  }
  return write(tokens, data, most);
}

extern "C" std::size_t LLVMFuzzerCustomCrossOver(const char* first, std::size_t first_size, const char* second,
                                                 std::size_t second_size, char* result, std::size_t most,
                                                 unsigned seed) {
  Random random(seed);
  if (random() % 4 != 0) return 0;  // libFuzzer asks every other time, which would leave few modules whole.
  Tokens tokens = tokens_of({first, first_size});
  graft(tokens, tokens_of({second, second_size}), random);
  return write(tokens, result, most);
}
