#include "codegen/relocation.h"

#include <string>

#include "support/error.h"

namespace isomorph {
namespace {

enum RelocationType : std::uint16_t {
  R_X86_64_PC32 = 2,
  R_AARCH64_PREL32 = 261,
  R_AARCH64_ADR_PREL_PG_HI21 = 275,
  R_AARCH64_ADD_ABS_LO12_NC = 277,
  R_AARCH64_LDST8_ABS_LO12_NC = 278,
  R_AARCH64_LDST16_ABS_LO12_NC = 284,
  R_AARCH64_LDST32_ABS_LO12_NC = 285,
  R_AARCH64_LDST64_ABS_LO12_NC = 286,
  R_AARCH64_LDST128_ABS_LO12_NC = 299,
};

std::uint32_t with_field(std::uint32_t word, int lowest, int bits, std::int64_t value) {
  const std::uint32_t mask = ((1U << bits) - 1) << lowest;
  return (word & ~mask) | ((static_cast<std::uint32_t>(value) << lowest) & mask);
}

}  // namespace

std::uint32_t relocated(std::uint32_t word, std::uint32_t type, std::int64_t place, std::int64_t target) {
  const auto within_page = [&](int element_bytes) {
    ensure(target % element_bytes == 0, "a kernel's constant is not aligned");
    return with_field(word, 10, 12, (target & 0xfff) / element_bytes);
  };
  switch (type) {
    case R_X86_64_PC32:
    case R_AARCH64_PREL32: return static_cast<std::uint32_t>(target - place);
    case R_AARCH64_ADR_PREL_PG_HI21: {
      const std::int64_t pages = (target >> 12) - (place >> 12);
      return with_field(with_field(word, 29, 2, pages), 5, 19, pages >> 2);
    }
    case R_AARCH64_ADD_ABS_LO12_NC:
    case R_AARCH64_LDST8_ABS_LO12_NC: return within_page(1);
    case R_AARCH64_LDST16_ABS_LO12_NC: return within_page(2);
    case R_AARCH64_LDST32_ABS_LO12_NC: return within_page(4);
    case R_AARCH64_LDST64_ABS_LO12_NC: return within_page(8);
    case R_AARCH64_LDST128_ABS_LO12_NC: return within_page(16);
    default: internal_error("a kernel has a relocation of the unknown type " + std::to_string(type));
  }
}

}  // namespace isomorph
