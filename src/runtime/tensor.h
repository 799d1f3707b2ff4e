#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "support/digest.h"
#include "support/dtype.h"

namespace isomorph {

using Extents = std::vector<std::int64_t>;

/// A handle to a dense, row-major array. Its maker fills it; once shared, it never changes.
class Tensor {
 public:
  Tensor() = default;

  /// Uninitialised (strings are empty) and aligned to 64 bytes. A size that cannot be allocated is an Error.
  static Tensor allocate(DType dtype, Extents shape);
  static Tensor zeros(DType dtype, Extents shape);
  /// Memory that `owner` keeps alive, aligned to the element size.
  static Tensor borrow(DType dtype, Extents shape, const void* data, std::shared_ptr<const void> owner);
  /// A copy of `elements`, whose C++ type must have the size of `dtype`.
  template <class T>
  static Tensor of(DType dtype, Extents shape, const std::vector<T>& elements) {
    Tensor tensor = allocate(dtype, std::move(shape));
    for (std::size_t i = 0; T& element : tensor.mutable_elements<T>()) element = elements.at(i++);
    return tensor;
  }

  explicit operator bool() const { return body_ != nullptr; }
  DType dtype() const;
  const Extents& shape() const;
  std::int64_t count() const;
  std::span<const std::byte> bytes() const;
  std::byte* mutable_data();

  template <class T>
  std::span<const T> elements() const {
    return {reinterpret_cast<const T*>(bytes().data()), static_cast<std::size_t>(count())};
  }
  template <class T>
  std::span<T> mutable_elements() {
    return {reinterpret_cast<T*>(mutable_data()), static_cast<std::size_t>(count())};
  }

  /// One element of any numeric type, converted.
  double real_at(std::int64_t position) const;
  std::int64_t integer_at(std::int64_t position) const;

  /// The same memory under another shape with as many elements.
  Tensor reshaped(Extents shape) const;
  /// A tensor with memory of its own and the same content.
  Tensor copy() const;
  /// Whether this handle alone reaches the memory, so that its holder may write there.
  bool is_exclusive() const;
  /// Of the type, shape and content; computed once.
  const Digest& digest() const;
  /// Whether type, shape and content agree bit for bit.
  bool same_content(const Tensor& other) const;
  /// Lets the system take back the pages of a tensor that maps a file; they are read again on use.
  void release_pages() const;

 private:
  struct Body;
  std::shared_ptr<Body> body_;
};

/// Toward zero; NaN gives 0.
std::int64_t saturate_to_integer(double value);
/// Such as "f32[1, 3, 224, 224]".
std::string describe(DType dtype, const Extents& shape);

}  // namespace isomorph
