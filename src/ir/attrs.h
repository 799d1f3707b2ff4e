#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "expr/expr.h"
#include "ir/term.h"

namespace isomorph {

/// One attribute's value. Enumerators are stored by name; a Term may be a tensor (Constant), a type or a map.
struct Attr {
  using List = std::vector<Attr>;
  std::variant<std::monostate, bool, std::int64_t, double, std::string, DType, Expr, Term, List> value;
};

/// Named attributes. Their order carries no meaning.
using Attrs = std::vector<std::pair<std::string, Attr>>;

}  // namespace isomorph
