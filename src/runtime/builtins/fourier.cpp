// The routine of ops/primitives/fourier.cpp.

#include <algorithm>
#include <bit>
#include <complex>
#include <numbers>
#include <optional>
#include <vector>

#include "runtime/builtin.h"
#include "support/error.h"
#include "support/interrupt.h"

namespace isomorph {
namespace {

template <class T>
using Signal = std::vector<std::complex<T>>;

/// Without the operator's slow rescue of infinities.
template <class T>
std::complex<T> times(std::complex<T> a, std::complex<T> b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

/// The point of the unit circle that lies `part / whole` of a turn clockwise.
std::complex<double> root_of_unity(std::size_t part, std::size_t whole) {
  return std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(part % whole) / static_cast<double>(whole));
}

constexpr std::size_t largest_radix = 31;

/// The prime factors of `length`, if none is above the largest radix.
std::optional<std::vector<std::size_t>> radices_of(std::size_t length) {
  std::vector<std::size_t> radices;
  for (std::size_t radix = 2; radix <= largest_radix; ++radix) {
    for (; length % radix == 0; length /= radix) radices.push_back(radix);
  }
  return length == 1 ? std::optional(radices) : std::nullopt;
}

/// The forward transform of a length that has radices, by Stockham's steps.
template <class T>
class DirectTransform {
 public:
  explicit DirectTransform(std::size_t length) : radices_(*radices_of(length)), spare_(length) {
    for (std::size_t k = 0; k < length; ++k) roots_.emplace_back(root_of_unity(k, length));
  }

  void operator()(Signal<T>& x) {
    for (std::size_t stride = 1; const std::size_t radix : radices_) {
      step(x, radix, stride);
      x.swap(spare_);
      stride *= radix;
    }
  }

 private:
  using Complex = std::complex<T>;

  void step(const Signal<T>& x, std::size_t radix, std::size_t stride) {
    const std::size_t gap = x.size() / radix;
    for (std::size_t start = 0; start < gap; start += stride) {
      for (std::size_t i = 0; i < stride; ++i) {
        const Complex* in = &x[start + i];
        Complex* out = &spare_[start * radix + i];
        if (radix == 2) {
          out[0] = in[0] + in[gap];
          out[stride] = in[0] - in[gap];
        } else {
          odd_butterfly(in, gap, out, stride, radix);
        }
        for (std::size_t k = 1; k < radix; ++k) out[k * stride] = times(out[k * stride], roots_[start * k]);
      }
    }
  }

  /// Inputs and outputs pair up with their mirror images, which share cosines and sines.
  void odd_butterfly(const Complex* in, std::size_t gap, Complex* out, std::size_t stride, std::size_t radix) const {
    for (std::size_t k = 0; k <= radix / 2; ++k) {
      Complex even = in[0];
      Complex odd = 0;
      for (std::size_t j = 1, turn = k; j <= radix / 2; ++j, turn += turn + k < radix ? k : k - radix) {
        even += (in[j * gap] + in[(radix - j) * gap]) * roots_[turn * gap].real();
        odd += (in[j * gap] - in[(radix - j) * gap]) * roots_[turn * gap].imag();
      }
      const Complex turned(-odd.imag(), odd.real());
      out[k * stride] = even + turned;
      if (k > 0) out[(radix - k) * stride] = even - turned;
    }
  }

  std::vector<std::size_t> radices_;
  Signal<T> roots_;
  Signal<T> spare_;
};

/// The forward transform of any length. One with a large prime factor becomes a convolution with a chirp (Bluestein).
template <class T>
class Transform {
 public:
  explicit Transform(std::size_t length)
      : filter_(radices_of(length) ? 0 : std::bit_ceil(2 * length - 1)), direct_(std::max(length, filter_.size())) {
    if (filter_.empty()) return;
    for (std::size_t k = 0; k < length; ++k) {
      filter_[k] = std::conj(chirp_.emplace_back(root_of_unity(k * k, 2 * length))) / static_cast<T>(filter_.size());
      if (k > 0) filter_[filter_.size() - k] = filter_[k];
    }
    direct_(filter_);
  }

  void operator()(Signal<T>& x) {
    if (filter_.empty()) return direct_(x);
    std::ranges::transform(x, chirp_, x.begin(), times<T>);
    x.resize(filter_.size());
    direct_(x);
    std::ranges::transform(x, filter_, x.begin(), [](auto a, auto b) { return std::conj(times(a, b)); });
    direct_(x);
    x.resize(chirp_.size());
    std::ranges::transform(x, chirp_, x.begin(), [](auto a, auto b) { return times(std::conj(a), b); });
  }

 private:
  Signal<T> filter_;
  DirectTransform<T> direct_;
  Signal<T> chirp_;
};

template <class T>
void transform_rows(const Tensor& x, Tensor& result, bool inverse) {
  const std::size_t length = x.shape().end()[-2];
  const std::size_t parts = x.shape().back();
  const std::size_t bins = result.shape().end()[-2];
  // The inverse is the conjugate of the transform of the conjugate.
  const T sign = inverse ? -1 : 1;
  const T scale = inverse ? 1 / static_cast<T>(length) : 1;
  Transform<T> transform(length);
  Signal<T> row(length);
  T* target = result.mutable_elements<T>().data();
  for (auto rest = x.elements<T>(); !rest.empty(); rest = rest.subspan(length * parts)) {
    check_interrupt();
    for (std::size_t i = 0; i < length; ++i) row[i] = {rest[i * parts], parts == 2 ? sign * rest[i * 2 + 1] : 0};
    transform(row);
    // These terms of a real signal are real. Rounding noise there would flip their phase.
    if (parts == 1) row[0].imag(0);
    if (parts == 1 && length % 2 == 0) row[length / 2].imag(0);
    for (const std::complex<T>& term : std::span(row).first(bins)) {
      // A sum starts at plus zero. Minus zero would give silence a phase.
      *target++ = T{0} + term.real() * scale;
      *target++ = T{0} + term.imag() * scale * sign;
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
