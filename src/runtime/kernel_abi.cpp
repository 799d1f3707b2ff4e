#include "runtime/kernel_abi.h"

#include <utility>

#include "support/error.h"

namespace isomorph {

void fail_with(Fault fault, std::string where) {
  const bool is_index = fault == Fault::index_out_of_range;
  fail({.code = ErrorCode::bad_value,
        .cause = is_index ? "an index is out of range" : "integer division by zero",
        .remedy = is_index ? "check the indices that the inputs hold, such as token ids, and the sizes that they index"
                           : "check the values that the inputs hold",
        .where = std::move(where)});
}

}  // namespace isomorph
