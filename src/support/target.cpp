#include "support/target.h"

#include <fmt/core.h>

#include <algorithm>

namespace isomorph {

bool Cpu::has(std::string_view feature) const { return std::ranges::find(features, feature) != features.end(); }

std::string Target::describe() const {
  std::string text = cpu.triple;
  for (const std::string& feature : cpu.features) text += " +" + feature;
  if (machine.has_byte_dots) text += " byte-dots";
  if (machine.has_bf16_dots) text += " bf16-dots";
  return fmt::format("{} lanes={} registers={} l1={} l2={}", text, machine.lanes, machine.registers, machine.l1_bytes,
                     machine.l2_bytes);
}

}  // namespace isomorph
