#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/signature.h"

namespace isomorph {

struct Port;
class Value;

/// What the caller says about a model, beyond its source.
struct ImportFacts {
  /// Refines inputs' shapes. Naming an overridable weight here makes it an input.
  std::map<std::string, std::vector<Dimension>> shapes;
  /// Inputs that are fixed now, and so are no parameters. Numbers are converted to the input's type.
  std::map<std::string, Tensor> constants;
  /// The values to return, if not the model's outputs.
  std::vector<std::string> outputs;
  std::optional<std::int64_t> seed;
  /// The general variant assumes nothing, so it never fails with ErrorCode::broken_assumption.
  bool general = false;
  /// Reads an opset that is newer than we know as the newest known.
  bool newer_opsets = false;
};

/// Canonical bytes, which are equal exactly when the facts are.
std::string encode(const ImportFacts& facts);

/// An Error if `shapes` or `constants` names anything else.
void expect_only_inputs(const ImportFacts& facts, std::span<const std::string_view> inputs);
/// The input's shape, given its entry in `shapes`. A name replaces a declared size, which makes it dynamic. So does a
/// size replace a declared zero, by which early exporters meant "any".
std::vector<Dimension> refined_shape(const Port& input, std::vector<Dimension> given);
/// The input's value, given its entry in `constants`. It needs a Builder that folds.
Value fixed_input(const Port& input, Tensor given);

}  // namespace isomorph
