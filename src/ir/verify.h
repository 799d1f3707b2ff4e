#pragma once

#include <cstdint>

#include "ir/term.h"

namespace isomorph {

/// How far a module has come. Each form includes the conditions of those above it.
enum class Form : std::uint8_t {
  /// Every variable, symbol, global and constructor that is used is in scope, and no node with an effect is reachable
  /// from two functions.
  closed,

  /// A *block* is a Let, perhaps without bindings, whose body is an *atom*: a Var or a Constant. A function's body, a
  /// branch, a loop's body and a clause's body are blocks. No Var is bound twice in one global function. Each has a
  /// type without IncompleteType, and one of tensor type has no undefined dimension. A binding's value is one of:
  /// - an atom (mostly in a checked binding);
  /// - a Call with atoms for arguments, whose callee is an Operator, a GlobalVar, a Constructor (given all its fields)
  ///   or a Var that holds a function. Type arguments have no effect at run time: values carry their kinds;
  /// - a Tuple, TupleGetItem, RefCreate, RefRead, RefWrite or Closure of atoms;
  /// - an If, Loop or Match on atoms. Patterns may nest, and bind no symbols;
  /// - a Function, which captures the variables and symbols that are free in it, and may use the variable that it is
  ///   bound to. A global function as a value is a Closure that captures nothing.
  /// Any of them may be a checked binding. Each call of a function binds its `symbols` from the arguments.
  normal,

  /// No binding's value is a Function.
  lifted,
};

/// Throws an Error that names the function and the fault unless `module` has that form.
void verify(const Term& module, Form form = Form::closed);

}  // namespace isomorph
