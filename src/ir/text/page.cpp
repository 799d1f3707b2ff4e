#include "ir/text/page.h"

#include <algorithm>

namespace isomorph {
namespace {

std::size_t line_start(std::string_view text, std::size_t position) {
  return position == 0 ? 0 : text.rfind('\n', position - 1) + 1;
}

}  // namespace

std::string excerpt(const MarkedText& marked, std::size_t context_lines) {
  constexpr std::size_t width = 200;
  const std::string_view text = marked.text;
  std::size_t start = line_start(text, marked.begin);
  for (std::size_t line = 0; line < context_lines && start > 0; ++line) start = line_start(text, start - 1);

  std::string result;
  for (std::size_t lines_after = 0; start <= text.size() && lines_after <= context_lines;) {
    const std::size_t end = std::min(text.find('\n', start), text.size());
    const bool has_mark = start <= marked.begin && marked.begin <= end;
    const std::size_t first = has_mark && marked.begin > start + width ? marked.begin - (width / 2) : start;
    const std::size_t last = std::min(end, first + width + (width / 2));
    const std::string lead = first > start ? "    ..." : "    ";
    if (has_mark || start < text.size()) {
      result += lead + std::string(text.substr(first, last - first)) + (last < end ? "...\n" : "\n");
    }
    if (has_mark) {
      result.append(lead.size() + marked.begin - first, ' ');
      result.append(std::max(std::min(marked.end, last), marked.begin + 1) - marked.begin, '^');
      result += '\n';
    }
    if (end >= marked.begin) ++lines_after;
    start = end + 1;
  }
  return result;
}

Page::Field::Field(Page& page, const void* slot) {
  if (page.is_marked_ || page.slots_found_ == page.slots_.size() || page.slots_[page.slots_found_] != slot) return;
  marking_ = &page;
  ++page.slots_found_;
  page.result_.begin = page.position();
}

Page::Field::~Field() {
  if (marking_ == nullptr || marking_->is_marked_) return;
  marking_->is_marked_ = true;
  marking_->result_.end = marking_->position();
}

void Page::new_line() {
  // Without a limit, the text of deeply nested blocks would be quadratic in their depth.
  constexpr std::size_t deepest = 24;
  result_.text += '\n';
  result_.text.append(2 * std::min(depth_, deepest), ' ');
}

void Page::open_brace() {
  *this << "{";
  ++depth_;
}

void Page::close_brace() {
  --depth_;
  new_line();
  *this << "}";
}

MarkedText Page::finish() {
  if (insertions_.empty()) return std::move(result_);
  std::ranges::sort(insertions_);
  MarkedText whole{.begin = result_.begin, .end = result_.end};
  std::size_t copied = 0;
  for (const auto& [position, text] : insertions_) {
    whole.text.append(result_.text, copied, position - copied).append(text);
    copied = position;
    if (position < result_.begin) whole.begin += text.size();
    if (position < result_.end) whole.end += text.size();
  }
  whole.text.append(result_.text, copied);
  return whole;
}

}  // namespace isomorph
