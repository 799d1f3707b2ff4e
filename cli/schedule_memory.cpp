#include "schedule_memory.h"

#include "runtime/tensor.h"

namespace isomorph::cli {

ScheduleMemory::ScheduleMemory(const vm::Schedule& schedule, const std::int64_t* sizes)
    : schedule_(schedule), parts_(schedule.buffers.size()) {
  evaluate(schedule.scalars, sizes, scalars_);
  for (const vm::Launch& launch : schedule.launches) {
    for (const auto& [offset, buffer] : launch.arguments) {
      if (buffer < 0 || schedule.buffers[buffer].kind == vm::Buffer::Kind::input) continue;
      parts_[buffer].try_emplace({scalars_[offset], offset}, &launch);
    }
  }
}

ScheduleMemory::Use ScheduleMemory::use_of(const vm::Launch& launch, const vm::Argument& pointer) const {
  Use use{schedule_.buffers[pointer.buffer]};
  const Parts& parts = parts_[pointer.buffer];
  if (parts.empty()) return use;
  const std::int64_t offset = scalars_[pointer.value];
  use.writes = parts.at({offset, pointer.value}) == &launch;
  for (auto part = parts.lower_bound({offset, 0}); part != parts.end() && !use.writes; ++part) {
    if (part->second < &launch) use.sources.push_back(part->second);
  }
  use.is_part = parts.size() > 1 && use.sources.size() < parts.size();
  return use;
}

std::vector<const vm::Launch*> ScheduleMemory::writers_of(std::int32_t buffer) const {
  std::vector<const vm::Launch*> writers;
  for (const auto& [offset, launch] : parts_[buffer]) writers.push_back(launch);
  return writers;
}

std::string ScheduleMemory::shape_text(const vm::Buffer& buffer) const {
  Extents shape;
  for (const vm::Scalar extent : buffer.shape) shape.push_back(scalars_[extent]);
  return describe(buffer.dtype, shape);
}

}  // namespace isomorph::cli
