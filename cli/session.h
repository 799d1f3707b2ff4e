#pragma once

#include <functional>
#include <string>
#include <vector>

#include "commands.h"
#include "driver/model.h"
#include "driver/random_inputs.h"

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

double seconds_of(const std::function<void()>& work);
/// `values` must not be empty.
double quantile(std::vector<double> values, double share);

/// The compiled model and its inputs, as the command line describes them.
class Session {
 public:
  explicit Session(const Arguments& arguments);

  /// Calls `run` once to warm up, then as often as --runs or --seconds says.
  void repeat(const std::function<void(bool warming_up)>& run) const;
  /// Such as "compiled in 1.20 s".
  std::string start_text() const;

  const CompileOptions options;
  double compile_seconds = 0;
  const Model model;
  std::vector<Feed> feeds;
  std::vector<std::string> random_inputs;

 private:
  Model open(const Arguments& arguments);

  const Arguments& arguments_;
  NamedValues values_;
};

}  // namespace isomorph::cli
