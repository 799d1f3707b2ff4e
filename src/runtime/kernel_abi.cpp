#include "runtime/kernel_abi.h"

#include <fmt/core.h>

#include <cstring>
#include <utility>

#include "support/error.h"

namespace isomorph {
namespace {

std::string cause_of(Fault fault, std::int64_t index, std::int64_t limit) {
  if (fault == Fault::division_by_zero) return "integer division by zero";
  if (!has_bad_index(fault)) return "an index is out of range";
  if (limit == std::numeric_limits<std::int64_t>::max())
    return fmt::format("index {} is out of range: it must be at least 0", index);
  const bool is_axis = fault == Fault::outside_axis;
  const std::string cause =
      fmt::format("index {} is out of range for {} {}", index, is_axis ? "an axis of size" : "a limit of", limit);
  return limit > 0 ? fmt::format("{}: it must be from {} to {}", cause, is_axis ? -limit : 0, limit - 1) : cause;
}

}  // namespace

void fail_with(Fault fault, std::int64_t index, std::int64_t limit, std::string where) {
  fail({.code = ErrorCode::bad_value,
        .cause = cause_of(fault, index, limit),
        .remedy = fault == Fault::division_by_zero
                      ? "check the values that the inputs hold"
                      : "check the indices that the inputs hold, such as token ids, and the sizes that they index",
        .where = std::move(where)});
}

void fail_after_kernel(Fault fault, const std::byte* scratch, std::string where) {
  BadIndex report{};
  if (has_bad_index(fault)) std::memcpy(&report, scratch, sizeof report);
  std::int64_t index = BadIndex::fine;
  for (std::int64_t lane = 0; lane < report.lanes && index == BadIndex::fine; ++lane)
    std::memcpy(&index, scratch + sizeof report + (lane * sizeof index), sizeof index);
  fail_with(fault, index, report.limit, std::move(where));
}

}  // namespace isomorph
