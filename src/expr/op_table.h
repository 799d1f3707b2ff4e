#pragma once

#include "expr/expr.h"

namespace isomorph {

struct OpProperties {
  enum class Kind : std::uint8_t {
    structure,   ///< A leaf, a cast, `when`, `require` or `fold`. Each other kind is also an elementwise primitive.
    basic,       ///< An instruction or a few.
    comparison,  ///< Likewise, and gives a bool.
    function,    ///< Kernels expand it into a long formula.
  };
  /// The types of operand that it takes. All but strings are `ordered`, and `bits` are integers and bools.
  enum class Domain : std::uint8_t { any, ordered, numbers, bits, integers, floats };

  Op op;
  std::string_view name;
  std::size_t arity;
  Domain domain;
  Kind kind = Kind::basic;
};

/// In the order of Op.
std::span<const OpProperties> op_table();
std::optional<Op> op_named(std::string_view name);
bool accepts(Op op, DType operand);

inline const OpProperties& properties_of(Op op) { return op_table()[static_cast<std::size_t>(op)]; }
inline std::size_t arity_of(Op op) { return properties_of(op).arity; }
inline bool is_elementwise(Op op) { return properties_of(op).kind != OpProperties::Kind::structure; }
inline bool is_comparison(Op op) { return properties_of(op).kind == OpProperties::Kind::comparison; }
inline bool is_function(Op op) { return properties_of(op).kind == OpProperties::Kind::function; }

}  // namespace isomorph
