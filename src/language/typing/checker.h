#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "ir/builder.h"
#include "ir/recursion.h"
#include "language/typing/rules.h"

namespace isomorph {

/// Infers the types of a sequenced module (checker.cpp), and writes it out with them, in normal form (elaborate.cpp).
class Checker {
 public:
  /// An Error if `module`, which must outlive the checker, is ill-typed.
  explicit Checker(const Module& module);

  Type type_of_var(const Term& var) { return solver_.resolve(vars_.at(var).type); }
  Type type_of_global(const std::string& name) { return solver_.resolve(signatures_.at(name)); }

  Term elaborate();

 private:
  /// What is found out about a variable of the sequenced module.
  struct Facts {
    Type type;
    std::vector<Expr> symbols;  ///< That are read from its value.
    bool checked = false;
    Term aliased;  ///< Its value, if that is an atom.
    std::int64_t uses = 0;
    Term typed;  ///< The atom that stands for it in the result.
    /// An operator's call, after those that broadcast its operands.
    std::vector<Binding> expansion;
    Type function_result;
  };

  std::string describe_place();
  Type type_of(const Term& atom) const;
  Type use(const Term& atom);
  std::vector<Type> use_all(const std::vector<Term>& atoms);
  Type declare(const Term& var, const Type& otherwise = IncompleteType{});
  Type signature(const Function& function);
  void settle(const Term& var, const Type& type, const Let* block);
  Type outside(const Type& type, const Let* block);

  Recursion<> function_body(const Function& function, Type signature);
  Recursion<Type> block(const Term& block);
  Recursion<> control(const Binding& binding, const Let* home);
  Recursion<Type> loop(const Loop& loop);
  Recursion<Type> match(const Match& match);
  Recursion<> pattern(const Term& pattern, Type type, const Let* clause);
  void alias(const Binding& binding, const Let* home);
  void operation(const Binding& binding, const Let* home);
  void operator_call(const Binding& binding, const Let* home);
  Type constructor_type(const Constructor& constructor) const;

  Term typed(const Term& atom);
  bool is_transparent(const Facts& facts);
  bool is_sole_use(const Term& atom) const;
  Term typed_pattern(const Term& pattern, std::vector<Binding>& checks);
  Recursion<Term> typed_function(const Function& source, Type result);
  Recursion<Term> typed_block(const Term& block, std::vector<Binding> bindings);
  Recursion<Term> typed_value(const Binding& binding);

  const Module& module_;
  Solver solver_;
  TypeRules rules_{module_, solver_};
  std::map<std::string, Type> signatures_;
  std::unordered_map<Term, Facts> vars_;
  std::unordered_map<const ExprNode*, const Let*> homes_;  ///< The block that binds each symbol.
};

/// The bindings of a hand-written call of an operator, whose own comes last. A primitive trusts its caller about
/// symbolic sizes, so those before it broadcast its operands and check what it relies on.
std::vector<Binding> guarded_call(const Call& call, std::vector<Value> operands);

}  // namespace isomorph
