#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ir/nodes.h"

// Functions as values, references, and the types that describe them.

namespace isomorph {

/// A function of the module, by name.
struct GlobalVar {
  static constexpr std::string_view kind_name = "global_var";
  std::string name;
};

/// A GlobalVar whose leading parameters are fixed: first one i64 tensor of rank 0 for each of `sizes`, then `captures`.
/// Lambda lifting makes these.
struct Closure {
  static constexpr std::string_view kind_name = "closure";
  Term function;
  std::vector<Expr> sizes;
  std::vector<Term> captures;
};

struct RefCreate {
  static constexpr std::string_view kind_name = "ref_create";
  Term value;
};

struct RefRead {
  static constexpr std::string_view kind_name = "ref_read";
  Term ref;
};

/// Gives the empty tuple.
struct RefWrite {
  static constexpr std::string_view kind_name = "ref_write";
  Term ref;
  Term value;
};

struct RefType {
  static constexpr std::string_view kind_name = "ref_type";
  Type value;
};

/// What a type variable ranges over. The numbers are TVM's.
enum class TypeKind : std::uint8_t {
  type = 0,
  shape_var = 1,
  base_type = 2,
  constraint = 4,
  adt_handle = 5,
  type_data = 6
};

/// Like a Var, it is its node.
struct TypeVar {
  static constexpr std::string_view kind_name = "type_var";
  std::string name;
  TypeKind kind = TypeKind::type;
};

/// A type for inference to find. It is its node.
struct IncompleteType {
  static constexpr std::string_view kind_name = "incomplete_type";
  TypeKind kind = TypeKind::type;
};

/// Binds `type_params`, and `symbols`, which a call takes from its arguments' dimensions.
struct FuncType {
  static constexpr std::string_view kind_name = "func_type";
  std::vector<Type> params;
  Type result;
  std::vector<Type> type_params;
  std::vector<Type> constraints;  ///< Each a TypeRelation.
  std::vector<Expr> symbols;
};

/// A relation between types, by name. Inference knows "broadcast" and "identity".
struct EnvFunc {
  static constexpr std::string_view kind_name = "env_func";
  std::string name;
};

/// States that the EnvFunc `relation` holds between `args`, of which the first `input_count` decide the others.
struct TypeRelation {
  static constexpr std::string_view kind_name = "type_relation";
  Term relation;
  std::vector<Type> args;
  std::int64_t input_count;
  Attrs attrs;
};

/// A variable's identity as a key of a Dict, distinct from the variable itself.
struct VarId {
  static constexpr std::string_view kind_name = "var_id";
  Term var;
};

/// A map in an attribute: `values[i]` belongs to `keys[i]`, and their order carries no meaning. A key is a scalar, a
/// string, a name (such as a GlobalVar), a variable in scope or a VarId.
struct Dict {
  static constexpr std::string_view kind_name = "dict";
  Attr::List keys;
  Attr::List values;
};

/// Any attribute value as a term, so that lists and scalars can be compared and printed too.
struct Boxed {
  static constexpr std::string_view kind_name = "boxed";
  Attr value;
};

}  // namespace isomorph
