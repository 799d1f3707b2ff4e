#include "codegen/shared_object.h"

#include <algorithm>
#include <span>

#include "support/error.h"
#include "support/integers.h"

namespace isomorph {
namespace {

using elf::Section;
using elf::Segment;
using namespace std::string_view_literals;

enum SectionNumber : std::uint8_t { none, rodata, text, dynstr, dynsym, hash, dynamic, section_count };
enum DynamicTag : std::uint8_t { last_tag, hash_tag = 4, names_tag, symbols_tag, names_size_tag = 10, symbol_size_tag };

constexpr auto section_names = "\0.rodata\0.text\0.dynstr\0.dynsym\0.hash\0.dynamic\0"sv;
constexpr std::uint16_t segment_count = 3;
constexpr std::uint64_t headers_size = sizeof(elf::Header) + segment_count * sizeof(Segment);
constexpr std::uint64_t largest_page = 64 << 10;

std::string_view bytes_of(const auto& items) {
  return {reinterpret_cast<const char*>(items.data()), std::span(items).size_bytes()};
}

/// Our loader needs none, so all symbols are in one chain.
std::vector<std::uint32_t> hash_table(std::uint32_t symbols) {
  std::vector<std::uint32_t> words{1, symbols, symbols - 1, 0};
  for (std::uint32_t before = 0; before + 1 < symbols; ++before) words.push_back(before);
  return words;
}

}  // namespace

SharedObjectWriter::SharedObjectWriter(std::uint16_t machine)
    : machine_(machine), bytes_(headers_size, '\0'), names_(section_names) {}

std::uint64_t SharedObjectWriter::append(std::string_view bytes, std::uint64_t alignment) {
  const std::uint64_t address = round_up(std::ssize(bytes_), std::max<std::int64_t>(alignment, 1));
  ensure(address + bytes.size() < 1U << 31, "the kernels are too large to reach their constants");
  bytes_.resize(address);
  bytes_ += bytes;
  return address;
}

std::uint64_t SharedObjectWriter::add_code(std::string_view bytes) {
  // On a line of its own, a kernel's speed does not depend on its neighbours.
  const std::uint64_t address = append(bytes, cache_line);
  if (code_start_ == 0) code_start_ = address;
  return address;
}

void SharedObjectWriter::export_function(std::string_view name, std::uint64_t address, std::uint64_t size) {
  exports_.push_back({static_cast<std::uint32_t>(names_.size()), elf::Symbol::global_function, 0, text, address, size});
  names_.append(name).push_back('\0');
}

std::string SharedObjectWriter::finish() && {
  std::array<Section, section_count> sections{};
  const auto describe = [&](SectionNumber number, Section::Type type, std::uint64_t start, std::uint64_t end) {
    const auto name = static_cast<std::uint32_t>(section_names.find('\0', sections[number - 1].name) + 1);
    sections[number] = {name, type, Section::loaded, start, start, end - start, none, 0, 8, 0};
  };
  const auto add = [&](SectionNumber number, Section::Type type, std::string_view content) {
    const std::uint64_t start = append(content, 8);
    describe(number, type, start, bytes_.size());
  };
  describe(rodata, Section::Type::bytes, headers_size, code_start_);
  describe(text, Section::Type::bytes, code_start_, bytes_.size());
  sections[text].flags |= Section::executable;
  add(dynstr, Section::Type::strings, names_);
  add(dynsym, Section::Type::exports, bytes_of(exports_));
  add(hash, Section::Type::hash, bytes_of(hash_table(exports_.size())));
  const auto tags = std::to_array<std::array<std::uint64_t, 2>>({{hash_tag, sections[hash].address},
                                                                 {names_tag, sections[dynstr].address},
                                                                 {symbols_tag, sections[dynsym].address},
                                                                 {names_size_tag, names_.size()},
                                                                 {symbol_size_tag, sizeof(elf::Symbol)},
                                                                 {last_tag, 0}});
  add(dynamic, Section::Type::dynamic, bytes_of(tags));
  sections[dynsym].link = sections[dynamic].link = dynstr;
  sections[dynsym].info = 1;
  sections[dynsym].entry_size = sizeof(elf::Symbol);
  sections[hash].link = dynsym;

  const std::uint64_t size = bytes_.size();
  const std::uint64_t at = sections[dynamic].address;
  const std::array<Segment, segment_count> segments{
      {{Segment::Type::load, Segment::readable | Segment::executable, 0, 0, 0, size, size, largest_page},
       {Segment::Type::dynamic, Segment::readable, at, at, at, sizeof tags, sizeof tags, 8},
       {Segment::Type::stack, Segment::readable | Segment::writable}}};
  const std::array header{elf::Header{.machine = machine_,
                                      .segments_offset = sizeof(elf::Header),
                                      .sections_offset = append(bytes_of(sections), 8),
                                      .segment_count = segment_count,
                                      .section_count = section_count,
                                      .section_names = dynstr}};
  bytes_.replace(0, headers_size, std::string(bytes_of(header)).append(bytes_of(segments)));
  return std::move(bytes_);
}

}  // namespace isomorph
