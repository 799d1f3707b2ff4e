#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

// As much of 64-bit, little-endian ELF as kernels need.

namespace isomorph::elf {

struct Header {
  std::array<char, 16> identity{'\x7f', 'E', 'L', 'F', 2, 1, 1};
  std::uint16_t type = 3;  ///< A shared object.
  std::uint16_t machine = 0;
  std::uint32_t version = 1;
  std::uint64_t entry = 0;
  std::uint64_t segments_offset = 0;
  std::uint64_t sections_offset = 0;
  std::uint32_t flags = 0;
  std::uint16_t header_size = 64;
  std::uint16_t segment_size = 56;
  std::uint16_t segment_count = 0;
  std::uint16_t section_size = 64;
  std::uint16_t section_count = 0;
  std::uint16_t section_names = 0;
};

struct Segment {
  enum class Type : std::uint32_t { load = 1, dynamic = 2, stack = 0x6474e551 };
  static constexpr std::uint32_t executable = 1, writable = 2, readable = 4;

  Type type;
  std::uint32_t flags;
  std::uint64_t offset;
  std::uint64_t address;
  std::uint64_t physical_address;
  std::uint64_t file_size;
  std::uint64_t memory_size;
  std::uint64_t alignment;
};

struct Section {
  enum class Type : std::uint32_t { none, bytes, symbols, strings, relocations, hash, dynamic, exports = 11 };
  static constexpr std::uint64_t writable = 1, loaded = 2, executable = 4;

  std::uint32_t name;
  Type type;
  std::uint64_t flags;
  std::uint64_t address;
  std::uint64_t offset;
  std::uint64_t size;
  std::uint32_t link;  ///< The section with the names of symbols, or with the symbols of relocations.
  std::uint32_t info;  ///< The section that relocations change, or the first symbol that is not local.
  std::uint64_t alignment;
  std::uint64_t entry_size;
};

struct Symbol {
  static constexpr std::uint8_t global_function = 0x12;

  std::uint32_t name;
  std::uint8_t kind;
  std::uint8_t visibility;
  std::uint16_t section;  ///< 0 if it is imported.
  std::uint64_t value;
  std::uint64_t size;
};

struct Relocation {
  std::uint64_t offset;
  std::uint32_t type;
  std::uint32_t symbol;
  std::int64_t addend;
};

/// A view of a file. Whatever would lie outside it is the Error `bad_file`.
class File {
 public:
  explicit File(std::string_view bytes);

  const Header& header() const { return header_; }
  const std::vector<Section>& sections() const { return sections_; }
  std::string_view content(const Section& section) const { return part(section.offset, section.size); }
  std::string_view name_of(const Symbol& symbol, const Section& table) const;

  /// Those of a table of symbols or relocations.
  template <class T>
  std::vector<T> entries(const Section& table) const {
    return array_at<T>(table.offset, table.size / sizeof(T));
  }

 private:
  std::string_view part(std::uint64_t offset, std::uint64_t size) const;

  template <class T>
  std::vector<T> array_at(std::uint64_t offset, std::uint64_t count) const {
    const std::string_view bytes = part(offset, count * sizeof(T));
    std::vector<T> items(count);
    if (count > 0) std::memcpy(items.data(), bytes.data(), bytes.size());
    return items;
  }

  std::string_view bytes_;
  Header header_;
  std::vector<Section> sections_;
};

/// The Error `bad_file` unless `holds`. `problem` completes "its machine code ...".
void expect(bool holds, std::string_view problem);

}  // namespace isomorph::elf
