#pragma once

#include "ir/builder.h"

// Fourier transforms, their windows and the mel scale. A last axis of 2 holds the parts of complex numbers, and one of
// 1 real numbers. A `onesided` spectrum is the first half of a real signal's.

namespace isomorph {

/// The signal is cut or padded to `length`, if there is one.
Value dft(const Value& x, std::int64_t axis, std::optional<Expr> length, bool inverse, bool onesided);
/// Of frames of [batch, samples, parts], `step` apart. They are as long as the window, or the signal, by default.
Value stft(const Value& x, const Expr& step, const Value& window, std::optional<Expr> length, bool onesided);
/// The sum of `weights[k] * cos(k * phase)`, such as Hann's for {0.5, -0.5}.
Value cosine_window(const Expr& size, const std::vector<double>& weights, bool periodic, DType dtype);
/// [length / 2 + 1, filters] triangles between two frequencies.
Value mel_filters(const Expr& filters, const Expr& length, const Value& sample_rate, const Value& lowest,
                  const Value& highest, DType dtype);

}  // namespace isomorph
