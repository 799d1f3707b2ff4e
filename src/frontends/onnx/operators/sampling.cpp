// Operators that read images at computed places.

#include "ops/library/sampling.h"

#include "frontends/onnx/node.h"

namespace isomorph {
namespace {

/// Some exporters write an omitted input as an empty tensor.
bool is_given(const OnnxNode& node, std::size_t position) {
  return node.optional_input(position) && !contains(node.constant_shape(position), 0);
}

std::vector<double> scales_at(const OnnxNode& node, std::size_t position) {
  const Tensor given = node.constant_input(position);
  if (!is_float(given.dtype())) bad_type("the scales should be floats");
  std::vector<double> scales;
  while (std::ssize(scales) < given.count()) scales.push_back(given.real_at(std::ssize(scales)));
  return scales;
}

using Mapping = ResizeOptions::Mapping;
using Rounding = ResizeOptions::Rounding;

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
  const bool has_sizes = is_given(node, 3);
  if (has_sizes == is_given(node, 2)) invalid("either scales or sizes must be given, and not both");
  return has_sizes ? resize_to(x, node.integer_input(3), axes, options, aspect)
                   : resize_by(x, scales_at(node, 2), axes, options);
}

Value upsample(const OnnxNode& node, const std::vector<double>& scales) {
  const Value x = node.input(0);
  const Filter filter = node.choice("mode", {"nearest", "linear", "bilinear"}) == 0 ? Filter::nearest : Filter::linear;
  return resize_by(x, scales, axis_range(0, x.rank()), {filter, Mapping::asymmetric, Rounding::by_direction});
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
  const auto by_input = [](const OnnxNode& node) { return upsample(node, scales_at(node, 1)); };
  onnx.add("Upsample", Since{7}, [](const OnnxNode& node) {
    const std::vector<float> scales = node.reals("scales");
    return upsample(node, {scales.begin(), scales.end()});
  });
  onnx.add("Upsample", Since{9}, by_input);
  onnx.add("Resize", Since{10}, by_input);
  onnx.add("Resize", Since{11}, import_resize);
  for (const Since since : {Since{16}, Since{20}}) onnx.add("GridSample", since, import_grid_sample);
  for (const Since since : {Since{10}, Since{16}}) onnx.add("RoiAlign", since, import_roi_align);
  onnx.add("AffineGrid", Since{20}, [](const OnnxNode& node) {
    return affine_grid(node.input(0), node.integer_input(1), node.flag("align_corners"));
  });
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
