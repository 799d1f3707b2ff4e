#include "ops/primitives/dims.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "ops/define.h"
#include "ops/positions.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/movement.h"

namespace isomorph {

namespace {

const bool registered = define_ops<Dims>();

bool holds_integers(DType dtype) { return is_integer(dtype) || dtype == DType::boolean; }

Expr read_into_symbol(const Value& element) {
  Expr value = symbol("value", {});
  Builder::current().bind(reshape(cast(DType::i64, element), {}).term(), IndexType{value}, {value}, true);
  return value;
}

/// Looks through the steps that assemble a shape, so that one unknown size does not hide the known ones beside it.
void append_integers(const Value& x, int depth, std::vector<Expr>& values) {
  if (const auto known = known_integers(x)) {
    values.insert(values.end(), known->begin(), known->end());
    return;
  }
  const Call* call = depth > 0 ? Builder::current().producer(x) : nullptr;
  const auto concatenation = match<Concat>(call);
  const auto is_fixed = [](const Term& piece) { return constant_extents(Value(piece).shape()).has_value(); };
  if ((match<Reshape>(call) || (concatenation && concatenation->axis == 0)) &&
      std::ranges::all_of(call->args, is_fixed)) {
    for (const Term& piece : std::vector(call->args)) append_integers(Value(piece), depth - 1, values);
    return;
  }
  const Expr count = product(x.shape());
  const Value flat = x.rank() == 0 ? x : reshape(x, {count});
  for (std::int64_t i = 0; i < *count.as_integer(); ++i) {
    values.push_back(read_into_symbol(count.is(1) ? x : slice(flat, 0, i, 1)));
  }
}

}  // namespace

TensorType Dims::infer() const {
  if (!holds_integers(dtype)) bad_type("dims makes integers or bools");
  if (!product(shape_of(shape)).is(std::ssize(values))) bad_shape("dims needs one value for each element");
  return {dtype, shape_of(shape)};
}

Expr Dims::element(const Index& at) const {
  const Expr position = dense_offset(shape_of(shape), at);
  Expr value = values.empty() ? Expr(0) : values.back();
  for (std::int64_t i = std::ssize(values) - 2; i >= 0; --i) value = select(position == i, values[i], value);
  return cast(dtype, value);
}

Tensor integer_tensor(DType dtype, Extents shape, const std::vector<std::int64_t>& values) {
  Tensor tensor = Tensor::allocate(dtype, std::move(shape));
  const int size = size_of(dtype);
  for (std::int64_t i = 0; i < tensor.count(); ++i) {
    std::int64_t bits = values.at(i);
    if (dtype == DType::boolean) bits = bits != 0 ? 1 : 0;
    if (bits_of(dtype) < 8) bits &= (1 << bits_of(dtype)) - 1;
    std::memcpy(tensor.mutable_data() + i * size, &bits, size);
  }
  return tensor;
}

Value dims(DType dtype, Extents shape, std::vector<Expr> values) {
  if (const auto numbers = constant_extents(values)) return Value(integer_tensor(dtype, std::move(shape), *numbers));
  return emit(Dims{dtype, std::move(shape), std::move(values)}, {});
}

Value dims(std::vector<Expr> values) {
  const std::int64_t count = std::ssize(values);
  return dims(DType::i64, {count}, std::move(values));
}

Value dimension(DType dtype, const Expr& value) {
  if (holds_integers(dtype)) return dims(dtype, {}, {value});
  if (const auto number = value.as_integer()) return scalar(dtype, static_cast<double>(*number));
  return cast(dtype, dims(DType::i64, {}, {value}));
}

std::optional<std::vector<Expr>> known_integers(const Value& x) {
  if (const Tensor* tensor = x.constant()) {
    if (!holds_integers(tensor->dtype())) return std::nullopt;
    std::vector<Expr> values;
    for (std::int64_t i = 0; i < tensor->count(); ++i) values.emplace_back(tensor->integer_at(i));
    return values;
  }
  if (const auto* index = x.type().as<IndexType>()) return std::vector{index->value};
  if (auto call = match<Dims>(Builder::current().producer(x))) return std::move(call->values);
  return std::nullopt;
}

std::vector<Expr> read_integers(const Value& x) {
  if (!holds_integers(x.dtype())) bad_type(fmt::format("{} should hold integers", to_string(x.tensor_type())));
  if (x.constant() == nullptr &&
      !provably(product(x.shape()) <= Dims::limit && boolean(constant_extents(x.shape()).has_value()))) {
    bad_shape(fmt::format("{} should be a short list of fixed length", to_string(x.tensor_type())));
  }
  constexpr int deepest_assembly = 4;
  std::vector<Expr> values;
  append_integers(x, deepest_assembly, values);
  return values;
}

Expr read_integer(const Value& x) { return read_integers(reshape(x, {})).front(); }

std::optional<Extents> constant_extents(std::span<const Expr> shape) {
  Extents extents;
  for (const Expr& dimension : shape) {
    const auto extent = dimension.defined() ? dimension.as_integer() : std::nullopt;
    if (!extent) return std::nullopt;
    extents.push_back(*extent);
  }
  return extents;
}

Shape shape_of(const Extents& extents) { return {extents.begin(), extents.end()}; }

}  // namespace isomorph
