#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "ir/structural.h"
#include "ir/term.h"

namespace isomorph {

struct PrintOptions {
  /// Whether a tensor of more than a few elements is shown by its digest alone. Such text does not parse.
  bool elide_tensors = false;
};

/// The text form of any term. A module's begins with the version line.
std::string print(const Term& term, PrintOptions options = {});

/// Reads a module. An Error points at the line and column in `source_name`.
Term parse(std::string_view text, std::string_view source_name = "<text>");

/// Where two terms first differ.
struct Mismatch {
  std::string left_path;  ///< Such as `<root>.functions["main"].body.bindings[2].value.args[0]`.
  std::string right_path;
  std::string report;  ///< Both paths, and both texts with the place marked.
};

/// Nothing if the terms are structurally equal.
std::optional<Mismatch> first_mismatch(const Term& left, const Term& right, StructuralOptions options = {});

}  // namespace isomorph
