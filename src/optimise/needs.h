#pragma once

#include <deque>
#include <span>
#include <unordered_set>

#include "language/blocks.h"
#include "optimise/selections.h"

namespace isomorph {

/// Says of a value that only the selected rows are read.
struct Need {
  Selection* selection;
  Rows rows;
};

/// Finds which rows are read of each value in a run of bindings, from the last to the first. A slice, a gather or a
/// choice by a mask starts a need, which calls pass on to their operands for as long as all readers agree.
class Needs {
 public:
  /// Selections are worked out before any of the `late` variables. Only masks of `least_depth` hide rows.
  Needs(std::span<const Binding> bindings, const std::unordered_set<Term>& late, const UseCounts& uses, Masks& masks,
        double least_depth);

  const std::deque<Selection>& selections() const { return selections_; }
  /// Null if there is none that saves work.
  const Need* of(const Term& var) const;
  /// The keys that an Attention may keep to; null for all.
  const Selection* keys_of(const Term& attention) const;
  /// Of a product with a mask whose zeros hide rows of the other factor, which operand that mask is.
  std::optional<std::size_t> mask_of(const Term& product) const;

 private:
  struct Demand {
    std::vector<Need> needs;  ///< Each holds by itself.
    std::int64_t readers = 0;
  };
  using ByOperand = std::vector<std::vector<Need>>;

  void visit(const Binding& binding);
  void pass_on(const Call& call, const Shape& shape, const Need& need, ByOperand& operands);
  void pass_through_attention(const Binding& binding, const Need& need, ByOperand& operands);
  void add_mask(const Mask& mask, Selection& closure);
  void start(const Binding& binding, ByOperand& operands);
  std::optional<Need> read_by_slice(const Call& call);
  std::optional<Need> read_by_gather(const Call& call);
  std::optional<Need> read_where(const Value& mask, bool is_set, const Value& x);
  void add_reader(const Term& var, const std::vector<Need>& needs);
  std::optional<Need> either(const Need& a, const Need& b);
  Selection* closure_for(const Rows& rows, std::initializer_list<Selection*> parts);
  Selection* add(Selection selection, const Rows& rows);
  bool is_used(const Selection* selection) const;
  bool is_any_fed(std::vector<Value> pending) const;
  bool are_early(const std::vector<Value>& values) const;

  const std::unordered_set<Term>& late_;
  const UseCounts& uses_;
  Masks& masks_;
  double least_depth_;
  std::deque<Selection> selections_;
  std::vector<Selection*> closures_;
  std::unordered_map<Term, Demand> demands_;
  std::unordered_set<Term> summed_;  ///< Values that only a sum reads.
  std::unordered_map<Term, const Selection*> keys_;
  std::unordered_map<Term, std::pair<std::size_t, const Selection*>> masked_;
};

}  // namespace isomorph
