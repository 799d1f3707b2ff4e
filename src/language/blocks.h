#pragma once

#include <functional>
#include <vector>

#include "ir/adt.h"
#include "ir/builder.h"
#include "ir/recursion.h"
#include "ir/term_table.h"

// What the passes over normal form share.

namespace isomorph {

/// What a binding's value, or a function, is made of.
struct Parts {
  std::vector<Term> operands;  ///< The atoms that it uses itself. An atom is its own operand.
  std::vector<Term> blocks;
};
Parts parts_of(const Term& value);
Term with_parts(const Term& value, const Parts& parts);

/// The blocks of a function at every depth, each before those inside it.
std::vector<const Let*> blocks_in(const Term& function);

/// How often each atom of a function is an operand or the result of a block.
struct UseCounts : TermMap<std::int64_t> {
  explicit UseCounts(const Term& function);
};

/// Visits the blocks of each function of a module.
void for_each_block(const Term& module, const std::function<void(const Let&)>& visit);
/// Whether `holds` is true of some call of an operator in a module.
bool any_call(const Term& module, const std::function<bool(const Call&)>& holds);
/// Visits each use of a constant.
void for_each_constant(const Term& module, const std::function<void(const Term&)>& visit);

/// An Error if blocks nest deeper than the passes may recurse.
Term limit_nesting(const Term& module);

Term map_functions(const Term& module, const std::function<Term(const Term&)>& transform);

/// Whether `value` itself, leaving aside its blocks, may do more than give a result.
bool has_effect(const Term& value);
bool same_type(const Type& a, const Type& b);

/// Rebuilds a function's blocks in order, each with a Builder of its own.
class BlockRebuilder {
 public:
  virtual ~BlockRebuilder() = default;

  /// With a folder, an If on a constant also gives way to its branch.
  Term rebuild(const Term& function, const Builder::Folder& folder = {});

 protected:
  /// Sees a binding whose operands and blocks are rebuilt. May give an atom, emitted or older, to take its value's
  /// place.
  virtual std::optional<Value> simplify(Binding& binding) = 0;
  /// The atom that stands for an operand.
  virtual Term operand(const Term& atom);
  /// Told that `atom` stands for `var` from now on.
  virtual void on_replaced(const Term& /*var*/, const Term& /*atom*/) {}
  virtual void on_block_start() {}
  virtual void on_block_end() {}

 private:
  Recursion<Term> rebuild_value(const Term& value);
  Recursion<Value> emit_block(const Term& block);
  void keep_or_replace(Binding binding, const std::optional<Value>& replacement);

  Builder::Folder folder_;
  TermMap<Term> replacements_;
};

}  // namespace isomorph
