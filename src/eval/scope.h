#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "ir/nodes.h"
#include "runtime/object.h"

namespace isomorph {

/// The variables and symbols of one call of a function.
class Scope {
 public:
  void set(const Term& var, Object value) { values_.insert_or_assign(var, std::move(value)); }
  void set(const Expr& symbol, std::int64_t value) { sizes_.insert_or_assign(symbol.node(), value); }
  /// Sets `vars`, takes `symbols` from their types, and checks the rest of those types.
  void set_checked(std::span<const Term> vars, std::span<const Object> values, std::span<const Expr> symbols);

  Object get(const Term& atom) const;
  std::vector<Object> get(std::span<const Term> atoms) const;
  /// An expression of symbols, as a constant.
  Expr get(const Expr& expr) const;

 private:
  void take_symbols(const Type& type, const Object& value, std::vector<Expr>& pending);
  void check(const Type& type, const Object& value) const;

  std::unordered_map<Term, Object> values_;
  std::unordered_map<const ExprNode*, std::int64_t> sizes_;
};

}  // namespace isomorph
