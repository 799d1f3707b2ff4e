#pragma once

#include <cstdint>

namespace isomorph {

/// The instruction or datum `word`, which lies at `place`, made to refer to `target` by ELF's relocation `type` for
/// x86-64 or AArch64. It holds wherever the image is loaded, if that is the start of a page.
std::uint32_t relocated(std::uint32_t word, std::uint32_t type, std::int64_t place, std::int64_t target);

}  // namespace isomorph
