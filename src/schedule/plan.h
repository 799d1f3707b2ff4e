#pragma once

#include <map>
#include <memory>
#include <string>

#include "schedule/layouts.h"

// A plan says what each kernel computes, where it writes and by which method. Making one packs no weight and writes no
// loop IR.

namespace isomorph {

struct PlanOptions {
  Machine machine;
  bool optimises;  ///< If not, each call is one plain kernel.
  bool exact;      ///< Whether only the order of a sum and its fused multiply-adds are free.
};

/// The method of a kernel that only gives another its operand, or its result, in a layout that suits.
constexpr std::string_view layout_copy = "copy";

struct PlannedLaunch {
  std::size_t root;                ///< The stored call whose value, or a piece of it, the kernel writes.
  std::vector<std::size_t> group;  ///< The calls that it stands for in profiles and errors.
  KernelPlan kernel;
  Expr flops;
  Expr bytes;
};

/// A region's kernels in launch order. Its parts refer to each other, so it stays where it was made.
struct Schedule {
  Schedule(Region given, const PlanOptions& options) : region(std::move(given)), options(options) {}

  Region region;
  PlanOptions options;
  std::vector<FusedCall> calls = fuse(region, options.optimises);
  Buffers buffers;
  Layouts layouts{region, calls, buffers, options.optimises};
  std::vector<PlannedLaunch> launches;
};

struct PlannedStage;
using PlannedBlock = std::vector<PlannedStage>;

/// A Stage, which has a schedule if it is a region.
struct PlannedStage {
  Binding binding;
  std::vector<Term> last_uses;
  std::unique_ptr<Schedule> schedule;
  std::vector<PlannedBlock> blocks;  ///< Of the binding's branches, clauses or body.
};

struct Plan {
  Term module;
  std::map<std::string, PlannedBlock> functions;
};

/// `module` is in Form::lifted, and has no composites and no formulas on strings.
Plan plan_module(Term module, const PlanOptions& options);

/// For people to read. The same module and options give the same text.
std::string to_string(const Plan& plan);

/// Packs the weights and writes the loop IR. A schedule serves for this once.
EmittedSchedule emit_kernels(Schedule& schedule);

}  // namespace isomorph
