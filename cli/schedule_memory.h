#pragma once

#include <map>
#include <string>
#include <vector>

#include "runtime/program.h"

namespace isomorph::cli {

/// How the launches of a schedule use its buffers, at given sizes. A program does not say which arguments are written.
/// But a buffer, or each part of one that holds a concatenation, is written once: by the first launch that points at
/// it.
class ScheduleMemory {
 public:
  struct Use {
    const vm::Buffer& buffer;
    bool writes = false;
    bool is_part = false;
    /// The earlier launches that wrote what it may read. A pointer to a part is also one to the concatenations that
    /// start with that part, so the later parts count too.
    std::vector<const vm::Launch*> sources;
  };

  ScheduleMemory(const vm::Schedule& schedule, const std::int64_t* sizes);

  bool runs(const vm::Launch& launch) const { return scalars_[launch.tasks] > 0; }
  Use use_of(const vm::Launch& launch, const vm::Argument& pointer) const;
  std::vector<const vm::Launch*> writers_of(std::int32_t buffer) const;
  std::string shape_text(const vm::Buffer& buffer) const;

 private:
  /// The writer of each part, by its offset and by the step that computes that, which tells empty parts from others.
  using Parts = std::map<std::pair<std::int64_t, vm::Scalar>, const vm::Launch*>;

  const vm::Schedule& schedule_;
  std::vector<std::int64_t> scalars_;
  std::vector<Parts> parts_;
};

}  // namespace isomorph::cli
