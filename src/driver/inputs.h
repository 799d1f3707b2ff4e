#pragma once

#include <span>
#include <vector>

#include "driver/model.h"
#include "onnx/import.h"

namespace isomorph {

Signature signature_of(const ImportedModel& model);
/// Of `main`, in a module in normal form.
Signature signature_of(const Term& module);

/// Null if nothing of that name is fed.
const Object* find_feed(std::span<const Feed> feeds, std::string_view name);
/// An Error unless each feed names an input, and only one does.
void check_names(const Signature& signature, std::span<const Feed> feeds);
/// The feed for `input`. An Error if it is missing, or has the wrong type, rank or size.
Object argument_for(const ValueInfo& input, std::span<const Feed> feeds);

}  // namespace isomorph
