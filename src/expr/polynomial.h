#pragma once

#include <optional>
#include <vector>

#include "expr/analysis.h"

namespace isomorph {

/// An index expression as a sum of products, with like terms merged. Private to this folder.
class Polynomial {
 public:
  Polynomial() = default;
  explicit Polynomial(const Expr& expr);
  explicit Polynomial(std::vector<Monomial> terms);

  const std::vector<Monomial>& terms() const { return terms_; }
  std::int64_t constant() const;
  /// The canonical expression.
  Expr expr() const;

  Polynomial operator+(const Polynomial& other) const;
  Polynomial operator-(const Polynomial& other) const;
  Polynomial operator*(const Polynomial& other) const;

 private:
  std::vector<Monomial> terms_;
};

/// `a / b`, if that is a monomial.
std::optional<Monomial> divide_exactly(const Monomial& a, const Monomial& b);

}  // namespace isomorph
