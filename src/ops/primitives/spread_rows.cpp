#include "ops/primitives/spread_rows.h"

#include "ops/axes.h"
#include "ops/define.h"
#include "ops/primitives/conversion.h"
#include "ops/primitives/pick.h"

namespace isomorph {
namespace {

const bool registered = define_ops<SpreadRows>();

}  // namespace

TensorType SpreadRows::infer(const TensorType& x, const TensorType& slots) const {
  const bool has_entries = entry_axis != -1;
  expect_axes(has_entries ? Axes{entry_axis, position_axis} : Axes{position_axis}, x);
  expect_dtype(slots, DType::i32);
  expect_rank(slots, 2, 2);
  if (!(has_entries ? x.shape[entry_axis] : slots.shape[0]).is(1)) bad_shape("the rows to spread must be one entry");
  const Shape shape = with(x.shape, position_axis, slots.shape[1]);
  return {x.dtype, has_entries ? with(shape, entry_axis, slots.shape[0]) : shape};
}

Expr SpreadRows::element(const Index& at, const View& x, const View& slots) const {
  const Expr entry = entry_axis != -1 ? at[entry_axis] : 0;
  const View of_entry{{DType::i32, {slots.shape()[1]}},
                      [&](const Index& position) { return slots({entry, position[0]}); }};
  return Pick{position_axis}.element(entry_axis != -1 ? with(at, entry_axis, 0) : at, x, of_entry);
}

}  // namespace isomorph
