#pragma once

#include <map>
#include <optional>
#include <vector>

#include "ir/builder.h"
#include "ir/term_table.h"

// Values whose rank only a run decides. In the IR such a value is an object. While a model is imported, a table adds
// the few types that it may have, and ops/fork.h emits a reader once for each.

namespace isomorph {

struct Outcome {
  std::int64_t key;
  Type type;                                  ///< Undefined dimensions are read when it is settled.
  std::optional<std::vector<Expr>> integers;  ///< Its elements, if they are known.
};

struct Outcomes {
  Expr tag;  ///< At run time, the key of one of the cases.
  std::vector<Outcome> cases;

  std::vector<std::int64_t> keys() const;
};

/// What a value may be at different times: a tensor type for each of its ranks, or else one type.
class TypesByRank {
 public:
  void add(const Type& type);

  const std::vector<Type>& all() const { return types_; }
  bool is_one_tensor() const { return types_.size() == 1 && as_tensor(types_.front()) != nullptr; }
  bool operator==(const TypesByRank& other) const;
  Type common() const;

  /// `x`, a new variable of the common type, with an outcome for each rank.
  Value describe(const Value& x) const;

 private:
  std::vector<Type> types_;
};

/// While it lives, this thread's values may have outcomes.
class OutcomeTable {
 public:
  OutcomeTable();
  OutcomeTable(const OutcomeTable&) = delete;
  OutcomeTable& operator=(const OutcomeTable&) = delete;
  ~OutcomeTable();

  TermMap<Outcomes> entries;
  std::map<DType, TypesByRank> mixed_elements;
  std::int64_t revision = 0;  ///< Of `mixed_elements`.

 private:
  OutcomeTable* previous_;
};

/// Null for a value of one type.
const Outcomes* outcomes_of(const Value& x);
/// Records them for a new variable, and gives it back.
Value with_outcomes(const Value& x, Outcomes outcomes);
/// The type of each outcome, or the only one.
std::vector<Type> possible_types(const Value& x);

// The type of a sequence of mixed ranks says nothing of its elements. They are among those that have been noted for any
// such sequence of the model.

/// Objects are skipped: they stand for elements that are noted already.
void note_mixed_elements(DType dtype, const std::vector<Type>& types);
/// For a sequence that comes from outside, after which nothing is known.
void note_unknown_elements(DType dtype);
/// Null if nothing is known.
const TypesByRank* mixed_elements(DType dtype);
/// Changes whenever more is noted.
std::int64_t mixed_elements_revision();

/// While it lives, what is emitted runs only if `tag` is `key`.
class Premise {
 public:
  Premise(const Expr& tag, std::int64_t key);
  Premise(const Premise&) = delete;
  Premise& operator=(const Premise&) = delete;
  ~Premise();

 private:
  friend Expr decided(const Expr& expr);
  void add_condition(const Expr& condition, bool holds);
  Expr applied_to(const Expr& expr) const;

  const Premise* outer_;
  std::vector<std::pair<Expr, Expr>> facts_;  ///< Each an expression and its value.
};

/// `expr`, simplified by the premises.
Expr decided(const Expr& expr);
/// `x` as the outcome that the premises leave it, or else as it is.
Value settled(const Value& x);

/// Like `narrow`, but it may also tell the elements of a sequence, which are checked as they are taken out.
Value as_outcome(const Value& x, const Type& type);

/// Of a tensor type.
std::int64_t rank_of(const Type& type);
/// Reads the rank of a tensor, or of a sequence's first element. That of an empty sequence is -1.
Expr read_rank(const Value& x);

}  // namespace isomorph
