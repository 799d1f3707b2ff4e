#include "ops/primitives/fourier.h"

#include "ops/define.h"
#include "ops/primitives/check.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/movement.h"

namespace isomorph {
namespace {

struct FourierTransform {
  static constexpr std::string_view name = "fourier_transform";
  static constexpr std::array fields{"bins", "inverse"};
  Expr bins;
  bool inverse;

  TensorType infer(const TensorType& x) const {
    expect_rank(x, 2);
    if (x.dtype != DType::f32 && x.dtype != DType::f64) bad_type("a Fourier transform needs floats");
    return {x.dtype, joined({part(x.shape, 0, std::ssize(x.shape) - 2), {bins, 2}})};
  }
};

const bool registered = define_ops<FourierTransform>();

}  // namespace

Value fourier_transform(const Value& x, const Expr& bins, bool inverse) {
  expect_rank(x.tensor_type(), 2);
  const Expr& length = x.shape().end()[-2];
  const Expr& parts = x.shape().back();
  require_that(parts == 1 || parts == 2, "the last axis holds {} parts of a number, but there are 1 or 2", {parts});
  require_that(length > 0, "a transform of length {} is asked for", {length});
  return cast(x.dtype(), emit(FourierTransform{bins, inverse}, {widened(x)}));
}

}  // namespace isomorph
