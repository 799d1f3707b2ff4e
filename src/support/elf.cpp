#include "support/elf.h"

#include "support/error.h"

namespace isomorph::elf {

File::File(std::string_view bytes) : bytes_(bytes), header_(array_at<Header>(0, 1).front()) {
  expect(header_.identity == Header().identity && header_.section_size == sizeof(Section), "is no ELF file");
  sections_ = array_at<Section>(header_.sections_offset, header_.section_count);
}

std::string_view File::name_of(const Symbol& symbol, const Section& table) const {
  expect(table.link < sections_.size(), "has no table of names");
  const std::string_view names = content(sections_[table.link]);
  const std::size_t end = names.find('\0', symbol.name);
  expect(end != std::string_view::npos, "has a name outside the table of names");
  return names.substr(symbol.name, end - symbol.name);
}

std::string_view File::part(std::uint64_t offset, std::uint64_t size) const {
  expect(offset <= bytes_.size() && size <= bytes_.size() - offset, "reaches beyond its end");
  return bytes_.substr(offset, size);
}

void expect(bool holds, std::string_view problem) {
  if (holds) return;
  fail({.code = ErrorCode::bad_file,
        .cause = "the file is damaged: its machine code " + std::string(problem),
        .remedy = "copy the file again, or compile it again"});
}

}  // namespace isomorph::elf
