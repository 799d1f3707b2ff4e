#pragma once

#include <functional>
#include <string>
#include <utility>

namespace isomorph {

/// The items as `spell` gives them, with ", " between.
template <class Items, class Spell = std::identity>
std::string comma_list(const Items& items, const Spell& spell = {}) {
  std::string text;
  for (bool is_first = true; const auto& item : items) {
    if (!std::exchange(is_first, false)) text += ", ";
    text += std::invoke(spell, item);
  }
  return text;
}

}  // namespace isomorph
