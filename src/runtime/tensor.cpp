#include "runtime/tensor.h"

#include <fmt/core.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <limits>
#include <mutex>

#include "os/mapped_file.h"
#include "os/pages.h"
#include "support/comma_list.h"
#include "support/error.h"
#include "support/integers.h"
#include "support/narrow_float.h"

namespace isomorph {
namespace {

/// Smaller tensors come from the heap.
constexpr std::size_t least_on_pages = 64 << 10;

[[noreturn]] void too_large(DType dtype, const Extents& shape) {
  fail({.code = ErrorCode::out_of_memory,
        .cause = fmt::format("a tensor {} is too large to allocate", describe(dtype, shape)),
        .remedy = "check the values that decide its shape, or use smaller inputs"});
}

std::int64_t checked_count(DType dtype, const Extents& shape) {
  if (std::ranges::any_of(shape, [](std::int64_t extent) { return extent < 0; })) {
    fail({.code = ErrorCode::bad_value,
          .cause = fmt::format("a tensor {} has a negative size", describe(dtype, shape)),
          .remedy = "check the values that decide its shape; an input may be too small for the model"});
  }
  if (std::ranges::find(shape, 0) != shape.end()) return 0;
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) {
    if (__builtin_mul_overflow(count, extent, &count) || count > std::int64_t{1} << 56) too_large(dtype, shape);
  }
  return count;
}

template <class T>
T read_as(const std::byte* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

double read_real(DType dtype, const std::byte* address) {
  if (dtype == DType::f32) return read_as<float>(address);
  if (dtype == DType::f64) return read_as<double>(address);
  return decode_narrow(dtype, size_of(dtype) == 2 ? read_as<std::uint16_t>(address) : read_as<std::uint8_t>(address));
}

std::int64_t read_integer(DType dtype, const std::byte* address) {
  if (dtype == DType::string) {
    fail({.code = ErrorCode::type_mismatch, .cause = "a number was expected, but the tensor holds strings"});
  }
  if (dtype == DType::boolean) return *address != std::byte{0} ? 1 : 0;
  std::uint64_t bits = 0;
  std::memcpy(&bits, address, size_of(dtype));
  return wrap_to(dtype, bits);
}

}  // namespace

struct Tensor::Body {
  Body(DType dtype, Extents extents)
      : dtype(dtype), shape(std::move(extents)), count(checked_count(dtype, shape)), size(count * size_of(dtype)) {}
  Body(const Body&) = delete;
  Body& operator=(const Body&) = delete;
  ~Body() {
    if (owns && dtype == DType::string) std::destroy_n(reinterpret_cast<std::string*>(data), count);
    ::operator delete(allocation);
    if (pages.data() != nullptr) give_back_pages(std::move(pages));
  }

  const std::byte* address_of(std::int64_t position) const {
    ensure(position >= 0 && position < count, "a tensor was read out of range");
    return data + position * size_of(dtype);
  }

  DType dtype;
  bool owns = false;
  Extents shape;
  std::int64_t count;
  std::size_t size;
  std::byte* data = nullptr;
  void* allocation = nullptr;
  Pages pages;
  std::shared_ptr<const void> owner;
  std::shared_ptr<Body> base;  ///< What a reshaped tensor views.
  std::once_flag digested;
  std::atomic<bool> has_digest = false;
  Digest digest;
};

Tensor Tensor::allocate(DType dtype, Extents shape) {
  Tensor tensor;
  tensor.body_ = std::make_shared<Body>(dtype, std::move(shape));
  Body& body = *tensor.body_;
  if (!fits_in_memory(body.size)) too_large(dtype, body.shape);
  if (body.size >= least_on_pages) {
    body.pages = take_pages(body.size);
    body.data = body.pages.data();
  } else {
    // Aligning by hand is several times faster than aligned_alloc.
    std::size_t space = body.size + cache_line;
    void* start = body.allocation = ::operator new(space);
    body.data = static_cast<std::byte*>(std::align(cache_line, body.size, start, space));
#ifdef __SANITIZE_ADDRESS__
    // The slack would hide an access just past the end.
    ASAN_POISON_MEMORY_REGION(body.data + body.size, space - body.size);
#endif
  }
  if (dtype == DType::string)
    std::uninitialized_default_construct_n(reinterpret_cast<std::string*>(body.data), body.count);
  body.owns = true;
  return tensor;
}

Tensor Tensor::zeros(DType dtype, Extents shape) {
  Tensor tensor = allocate(dtype, std::move(shape));
  if (dtype != DType::string) std::memset(tensor.body_->data, 0, tensor.body_->size);
  return tensor;
}

Tensor Tensor::borrow(DType dtype, Extents shape, const void* data, std::shared_ptr<const void> owner) {
  Tensor tensor;
  tensor.body_ = std::make_shared<Body>(dtype, std::move(shape));
  tensor.body_->data = static_cast<std::byte*>(const_cast<void*>(data));
  tensor.body_->owner = std::move(owner);
  return tensor;
}

DType Tensor::dtype() const { return body_->dtype; }
const Extents& Tensor::shape() const { return body_->shape; }
std::int64_t Tensor::count() const { return body_->count; }
std::span<const std::byte> Tensor::bytes() const { return {body_->data, body_->size}; }
std::byte* Tensor::mutable_data() { return body_->data; }

double Tensor::real_at(std::int64_t position) const {
  if (is_float(dtype())) return read_real(dtype(), body_->address_of(position));
  const std::int64_t value = integer_at(position);
  return dtype() == DType::u64 ? static_cast<double>(static_cast<std::uint64_t>(value)) : static_cast<double>(value);
}

std::int64_t Tensor::integer_at(std::int64_t position) const {
  if (!is_float(dtype())) return read_integer(dtype(), body_->address_of(position));
  return saturate_to_integer(real_at(position));
}

Tensor Tensor::reshaped(Extents shape) const {
  Tensor view = borrow(dtype(), std::move(shape), body_->data, nullptr);
  ensure(view.count() == count(), "a reshape changed the number of elements");
  view.body_->base = body_->base ? body_->base : body_;
  return view;
}

Tensor Tensor::copy() const {
  Tensor result = allocate(dtype(), shape());
  if (dtype() == DType::string) {
    std::ranges::copy(elements<std::string>(), result.mutable_elements<std::string>().begin());
  } else {
    std::copy_n(bytes().data(), bytes().size(), result.mutable_data());  // GCC 12's ranges::copy goes byte by byte.
  }
  return result;
}

bool Tensor::is_exclusive() const {
  const std::shared_ptr<Body>& holder = body_->base ? body_->base : body_;
  return body_.use_count() == 1 && holder.use_count() == 1 && holder->owns;
}

const Digest& Tensor::digest() const {
  if (body_->has_digest) return body_->digest;
  // No lock is held meanwhile, as a check for Ctrl-C may wait for another thread.
  std::string summary = describe(dtype(), shape());
  if (dtype() == DType::string) {
    for (const std::string& text : elements<std::string>()) summary += fmt::format("{}:{}", text.size(), text);
  } else {
    summary += digest_of_pieces(bytes()).hex();
  }
  std::call_once(body_->digested, [&] { body_->digest = digest_of(std::as_bytes(std::span(summary))); });
  body_->has_digest = true;
  return body_->digest;
}

bool Tensor::same_content(const Tensor& other) const {
  if (dtype() != other.dtype() || shape() != other.shape()) return false;
  if (count() == 0 || body_->data == other.body_->data) return true;
  if (dtype() == DType::string) return std::ranges::equal(elements<std::string>(), other.elements<std::string>());
  return std::memcmp(body_->data, other.body_->data, body_->size) == 0;
}

void Tensor::release_pages() const {
  if (!body_->owns) MappedFile::release_pages(bytes());
}

std::int64_t saturate_to_integer(double value) {
  if (std::isnan(value)) return 0;
  if (value >= 0x1p63) return std::numeric_limits<std::int64_t>::max();
  return static_cast<std::int64_t>(std::max(value, -0x1p63));
}

std::string describe(DType dtype, const Extents& shape) {
  return fmt::format("{}[{}]", name_of(dtype), comma_list(shape, [](auto extent) { return std::to_string(extent); }));
}

}  // namespace isomorph
