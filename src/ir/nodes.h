#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "ir/attrs.h"
#include "ir/term.h"
#include "runtime/tensor.h"

// In normal form a function's body is a Let whose values are Calls, Tuples and TupleGetItems of atoms (Vars and
// Constants), or control flow over nested Lets; its result is an atom, and every Var has its type. ir/verify.h has the
// whole definition. Globals, closures and references are in ir/functional.h, data types in ir/adt.h.

namespace isomorph {

struct OpDef;

/// A variable is its node: the name is only a hint.
struct Var {
  static constexpr std::string_view kind_name = "var";
  std::string name;
  Type type;
};

struct Constant {
  static constexpr std::string_view kind_name = "constant";
  Tensor tensor;
};

struct Operator {
  static constexpr std::string_view kind_name = "operator";
  const OpDef* def;
};

struct Call {
  static constexpr std::string_view kind_name = "call";
  Term callee;
  std::vector<Term> args;
  Attrs attrs;
  std::vector<Type> type_args;
  std::string origin;  ///< For messages and profiles, such as `Conv "stem/conv"`. No part of the identity.

  /// Null unless the callee is an Operator.
  const OpDef* op() const {
    const auto* callee_op = callee.as<Operator>();
    return callee_op != nullptr ? callee_op->def : nullptr;
  }
};

struct Tuple {
  static constexpr std::string_view kind_name = "tuple";
  std::vector<Term> fields;
};

struct TupleGetItem {
  static constexpr std::string_view kind_name = "tuple_get_item";
  Term tuple;
  std::int64_t index;
};

/// `var = value`. A checked binding matches the value against the variable's type at run time: each of `symbols`
/// takes the first dimension (or IndexType value) at which it stands alone, and a mismatch elsewhere is an error.
struct Binding {
  static constexpr std::string_view kind_name = "binding";
  Term var;
  Term value;
  std::vector<Expr> symbols;
  bool checked = false;
};

/// A block of bindings, which is the same term as the chain of single Lets.
struct Let {
  static constexpr std::string_view kind_name = "let";
  std::vector<Binding> bindings;
  Term body;
};

struct If {
  static constexpr std::string_view kind_name = "if";
  Term condition;
  Term then_branch;
  Term else_branch;
};

/// Sets `carried` to `initial` and, while the first of them (a bool of rank 0) is true, to the tuple that `body`
/// gives. The result is the tuple of their last values. `symbols` are bound anew from the carried values' types on
/// each trip, as in a checked binding.
struct Loop {
  static constexpr std::string_view kind_name = "loop";
  std::vector<Term> initial;
  std::vector<Expr> symbols;
  std::vector<Term> carried;
  Term body;
};

/// `symbols` are bound from the parameters' types, as in a checked binding. `result_type` may be empty. It cannot
/// mention a symbol that the body binds: such a dimension is undefined there.
struct Function {
  static constexpr std::string_view kind_name = "function";
  std::vector<Term> params;
  Term body;
  Type result_type;
  std::vector<Type> type_params;
  Attrs attrs;
  std::vector<Expr> symbols;
};

struct Module {
  static constexpr std::string_view kind_name = "module";
  std::map<std::string, Term> functions;
  std::map<std::string, Term> types;  ///< Each a TypeData.
  Attrs attrs;
};

}  // namespace isomorph
