#pragma once

#include <vector>

#include "runtime/corner.h"

namespace isomorph {

/// The rows of a state that a call writes over in place, kept until it has succeeded. Appending writes over none.
class UndoLog {
 public:
  /// While one lives, `save_rows` on this thread adds to `log`.
  class Scope {
   public:
    explicit Scope(UndoLog& log);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    UndoLog* outer_;
  };

  /// Keeps what `held` has from position `first` on, along `axis`.
  static void save_rows(const Corner& held, std::size_t axis, std::int64_t first);

  bool empty() const { return entries_.empty(); }
  /// Puts all rows back, and forgets them.
  void undo() noexcept;
  void forget() noexcept { entries_.clear(); }

 private:
  /// Runs of bytes at equal distances in `whole`.
  struct Entry {
    Tensor whole;
    std::int64_t start;
    std::int64_t stride;
    Tensor runs;
  };

  std::vector<Entry> entries_;
};

}  // namespace isomorph
