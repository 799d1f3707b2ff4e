#pragma once

#include <string>
#include <utility>
#include <vector>

#include "commands.h"
#include "driver/options.h"
#include "verify/random_inputs.h"

// The files of inputs and outputs that a command line names.

namespace isomorph::cli {

/// Whether `path` ends in `suffix`, in capitals or not.
bool has_suffix(const std::string& path, const char* suffix);

/// Whether it ends in .npy or .pb.
bool names_tensor_file(const std::string& path);
/// The tensor, after the name that the file gives it, if any.
std::pair<std::string, Tensor> read_tensor_file(const std::string& path);
/// The content for a file of that path.
std::string encode_tensor_file(const std::string& path, const std::string& name, const Tensor& tensor);

/// Splits NAME=VALUE. A name may hold equals signs, and of values only the path of a file may.
std::pair<std::string, std::string> split_assignment(const std::string& text);
/// Splits [NAME=]FILE, where one of `names`, or a folder that exists, may itself hold an equals sign.
std::pair<std::string, std::string> split_named_file(const std::string& text, const std::vector<std::string>& names);

/// Reads each [NAME=]FILE that was given to `flag`. An archive's other arrays are left out, unless one of `ports` has
/// no value: then a name may be misspelt, and they stay, without content, for the model to refuse. Those in `also` need
/// no value.
NamedValues read_values(std::string_view flag, const std::vector<std::string>& files,
                        const std::vector<ValueInfo>& ports, const std::vector<ValueInfo>& also = {});
/// Sets `values` to the inputs. Gives the names of those that are random, of which the user is told.
std::vector<std::string> read_or_make_inputs(const Arguments& arguments, const CompileOptions& options,
                                             const Signature& signature, NamedValues& values);

}  // namespace isomorph::cli
