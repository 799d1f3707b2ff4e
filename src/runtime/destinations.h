#pragma once

#include <cstddef>
#include <limits>
#include <span>
#include <vector>

#include "runtime/object.h"

namespace isomorph {

/// The caller's memory for the outputs of one call. A call that fails leaves it alone, so kernels write there only once
/// nothing else can fail. Such an output is then its destination. The caller checks and copies all others.
struct Destinations {
  /// Where all are smaller, copying costs less than finding out whether it is needed.
  static constexpr std::size_t least_bytes = 4096;

  std::vector<Tensor> tensors;                                      ///< For each output; empty where there is none.
  std::size_t most_axes = std::numeric_limits<std::size_t>::max();  ///< The caller cannot take an output with more.
  /// Set by a call that has written any. Every output is then a tensor of numbers that fits, and the caller must not
  /// fail.
  bool are_written = false;

  bool are_worthwhile() const;
};

/// Whether `result` is a tensor of numbers with the type and shape of `destination`.
bool can_fill(const Tensor& destination, const Object& result);
/// Copies a result that can fill it, unless it is there already.
void fill(Tensor destination, const Tensor& result) noexcept;

bool overlap(std::span<const std::byte> a, std::span<const std::byte> b);

namespace vm {

class ScheduleRunner;

/// The last schedule of a call, whose last launches are put off until the outputs are known.
struct UnfinishedSchedule {
  /// Has those launches write to the destinations that they safely can, and puts these in `outputs`, which alone must
  /// hold the call's values. If there are any, the other outputs share memory with nothing.
  bool redirect(std::vector<Object>& outputs, const Destinations& destinations);

  ScheduleRunner* runner = nullptr;
  std::vector<Tensor> used;  ///< Empty if nothing is left to launch.
};

}  // namespace vm
}  // namespace isomorph
