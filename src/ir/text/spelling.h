#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "expr/expr.h"
#include "runtime/tensor.h"

// How the text form spells its smallest parts.

namespace isomorph {

inline constexpr std::int64_t text_version = 1;

/// By the number of each TypeKind.
inline constexpr std::array<std::string_view, 7> type_kind_names{"type",       "shape_var",  "base_type", "",
                                                                 "constraint", "adt_handle", "type_data"};

bool is_name_start(char letter);
bool is_name_part(char letter);
bool is_identifier(std::string_view name);
/// A keyword or the name of a data type.
bool is_reserved(std::string_view name);
/// Reads only the short names, such as "f32".
std::optional<DType> dtype_named(std::string_view name);

/// In double quotes, with `\"`, `\\` and `\xNN` for what is not printable ASCII.
std::string in_quotes(std::string_view text);
/// `name` itself if it is an identifier, else as `%"name"`.
std::string spell_name(std::string_view name);
/// To end a line with. Whatever `text` holds stays in the comment.
std::string as_comment(std::string text);

/// The bits of `value`, which are the same for every NaN.
std::int64_t canonical_bits(double value);
/// The shortest text that reads back as the same real, and never as an integer.
std::string spell_real(double value);

/// An element that no number stands for exactly, such as a NaN with a payload, is spelled as its bits in hexadecimal.
std::string spell_element(const Tensor& tensor, std::int64_t position);
/// The bits of a numeric element; nothing if the type cannot hold what `text` says.
std::optional<std::uint64_t> read_element(DType dtype, std::string_view text);

/// Arithmetic on symbols, each shown as the stand-in that `named` gives. Written out in full it could be exponentially
/// long, so large parts that occur twice get names from `new_name`, as in `with(d0=..., d0 * d0)`.
std::string spell_formula(const Expr& formula, const std::function<Expr(const Expr&)>& named,
                          const std::function<std::string()>& new_name);

}  // namespace isomorph
