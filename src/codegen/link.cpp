#include "codegen/link.h"

#include <algorithm>
#include <map>

#include "codegen/relocation.h"
#include "codegen/shared_object.h"
#include "support/elf.h"
#include "support/error.h"

namespace isomorph {
namespace {

using elf::Section;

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
