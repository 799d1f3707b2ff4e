#include "support/limits.h"

#include <fmt/format.h>

#include "support/error.h"

namespace isomorph::limits {

void Limit::refuse(std::string_view where) const {
  fail({.code = ErrorCode::limit,
        .cause = fmt::format(fmt::runtime(cause), fmt::group_digits(most)),
        .remedy = std::string(remedy),
        .where = std::string(where)});
}

}  // namespace isomorph::limits
