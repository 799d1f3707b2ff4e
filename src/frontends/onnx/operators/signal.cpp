// Fourier transforms, their windows and the mel scale.

#include <numbers>

#include "frontends/onnx/node.h"
#include "ops/broadcast.h"
#include "ops/primitives/check.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/fourier.h"
#include "ops/primitives/indexing.h"

namespace isomorph {
namespace {

/// The real signal of `length` whose transform begins with `half`.
Value inverse_of_real(const Value& half, const Expr& length) {
  const std::int64_t axis = half.rank() - 2;
  const Value first = with_extent(with_extent(half, axis + 1, 2), axis, length / 2 + 1);
  const Value mirrored = reverse(slice(first, axis, 1, (length - 1) / 2), axis);
  const Value conjugate = mirrored * cast(half.dtype(), dims({1, -1}));
  const Value whole = require_shape(concat({first, conjugate}, axis), with(first.shape(), axis, length), "a spectrum");
  return slice(fourier_transform(whole, length, true), axis + 1, 0, 1);
}

Value dft(const OnnxNode& node, std::int64_t axis) {
  const std::int64_t rank = node.input(0).rank();
  axis = normalize_axis(axis, rank);
  if (axis == rank - 1) invalid("the last axis holds the parts of complex numbers, and cannot be transformed");
  const Value x = move_axis(node.input(0), axis, -2);
  const bool inverse = node.flag("inverse");
  const bool onesided = node.flag("onesided");
  const Expr& extent = x.shape()[rank - 2];
  Expr length = inverse && onesided ? (extent - 1) * 2 : extent;
  if (node.optional_input(1)) length = read_integer(node.input(1));
  require_that(length > 0, "dft_length is {}, but must be positive", {length});
  if (inverse && onesided) return move_axis(inverse_of_real(x, length), -2, axis);
  const Expr bins = onesided ? length / 2 + 1 : length;
  return move_axis(fourier_transform(with_extent(x, rank - 2, length), bins, inverse), -2, axis);
}

Value stft(const OnnxNode& node) {
  const Value given = node.input(0);
  expect_rank(given.tensor_type(), 2, 3);
  const Value signal = given.rank() == 2 ? unsqueeze(given, {2}) : given;
  const Expr& samples = signal.shape()[1];
  const Expr step = read_integer(node.input(1));
  const Value window = node.optional_input(2);
  Expr length = window ? product(window.shape()) : samples;
  if (node.optional_input(3)) length = read_integer(node.input(3));
  require_that(step > 0 && length > 0 && length <= samples, "frames of {} with a step of {} do not fit {} samples",
               {length, step, samples});

  const Value starts = iota(DType::i64, (samples - length) / step + 1) * dimension(DType::i64, step);
  Value frames = take(signal, unsqueeze(starts, {1}) + iota(DType::i64, length), 1);
  if (window) frames = frames * unsqueeze(require_shape(window, {length}, "the window"), {1});
  return fourier_transform(frames, node.flag("onesided", true) ? length / 2 + 1 : length, false);
}

/// The sum of `weights[k] * cos(k * phase)`.
Value cosine_window(const OnnxNode& node, const std::vector<double>& weights) {
  const Expr size = read_integer(node.input(0));
  require_that(size >= 0, "a window of size {} is asked for", {size});
  const Value period = dimension(DType::f64, node.flag("periodic", true) ? size : size - 1);
  const Value phase = iota(DType::f64, size) * (2 * std::numbers::pi) / period;
  Value window = scalar(DType::f64, weights[0]);
  for (std::size_t k = 1; k < weights.size(); ++k) {
    window = window + apply(Op::cos, {phase * static_cast<double>(k)}) * weights[k];
  }
  return cast(node.dtype("output_datatype", DType::f32), window);
}

Value mel_weight_matrix(const OnnxNode& node) {
  const Expr filters = read_integer(node.input(0));
  const Expr length = read_integer(node.input(1));
  require_that(filters >= 0 && length >= 0, "{} filters over a length of {} are asked for", {filters, length});
  const auto real = [&](std::size_t input) { return cast(DType::f64, reshape(node.input(input), {})); };
  // Mels are proportional to this, and only their spacing matters.
  const auto pitch = [&](std::size_t input) { return apply(Op::log1p, {real(input) / 700.0}); };
  const Value step = (pitch(4) - pitch(3)) / dimension(DType::f64, filters + 2);
  const Value hertz = apply(Op::expm1, {iota(DType::f64, filters + 2) * step + pitch(3)}) * 700.0;
  const Value corners = floor(hertz * (real(1) + 1.0) / real(2));

  const Value low = slice(corners, 0, 0, filters);
  const Value peak = slice(corners, 0, 1, filters);
  const Value high = slice(corners, 0, 2, filters);
  const Value bin = unsqueeze(iota(DType::f64, length / 2 + 1), {1});
  const Value slope = select(less(bin, peak), (bin - low) / max(peak - low, 1.0), (high - bin) / max(high - peak, 1.0));
  return cast(node.dtype("output_datatype", DType::f32),
              select(equal(bin, peak), scalar(DType::f64, 1), max(slope, 0.0)));
}

void import_signal(OnnxTable& onnx) {
  onnx.add("DFT", Since{17}, [](const OnnxNode& node) { return dft(node, node.integer("axis", 1)); });
  onnx.add("DFT", Since{20}, [](const OnnxNode& node) {
    const std::vector<std::int64_t> axis = node.optional_input(2) ? node.constant_integers(2) : Axes{-2};
    if (axis.size() != 1) invalid("the axis must be one number");
    return dft(node, axis[0]);
  });
  onnx.add("STFT", Since{17}, stft);
  onnx.add("HannWindow", Since{17}, [](const OnnxNode& node) { return cosine_window(node, {0.5, -0.5}); });
  onnx.add("BlackmanWindow", Since{17}, [](const OnnxNode& node) { return cosine_window(node, {0.42, -0.5, 0.08}); });
  onnx.add("HammingWindow", Since{17},
           [](const OnnxNode& node) { return cosine_window(node, {25.0 / 46, -21.0 / 46}); });
  onnx.add("HammingWindow", Since{29}, [](const OnnxNode& node) {
    return cosine_window(node, {node.real("alpha", 0.54), -node.real("beta", 0.46)});
  });
  onnx.add("MelWeightMatrix", Since{17}, mel_weight_matrix);
}

const bool registered = register_onnx(import_signal);

}  // namespace
}  // namespace isomorph
