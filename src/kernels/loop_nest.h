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
/// Those of all elements, for the sizes of a run. A fold that the data may skip counts for nothing.
Expr operations_of(const Assignment& assignment);
/// The folds that each element needs, but for those inside other folds.
std::vector<Expr> outermost_folds(const Expr& value);
/// Whether one of those ignores an axis, as in a softmax, so that it is computed once for a row.
bool has_row_axes(const Assignment& assignment);
/// The accesses that each element costs if vectors run along `axis`, or along no axis if it is undefined.
double cost_along(const Assignment& assignment, const Expr& axis, const Machine& machine);
/// The axis for which that is least.
Expr best_vector_axis(const Assignment& assignment, const Machine& machine);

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
