#pragma once

#include <chrono>
#include <string_view>
#include <vector>

#include "driver/model.h"

namespace isomorph {

/// One run of the compiler. It tells the user of each stage, times it, and shows its result to whoever asked.
class Compilation {
 public:
  explicit Compilation(const CompileOptions& options) : options_(options) {}
  Compilation(const Compilation&) = delete;
  Compilation& operator=(const Compilation&) = delete;
  ~Compilation();

  const CompileOptions& options() const { return options_; }
  /// Ends the present stage. Stages of one name add up.
  void begin(std::string_view stage);
  void show(std::string_view stage, const Term& module) const;
  /// As a stage. Gives the pass's module in normal form; an Error if the inputs or outputs of `main` have changed.
  Term run(const UserPass& pass, const Term& module);
  std::vector<PassTime> times();

 private:
  const CompileOptions& options_;
  std::vector<PassTime> times_;
  std::size_t present_ = 0;
  std::chrono::steady_clock::time_point since_;
};

}  // namespace isomorph
