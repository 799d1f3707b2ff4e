#include "runtime/corner.h"

#include <algorithm>
#include <cstring>

#include "support/error.h"

namespace isomorph {
namespace {

/// All extents start at one axis, and `from` and `to` are what the tensors hold from that axis on.
void copy_rows(std::span<const std::int64_t> extents, std::span<const std::byte> from, const std::int64_t* from_extents,
               std::span<std::byte> to, const std::int64_t* to_extents) {
  const std::size_t from_row = from.size() / *from_extents;
  const std::size_t to_row = to.size() / *to_extents;
  const auto inner = extents.subspan(1);
  if (std::equal(inner.begin(), inner.end(), from_extents + 1) && from_row == to_row) {
    std::memcpy(to.data(), from.data(), extents[0] * from_row);
    return;
  }
  for (std::int64_t row = 0; row < extents[0]; ++row) {
    copy_rows(inner, from.subspan(row * from_row, from_row), from_extents + 1, to.subspan(row * to_row, to_row),
              to_extents + 1);
  }
}

}  // namespace

Tensor Corner::gather() const {
  Tensor dense = Tensor::allocate(whole.dtype(), shape);
  copy_to(dense);
  return dense;
}

void Corner::copy_to(Tensor& to) const {
  const auto fits_in = [&](const Tensor& tensor) {
    return std::ranges::equal(shape, tensor.shape(), std::less_equal());
  };
  if (std::ranges::count(shape, 0) > 0) return;
  ensure(fits_in(whole) && fits_in(to), "a corner is larger than its tensor");
  if (shape.empty()) return static_cast<void>(std::ranges::copy(whole.bytes(), to.mutable_data()));
  copy_rows(shape, whole.bytes(), whole.shape().data(), {to.mutable_data(), to.bytes().size()}, to.shape().data());
}

Object Corner::to_object() const {
  return {Object::Kind::tensor, {whole, Tensor::of(DType::i64, {std::ssize(shape)}, shape)}};
}

bool is_corner(const Object& value) { return value.kind() == Object::Kind::tensor && !value.fields().empty(); }

Corner corner_of(const Object& value) {
  if (!is_corner(value)) return {value.tensor(), value.tensor().shape()};
  const auto shape = value.fields()[1].tensor().elements<std::int64_t>();
  return {value.fields()[0].tensor(), {shape.begin(), shape.end()}};
}

}  // namespace isomorph
