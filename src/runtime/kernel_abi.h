#pragma once

#include <cstdint>
#include <string>

namespace isomorph {

enum class Fault : std::uint8_t { none, index_out_of_range, division_by_zero };

/// Every generated kernel. `arguments` holds pointers and scalars, 64 bits each. The call runs tasks [begin, end),
/// a range that is never empty, with `scratch` (aligned to 64 bytes) to itself, and returns a Fault.
using KernelFunction = std::int32_t (*)(const std::int64_t* arguments, std::int64_t begin, std::int64_t end,
                                        void* scratch);

/// Throws the Error that stands for a fault.
[[noreturn]] void fail_with(Fault fault, std::string where = {});

}  // namespace isomorph
