#include <limits>

#include "frontends/onnx/node.h"
#include "frontends/onnx/operators/axis_set.h"
#include "ops/library/nn.h"
#include "ops/primitives/check.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/indexing.h"
#include "ops/primitives/reduce.h"

namespace isomorph {

namespace {

/// Keeps the axes.
using Reduction = Value (*)(const Value& x, const Axes& axes);

template <Combiner How>
Value plain(const Value& x, const Axes& axes) {
  return reduce(How, x, axes);
}

constexpr Reduction sum = plain<Combiner::sum>;

Value as_real(const Value& x) { return is_float(x.dtype()) ? widened(x) : cast(DType::f64, x); }

Value log_sum_exp(const Value& input, const Axes& axes) {
  const Value x = as_real(input);
  // Subtracting the maximum keeps exp from overflowing, unless it is itself infinite.
  const Value largest = reduce(Combiner::max, x, axes);
  const Value shift =
      select(less(abs(largest), std::numeric_limits<double>::infinity()), largest, scalar(x.dtype(), 0));
  return log_of_normalizer(x - shift, axes) + shift;
}

Value apply_reduction(const OnnxNode& node, Reduction reduction, Axes axes, bool none_means_all) {
  const Value x = node.input(0);
  axes = axes.empty() && none_means_all ? axis_range(0, x.rank()) : axis_set(axes, x.rank());
  const Value result = cast(x.dtype(), reduction(x, axes));
  return node.flag("keepdims", true) ? result : squeeze(result, axes);
}

/// The position of the first or last extreme element along `axis`, which is kept. A NaN counts as the most extreme.
Value position_of(Combiner extreme, const Value& x, std::int64_t axis, bool last) {
  const Expr& extent = x.shape()[axis];
  Value is_extreme = equal(x, reduce(extreme, x, {axis}));
  if (is_float(x.dtype())) is_extreme = is_extreme | ~equal(x, x);
  const Value positions = along_axis(iota(DType::i64, extent), axis, x.rank());
  const Value candidates = select(is_extreme, positions, dimension(DType::i64, last ? Expr(0) : extent));
  return reduce(last ? Combiner::max : Combiner::min, candidates, {axis});
}

template <Combiner Extreme>
Value arg_reduce(const OnnxNode& node) {
  const Value x = node.input(0);
  const std::int64_t axis = normalize_axis(node.integer("axis", 0), x.rank());
  require_that(x.shape()[axis] > 0, "an empty axis has no largest or smallest element");
  const Value positions = position_of(Extreme, x, axis, node.flag("select_last_index"));
  return node.flag("keepdims", true) ? positions : squeeze(positions, {axis});
}

Value hardmax(const Value& x, std::int64_t axis) {
  const Value winner = position_of(Combiner::max, x, axis, false);
  return cast(x.dtype(), equal(along_axis(iota(DType::i64, x.shape()[axis]), axis, x.rank()), winner));
}

void import_reductions(OnnxTable& onnx) {
  const auto add = [&](std::string_view op_type, Since axes_as_input, Reduction reduction) {
    onnx.add(op_type, Since{1},
             [=](const OnnxNode& node) { return apply_reduction(node, reduction, node.integers("axes"), true); });
    onnx.add(op_type, axes_as_input, [=](const OnnxNode& node) {
      const Axes axes = node.optional_input(1) ? node.constant_integers(1) : Axes{};
      return apply_reduction(node, reduction, axes, !node.flag("noop_with_empty_axes"));
    });
  };
  add("ReduceSum", Since{13}, sum);
  add("ReduceProd", Since{18}, plain<Combiner::product>);
  add("ReduceMin", Since{18}, plain<Combiner::min>);
  add("ReduceMax", Since{18}, plain<Combiner::max>);
  add("ReduceMean", Since{18}, mean);
  add("ReduceL1", Since{18}, [](const Value& x, const Axes& axes) { return sum(abs(x), axes); });
  add("ReduceL2", Since{18}, [](const Value& x, const Axes& axes) {
    const Value real = as_real(x);
    return sqrt(sum(real * real, axes));
  });
  add("ReduceSumSquare", Since{18}, [](const Value& x, const Axes& axes) {
    const Value wide = widened(x);
    return sum(wide * wide, axes);
  });
  add("ReduceLogSum", Since{18}, [](const Value& x, const Axes& axes) { return log(sum(as_real(x), axes)); });
  add("ReduceLogSumExp", Since{18}, log_sum_exp);

  onnx.add("ArgMax", Since{1}, arg_reduce<Combiner::max>);
  onnx.add("ArgMin", Since{1}, arg_reduce<Combiner::min>);
  // Before opset 13, Hardmax spanned every axis from `axis` onward.
  onnx.add("Hardmax", Since{1}, [](const OnnxNode& node) {
    const Value x = node.input(0);
    const std::int64_t axis = normalize_axis(node.integer("axis", 1), x.rank());
    const Value rows = reshape(x, joined({part(x.shape(), 0, axis), {product(tail(x.shape(), axis))}}));
    return reshape(hardmax(rows, axis), x.shape());
  });
  onnx.add("Hardmax", Since{13}, [](const OnnxNode& node) {
    const Value x = node.input(0);
    return hardmax(x, normalize_axis(node.integer("axis", -1), x.rank()));
  });
}

const bool registered = register_onnx(import_reductions);

}  // namespace

}  // namespace isomorph
