#pragma once

#include <string>
#include <vector>

#include "commands.h"
#include "driver/model.h"
#include "driver/random_inputs.h"

// What the values of flags stand for: options, files and inputs.

namespace isomorph::cli {

CompileOptions options_of(const Arguments& arguments);

/// Whether the model is a .iso file. An Error if it is, and a flag would have it compiled otherwise.
bool names_saved_model(const Arguments& arguments);

/// An Error if `path`, which `flag` asks to be written, is the model's own file.
void refuse_to_replace_model(const Arguments& arguments, std::string_view flag, const std::string& path);

/// Whether `path` ends in `suffix`, in capitals or not.
bool has_suffix(const std::string& path, const char* suffix);

/// Splits [NAME=]FILE, where one of `names`, or a folder that exists, may itself hold an equals sign.
std::pair<std::string, std::string> split_named_file(const std::string& text, const std::vector<std::string>& names);

/// Reads each [NAME=]FILE that was given to `flag`.
NamedValues read_values(std::string_view flag, const std::vector<std::string>& files,
                        const std::vector<ValueInfo>& ports);
/// Sets `values` to the inputs. Gives the names of those that are random, of which the user is told.
std::vector<std::string> read_or_make_inputs(const Arguments& arguments, const CompileOptions& options,
                                             const Signature& signature, NamedValues& values);

}  // namespace isomorph::cli
