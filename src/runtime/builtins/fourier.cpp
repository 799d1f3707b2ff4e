// The routine of ops/fourier.cpp.

#include <algorithm>
#include <bit>
#include <complex>
#include <numbers>
#include <vector>

#include "runtime/builtin.h"
#include "support/error.h"
#include "support/interrupt.h"

namespace isomorph {
namespace {

using Complex = std::complex<double>;
using Signal = std::vector<Complex>;

/// Without the operator's slow rescue of infinities.
Complex times(Complex a, Complex b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

/// The forward transform of one length, by Stockham's mixed-radix steps. Each costs its radix for each element.
class DirectTransform {
 public:
  explicit DirectTransform(std::size_t length) : spare_(length) {
    for (std::size_t k = 0; k < length; ++k) {
      roots_.push_back(std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(length)));
    }
  }

  static std::size_t smallest_factor(std::size_t n) {
    for (std::size_t factor = 2; factor * factor <= n; ++factor) {
      if (n % factor == 0) return factor;
    }
    return n;
  }

  void operator()(Signal& x) {
    for (std::size_t stride = 1, radix = 0; stride < x.size(); stride *= radix) {
      radix = smallest_factor(x.size() / stride);
      step(x, radix, stride);
      x.swap(spare_);
    }
  }

 private:
  void step(const Signal& x, std::size_t radix, std::size_t stride) {
    const std::size_t gap = x.size() / radix;
    for (std::size_t start = 0; start < gap; start += stride) {
      for (std::size_t k = 0; k < radix; ++k) {
        const Complex twiddle = roots_[start * k];
        for (std::size_t i = 0; i < stride; ++i) {
          spare_[start * radix + k * stride + i] = times(sum(&x[start + i], radix, gap, k), twiddle);
        }
      }
    }
  }

  /// Term `k` of the transform of `radix` elements that lie `gap` apart.
  Complex sum(const Complex* x, std::size_t radix, std::size_t gap, std::size_t k) const {
    if (radix == 2) return k == 0 ? x[0] + x[gap] : x[0] - x[gap];
    Complex total = x[0];
    for (std::size_t j = 1, turn = k; j < radix; ++j, turn += turn + k < radix ? k : k - radix) {
      total += times(x[j * gap], roots_[turn * gap]);
    }
    return total;
  }

  Signal roots_;
  Signal spare_;
};

/// The forward transform of any length. One with a large prime factor becomes a convolution with a chirp (Bluestein).
class Transform {
 public:
  explicit Transform(std::size_t length)
      : filter_(is_smooth(length) ? 0 : std::bit_ceil(2 * length - 1)), direct_(std::max(length, filter_.size())) {
    if (filter_.empty()) return;
    for (std::size_t k = 0; k < length; ++k) {
      const auto turns = static_cast<double>(k * k % (2 * length)) / static_cast<double>(length);
      chirp_.push_back(std::polar(1.0, -std::numbers::pi * turns));
      filter_[k] = std::conj(chirp_[k]) / static_cast<double>(filter_.size());
      if (k > 0) filter_[filter_.size() - k] = filter_[k];
    }
    direct_(filter_);
  }

  void operator()(Signal& x) {
    if (filter_.empty()) return direct_(x);
    std::ranges::transform(x, chirp_, x.begin(), times);
    x.resize(filter_.size());
    direct_(x);
    std::ranges::transform(x, filter_, x.begin(), [](Complex a, Complex b) { return std::conj(times(a, b)); });
    direct_(x);
    x.resize(chirp_.size());
    std::ranges::transform(x, chirp_, x.begin(), [](Complex a, Complex b) { return times(std::conj(a), b); });
  }

 private:
  static bool is_smooth(std::size_t length) {
    constexpr std::size_t largest_radix = 31;
    while (length > largest_radix && DirectTransform::smallest_factor(length) <= largest_radix) {
      length /= DirectTransform::smallest_factor(length);
    }
    return length <= largest_radix;
  }

  Signal filter_;
  DirectTransform direct_;
  Signal chirp_;
};

template <class T>
void transform_rows(const Tensor& x, Tensor& result, bool inverse) {
  const std::size_t length = x.shape().end()[-2];
  const std::size_t parts = x.shape().back();
  const std::size_t bins = result.shape().end()[-2];
  // The inverse is the conjugate of the transform of the conjugate.
  const double sign = inverse ? -1 : 1;
  const double scale = inverse ? 1 / static_cast<double>(length) : 1;
  Transform transform(length);
  Signal row(length);
  T* target = result.mutable_elements<T>().data();
  for (auto rest = x.elements<T>(); !rest.empty(); rest = rest.subspan(length * parts)) {
    check_interrupt();
    for (std::size_t i = 0; i < length; ++i) row[i] = {rest[i * parts], parts == 2 ? sign * rest[i * 2 + 1] : 0};
    transform(row);
    // These terms of a real signal are real. Rounding noise there would flip their phase.
    if (parts == 1) row[0].imag(0);
    if (parts == 1 && length % 2 == 0) row[length / 2].imag(0);
    for (const Complex& term : std::span(row).first(bins)) {
      *target++ = static_cast<T>(term.real() * scale);
      *target++ = static_cast<T>(term.imag() * scale * sign);
    }
  }
}

/// (x, bins, inverse)
Object fourier_transform(std::span<const Object> arguments) {
  const Tensor& x = arguments[0].tensor();
  Extents shape = x.shape();
  const std::int64_t bins = arguments[1].tensor().integer_at(0);
  ensure(0 < bins && bins <= shape.end()[-2] && (shape.back() == 1 || shape.back() == 2), "a transform is misshapen");
  shape.end()[-2] = bins;
  shape.back() = 2;
  Tensor result = Tensor::allocate(x.dtype(), shape);
  const bool inverse = arguments[2].tensor().integer_at(0) != 0;
  if (result.count() > 0)
    (x.dtype() == DType::f32 ? transform_rows<float> : transform_rows<double>)(x, result, inverse);
  return result;
}

const bool registered = register_builtin("fourier_transform", fourier_transform);

}  // namespace
}  // namespace isomorph
