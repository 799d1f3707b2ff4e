// Operators that combine or search the elements along axes.

#include "ops/library/reductions.h"

#include "frontends/onnx/node.h"
#include "ops/library/parts.h"
#include "ops/lists.h"
#include "ops/primitives/accumulate.h"
#include "ops/primitives/search.h"

namespace isomorph {
namespace {

Value apply_reduction(const OnnxNode& node, Reduction reduction, const Axes& axes, bool none_means_all) {
  const auto chosen = axes.empty() && none_means_all ? std::nullopt : std::optional(axes);
  return reduce_axes(node.input(0), reduction, chosen, node.flag("keepdims", true));
}

Value arg_reduce(const OnnxNode& node, bool largest) {
  return arg_extreme(node.input(0), node.integer("axis", 0), largest, node.flag("keepdims", true),
                     node.flag("select_last_index"));
}

Value accumulate(const OnnxNode& node, Combiner combiner) {
  const Value x = node.input(0);
  const Expr axis = checked_axis(read_list(node.input(1), 1, "axes").front(), x.rank());
  const auto along = [&](const Value& operand, std::int64_t exact) {
    return cumulative(operand, combiner, exact, node.flag("exclusive"), node.flag("reverse"));
  };
  if (const auto known = axis.as_integer()) return along(x, *known);
  return reshape(along(reshape(x, around_axis(x.shape(), axis)), 1), x.shape());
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
  add("ReduceSum", Since{13}, Reduction::sum);
  add("ReduceProd", Since{18}, Reduction::product);
  add("ReduceMin", Since{18}, Reduction::min);
  add("ReduceMax", Since{18}, Reduction::max);
  add("ReduceMean", Since{18}, Reduction::mean);
  add("ReduceL1", Since{18}, Reduction::l1);
  add("ReduceL2", Since{18}, Reduction::l2);
  add("ReduceSumSquare", Since{18}, Reduction::sum_square);
  add("ReduceLogSum", Since{18}, Reduction::log_sum);
  add("ReduceLogSumExp", Since{18}, Reduction::log_sum_exp);
  onnx.add("ArgMax", Since{1}, [](const OnnxNode& node) { return arg_reduce(node, true); });
  onnx.add("ArgMin", Since{1}, [](const OnnxNode& node) { return arg_reduce(node, false); });
  onnx.add("CumSum", Since{11}, [](const OnnxNode& node) { return accumulate(node, Combiner::sum); });
  onnx.add("CumProd", Since{26}, [](const OnnxNode& node) { return accumulate(node, Combiner::product); });
  onnx.add("LogCumSumExp", Since{29},
           [](const OnnxNode& node) { return log_cumulative_sum_exp(node.input(0), node.integer("axis", 0)); });
  onnx.add("Det", Since{11}, of_input(determinant));
}

Outputs import_top_k(const OnnxNode& node, const Expr& count) {
  node.ignore("sorted");
  return top_k(node.input(0), count, node.integer("axis", -1), node.flag("largest", true));
}

/// Without an axis, an operator works on the flattened input.
std::pair<Value, std::int64_t> sliced_input(const OnnxNode& node) {
  const Value x = node.input(0);
  if (!node.has("axis")) return {reshape(x, {product(x.shape())}), 0};
  return {x, normalize_axis(node.integer("axis"), x.rank())};
}

void import_searches(OnnxTable& onnx) {
  onnx.add("NonZero", Since{9}, of_input(nonzero));
  onnx.add("Compress", Since{9}, [](const OnnxNode& node) {
    const auto [x, axis] = sliced_input(node);
    const Value condition = node.input(1);
    return take(x, squeeze(nonzero(reshape(condition, {product(condition.shape())})), {0}), axis);
  });
  onnx.add("TopK", Since{1}, [](const OnnxNode& node) { return import_top_k(node, node.integer("k")); });
  onnx.add("TopK", Since{10}, [](const OnnxNode& node) { return import_top_k(node, read_integer(node.input(1))); });
  onnx.add("Unique", Since{11}, [](const OnnxNode& node) {
    const auto [x, axis] = sliced_input(node);
    const Groups groups = distinct_slices(x, axis, node.flag("sorted", true));
    return Outputs{take(x, groups.firsts, axis), groups.firsts, groups.group_of, groups.counts};
  });
}

const bool registered = register_onnx(import_reductions) && register_onnx(import_searches);

}  // namespace
}  // namespace isomorph
