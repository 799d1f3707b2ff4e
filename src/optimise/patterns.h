#pragma once

#include <functional>
#include <map>
#include <unordered_map>
#include <vector>

#include "ir/builder.h"

namespace isomorph {

/// Reads a value as the formula of one element, through the elementwise calls and views that lead to it. That shows
/// which axes it truly varies along, and how it depends on positions. The formula's loads stand for the tensors where
/// the reading stopped. Equal patterns give the same formula.
class Patterns {
 public:
  using Producer = std::function<const Call*(const Value&)>;
  /// The values of a formula's variables.
  using Given = std::vector<std::pair<Expr, Value>>;

  explicit Patterns(Producer producer) : producer_(std::move(producer)) {}

  const Call* producer(const Value& x) const { return producer_(x); }
  /// The index at which to read values that are broadcast against `shape`.
  const Index& index_of(const Shape& shape);
  Expr read(const Value& x, const Index& at);
  /// Likewise, but as a single load.
  Expr load_of(const Value& x, const Index& at);
  const Value& tensor_of(const Expr& load) const { return loads_[load.payload()].tensor; }
  std::vector<Value> tensors_in(const Expr& formula) const;

  /// A value with the formula's elements, whose extent is 1 wherever they only repeat. Parts that vary along both of
  /// the last two axes, or use a variable, are emitted anew each time, so that each reader fuses its own.
  Value emit(const Expr& formula, const Index& at, const Given& given = {});

 private:
  struct Load {
    Value tensor;
    Index index;
  };

  /// These two give an undefined Expr if no value could be made of the formula.
  Expr element(const Value& x, const Index& index, int depth);
  Expr through(const Call& call, const Index& index, int depth);
  Expr leaf(const Value& x, const Index& index);
  Value emit_load(const Load& load, const Index& at) const;

  Producer producer_;
  int steps_left_ = 0;
  std::map<std::vector<const ExprNode*>, std::pair<Shape, Index>> indices_;
  std::vector<Load> loads_;
  std::unordered_map<Term, std::vector<std::pair<Index, Expr>>> leaves_;
  std::unordered_map<Term, std::vector<std::pair<Index, Expr>>> elements_;
  std::unordered_map<const ExprNode*, std::pair<Expr, Value>> emitted_;
};

/// An integer formula of positions and sizes alone, at most `depth` steps deep, as an index. Undefined for any other.
Expr as_index(const Expr& x, int depth = 12);

/// Whether a formula mentions `position`, which is an entry of an index: a counter, or 0.
bool varies_with(const Expr& formula, const Expr& position);

/// Whether the block that is being built may use a value that was emitted earlier.
bool is_in_scope(const Value& x);

}  // namespace isomorph
