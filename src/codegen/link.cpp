#include "codegen/link.h"

#include <algorithm>
#include <map>

#include "codegen/shared_object.h"
#include "support/elf.h"
#include "support/error.h"

namespace isomorph {
namespace {

using elf::Section;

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

/// The instruction or datum `word`, which lies at `place`, made to refer to `target` by ELF's relocation `type` for
/// x86-64 or AArch64. It holds wherever the image is loaded, if that is the start of a page.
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

/// One object file, and where its sections have gone.
class Member {
 public:
  explicit Member(std::string_view object) : file_(object) {}

  std::uint16_t machine() const { return file_.header().machine; }

  /// Its code, or else its constants.
  void place(bool code, SharedObjectWriter& library) {
    for (std::size_t number = 0; number < file_.sections().size(); ++number) {
      const Section& section = file_.sections()[number];
      if ((section.flags & Section::loaded) == 0 || ((section.flags & Section::executable) != 0) != code) continue;
      ensure(section.type == Section::Type::bytes && (section.flags & Section::writable) == 0, "a kernel has data");
      const std::string_view content = file_.content(section);
      addresses_[number] = code ? library.add_code(content) : library.append(content, section.alignment);
    }
  }

  /// Once all its sections are placed.
  void resolve(SharedObjectWriter& library) const {
    const auto table = std::ranges::find(file_.sections(), Section::Type::symbols, &Section::type);
    ensure(table != file_.sections().end(), "a kernel's object has no symbols");
    const auto symbols = file_.entries<elf::Symbol>(*table);
    const auto address_of = [&](const elf::Symbol& symbol) -> std::int64_t {
      const auto section = addresses_.find(symbol.section);
      if (section == addresses_.end()) internal_error("a kernel imports " + std::string(file_.name_of(symbol, *table)));
      return section->second + symbol.value;
    };
    for (const Section& section : file_.sections()) {
      if (section.type != Section::Type::relocations) continue;
      for (const auto& [offset, type, symbol, addend] : file_.entries<elf::Relocation>(section)) {
        const std::int64_t place = addresses_.at(section.info) + offset;
        std::uint32_t word = 0;
        std::memcpy(&word, library.at(place), sizeof word);
        word = relocated(word, type, place, address_of(symbols.at(symbol)) + addend);
        std::memcpy(library.at(place), &word, sizeof word);
      }
    }
    for (const elf::Symbol& symbol : symbols) {
      if (symbol.kind != elf::Symbol::global_function) continue;
      library.export_function(file_.name_of(symbol, *table), address_of(symbol), symbol.size);
    }
  }

 private:
  elf::File file_;
  std::map<std::size_t, std::int64_t> addresses_;
};

}  // namespace

std::string link_objects(std::span<const std::string> objects) {
  std::vector<Member> members(objects.begin(), objects.end());
  SharedObjectWriter library(members.front().machine());
  for (const bool code : {false, true}) {
    for (Member& member : members) member.place(code, library);
  }
  for (const Member& member : members) member.resolve(library);
  return std::move(library).finish();
}

}  // namespace isomorph
