#pragma once

#include <deque>
#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include "expr/analysis.h"
#include "ir/adt.h"

namespace isomorph {

[[noreturn]] void ill_typed(std::string cause, std::string remedy);

/// Replaces each undefined dimension that a checked binding can read by a new symbol, which it adds to `symbols`.
Type name_unknown_sizes(const Type& type, std::vector<Expr>& symbols);
bool has_unknown_size(const Type& type);

/// Replaces type variables and symbols. A dimension that mentions a symbol whose replacement is undefined becomes so.
Type substitute(const Type& type, const std::unordered_map<Term, Type>& types, const Substitution& sizes);

/// Finds IncompleteTypes by unification, and runs the steps of inference that had to wait for them.
class Solver {
 public:
  /// How far a step must go though it lacks a type. Each level is used only when all steps wait at the one before.
  enum class Urgency : std::uint8_t { wait, assume, insist };
  /// Gives the IncompleteType that it waits for, or nothing when it is done.
  using Step = std::function<Type(Urgency)>;

  /// What is being checked, for messages. A step runs at the place where it was added.
  struct Place {
    const std::string* function = nullptr;
    const Binding* binding = nullptr;
  };
  Place place;

  /// Runs `step` now, and again when what it waits for is found.
  void add(Step step);
  void run_woken();
  /// An Error if a step still waits. From then on, what nothing has decided resolves to ObjectType.
  void finish();

  /// `type`, or what it has been found to be.
  Type head(Type type);
  /// Likewise at every depth.
  Type resolve(const Type& type) { return resolve(type, 0).type; }
  /// An IncompleteType that remains in `type`, if any.
  Type unknown_in(const Type& type) { return resolve(type, 0).unknown; }
  /// Likewise, but only where a checked binding would look: at the top, or in tuples.
  Type unknown_near_top(const Type& type);

  /// An Error unless the two can be made the same.
  void unify(const Type& actual, const Type& expected);
  [[noreturn]] void mismatch(const Type& actual, const Type& expected);
  std::string show(const Type& type);

 private:
  struct Resolved {
    Type type;
    Type unknown;
    int depth = 0;
    std::int64_t size = 1;
  };
  struct Waiting {
    Step step;
    Place place;
  };

  Resolved resolve(const Type& type, int depth);
  bool try_unify(const Type& a, const Type& b);
  bool solve(const Type& unknown, const Type& type);
  void run(std::size_t waiting, Urgency urgency);

  std::unordered_map<Term, Type> solutions_;
  std::unordered_map<Term, Resolved> complete_;
  std::deque<Waiting> waiting_;
  std::unordered_map<Term, std::vector<std::size_t>> sleepers_;
  std::deque<std::size_t> woken_;
  bool is_finished_ = false;
};

}  // namespace isomorph
