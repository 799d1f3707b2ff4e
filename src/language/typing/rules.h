#pragma once

#include <functional>
#include <vector>

#include "ir/types.h"
#include "language/typing/solver.h"

namespace isomorph {

/// The rules that relate types to each other. They hand over their results as soon as the solver knows enough.
class TypeRules {
 public:
  using Receiver = std::function<void(const Type&)>;

  TypeRules(const Module& module, Solver& solver) : module_(module), solver_(solver) {}

  /// Whether a value of this type could hold a reference, through which its sizes might be changed.
  bool may_hold_reference(const Type& type) const;

  /// Requires that a value of type `actual` can serve as `expected`. Sizes that may or may not agree are an Error,
  /// unless there is a flag to say that they must be checked at run time.
  void fit(const Type& actual, const Type& expected, bool* needs_check = nullptr);
  /// Likewise for a checked binding, which only what can never pass rules out.
  void may_fit(const Type& actual, const Type& expected);

  /// A type that both serve as: sizes that differ become undefined.
  Type join(const Type& a, const Type& b);

  /// `declared` with its undefined sizes taken from `actual`.
  Type refine(const Type& declared, const Type& actual);

  /// The result of calling a value of type `callee`. Unless `checks_at_entry`, sizes must provably agree.
  void apply(const Type& callee, std::vector<Type> type_args, std::vector<Type> args, Receiver receive,
             bool checks_at_entry = true);
  /// The type of a function whose leading parameters are fixed.
  void apply_partly(const Type& callee, const std::vector<Type>& args, const Receiver& receive);

 private:
  struct Instance {
    std::unordered_map<Term, Type> types;
    Substitution sizes;
  };

  bool fit_known(const Type& actual, const Type& expected, bool* needs_check);
  Type join_known(const Type& a, const Type& b);
  Type unknown_argument(const FuncType& function, const std::vector<Type>& args);
  Instance pass(const FuncType& function, const std::vector<Type>& type_args, const std::vector<Type>& args,
                bool checks_at_entry);
  void deliver(const FuncType& function, const Instance& instance, const Receiver& receive);
  void relate(const Type& constraint);

  const Module& module_;
  Solver& solver_;
  bool checked_at_entry_ = false;  ///< Set and never read: a function checks its arguments anyway.
};

}  // namespace isomorph
