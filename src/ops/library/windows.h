#pragma once

#include "ops/primitives/window.h"

// Convolution and pooling of [batch, channels, space...]. A bias or a mask may be empty.

namespace isomorph {

/// All but `given` ignore the pads. `same` keeps ceil(size / stride) positions; an odd cell is the upper or the lower.
enum class Padding : std::uint8_t { given, same_upper, same_lower, valid };

/// Empty lists mean the weights' shape, strides and dilations of 1, and no padding.
struct WindowOptions {
  static constexpr std::array fields{"kernel_shape", "strides", "dilations", "pads", "padding"};
  Extents kernel_shape;
  Extents strides;
  Extents dilations;
  Extents pads;  ///< Before each axis of space, then after each.
  Padding padding = Padding::given;

  Window over(const Shape& space) const;
  Window for_convolution(const Value& x, const Value& weights) const;
};

/// The weights are [outputs, channels / groups, taps...].
Value convolution(const Value& x, const Value& weights, const Value& bias, const WindowOptions& options,
                  std::int64_t groups);
/// The weights are [channels, outputs / groups, taps...]. The pads are cut from the result, unless `output_shape`
/// gives its space; `output_padding` is added at the end.
Value transposed_convolution(const Value& x, const Value& weights, const Value& bias, const WindowOptions& options,
                             std::int64_t groups, Extents output_padding, Shape output_shape);
/// Each tap is moved by `offsets`, [batch, offset_groups * taps * axes, positions...], and weighed by `mask`.
Value deformable_convolution(const Value& x, const Value& weights, const Value& offsets, const Value& bias,
                             const Value& mask, const WindowOptions& options, std::int64_t groups,
                             std::int64_t offset_groups);
/// Depthwise along [batch, channels, time], after the samples of `past`. Gives the result and the next past.
std::array<Value, 2> causal_convolution(const Value& x, const Value& weights, const Value& bias, const Value& past,
                                        std::int64_t dilation);
/// Adds up the windows of [batch, channels * taps, positions] in an image of `space`.
Value col2im(const Value& x, const Shape& space, const WindowOptions& options);

// With `ceil_mode` and given pads, a last window may stick out of the padding.
Value average_pool(const Value& x, const WindowOptions& options, bool ceil_mode, bool count_include_pad);
Value max_pool(const Value& x, const WindowOptions& options, bool ceil_mode);
/// Also gives each maximum's position in all of `x`. That within an image may be `column_major`.
std::array<Value, 2> max_pool_with_indices(const Value& x, const WindowOptions& options, bool ceil_mode,
                                           bool column_major);
/// Puts each element at such a position among zeros. Without `shape`, the result is just large enough.
Value max_unpool(const Value& x, const Value& indices, const WindowOptions& options, const std::optional<Shape>& shape);
/// The p-norm of each window or, without a kernel's shape, of each whole image.
Value lp_pool(const Value& x, const WindowOptions& options, bool ceil_mode, double p);

}  // namespace isomorph
