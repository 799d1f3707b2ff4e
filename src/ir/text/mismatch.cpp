#include <fmt/core.h>

#include <algorithm>

#include "ir/encoding/encoding.h"
#include "ir/text.h"
#include "ir/text/printer.h"

namespace isomorph {
namespace {

using Part = CodeTrace::Part;
using Record = CodeTrace::Record;

/// One term's side of the descent.
struct Side {
  std::map<std::uint32_t, CodeTrace> traces;
  const CodeTrace* code = nullptr;
  const Record* record = nullptr;
  std::string path = "<root>";
  std::vector<const void*> slots;

  void enter_code(std::uint32_t position) {
    code = &traces.at(position);
    record = &code->records.back();
  }

  std::span<const std::uint32_t> words_of(std::size_t part) const {
    const std::size_t end = part + 1 < record->parts.size() ? record->parts[part + 1].offset : record->words.size();
    return std::span(record->words).first(end).subspan(record->parts[part].offset);
  }

  void step(const Part& part) {
    path += part.label;
    if (part.slot != nullptr) slots.push_back(part.slot);
  }
};

/// Walks down both encodings to their first difference. Records are numbered after their children, so two codes
/// agree on all records before some number, and the first child that is not among those leads to the difference.
class Descent {
 public:
  Descent(Side& left, Side& right) : left_(left), right_(right) {}

  void run(std::uint32_t left_code, std::uint32_t right_code) {
    enter(left_code, right_code);
    while (left_.record->words.front() == right_.record->words.front() && step()) {
    }
  }

 private:
  void enter(std::uint32_t left_code, std::uint32_t right_code) {
    left_.enter_code(left_code);
    right_.enter_code(right_code);
    const auto& records = left_.code->records;
    agreed_ =
        std::ranges::mismatch(records, right_.code->records, {}, &Record::words, &Record::words).in1 - records.begin();
  }

  bool agree(std::size_t part) const {
    const Part::Sort sort = left_.record->parts[part].sort;
    const bool is_number = sort == Part::Sort::child || sort == Part::Sort::variable_use;
    return std::ranges::equal(left_.words_of(part), right_.words_of(part)) &&
           (!is_number || left_.words_of(part)[0] < agreed_);
  }

  /// False once the difference is reached.
  bool step() {
    const std::size_t count = std::min(left_.record->parts.size(), right_.record->parts.size());
    std::size_t part = 0;
    while (part < count && agree(part)) ++part;
    if (part == count) return false;

    const Part::Sort sort = left_.record->parts[part].sort;
    if (left_.record->parts.front().sort == Part::Sort::code) {
      enter(left_.words_of(0)[0], right_.words_of(0)[0]);
      // One code with different captures: the difference is where that capture is first used.
      if (part > 0) agreed_ = left_.code->captures[part - 1];
      return true;
    }
    left_.step(left_.record->parts[part]);
    right_.step(right_.record->parts[part]);
    if (sort != Part::Sort::child || right_.record->parts[part].sort != Part::Sort::child) return false;
    const std::uint32_t left_child = left_.words_of(part)[0];
    const std::uint32_t right_child = right_.words_of(part)[0];
    left_.record = &left_.code->records[left_child];
    right_.record = &right_.code->records[right_child];
    return left_child != 0 && right_child != 0;
  }

  Side& left_;
  Side& right_;
  std::size_t agreed_ = 0;
};

std::string show(std::string_view name, const Term& term, const Side& side) {
  constexpr std::size_t context_lines = 40;
  return fmt::format("  {}, at {}:\n{}", name, side.path,
                     excerpt(Printer({.elide_tensors = true}, side.slots).run(term), context_lines));
}

}  // namespace

std::optional<Mismatch> first_mismatch(const Term& left, const Term& right, StructuralOptions options) {
  if (structural_equal(left, right, options)) return std::nullopt;
  EncodingTables tables;
  Side left_side;
  Side right_side;
  const std::uint32_t left_code = encode(left, options, tables, &left_side.traces).code;
  const std::uint32_t right_code = encode(right, options, tables, &right_side.traces).code;
  Descent(left_side, right_side).run(left_code, right_code);
  return Mismatch{
      left_side.path, right_side.path,
      "the terms are not structurally equal\n" + show("left", left, left_side) + show("right", right, right_side)};
}

}  // namespace isomorph
