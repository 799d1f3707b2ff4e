#pragma once

#include <array>
#include <string>

#include "ir/builder.h"

namespace isomorph {

/// Fails at run time unless `condition`, a bool of symbols, holds. It has no operands and gives an empty tuple, so it
/// may move up to where its symbols are bound, and a second check of one condition may be dropped.
struct Check {
  static constexpr std::string_view name = "check";
  static constexpr std::array fields{"condition", "assumed", "message", "sizes"};
  static constexpr bool has_effect = true;
  Expr condition;
  /// A broken assumption (ErrorCode::broken_assumption) is no fault of the caller: the general variant takes over.
  bool assumed;
  std::string message;  ///< Each "{}" shows the next of `sizes`.
  Shape sizes;

  Type infer() const;
};

/// Emits a check, unless the condition is already decided: if it is false, throws at once.
void require_that(const Expr& condition, std::string message, Shape sizes = {});

/// Such as "[{}, {}]", to show a shape in a message.
std::string shape_holes(std::size_t rank);

/// Whether later formulas may rely on `condition`. They may if it provably holds, or if assumptions are allowed and
/// it is not provably false, in which case this emits the check.
bool try_assume(const Expr& condition);

/// While it lives, says whether this thread may assume. Only a program that has a general variant may.
class AssumptionScope {
 public:
  explicit AssumptionScope(bool allowed);
  AssumptionScope(const AssumptionScope&) = delete;
  AssumptionScope& operator=(const AssumptionScope&) = delete;
  ~AssumptionScope();

 private:
  bool previous_;
};

}  // namespace isomorph
