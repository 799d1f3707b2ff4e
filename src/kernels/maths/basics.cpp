#include "kernels/maths/basics.h"

namespace isomorph::maths {

Expr bits_in(const Expr& x) { return bitcast(is_single(x) ? DType::i32 : DType::i64, x); }

Expr times_sign(const Expr& x, const Expr& sign) {
  return bitcast(x.dtype(), bits_in(x) ^ (bits_in(sign) & bits_in(like(x, -0.0))));
}

Expr polynomial(const Expr& x, const std::vector<double>& coefficients) {
  return series(x, static_cast<int>(coefficients.size()), [&](int power) { return coefficients[power]; });
}

Expr series(const Expr& x, int terms, const std::function<double(int)>& coefficient) {
  Expr sum = like(x, coefficient(terms - 1));
  for (int power = terms - 2; power >= 0; --power) sum = fma(sum, x, coefficient(power));
  return sum;
}

double inverse_factorial(int n) {
  double factorial = 1;
  for (int factor = 2; factor <= n; ++factor) factorial *= factor;
  return 1 / factorial;
}

}  // namespace isomorph::maths
