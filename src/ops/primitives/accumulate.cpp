#include "ops/primitives/accumulate.h"

#include "ops/broadcast.h"
#include "ops/define.h"
#include "ops/primitives/conversion.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/indexing.h"
#include "ops/primitives/reduce.h"

namespace isomorph {
namespace {

/// Along the middle of three axes.
struct RunningTotal {
  static constexpr std::string_view name = "running_total";
  static constexpr std::array fields{"combiner"};
  Combiner combiner;

  TensorType infer(const TensorType& x) const {
    expect_builtin_number(x);
    expect_rank(x, 3, 3);
    return x;
  }
};

struct DirectedTotal {
  static constexpr std::string_view name = "directed_total";
  static constexpr std::array fields{"combiner", "exclusive", "backward"};
  Combiner combiner;
  bool exclusive;
  bool backward;

  TensorType infer(const TensorType& x) const {
    if (combiner != Combiner::sum && combiner != Combiner::product) bad_type("only sums and products are directed");
    return RunningTotal{combiner}.infer(x);
  }
};

struct ReplaceRows {
  static constexpr std::string_view name = "replace_rows";

  TensorType infer(const TensorType& table, const TensorType& rows, const TensorType& updates) const {
    if (table.dtype == DType::string) bad_type("only rows of numbers can be updated");
    expect_same_dtype(table, updates);
    expect_dtype(rows, DType::i64);
    expect_rank(table, 2, 2);
    if (!same(updates.shape, joined({rows.shape, {table.shape[1]}}))) bad_shape("each index needs a row of updates");
    return table;
  }
};

struct PlaceRows {
  static constexpr std::string_view name = "place_rows";
  static constexpr std::array fields{"count"};
  Expr count;

  TensorType infer(const TensorType& rows, const TensorType& updates) const {
    expect_rank(updates, 2, 2);
    return ReplaceRows{}.infer({updates.dtype, {count, updates.shape[1]}}, rows, updates);
  }
};

struct CombineRows {
  static constexpr std::string_view name = "combine_rows";
  static constexpr std::array fields{"combiner"};
  Combiner combiner;

  TensorType infer(const TensorType& table, const TensorType& rows, const TensorType& updates) const {
    expect_builtin_number(table);
    return ReplaceRows{}.infer(table, rows, updates);
  }
};

struct Determinant {
  static constexpr std::string_view name = "determinant";

  TensorType infer(const TensorType& x) const {
    expect_dtype(x, DType::f64);
    expect_rank(x, 2);
    if (!x.shape.back().same_as(x.shape.end()[-2])) bad_shape("only a square matrix has a determinant");
    return {x.dtype, part(x.shape, 0, std::ssize(x.shape) - 2)};
  }
};

struct MatrixInverse {
  static constexpr std::string_view name = "matrix_inverse";

  TensorType infer(const TensorType& x) const {
    if (x.dtype != DType::f64) expect_dtype(x, DType::f32);
    expect_rank(x, 2);
    if (!x.shape.back().same_as(x.shape.end()[-2])) bad_shape("only a square matrix has an inverse");
    return x;
  }
};

struct WarpingPath {
  static constexpr std::string_view name = "warping_path";

  TensorType infer(const TensorType& costs) const {
    expect_dtype(costs, DType::f32);
    expect_rank(costs, 2, 2);
    return {DType::i64, {2, symbol("steps")}};
  }
};

const bool registered = define_ops<RunningTotal, DirectedTotal, ReplaceRows, PlaceRows, CombineRows, Determinant,
                                   MatrixInverse, WarpingPath>();

Value as_squares(const Value& x) {
  expect_rank(x.tensor_type(), 2);
  return require_shape(x, with(x.shape(), x.rank() - 2, x.shape().back()), "the matrix");
}

}  // namespace

Value running_total(Combiner combiner, const Value& x, std::int64_t axis, bool exclusive, bool backward) {
  const Shape& shape = x.shape();
  const Value folded =
      reshape(as_builtin_number(x), {product(part(shape, 0, axis)), shape[axis], product(tail(shape, axis + 1))});
  const Value totals = exclusive || backward ? emit(DirectedTotal{combiner, exclusive, backward}, {folded})
                                             : emit(RunningTotal{combiner}, {folded});
  return cast(x.dtype(), reshape(totals, shape));
}

Value update_rows(const Value& table, const Value& rows, const Value& updates, std::optional<Combiner> combiner) {
  expect_same_dtype(table.tensor_type(), updates.tensor_type());
  if (combiner) {
    return cast(table.dtype(),
                emit(CombineRows{*combiner}, {as_builtin_number(table), rows, as_builtin_number(updates)}));
  }
  if (table.dtype() != DType::string) return emit(ReplaceRows{}, {table, rows, updates});

  // Strings are moved by their places in the two operands joined.
  const Value both = concat({table, updates}, 0);
  const Value places = unsqueeze(iota(DType::i64, both.shape()[0]), {1});
  const Expr& count = table.shape()[0];
  const Value chosen =
      emit(ReplaceRows{}, {slice(places, 0, 0, count), rows, slice(places, 0, count, updates.shape()[0])});
  return take(both, squeeze(chosen, {1}), 0);
}

Value place_rows(const Expr& count, const Value& rows, const Value& updates) {
  return emit(PlaceRows{count}, {rows, updates});
}

Value determinant(const Value& x) { return cast(x.dtype(), emit(Determinant{}, {cast(DType::f64, as_squares(x))})); }
Value matrix_inverse(const Value& x) { return cast(x.dtype(), emit(MatrixInverse{}, {widened(as_squares(x))})); }
Value warping_path(const Value& costs) { return emit(WarpingPath{}, {widened(costs)}); }

}  // namespace isomorph
