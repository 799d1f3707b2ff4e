#pragma once

#include "expr/expr.h"

// Private to this folder: the representation, and the index algebra behind `apply`.

namespace isomorph {

struct ExprNode : std::enable_shared_from_this<ExprNode> {
  Op op = Op::constant;
  DType dtype = DType::index;
  bool is_static = true;
  std::int32_t depth = 0;
  std::int64_t payload = 0;
  std::vector<Expr> operands;
  Interval bounds;
  std::uint64_t hash = 0;
  std::uint64_t variables = 0;  ///< A Bloom filter of the variables beneath.
  std::string name;
  Expr extent;
};

/// The one node with these fields, unsimplified.
Expr intern(Op op, DType dtype, std::vector<Expr> operands, std::int64_t payload = 0);
Interval bounds_of(const ExprNode& node);

/// A total order that does not depend on addresses. Symbols come before other variables, and older before newer.
std::strong_ordering compare(const Expr& a, const Expr& b);

/// `op` on index operands, in canonical form.
Expr apply_to_indices(Op op, std::vector<Expr> operands);

std::int64_t floor_divide(std::int64_t a, std::int64_t b);

}  // namespace isomorph
