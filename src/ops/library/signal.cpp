#include "ops/library/signal.h"

#include <numbers>

#include "ops/library/parts.h"
#include "ops/primitives/fourier.h"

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

}  // namespace

Value dft(const Value& x, std::int64_t axis, std::optional<Expr> length, bool inverse, bool onesided) {
  axis = normalize_axis(axis, x.rank());
  if (axis == x.rank() - 1) bad_argument("the last axis holds the parts of complex numbers, and cannot be transformed");
  const Value moved = move_axis(x, axis, -2);
  if (!length) length = inverse && onesided ? (x.shape()[axis] - 1) * 2 : x.shape()[axis];
  require_that(*length > 0, "dft_length is {}, but must be positive", {*length});
  if (inverse && onesided) return move_axis(inverse_of_real(moved, *length), -2, axis);
  const Expr bins = onesided ? *length / 2 + 1 : *length;
  return move_axis(fourier_transform(with_extent(moved, x.rank() - 2, *length), bins, inverse), -2, axis);
}

Value stft(const Value& x, const Expr& step, const Value& window, std::optional<Expr> length, bool onesided) {
  expect_rank(x.tensor_type(), 2, 3);
  const Value signal = x.rank() == 2 ? unsqueeze(x, {2}) : x;
  const Expr& samples = signal.shape()[1];
  if (!length) length = window ? product(window.shape()) : samples;
  require_that(step > 0 && *length > 0 && *length <= samples, "frames of {} with a step of {} do not fit {} samples",
               {*length, step, samples});
  const Value starts =
      apply(Op::multiply, {iota(DType::i64, (samples - *length) / step + 1), dimension(DType::i64, step)});
  Value frames = take(signal, apply(Op::add, {unsqueeze(starts, {1}), iota(DType::i64, *length)}), 1);
  if (window) frames = frames * unsqueeze(require_shape(window, {*length}, "the window"), {1});
  return fourier_transform(frames, onesided ? *length / 2 + 1 : *length, false);
}

Value cosine_window(const Expr& size, const std::vector<double>& weights, bool periodic, DType dtype) {
  if (weights.size() < 2) bad_argument("a window needs at least two weights");
  require_that(size >= 0, "a window of size {} is asked for", {size});
  const Value period = dimension(DType::f64, periodic ? size : size - 1);
  const Value phase = iota(DType::f64, size) * (2 * std::numbers::pi) / period;
  Value window = scalar(DType::f64, weights[0]);
  for (std::size_t k = 1; k < weights.size(); ++k) {
    window = window + apply(Op::cos, {phase * static_cast<double>(k)}) * weights[k];
  }
  return cast(dtype, window);
}

Value mel_filters(const Expr& filters, const Expr& length, const Value& sample_rate, const Value& lowest,
                  const Value& highest, DType dtype) {
  require_that(filters >= 0 && length >= 0, "{} filters over a length of {} are asked for", {filters, length});
  const auto real = [](const Value& x) { return cast(DType::f64, reshape(x, {})); };
  // Mels are proportional to this, and only their spacing matters.
  const auto pitch = [&](const Value& x) { return apply(Op::log1p, {real(x) / 700.0}); };
  const Value step = (pitch(highest) - pitch(lowest)) / dimension(DType::f64, filters + 2);
  const Value hertz = apply(Op::expm1, {iota(DType::f64, filters + 2) * step + pitch(lowest)}) * 700.0;
  const Value corners = floor(hertz * dimension(DType::f64, length + 1) / real(sample_rate));

  const Value low = slice(corners, 0, 0, filters);
  const Value peak = slice(corners, 0, 1, filters);
  const Value high = slice(corners, 0, 2, filters);
  const Value bin = unsqueeze(iota(DType::f64, length / 2 + 1), {1});
  const Value slope = select(less(bin, peak), (bin - low) / max(peak - low, 1.0), (high - bin) / max(high - peak, 1.0));
  return cast(dtype, select(equal(bin, peak), scalar(DType::f64, 1), max(slope, 0.0)));
}

}  // namespace isomorph
