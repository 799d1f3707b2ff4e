#pragma once

#include <optional>
#include <vector>

#include "driver/model.h"
#include "verify/comparison.h"
#include "verify/random_inputs.h"

namespace isomorph {

/// A model, an input for it, and how to compile and judge it. Random operators have the seed 0 unless one is given.
struct Trial {
  ModelSource source;  ///< Best `kept`, as it is read many times.
  NamedValues inputs;
  CompileOptions options;
  Tolerance tolerance;
};

/// The same trial with a rewrite log of its own.
Trial with_new_log(Trial trial, std::optional<std::size_t> limit = std::nullopt);

/// Of a model, without compiling it, or of a .iso file.
Signature read_signature(const ModelSource& source, const CompileOptions& options);

/// The outputs, from the reference interpreter. An Error for a .iso file, which no longer holds the graph.
NamedValues reference_outputs(const Trial& trial);

/// Compiles and runs the model, which may be a .iso file, and compares each output with the value of its name.
std::vector<Comparison> compare_outputs(const Trial& trial, const NamedValues& reference);

/// Likewise, given that the interpreter has run the model. An error that only the compiled one meets is then a
/// difference, which every output has as its problem, and which sets `failed` unless that is null.
std::vector<Comparison> compare_outcomes(const Trial& trial, const NamedValues& reference, bool* failed = nullptr);

/// With the interpreter, or with `expected`, which must name just the outputs, or at least those that were chosen.
std::vector<Comparison> check(const Trial& trial, const std::optional<NamedValues>& expected = std::nullopt);

bool all_agree(const std::vector<Comparison>& comparisons);
/// Whether one fails for another reason than being all NaN on both sides.
bool any_differs(const std::vector<Comparison>& comparisons);

}  // namespace isomorph
