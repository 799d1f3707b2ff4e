#include "os/letter_case.h"

#include <array>
#include <climits>
#include <clocale>
#include <cwchar>
#include <cwctype>
#include <memory>

#include "support/error.h"

namespace isomorph {

std::string in_case(std::string_view text, bool upper) {
  static locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  if (unicode == nullptr) {
    fail({.code = ErrorCode::unsupported, .cause = "changing case needs the locale C.UTF-8", .remedy = "install it"});
  }
  const std::unique_ptr<std::remove_pointer_t<locale_t>, locale_t (*)(locale_t)> restore(uselocale(unicode), uselocale);
  const auto change = upper ? std::towupper : std::towlower;
  std::string result;
  while (!text.empty()) {
    std::mbstate_t state{};
    wchar_t letter = 0;
    std::size_t length = std::mbrtowc(&letter, text.data(), text.size(), &state);
    if (length == 0 || length > text.size()) {
      length = 1;
      result += text.front();
    } else {
      std::array<char, MB_LEN_MAX> bytes{};
      result.append(bytes.data(), std::wcrtomb(bytes.data(), static_cast<wchar_t>(change(letter)), &state));
    }
    text.remove_prefix(length);
  }
  return result;
}

}  // namespace isomorph
