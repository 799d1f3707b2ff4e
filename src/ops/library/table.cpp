// Every function of the library, with the names and defaults of its parameters; then the primitives' own.

#include "ops/library/activations.h"
#include "ops/library/attention.h"
#include "ops/library/experts.h"
#include "ops/library/indexing.h"
#include "ops/library/maths.h"
#include "ops/library/normalization.h"
#include "ops/library/offer.h"
#include "ops/library/parts.h"
#include "ops/library/products.h"
#include "ops/library/quantization.h"
#include "ops/library/random.h"
#include "ops/library/recurrent.h"
#include "ops/library/reductions.h"
#include "ops/library/sampling.h"
#include "ops/library/shapes.h"
#include "ops/library/signal.h"
#include "ops/primitives/accumulate.h"
#include "ops/primitives/search.h"

namespace isomorph {

template <>
constexpr std::array member_names<Quantized>{"codes", "zero", "scale"};
template <>
constexpr std::array member_names<Seed>{"seed", "stream"};

namespace {

constexpr std::monostate none;

void offer_elementwise() {
  offer("relu", relu, {"x"});
  offer("leaky_relu", leaky_relu, {"x", {"slope", 0.01}});
  offer("prelu", prelu, {"x", "slopes"});
  offer("elu", elu, {"x", {"alpha", 1}});
  offer("selu", selu, {"x", {"alpha", 1.6732632423543772}, {"gamma", 1.0507009873554805}});
  offer("celu", celu, {"x", {"alpha", 1}});
  offer("thresholded_relu", thresholded_relu, {"x", {"threshold", 1}});
  offer("shrink", shrink, {"x", {"threshold", 0.5}, {"bias", 0}});
  offer("hard_sigmoid", hard_sigmoid, {"x", "slope", {"offset", 0.5}});
  offer("hard_swish", hard_swish, {"x"});
  offer("swish", swish, {"x", {"alpha", 1}});
  offer("mish", mish, {"x"});
  offer("softsign", softsign, {"x"});
  offer("softplus", softplus, {"x"});
  offer("scaled_softplus", scaled_softplus, {"x", "alpha", "beta"});
  offer("scaled_tanh", scaled_tanh, {"x", "alpha", "beta"});
  offer("gelu", gelu, {"x", {"approximate", false}});
  offer("add_all", add_all, {"terms", {"divisor", none}});
  offer("floor_modulo", floor_modulo, {"a", "b"});
  offer("power", power, {"base", "exponent"});
  offer("logarithm", logarithm, {"x"});
  offer("arctangent", arctangent, {"y", "x", {"zeros", none}, {"turns", none}});
  offer("sign", sign, {"x"});
  offer("is_nan", is_nan, {"x"});
  offer("is_infinite", is_infinite, {"x", {"positive", true}, {"negative", true}});
  offer("clip", clip, {"x", {"low", none}, {"high", none}});
  offer("as_real", as_real, {"x"});
  offer("cast_number", cast_number, {"x", "dtype", {"saturate", false}});
}

void offer_reductions() {
  offer("softmax", softmax, {"x", {"axes", -1}});
  offer("log_softmax", log_softmax, {"x", {"axes", -1}});
  offer("log_of_normalizer", log_of_normalizer, {"x", {"axes", -1}});
  offer("log_of_marked_normalizer", log_of_marked_normalizer, {"x", "is_maximum", {"axes", -1}});
  offer("reduce_axes", reduce_axes, {"x", "reduction", {"axes", none}, {"keep_axes", false}});
  offer("arg_extreme", arg_extreme, {"x", "axis", {"largest", true}, {"keep_axis", false}, {"last", false}});
  offer("hardmax", hardmax, {"x", {"axis", -1}});
  offer("top_k", top_k, {"x", "count", {"axis", -1}, {"largest", true}});
  offer("cumulative", cumulative, {"x", "combiner", "axis", {"exclusive", false}, {"backward", false}});
  offer("log_cumulative_sum_exp", log_cumulative_sum_exp, {"x", "axis"});
  offer("negative_log_likelihood", negative_log_likelihood,
        {"log_probabilities", "target", {"class_weights", none}, {"reduction", "mean"}, {"ignored_class", none}});
  const LibraryParameter epsilon{"epsilon", 1e-5};
  offer("batch_norm", batch_norm, {"x", "scale", "shift", "mean", "variance", epsilon});
  offer("batch_norm_training", batch_norm_training,
        {"x", "scale", "shift", "running_mean", "running_variance", epsilon, {"momentum", 0.9}});
  offer("instance_norm", instance_norm, {"x", "scale", "shift", epsilon});
  offer("group_norm", group_norm, {"x", "scale", "shift", "groups", epsilon, {"per_group", false}});
  offer("layer_norm", layer_norm, {"x", "scale", {"shift", none}, {"axis", -1}, epsilon});
  offer("rms_norm", rms_norm, {"x", "scale", {"axis", -1}, epsilon});
  offer("mean_variance_norm", mean_variance_norm, {"x", "axes", {"epsilon", 1e-9}});
  offer("lp_norm", lp_norm, {"x", {"axis", -1}, {"p", 2}});
  offer("local_response_norm", local_response_norm, {"x", "size", {"alpha", 1e-4}, {"beta", 0.75}, {"bias", 1}});
}

void offer_layers() {
  const LibraryParameter bias{"bias", none};
  const LibraryParameter groups{"groups", 1};
  const LibraryParameter ceil_mode{"ceil_mode", false};
  offer("gemm", gemm,
        {"a", "b", {"c", none}, {"alpha", 1}, {"beta", 1}, {"transpose_a", false}, {"transpose_b", false}});
  offer("best_in_groups", best_in_groups, {"scores", "count", {"groups", 1}, {"kept_groups", 1}, {"per_group", 2}});
  offer("chosen_matmul", chosen_matmul, {"x", "weights", "choices", bias, {"transposed", false}});
  offer("squared_distances", squared_distances, {"a", "b"});
  offer("einsum", einsum, {"equation", "factors"});
  offer("convolution", convolution, {"x", "weights", bias, "", groups});
  offer("transposed_convolution", transposed_convolution,
        {"x", "weights", bias, "", groups, {"output_padding", none}, {"output_shape", none}});
  offer("deformable_convolution", deformable_convolution,
        {"x", "weights", "offsets", bias, {"mask", none}, "", groups, {"offset_groups", 1}});
  offer("causal_convolution", causal_convolution, {"x", "weights", bias, {"past", none}, {"dilation", 1}});
  offer("col2im", col2im, {"x", "space", ""});
  offer("average_pool", average_pool, {"x", "", ceil_mode, {"count_include_pad", false}});
  offer("max_pool", max_pool, {"x", "", ceil_mode});
  offer("max_pool_with_indices", max_pool_with_indices, {"x", "", ceil_mode, {"column_major", false}});
  offer("max_unpool", max_unpool, {"x", "indices", "", {"shape", none}});
  offer("lp_pool", lp_pool, {"x", "", ceil_mode, {"p", 2}});
  offer("rnn", rnn, {"", ""});
  offer("gru", gru, {"", "", {"reset_last", false}});
  offer("lstm", lstm, {"", "", {"coupled", false}, {"quantization", none}});
  offer("attending_lstm", attending_lstm, {"", "", {"coupled", false}, ""});
  offer("split_heads", split_heads, {"x", "heads"});
  offer("merge_heads", merge_heads, {"x"});
  offer("grouped_matmul", grouped_matmul, {"x", "shared"});
  offer("attention_scores", attention_scores, {"queries", "keys", {"scale", none}});
  offer("dot_product_attention", dot_product_attention, {"queries", "keys", "values", ""});
  offer("attention_stages", attention_stages, {"queries", "keys", "values", ""});
  offer("mask_as_bias", mask_as_bias, {"mask", "dtype"});
  offer("linear_attention", linear_attention,
        {"queries",
         "keys",
         "values",
         {"past", none},
         {"decay", none},
         {"rates", none},
         "heads",
         {"scale", none},
         {"keeps_states", false}});
  offer("rotate_pairs", rotate_pairs, {"x", "cosines", "sines", {"interleaved", false}});
  offer("rotate_at", rotate_at, {"x", "positions", "cosines", "sines", {"interleaved", false}});

  const LibraryParameter dtype{"dtype", none};
  offer("checked_scale", checked_scale, {"scale"});
  offer("aligned", aligned, {"", {"axis", none}});
  offer("quantize_linear", quantize_linear,
        {"x", "scale", {"zero", none}, {"axis", 1}, {"block", 0}, dtype, {"precision", none}, {"saturate", true}});
  offer("quantize_tensor", quantize_tensor, {"x", "scale", {"zero", none}, {"dtype", DType::u8}});
  offer("quantize_dynamically", quantize_dynamically, {"x"});
  offer("dequantize_linear", dequantize_linear, {"codes", "scale", {"zero", none}, {"axis", 1}, {"block", 0}, dtype});
  offer("matmul_codes", matmul_codes, {"a_", "b_"});
  offer("scaled_matmul", scaled_matmul, {"a_", "b_"});
  offer("quantized_matmul", quantized_matmul, {"a_", "b_", "scale", "zero"});
  offer("convolve_codes", convolve_codes, {"x_", "weights_", "", groups});
  offer("quantized_convolution", quantized_convolution, {"x_", "weights_", "scale", "zero", bias, "", groups});
  offer("pack_codes", pack_codes, {"codes", "radix", {"group", 1}, {"axis", -1}, {"dtype", DType::u8}});
  offer("unpack_codes", unpack_codes, {"words", "count", "radix", {"group", 1}, {"axis", -1}});
  offer("dequantize_gguf", dequantize_gguf, {"bytes", "format", "shape"});
}

void offer_movement() {
  const LibraryParameter axes{"axes", none};
  const LibraryParameter dtype{"dtype", DType::f32};
  offer("resize_by", resize_by, {"x", "scales", axes, ""});
  offer("resize_by_tensor", resize_by_tensor, {"x", "scales", "axes", ""});
  offer("resize_to", resize_to, {"x", "sizes", axes, "", {"aspect", "stretch"}});
  offer("sample_points", sample_points, {"x", "coordinates", ""});
  offer("grid_sample", grid_sample, {"x", "grid", ""});
  offer("affine_grid", affine_grid, {"theta", "size", {"align_corners", false}});
  offer("roi_align", roi_align,
        {"x", "boxes", "images", "bins", {"scale", 1}, {"samples", 0}, {"average", true}, {"half_pixel", true}});
  offer("crop_and_resize", crop_and_resize, {"x", "boxes", "images", "size", {"nearest", false}, {"extrapolation", 0}});
  offer("max_roi_pool", max_roi_pool, {"x", "regions", "bins", {"scale", 1}});
  offer("non_max_suppression", non_max_suppression,
        {"boxes", "scores", "most_per_class", "most_overlap", {"score_to_exceed", none}, {"centred", false}});
  offer("reshape_to", reshape_to, {"x", "sizes", {"zero_copies", false}, {"likely_plain", false}});
  offer("flatten", flatten, {"x", {"axis", 1}});
  offer("expand", expand, {"x", "sizes"});
  offer("tile", tile, {"x", "repeats"});
  offer("depth_to_space", depth_to_space, {"x", "side", {"channel_first", false}});
  offer("space_to_depth", space_to_depth, {"x", "side", {"channel_first", false}});
  offer("strided_slice", strided_slice, {"x", "starts", "ends", axes, {"steps", none}});
  offer("split", split, {"x", "sizes", {"axis", 0}});
  offer("pad_axes", pad_axes, {"x", "amounts", axes, {"mode", "constant"}, {"filler", none}});
  offer("unfold", unfold, {"x", "axis", "size", {"step", 1}});
  offer("center_crop_pad", center_crop_pad, {"x", "sizes", axes});
  offer("take_rows", take_rows, {"x", "indices"});
  offer("checked_below", checked_below, {"x", "limit"});
  offer("checked_not_negative", checked_not_negative, {"x"});
  offer("gather_points", gather_points, {"x", "indices", {"batch_axes", 0}});
  offer("reverse_sequence", reverse_sequence, {"x", "lengths", "batch_axis", "time_axis"});
  offer("scatter_along", scatter_along, {"x", "indices", "updates", "axis", {"how", "replace"}});
  offer("scatter_points", scatter_points, {"x", "indices", "updates", {"how", "replace"}});
  offer("write_cache", write_cache, {"cache", "update", {"starts", none}, {"axis", -2}, {"circular", false}});
  offer("arange", arange, {"start", "limit", "step"});
  offer("one_hot", one_hot, {"indices", "depth", "values", {"axis", -1}, {"wraps", false}});
  offer("eye", eye, {"rows", "columns", dtype, {"offset", 0}});
  offer("triangle", triangle, {"x", {"offset", none}, {"upper", true}});
  offer("dft", dft, {"x", {"axis", -2}, {"length", none}, {"inverse", false}, {"onesided", false}});
  offer("stft", stft, {"x", "step", {"window", none}, {"length", none}, {"onesided", true}});
  offer("cosine_window", cosine_window, {"size", "weights", {"periodic", true}, dtype});
  offer("mel_filters", mel_filters, {"filters", "length", "sample_rate", "lowest", "highest", dtype});
  offer("multinomial", multinomial, {"logits", "samples", {"dtype", DType::i64}, ""}, true);
  offer("dropout", dropout, {"x", "ratio", ""}, true);

  offer("random_uniform", random_uniform, {"dtype", "shape", ""}, true);
  offer("random_normal", random_normal, {"dtype", "shape", ""}, true);
  offer("dimension", dimension, {"dtype", "size"});
  offer("squeeze", squeeze, {"x", "axes"});
  offer("unsqueeze", unsqueeze, {"x", "axes"});
  offer("take", take, {"x", "indices", "axis"});
  offer("take_along", take_along, {"x", "indices", "axis"});
  offer("nonzero", nonzero, {"x"});
  offer("determinant", determinant, {"x"});
  offer("matrix_inverse", matrix_inverse, {"x"});
  offer("warping_path", warping_path, {"costs"});
}

const bool registered = (offer_elementwise(), offer_reductions(), offer_layers(), offer_movement(), true);

}  // namespace
}  // namespace isomorph
