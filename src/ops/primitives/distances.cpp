#include "ops/primitives/distances.h"

#include "ops/define.h"
#include "ops/primitives/reduce.h"

namespace isomorph {
namespace {

struct MendDistances {
  static constexpr std::string_view name = "mend_distances";
  static constexpr Access access = Access::window;

  TensorType infer(const TensorType& estimates, const TensorType& row_limits, const TensorType& column_limits,
                   const TensorType& a, const TensorType& b) const {
    if (!is_float(a.dtype)) bad_type("distances are between floats");
    for (const TensorType& x : {estimates, row_limits, column_limits, a, b}) {
      expect_rank(x, 2, 2);
      expect_same_dtype(x, a);
    }
    const Shape shape{a.shape[0], b.shape[1]};
    if (!a.shape[1].same_as(b.shape[0]) || !same(estimates.shape, shape) ||
        !same(row_limits.shape, with(shape, 1, 1)) || !same(column_limits.shape, with(shape, 0, 1))) {
      bad_shape("the estimates and their limits do not fit the points");
    }
    return estimates;
  }

  Expr element(const Index& at, const View& estimates, const View& row_limits, const View& column_limits, const View& a,
               const View& b) const {
    const Expr along = step_through("along", a.shape()[1]);
    const Expr gap = a({at[0], along}) - b({along, at[1]});
    const Expr is_sound = row_limits({at[0], 0}) + column_limits({0, at[1]}) < estimates(at);
    return select(is_sound, estimates(at),
                  when(!is_sound, fold_all(Combiner::sum, {along}, gap * gap), constant(a.dtype(), 0)));
  }
};

const bool registered = define_ops<MendDistances>();

}  // namespace

Value mend_distances(const Value& estimates, const Value& row_limits, const Value& column_limits, const Value& a,
                     const Value& b) {
  return emit(MendDistances{}, {estimates, row_limits, column_limits, a, b});
}

}  // namespace isomorph
