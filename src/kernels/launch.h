#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kernels/kernel.h"

namespace isomorph {

/// A kernel and how to call it. Every Expr here depends on symbols alone.
struct Launch {
  /// `value` itself (a float by its bits) or, if `buffer` is not negative, the address `value` bytes into it.
  struct Argument {
    Expr value;
    std::int64_t buffer = -1;
  };

  Kernel kernel;
  std::vector<Argument> arguments;
  /// Tasks are independent and of about equal cost, and neighbours share data: give each thread one run of them.
  Expr tasks = 1;
  /// Tasks come in runs of this many that share set-up work, which a thread repeats if it starts inside one.
  Expr run = 1;
  Expr scratch_bytes = 0;
  bool may_fault = false;
  /// As in vm::Stages: the tasks of each, if there are any.
  std::vector<Expr> stages;
  Expr least_threads_for_stages = 0;
  Expr shared_bytes = 0;

  /// The plain arithmetic that the kernel stands for and the memory that it touches: for profiles, and to tell
  /// whether a second thread is worth waking.
  Expr flops = 0;
  Expr bytes = 0;
  std::string method;                ///< Such as "winograd 4x4 6x4".
  std::vector<std::string> origins;  ///< Of the calls that it computes; those that may fault come first.
};

}  // namespace isomorph
