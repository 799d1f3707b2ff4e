#pragma once

#include "ir/builder.h"

// Kernels never see strings. These are the builtins that compute with them.

namespace isomorph {

/// An i64 for each string, in the order of their bytes.
Value rank_strings(const Value& x);
/// Broadcasts.
Value join_strings(const Value& a, const Value& b);
/// By Unicode's simple mappings.
Value change_case(const Value& x, bool upper);
/// Whether each whole string matches a regular expression in RE2's syntax.
Value match_strings(const Value& x, std::string pattern);

struct Pieces {
  Value strings;  ///< Along a new last axis, padded with empty ones.
  Value counts;
};
/// An empty delimiter stands for runs of white space. A negative `most_splits` is no limit.
Pieces split_strings(const Value& x, std::string delimiter, std::int64_t most_splits);
/// The matches of a regular expression that have at least so many letters.
Pieces find_in_strings(const Value& x, std::string pattern, std::int64_t least_letters);
/// What is left between the matches of regular expressions, each of which cuts the pieces that the one before it left.
Pieces separate_strings(const Value& x, const Value& patterns, std::int64_t least_letters);

Value format_numbers(const Value& x);
/// The result has the type `builtin_number_of(dtype)`. Text that is no number is an error.
Value parse_numbers(const Value& x, DType dtype);

}  // namespace isomorph
