#pragma once

#include <vector>

#include "kernels/builder.h"

// The default lowering: any formula, as loops with one vector axis.

namespace isomorph {

/// `target[offset] = value` for every value of `counters`, which are ordered as the target is in memory, outermost
/// first.
struct Assignment {
  std::vector<Expr> counters;
  Buffer target;
  Expr offset;
  Expr value;
};

/// Roughly, with each fold computed once for its row.
double operations_per_element(const Assignment& assignment);
/// As a whole kernel, split into tasks.
void emit_kernel(KernelBuilder& kernel, Assignment assignment);
/// As loops inside a task.
void emit_loops(KernelBuilder& kernel, Assignment assignment);

/// If `exprs` use the counters `outer` and `inner` only as outer * extent + inner, rewrites them to use one counter,
/// and returns it.
Expr merge_counters(const Expr& outer, const Expr& inner, std::span<Expr* const> exprs);

/// The position in each of `extents` of the row-major position `flat`.
Index split_position(KernelBuilder& kernel, const Expr& flat, std::span<const Expr> extents);

/// How far apart the elements that `value` mostly reads lie when `variable` steps by one; 0 if it does not matter.
double stride_along(const Expr& value, const Expr& variable);

/// Roughly, the operations that one evaluation of `value` takes.
double cost_of(const Expr& value);

}  // namespace isomorph
