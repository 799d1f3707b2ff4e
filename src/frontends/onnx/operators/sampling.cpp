// Operators that read images at computed places.

#include "ops/library/sampling.h"

#include "frontends/onnx/node.h"
#include "ops/control.h"
#include "ops/either.h"
#include "ops/library/parts.h"
#include "ops/lists.h"

namespace isomorph {
namespace {

using Mapping = ResizeOptions::Mapping;
using Rounding = ResizeOptions::Rounding;

/// Some exporters write an omitted input as an empty tensor.
Expr is_given(const OnnxNode& node, std::size_t position) {
  const Value list = node.optional_input(position);
  return list ? product(list.shape()) != 0 : boolean(false);
}

Value import_resize(const OnnxNode& node) {
  const Value x = node.input(0);
  ResizeOptions options{
      Filter(node.choice("mode", {"nearest", "linear", "cubic"})),
      Mapping(node.choice("coordinate_transformation_mode",
                          {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                           "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
      Rounding(node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
      node.real("cubic_coeff_a", -0.75),
      node.flag("antialias"),
      node.flag("exclude_outside"),
      node.real("extrapolation_value", 0)};
  if (options.mapping == Mapping::crop) options.region = node.input(1);
  const auto aspect = Aspect(node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"}));
  const Axes axes = node.integers("axes", axis_range(0, x.rank()));
  const Expr has_scales = is_given(node, 2);
  const Expr has_sizes = is_given(node, 3);
  const Expr has_one = (has_scales && !has_sizes) || (has_sizes && !has_scales);
  const std::string one_needed = "either scales or sizes must be given, and not both";
  if (provably(!has_one)) invalid(one_needed);
  require_that(has_one, one_needed);
  const auto by_scales = [&] { return Values{resize_by_tensor(x, node.input(2), axes, options)}; };
  const auto by_sizes = [&] {
    return Values{resize_to(x, read_list(node.input(3), std::ssize(axes), "sizes"), axes, options, aspect)};
  };
  if (provably(has_scales) || provably(!has_sizes)) return by_scales().front();
  if (provably(has_sizes) || provably(!has_scales)) return by_sizes().front();
  const Block sized = make_block(by_sizes);
  const Block scaled = make_block(by_scales);
  return branch(truth_of(has_sizes), sized, scaled).front();
}

Value upsample(const OnnxNode& node, const Value& scales) {
  const Value x = node.input(0);
  const Filter filter = node.choice("mode", {"nearest", "linear", "bilinear"}) == 0 ? Filter::nearest : Filter::linear;
  return resize_by_tensor(x, scales, axis_range(0, x.rank()), {filter, Mapping::asymmetric, Rounding::by_direction});
}

Value import_affine_grid(const OnnxNode& node) {
  const Value theta = node.input(0);
  expect_rank(theta.tensor_type(), 3, 3);
  const auto axes = theta.shape()[1].as_integer();
  const Shape size = axes ? read_list(node.input(1), *axes + 2, "sizes") : node.integer_input(1);
  return affine_grid(theta, size, node.flag("align_corners"));
}

Value import_grid_sample(const OnnxNode& node) {
  constexpr std::array filters{Filter::linear, Filter::nearest, Filter::cubic};
  const std::size_t mode = node.opset() < 20 ? node.choice("mode", {"bilinear", "nearest", "bicubic"})
                                             : node.choice("mode", {"linear", "nearest", "cubic"});
  const auto outside = Sampler::Outside(node.choice("padding_mode", {"zeros", "border", "reflection"}));
  return grid_sample(node.input(0), node.input(1), {filters.at(mode), outside, node.flag("align_corners")});
}

Value import_roi_align(const OnnxNode& node) {
  const bool half_pixel =
      node.opset() >= 16 && node.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0;
  return roi_align(node.input(0), node.input(1), node.input(2),
                   {node.integer("output_height", 1), node.integer("output_width", 1)}, node.real("spatial_scale", 1),
                   node.integer("sampling_ratio", 0), node.choice("mode", {"avg", "max"}) == 0, half_pixel);
}

void import_sampling(OnnxTable& onnx) {
  const auto by_input = [](const OnnxNode& node) { return upsample(node, node.input(1)); };
  onnx.add("Upsample", Since{7},
           [](const OnnxNode& node) { return upsample(node, constant_vector(node.reals("scales"))); });
  onnx.add("Upsample", Since{9}, by_input);
  onnx.add("Resize", Since{10}, by_input);
  onnx.add("Resize", Since{11}, import_resize);
  for (const Since since : {Since{16}, Since{20}}) onnx.add("GridSample", since, import_grid_sample);
  for (const Since since : {Since{10}, Since{16}}) onnx.add("RoiAlign", since, import_roi_align);
  onnx.add("AffineGrid", Since{20}, import_affine_grid);
  onnx.add("MaxRoiPool", Since{1}, [](const OnnxNode& node) {
    return max_roi_pool(node.input(0), node.input(1), node.integers("pooled_shape"), node.real("spatial_scale", 1));
  });
  onnx.add("NonMaxSuppression", Since{10}, [](const OnnxNode& node) {
    return non_max_suppression(node.input(0), node.input(1), node.optional_input(2), node.optional_input(3),
                               node.optional_input(4), node.flag("center_point_box"));
  });
}

const bool registered = register_onnx(import_sampling);

}  // namespace
}  // namespace isomorph
