#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/executable.h"

// The part of a .iso file that spells out its executables, field by field.

namespace isomorph {

struct Description {
  std::string bytes;
  std::vector<Tensor> constants;   ///< The distinct numeric ones, whose elements must follow in this order.
  std::int64_t element_bytes = 0;  ///< Of those, each padded to `constant_alignment`.
};

Description describe(std::span<const Executable> executables);
/// The constants borrow from `elements`, which `owner` keeps alive.
std::vector<Executable> read_description(std::span<const std::byte> description, std::span<const std::byte> elements,
                                         const std::shared_ptr<const void>& owner);

constexpr const char* newer_release_remedy = "upgrade isomorph, or compile the model again with this release";
[[noreturn]] void refuse_file(std::string cause, std::string remedy = "copy the file again, or compile it again");

}  // namespace isomorph
