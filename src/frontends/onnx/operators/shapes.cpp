// Operators that read a shape, or give the same elements another one.

#include <fmt/core.h>

#include <algorithm>

#include "frontends/onnx/node.h"
#include "frontends/onnx/operators/axis_set.h"
#include "ops/broadcast.h"
#include "ops/primitives/check.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/movement.h"

namespace isomorph {

namespace {

Value import_shape(const OnnxNode& node) {
  const Value x = node.input(0);
  const auto bound = [&](std::int64_t axis) {
    return std::clamp<std::int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank());
  };
  const std::int64_t start = bound(node.integer("start", 0));
  return dims(part(x.shape(), start, std::max(start, bound(node.integer("end", x.rank())))));
}

Value import_reshape(const OnnxNode& node) {
  const Value x = node.input(0);
  const bool zero_copies = !node.flag("allowzero");
  const Shape target = node.integer_input(1);
  // Sizes that come from other shapes are hardly ever the special 0 or -1; those read from data often are.
  const bool from_shapes = known_integers(node.input(1)).has_value();

  Shape known;
  std::vector<Expr> is_missing;
  Expr missing_count = 0;
  for (const Expr& size : target) {
    const std::int64_t axis = std::ssize(known);
    const bool may_copy = zero_copies && axis < x.rank() && !size.same_as(x.shape()[axis]);
    const bool is_plain = from_shapes && try_assume(size >= (may_copy ? 1 : 0));
    if (!is_plain) require_that(size >= -1, "a tensor cannot be reshaped to a size of {}", {size});
    is_missing.push_back(is_plain ? boolean(false) : size == -1);
    missing_count = missing_count + select(is_missing.back(), 1, 0);
    known.push_back(is_plain ? size
                             : select(size == -1, 1, may_copy ? select(size == 0, x.shape()[axis], size) : size));
  }
  require_that(missing_count <= 1, fmt::format("the shape {} has more than one -1", shape_holes(target.size())),
               target);
  if (missing_count.is(0)) return reshape(x, known);

  const Expr missing = missing_extent(x.shape(), known);
  // A symbolic size that cancels, such as the batch, may be zero. Any other zero leaves the -1 open.
  if (product(known).is(0) || product(x.shape()).is(0) || !provably(missing * product(known) == product(x.shape()))) {
    require_that(missing_count == 0 || product(known) != 0,
                 fmt::format("the -1 in the shape {} cannot be worked out", shape_holes(target.size())), target);
  }
  Shape shape;
  for (std::size_t axis = 0; axis < known.size(); ++axis)
    shape.push_back(select(is_missing[axis], missing, known[axis]));
  return reshape(x, shape);
}

Value import_flatten(const OnnxNode& node) {
  const Value x = node.input(0);
  const std::int64_t given = node.integer("axis", 1);
  const std::int64_t axis = given == x.rank() ? given : normalize_axis(given, x.rank());
  return reshape(x, {product(part(x.shape(), 0, axis)), product(tail(x.shape(), axis))});
}

/// Without axes, every size of 1 goes, so that the sizes decide the rank.
Value squeeze_axes(const OnnxNode& node, Axes axes) {
  const Value x = node.input(0);
  if (!axes.empty()) return squeeze(x, axis_set(axes, x.rank()));
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    if (x.shape()[axis].is(1)) {
      axes.push_back(axis);
    } else if (!try_assume(x.shape()[axis] != 1)) {
      node.constant_shape(0);
    }
  }
  return squeeze(x, axes);
}

Value import_transpose(const OnnxNode& node) {
  const Value x = node.input(0);
  Axes reversed = axis_range(0, x.rank());
  std::ranges::reverse(reversed);
  return transpose(x, node.integers("perm", reversed));
}

Value import_expand(const OnnxNode& node) {
  const Value x = node.input(0);
  const Shape target = node.integer_input(1);
  for (const Expr& size : target) require_that(size >= 0, "a tensor cannot be expanded to a size of {}", {size});
  const Shape shape = broadcast_shape(x.shape(), target);
  return same(shape, x.shape()) ? x : emit(BroadcastTo{shape}, {x});
}

Value import_tile(const OnnxNode& node) {
  const Value x = node.input(0);
  const Shape repeats = node.integer_input(1);
  expect_rank(x.tensor_type(), std::ssize(repeats), std::ssize(repeats));
  Shape once;
  Shape many;
  Shape merged;
  for (std::size_t axis = 0; axis < repeats.size(); ++axis) {
    require_that(repeats[axis] >= 0, "a tensor cannot be repeated {} times", {repeats[axis]});
    once.insert(once.end(), {1, x.shape()[axis]});
    many.insert(many.end(), {repeats[axis], x.shape()[axis]});
    merged.push_back(repeats[axis] * x.shape()[axis]);
  }
  return same(once, many) ? x : reshape(broadcast_to(reshape(x, once), many), merged);
}

/// An image [batch, channels, height, width] and how blocks of its pixels correspond to channels.
struct Blocks {
  Value x;
  std::int64_t size;
  bool channel_first;

  explicit Blocks(const OnnxNode& node)
      : x(node.input(0)), size(node.integer("blocksize")), channel_first(node.choice("mode", {"DCR", "CRD"}) == 1) {
    expect_rank(x.tensor_type(), 4, 4);
    if (size < 1 || size > 1 << 20) invalid(fmt::format("the block size cannot be {}", size));
  }
};

Value depth_to_space(const OnnxNode& node) {
  const auto [x, block, channel_first] = Blocks(node);
  const Shape& in = x.shape();
  const Expr channels = in[1] / (block * block);
  const Value pixels = channel_first
                           ? transpose(reshape(x, {in[0], channels, block, block, in[2], in[3]}), {0, 1, 4, 2, 5, 3})
                           : transpose(reshape(x, {in[0], block, block, channels, in[2], in[3]}), {0, 3, 4, 1, 5, 2});
  return reshape(pixels, {in[0], channels, in[2] * block, in[3] * block});
}

Value space_to_depth(const OnnxNode& node) {
  const auto [x, block, channel_first] = Blocks(node);
  const Shape& in = x.shape();
  const Value pixels = reshape(x, {in[0], in[1], in[2] / block, block, in[3] / block, block});
  return reshape(transpose(pixels, channel_first ? Axes{0, 1, 3, 5, 2, 4} : Axes{0, 3, 5, 1, 2, 4}),
                 {in[0], in[1] * (block * block), in[2] / block, in[3] / block});
}

void import_shapes(OnnxTable& onnx) {
  onnx.add("Identity", Since{1}, [](const OnnxNode& node) { return node.input(0); });
  onnx.add("Shape", Since{1}, import_shape);
  onnx.add("Size", Since{1},
           [](const OnnxNode& node) { return dimension(DType::i64, product(node.input(0).shape())); });
  onnx.add("Reshape", Since{5}, import_reshape);
  onnx.add("Flatten", Since{1}, import_flatten);
  onnx.add("Squeeze", Since{1}, [](const OnnxNode& node) { return squeeze_axes(node, node.integers("axes")); });
  onnx.add("Squeeze", Since{13}, [](const OnnxNode& node) {
    if (!node.optional_input(1)) return squeeze_axes(node, {});
    const Axes axes = node.constant_integers(1);
    return axes.empty() ? node.input(0) : squeeze_axes(node, axes);
  });
  onnx.add("Unsqueeze", Since{1}, [](const OnnxNode& node) {
    if (!node.has("axes")) invalid("the attribute \"axes\" is missing");
    return unsqueeze(node.input(0), node.integers("axes"));
  });
  onnx.add("Unsqueeze", Since{13},
           [](const OnnxNode& node) { return unsqueeze(node.input(0), node.constant_integers(1)); });
  onnx.add("Transpose", Since{1}, import_transpose);
  onnx.add("Expand", Since{8}, import_expand);
  onnx.add("Tile", Since{6}, import_tile);
  onnx.add("DepthToSpace", Since{1}, depth_to_space);
  onnx.add("SpaceToDepth", Since{1}, space_to_depth);
}

const bool registered = register_onnx(import_shapes);

}  // namespace

}  // namespace isomorph
