#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace isomorph {

/// Printed text, and a range in it.
struct MarkedText {
  std::string text;
  std::size_t begin = 0;
  std::size_t end = 0;
};

/// The lines around the marked range, with carets beneath it.
std::string excerpt(const MarkedText& marked, std::size_t context_lines);

/// Text under construction. It indents, takes insertions at earlier positions, and finds where a field was printed.
class Page {
 public:
  /// `slots` are the addresses of fields, each inside the one before. The last of them that is printed gets the mark.
  explicit Page(std::vector<const void*> slots) : slots_(std::move(slots)) {}

  /// Lives while the field at `slot` is being printed.
  class Field {
   public:
    Field(Page& page, const void* slot);
    Field(const Field&) = delete;
    Field& operator=(const Field&) = delete;
    ~Field();

   private:
    Page* marking_ = nullptr;
  };

  Page& operator<<(std::string_view text) {
    result_.text += text;
    return *this;
  }
  std::size_t position() const { return result_.text.size(); }
  void insert(std::size_t position, std::string text) { insertions_.emplace_back(position, std::move(text)); }

  void new_line();
  void open_brace();
  void close_brace();

  MarkedText finish();

 private:
  MarkedText result_;
  std::vector<std::pair<std::size_t, std::string>> insertions_;
  std::size_t depth_ = 0;
  std::vector<const void*> slots_;
  std::size_t slots_found_ = 0;
  bool is_marked_ = false;
};

}  // namespace isomorph
