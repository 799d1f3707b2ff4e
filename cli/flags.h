#pragma once

#include <string>
#include <vector>

#include "commands.h"
#include "driver/model.h"
#include "verify/random_inputs.h"

// What the values of flags stand for: options and models.

namespace isomorph::cli {

CompileOptions options_of(const Arguments& arguments);

/// Whether the model is a .iso file. An Error if it is, and a flag would have it compiled otherwise.
bool names_saved_model(const Arguments& arguments);

/// An Error if `path`, which `flag` asks to be written, is the model's own file.
void refuse_to_replace_model(const Arguments& arguments, std::string_view flag, const std::string& path);

}  // namespace isomorph::cli
