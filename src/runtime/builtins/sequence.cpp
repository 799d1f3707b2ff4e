// The routines of ops/primitives/sequence.cpp and ops/outcomes.cpp.

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <string>

#include "runtime/builtins/arguments.h"
#include "support/error.h"

namespace isomorph {
namespace {

using Kind = Object::Kind;

[[noreturn]] void bad_value(std::string cause) {
  fail({.code = ErrorCode::bad_value, .cause = std::move(cause), .remedy = "check the values given to the model"});
}

std::int64_t integer(const Object& attribute) { return attribute.tensor().integer_at(0); }

std::span<const Object> elements_of(const Object& sequence) {
  if (sequence.kind() != Kind::sequence) bad_value("a sequence was expected, but the value is of another kind");
  return sequence.fields();
}

/// Counted from the start. It may lie `beyond` places past the last element.
std::int64_t position_in(std::span<const Object> elements, const Object& attribute, std::int64_t beyond = 0) {
  const std::int64_t position = integer(attribute);
  const std::int64_t count = std::ssize(elements);
  if (position < -count || position >= count + beyond) {
    bad_value(fmt::format("position {} is outside a sequence of {}", position, count));
  }
  return position < 0 ? position + count : position;
}

/// (elements..., dtype)
Object make_sequence(Arguments arguments) { return {Kind::sequence, {arguments.begin(), arguments.end() - 1}}; }

Object sequence_length(Arguments arguments) {
  return Tensor::of<std::int64_t>(DType::i64, {}, {std::ssize(elements_of(arguments[0]))});
}

Object read_rank(Arguments arguments) {
  const auto tensors = arguments[0].kind() == Kind::sequence ? arguments[0].fields() : arguments.first(1);
  return Tensor::of<std::int64_t>(DType::i64, {}, {tensors.empty() ? -1 : std::ssize(tensors[0].tensor().shape())});
}

/// (sequence, position)
Object sequence_at(Arguments arguments) {
  const auto elements = elements_of(arguments[0]);
  return elements[position_in(elements, arguments[1])];
}

/// (sequence, element, position)
Object sequence_insert(Arguments arguments) {
  const auto elements = elements_of(arguments[0]);
  const std::int64_t position = position_in(elements, arguments[2], 1);
  if (position == std::ssize(elements)) return arguments[0].appended(arguments[1]);
  std::vector<Object> result;
  result.reserve(elements.size() + 1);
  result.assign(elements.begin(), elements.end());
  result.insert(result.begin() + position, arguments[1]);
  return {Kind::sequence, std::move(result)};
}

/// (sequence, position)
Object sequence_erase(Arguments arguments) {
  const auto elements = elements_of(arguments[0]);
  std::vector<Object> result(elements.begin(), elements.end());
  result.erase(result.begin() + position_in(elements, arguments[1]));
  return {Kind::sequence, std::move(result)};
}

/// The shape of the joined tensor. `axis` is made positive.
Extents joined_shape(std::span<const Object> pieces, std::int64_t& axis, bool stack) {
  const Tensor& first = pieces.front().tensor();
  const std::int64_t rank = std::ssize(first.shape()) + (stack ? 1 : 0);
  if (axis < -rank || axis >= rank) bad_value(fmt::format("axis {} is outside a rank of {}", axis, rank));
  if (axis < 0) axis += rank;
  // A piece that adds nothing to a concatenation may have any other sizes.
  const auto counts = [&](const Object& piece) {
    const Extents& sizes = piece.tensor().shape();
    return stack || std::ssize(sizes) != rank || sizes[axis] != 0;
  };
  const auto deciding = std::ranges::find_if(pieces, counts);
  if (deciding == pieces.end()) return first.shape();
  Extents shape = deciding->tensor().shape();
  if (shape.size() != first.shape().size()) shape = first.shape();
  std::int64_t total = 0;
  for (const Object& object : pieces) {
    const Tensor& piece = object.tensor();
    if (!counts(object)) continue;
    if (!stack && piece.shape().size() == shape.size()) shape[axis] = piece.shape()[axis];
    if (piece.dtype() != first.dtype() || piece.shape() != shape) {
      bad_value(fmt::format("{} and {} cannot be joined along axis {}", describe(first.dtype(), first.shape()),
                            describe(piece.dtype(), piece.shape()), axis));
    }
    total += stack ? 1 : shape[axis];
  }
  if (stack) shape.emplace(shape.begin() + axis);
  shape[axis] = total;
  return shape;
}

/// Takes a row from each piece in turn.
template <class Unit>
void interleave(std::span<const Object> pieces, std::int64_t rows, Tensor& result) {
  auto* target = reinterpret_cast<Unit*>(result.mutable_data());
  for (std::int64_t row = 0; row < rows; ++row) {
    for (const Object& piece : pieces) {
      const std::span<const std::byte> bytes = piece.tensor().bytes();
      const std::size_t length = bytes.size() / sizeof(Unit) / rows;
      target = std::copy_n(reinterpret_cast<const Unit*>(bytes.data()) + row * length, length, target);
    }
  }
}

/// (sequence, axis, stack, dtype, empty shape)
Object join_sequence(Arguments arguments) {
  const auto pieces = elements_of(arguments[0]);
  if (pieces.empty()) return Tensor::zeros(static_cast<DType>(integer(arguments[3])), extents_in(arguments[4]));
  std::int64_t axis = integer(arguments[1]);
  const Extents shape = joined_shape(pieces, axis, integer(arguments[2]) != 0);
  Tensor result = Tensor::allocate(pieces.front().tensor().dtype(), shape);
  if (result.count() == 0) return result;
  const std::int64_t rows = std::reduce(shape.begin(), shape.begin() + axis, std::int64_t{1}, std::multiplies{});
  (result.dtype() == DType::string ? interleave<std::string> : interleave<std::byte>)(pieces, rows, result);
  return result;
}

/// (links, element)
Object chain(Arguments arguments) { return {Kind::tuple, {arguments.begin(), arguments.end()}}; }

Object unchain(Arguments arguments) {
  std::vector<Object> elements;
  for (auto link = arguments[0].fields(); link.size() == 2; link = link[0].fields()) elements.push_back(link[1]);
  std::ranges::reverse(elements);
  return {Kind::sequence, std::move(elements)};
}

Object nothing(Arguments /*arguments*/) { return {}; }

Object has_content(Arguments arguments) {
  return Tensor::of<std::uint8_t>(DType::boolean, {}, {arguments[0].kind() != Kind::none});
}

Object content_of(Arguments arguments) {
  if (arguments[0].kind() == Kind::none) bad_value("an optional value is used, but it is empty");
  return arguments[0];
}

const bool registered =
    register_builtin("make_sequence", make_sequence) && register_builtin("sequence_length", sequence_length) &&
    register_builtin("sequence_at", sequence_at) && register_builtin("sequence_insert", sequence_insert) &&
    register_builtin("sequence_erase", sequence_erase) && register_builtin("join_sequence", join_sequence) &&
    register_builtin("chain", chain) && register_builtin("unchain", unchain) && register_builtin("nothing", nothing) &&
    register_builtin("has_content", has_content) && register_builtin("content_of", content_of) &&
    register_builtin("read_rank", read_rank);

}  // namespace
}  // namespace isomorph
