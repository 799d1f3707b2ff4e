#pragma once

#include <string>
#include <vector>

#include "report.h"
#include "session.h"

namespace isomorph::cli {

/// What a run would take on so many cores, going by its tasks' times on one. All times are the least of several runs.
class Projection {
 public:
  Projection(const Session& session, int cores);

  Json json() const;
  void print() const;

 private:
  /// One place in the program.
  struct Step {
    std::string method;
    std::vector<std::string> nodes;
    std::int64_t tasks = 0;
    int threads = 1;
    double alone = 0;
    double projected = 0;
  };

  /// Beyond an even share of its time on one core.
  double lost(const Step& step) const { return step.projected - (step.alone / cores_); }

  int cores_;
  std::vector<Step> steps_;  ///< Those that lose most come first.
  Step whole_;
};

}  // namespace isomorph::cli
