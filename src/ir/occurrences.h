#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "expr/expr.h"
#include "ir/term.h"

namespace isomorph {

/// Tells, during one depth-first walk of one function, when two paths reach the same *occurrence*: the same object,
/// with each of its free variables resolving to the same binding. The walker gives each binding and each occurrence a
/// nonzero number. Variables and objects are named by `occurrence_key`.
///
/// Each occurrence is linked from what it uses. Closing a scope ends the occurrences that use its binding; shadowing
/// a variable hides them for a while.
class Occurrences {
 public:
  using Key = std::uint64_t;
  using Number = std::uint32_t;

  /// The number of a variable's present binding or of an object's present occurrence, or 0. Counts as a use.
  Number find(Key key);

  /// Binds a variable until its scope is closed.
  void bind(Key variable, Number number);
  /// Binds, for good, a variable that has no binding. Counts as a use.
  void capture(Key variable, Number number);
  std::size_t open_scopes() const { return scopes_.size(); }
  void close_scopes(std::size_t remaining);

  /// Bracket the walk of an object that `find` did not know.
  void enter(Key object);
  void leave(Number number);
  /// Whether the walk is beneath such an object, and so may come by again.
  bool is_inside() const { return !open_.empty(); }

  /// Counts one step of the walk. Rebinding one variable can force exponentially many, which is an Error.
  void count_step() {
    if (open_.empty() || !items_[open_.back()].is_repeat) {
      ++first_steps_;
    } else {
      count_repeated_step();
    }
  }

 private:
  using Id = std::int32_t;
  static constexpr Id none = -1;
  /// In `latest_`, for a key that never had an item. One whose items have all ended has `none`, and is a repeat.
  static constexpr Id unseen = -2;
  enum class State : std::uint8_t { open, live, hidden, ended };

  struct Item {
    Number number;
    Id previous;          ///< The earlier item with this key.
    Id first_use = none;  ///< In `uses_`.
    Id heir = none;       ///< Once ended: the occurrence that held its scope, and so uses all that it used.
    State state;
    bool is_repeat;
  };
  struct Use {
    Id user;
    Id next;
  };
  struct Scope {
    Id binding;
    std::uint32_t hidden_before;
  };

  /// Nodes that are made together are walked together, so neighbouring keys share a page of `latest_`.
  static constexpr Key page_size = 64;
  struct Page {
    Key number = ~Key{0};
    std::size_t start = 0;
  };

  Id& latest(Key key);
  std::size_t page_start(Key number);
  void count_repeated_step();
  Id newest(Id& latest);
  Id add(Key key, Number number, State state);
  void use(Id item);
  Id survivor(Id item);
  void mark_users(Id binding, State state);

  std::vector<Id> latest_;
  std::unordered_map<Key, std::size_t> page_starts_;
  std::array<Page, 8> recent_pages_;
  std::vector<Item> items_;
  std::vector<Use> uses_;
  std::vector<Scope> scopes_;
  std::vector<Id> open_;
  std::vector<Id> hidden_;
  std::uint64_t first_steps_ = 0;
  std::uint64_t repeated_steps_ = 0;
};

// Terms, symbols and other expressions take their keys from three ranges.
inline Occurrences::Key occurrence_key(const Term& term) { return term.node()->serial; }
Occurrences::Key occurrence_key(const Expr& expr);

}  // namespace isomorph
