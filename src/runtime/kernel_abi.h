#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>

namespace isomorph {

/// Add-only.
enum class Fault : std::uint8_t {
  none,
  index_out_of_range,  ///< From files of format 1, whose kernels leave no BadIndex.
  division_by_zero,
  outside_axis,   ///< An index is not in [-limit, limit).
  outside_range,  ///< An index is not in [0, limit).
};

constexpr bool has_bad_index(Fault fault) { return fault == Fault::outside_axis || fault == Fault::outside_range; }

/// What a kernel leaves at the start of its scratch with such a fault. One i64 follows for each lane: its index, or
/// `fine`.
struct BadIndex {
  static constexpr std::int64_t fine = std::numeric_limits<std::int64_t>::min();
  std::int64_t limit;  ///< The largest i64 if there is none.
  std::int64_t lanes;
};

/// Every generated kernel. `arguments` holds pointers and scalars, 64 bits each. The call runs tasks [begin, end),
/// a range that is never empty, with `scratch` (aligned to 64 bytes) to itself, and returns a Fault.
using KernelFunction = std::int32_t (*)(const std::int64_t* arguments, std::int64_t begin, std::int64_t end,
                                        void* scratch);

/// Throws the Error that stands for a fault. `index` and `limit` count only if it has a bad index.
[[noreturn]] void fail_with(Fault fault, std::int64_t index = 0, std::int64_t limit = 0, std::string where = {});
/// Likewise, for a kernel that has just returned it.
[[noreturn]] void fail_after_kernel(Fault fault, const std::byte* scratch, std::string where);

}  // namespace isomorph
