#pragma once

#include <unordered_map>
#include <utility>
#include <vector>

#include "expr/analysis.h"
#include "ir/adt.h"

namespace isomorph {

/// A module with the blocks of Form::normal, but with only the types that were declared. Every variable, symbol and
/// type variable is bound once in the whole module, and only a binding of an atom or a function has an annotation.
struct Sequenced {
  Module module;
  /// Each Var and local Function of the source, with a variable that stands for it.
  std::vector<std::pair<Term, Term>> sources;
  /// Each bound symbol and type variable, with the one in the source.
  Substitution source_symbols;
  std::unordered_map<Term, Type> source_types;
};

/// Fixes the order of evaluation of a module, which it verifies. A computation that several blocks share goes to the
/// innermost block that holds all its uses.
Sequenced sequence(const Term& module);

}  // namespace isomorph
