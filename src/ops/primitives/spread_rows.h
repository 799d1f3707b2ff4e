#pragma once

#include <array>

#include "ir/builder.h"

namespace isomorph {

/// Puts rows that lie side by side back in a batch of sequences. Position `p` of entry `e` is the operand's position
/// `slots[e, p]`, or the nearest one that exists. The operand has one entry, and the slots are i32.
struct SpreadRows {
  static constexpr std::string_view name = "spread_rows";
  static constexpr std::array fields{"entry_axis", "position_axis"};
  static constexpr Access access = Access::gather;
  std::int64_t entry_axis;  ///< -1 for none, with slots for one entry.
  std::int64_t position_axis;

  TensorType infer(const TensorType& x, const TensorType& slots) const;
  Expr element(const Index& at, const View& x, const View& slots) const;
};

}  // namespace isomorph
