#pragma once

#include <chrono>
#include <functional>

#include "flags.h"
#include "report.h"

namespace isomorph::cli {

double seconds_in(std::chrono::nanoseconds duration);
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
  /// Such as "2 threads".
  std::string threads_text() const;
  /// What the reports of `run` and `bench` start with.
  Json report() const;

  const CompileOptions options;
  const bool is_saved;  ///< Whether the model is a .iso file.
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
