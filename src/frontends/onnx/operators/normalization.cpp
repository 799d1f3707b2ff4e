#include <fmt/core.h>

#include "frontends/onnx/node.h"
#include "ops/broadcast.h"
#include "ops/library/nn.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/window.h"

namespace isomorph {

namespace {

double epsilon_of(const OnnxNode& node) { return node.real("epsilon", 1e-5); }

/// A parameter of `x`'s type whose axes line up with those of `x` from the channels on.
Value per_channel(const Value& parameter, const Value& x) {
  expect_rank(parameter.tensor_type(), 1, x.rank() - 1);
  const Shape shape = part(x.shape(), 1, 1 + parameter.rank());
  const Value fitted = cast(x.dtype(), require_shape(parameter, shape, "a parameter of the normalization"));
  return reshape(fitted, joined({shape, Shape(x.rank() - 1 - parameter.rank(), 1)}));
}

Value scaled_and_shifted(const Value& x, const Value& scale, const Value& shift) {
  const Value scaled = x * per_channel(scale, x);
  return scaled + per_channel(shift, x);
}

/// The input, with the number of channels that the input at position 1 has.
Value channelled_input(const OnnxNode& node) {
  const Value x = node.input(0).rank() == 1 ? unsqueeze(node.input(0), {1}) : node.input(0);
  expect_rank(x.tensor_type(), 2);
  expect_rank(node.input(1).tensor_type(), 1);
  return widened(require_shape(x, with(x.shape(), 1, node.input(1).shape()[0]), "the input"));
}

Value like_input(const OnnxNode& node, const Value& y) {
  return reshape(cast(node.input(0).dtype(), y), node.input(0).shape());
}

/// Gives the result, the running mean and variance, and the batch's own.
Outputs batch_normalization(const OnnxNode& node, bool training) {
  const Value x = channelled_input(node);
  const double momentum = node.real("momentum", 0.9);
  // With spatial=0 the parameters cover more than the channels, which their shapes show.
  if (node.opset() < 9) node.ignore("spatial");
  Value average = per_channel(node.input(3), x);
  Value variance = per_channel(node.input(4), x);
  if (!training) {
    const Value deviation = sqrt(variance + epsilon_of(node));
    const Value scale = per_channel(node.input(1), x) / deviation;
    // A large mean would take the data's digits along if it were scaled first.
    const Value scaled = (x - average) * scale;
    return like_input(node, scaled + per_channel(node.input(2), x));
  }

  Axes axes = axis_range(1 + node.input(3).rank(), x.rank());
  axes.push_back(0);
  const Standardized batch = standardize(x, axes, epsilon_of(node));
  const Value centred = x - batch.mean;
  const Value batch_variance = mean(centred * centred, axes);
  const auto as_parameter = [&](const Value& statistic) {
    return reshape(cast(node.input(3).dtype(), statistic), node.input(3).shape());
  };
  const auto running = [&](const Value& old, const Value& now) {
    return as_parameter(apply(Op::add, {old * momentum, now * (1 - momentum)}));
  };
  return {like_input(node, scaled_and_shifted(batch.result, node.input(1), node.input(2))),
          running(average, batch.mean), running(variance, batch_variance), as_parameter(batch.mean),
          as_parameter(batch_variance)};
}

Value instance_normalization(const OnnxNode& node) {
  const Value x = channelled_input(node);
  const Value y = standardize(x, axis_range(2, x.rank()), epsilon_of(node)).result;
  return like_input(node, scaled_and_shifted(y, node.input(1), node.input(2)));
}

/// Before opset 21 the scale and bias were given for each group, not for each channel.
Value group_normalization(const OnnxNode& node) {
  node.ignore("stash_type");
  const Value x = widened(node.input(0));
  expect_rank(x.tensor_type(), 2);
  const std::int64_t groups = node.integer("num_groups");
  if (groups < 1) invalid(fmt::format("there cannot be {} groups", groups));
  const Value grouped = reshape(x, joined({{x.shape()[0], groups, x.shape()[1] / groups}, tail(x.shape(), 2)}));
  const Value y = standardize(grouped, axis_range(2, grouped.rank()), epsilon_of(node)).result;
  return like_input(node,
                    scaled_and_shifted(node.opset() < 21 ? y : reshape(y, x.shape()), node.input(1), node.input(2)));
}

/// The input of a normalization over its last axes, in the type in which statistics are kept.
struct Trailing {
  Value x;
  Axes axes;
  DType stash;

  explicit Trailing(const OnnxNode& node) : x(node.input(0)), stash(node.dtype("stash_type", DType::f32)) {
    axes = axis_range(normalize_axis(node.integer("axis", -1), x.rank()), x.rank());
    if (stash == DType::f64) x = cast(stash, x);
  }
};

Outputs layer_normalization(const OnnxNode& node) {
  const auto [x, axes, stash] = Trailing(node);
  const auto [standard, average, inverse_deviation] = standardize(x, axes, epsilon_of(node));
  Value y = standard * cast(standard.dtype(), node.input(1));
  if (const Value bias = node.optional_input(2)) y = y + cast(y.dtype(), bias);
  y = cast(node.input(0).dtype(), require_shape(y, x.shape(), "the scaled result"));
  return {y, cast(stash, average), cast(stash, inverse_deviation)};
}

Value rms_normalization(const OnnxNode& node) {
  const auto [x, axes, stash] = Trailing(node);
  const Value scale = node.input(1);
  const Value y = rms_normalize(x, axes, epsilon_of(node));
  return cast(scale.dtype(), require_shape(y * cast(y.dtype(), scale), x.shape(), "the scaled result"));
}

Value mean_variance_normalization(const OnnxNode& node) {
  const Value x = widened(node.input(0));
  Axes axes = node.integers("axes", {0, 2, 3});
  if (axes.empty()) axes = axis_range(0, x.rank());
  const Value centred = x - mean(x, axes);
  return like_input(node, centred / (sqrt(mean(centred * centred, axes)) + node.real("epsilon", 1e-9)));
}

Value lp_normalization(const OnnxNode& node) {
  const Value x = widened(node.input(0));
  const Axes axes{node.integer("axis", -1)};
  const std::int64_t p = node.integer("p", 2);
  if (p != 1 && p != 2) invalid(fmt::format("p is {}, but must be 1 or 2", p));
  const Value norm = p == 1 ? reduce(Combiner::sum, abs(x), axes) : sqrt(reduce(Combiner::sum, x * x, axes));
  return like_input(node, apply(Op::select, {equal(norm, 0), scalar(x.dtype(), 0), x / norm}));
}

/// Pools the squares along the channels, as if they were an axis of space.
Value local_response_normalization(const OnnxNode& node) {
  const Value x = widened(node.input(0));
  expect_rank(x.tensor_type(), 2);
  const std::int64_t size = node.integer("size");
  const Shape space{x.shape()[1], product(tail(x.shape(), 2))};
  const Window window{{size, 1}, {1, 1}, {1, 1}, {(Expr(size) - 1) / 2, 0}, {}};
  const Value sums = pool(Combiner::sum, reshape(x * x, joined({{x.shape()[0], 1}, space})), window, space);
  const Value base =
      reshape(sums, x.shape()) * (node.real("alpha", 1e-4) / static_cast<double>(size)) + node.real("bias", 1);
  return like_input(node, x * apply(Op::pow, {base, scalar(x.dtype(), -node.real("beta", 0.75))}));
}

void import_normalization(OnnxTable& onnx) {
  // Before opset 14, asking for the statistics meant training.
  onnx.add("BatchNormalization", Since{7},
           [](const OnnxNode& node) { return batch_normalization(node, node.has_output(1)); });
  onnx.add("BatchNormalization", Since{14},
           [](const OnnxNode& node) { return batch_normalization(node, node.flag("training_mode")); });
  onnx.add("InstanceNormalization", Since{1}, instance_normalization);
  onnx.add("GroupNormalization", Since{18}, group_normalization);
  onnx.add("GroupNormalization", Since{21}, group_normalization);
  // It became standard in opset 17, but ONNX Runtime's optimiser writes it into older models.
  onnx.add("LayerNormalization", Since{1}, layer_normalization);
  onnx.add("RMSNormalization", Since{23}, rms_normalization);
  onnx.add("MeanVarianceNormalization", Since{9}, mean_variance_normalization);
  onnx.add("LpNormalization", Since{1}, lp_normalization);
  onnx.add("LRN", Since{1}, local_response_normalization);
}

const bool registered = register_onnx(import_normalization);

}  // namespace

}  // namespace isomorph
