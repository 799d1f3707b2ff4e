// Operators that people write by hand, under the names and attributes that TVM gives them. Axes may be negative.

#include "ops/define.h"
#include "ops/library/activations.h"
#include "ops/library/parts.h"
#include "ops/primitives/window.h"

namespace isomorph {

namespace {

/// No axes reverses them all.
struct PermuteDims {
  static constexpr std::string_view name = "permute_dims";
  static constexpr std::array fields{"axes"};
  Axes axes;

  Value body(const Value& x) const {
    Axes reversed = axis_range(0, x.rank());
    std::ranges::reverse(reversed);
    return transpose(x, axes.empty() ? reversed : normalize_axes(axes, x.rank()));
  }
};

/// No axes sums everything.
struct Sum {
  static constexpr std::string_view name = "sum";
  static constexpr std::array fields{"axis", "keepdims"};
  Axes axis;
  bool keepdims;

  Value body(const Value& x) const {
    const Axes axes = axis.empty() ? axis_range(0, x.rank()) : axis;
    const Value sum = reduce(Combiner::sum, x, axes);
    return keepdims ? sum : squeeze(sum, axes);
  }
};

/// As numpy.matmul.
struct Dot {
  static constexpr std::string_view name = "dot";

  Value body(const Value& a, const Value& b) const { return matmul(a, b); }
};

/// As numpy.reshape: one extent may be -1.
struct WithShape {
  static constexpr std::string_view name = "with_shape";
  static constexpr std::array fields{"shape"};
  Shape shape;

  Value body(const Value& x) const {
    Shape exact = shape;
    const auto open = std::ranges::find_if(exact, [](const Expr& extent) { return extent.is(-1); });
    if (open != exact.end()) *open = 1;
    for (const Expr& extent : exact) require_that(extent >= 0, "a shape cannot have the extent {}", {extent});
    if (open != exact.end()) *open = product(x.shape()) / product(exact);
    return reshape(x, exact);
  }
};

struct Concatenate {
  static constexpr std::string_view name = "concatenate";
  static constexpr std::array fields{"axis"};
  std::int64_t axis;

  Value body(std::span<const Value> pieces) const {
    if (pieces.empty()) bad_type("there is nothing to concatenate");
    return concat({pieces.begin(), pieces.end()}, normalize_axis(axis, pieces.front().rank()));
  }
};

struct AsType {
  static constexpr std::string_view name = "astype";
  static constexpr std::array fields{"dtype"};
  DType dtype;

  Value body(const Value& x) const { return explicit_cast(dtype, x); }
};

struct Relu {
  static constexpr std::string_view name = "nn.relu";

  Value body(const Value& x) const { return relu(x); }
};

struct Softmax {
  static constexpr std::string_view name = "nn.softmax";
  static constexpr std::array fields{"axis"};
  std::int64_t axis;

  Value body(const Value& x) const { return softmax(x, {axis}); }
};

/// Of NCHW images with OIHW weights. The padding is top, left, bottom, right.
struct Conv2d {
  static constexpr std::string_view name = "nn.conv2d";
  static constexpr std::array fields{"strides", "padding", "dilation", "groups"};
  std::vector<std::int64_t> strides;
  Index padding;
  std::vector<std::int64_t> dilation;
  std::int64_t groups;

  Value body(const Value& x, const Value& weights) const {
    expect_rank(weights.tensor_type(), 4, 4);
    const auto taps = constant_extents(tail(weights.shape(), 2));
    if (!taps || padding.size() != 4) bad_shape("nn.conv2d needs a kernel of fixed size and four amounts of padding");
    return conv(x, weights, {*taps, strides, dilation, part(padding, 0, 2), tail(padding, 2)}, groups);
  }
};

const bool registered = define_ops<PermuteDims, Sum, Dot, WithShape, Concatenate, AsType, Relu, Softmax, Conv2d>();

}  // namespace

}  // namespace isomorph
