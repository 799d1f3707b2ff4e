#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "runtime/program.h"

namespace isomorph {

/// Throws the shape mismatch that `message` describes, with each "{}" replaced by the next of `sizes`.
[[noreturn]] void fail_check(std::string_view message, std::span<const std::string> sizes);
/// Likewise at run time, unless the condition was only `assumed`: then it is a broken assumption.
[[noreturn]] void fail_check(bool assumed, std::string_view message, std::span<const std::int64_t> sizes);
/// Likewise for the first assertion that fails, given the values of the calculation's steps.
void expect_assertions(const vm::Calculation& calculation, std::span<const std::int64_t> values);

}  // namespace isomorph
