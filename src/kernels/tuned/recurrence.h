#pragma once

#include "kernels/tuned/contraction.h"

namespace isomorph {

struct RecurrenceProblem {
  const Call* call;            ///< Of Recur.
  std::vector<View> operands;  ///< The plan reads them as it emits.
  std::function<View(const Term&)> view_of_constant;
  bool is_exact = false;
  Destination result;
};

/// Whether the call is a Recur that is better run as one kernel than as a loop of several.
bool recurs_in_one_kernel(const Call& call);

KernelPlan plan_recurrence(const RecurrenceProblem& problem, const Machine& machine);

Expr recurrence_flops(Views operands);

}  // namespace isomorph
