#include "frontends/onnx/tensors.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "frontends/onnx/node.h"
#include "frontends/onnx/wire.h"
#include "import/decoded_weights.h"
#include "ops/primitives/dims.h"
#include "os/mapped_file.h"
#include "support/file_formats.h"
#include "support/limits.h"

namespace isomorph {

namespace {

using Bytes = std::span<const std::byte>;

/// Bits that an element takes in a file.
std::int64_t stored_bits(DType dtype) {
  return dtype != DType::boolean && bits_of(dtype) < 8 ? bits_of(dtype) : 8 * size_of(dtype);
}

void expect_amount(const TensorProto& proto, std::size_t given, std::size_t needed, std::string_view unit) {
  if (given == needed) return;
  invalid(fmt::format("the tensor \"{}\" has {} {} of data, but its shape needs {}", proto.name, given, unit, needed));
}

/// Gives each element of a stream of bits, lowest first, a byte of its own.
Tensor unpack(const TensorProto& proto, DType dtype, Bytes bytes) {
  Tensor tensor = Tensor::allocate(dtype, proto.dims);
  const int bits = bits_of(dtype);
  for (std::size_t bit = 0; std::uint8_t& element : tensor.mutable_elements<std::uint8_t>()) {
    auto window = std::to_integer<unsigned>(bytes[bit / 8]);
    if (bit % 8 + bits > 8) window |= std::to_integer<unsigned>(bytes[bit / 8 + 1]) << 8;
    element = (window >> (bit % 8)) & ((1U << bits) - 1);
    bit += bits;
  }
  return tensor;
}

/// Borrows the bytes if there is an `owner` and they can be used as they are.
Tensor from_bytes(const TensorProto& proto, Bytes bytes, const std::shared_ptr<const void>& owner) {
  const DType dtype = dtype_from_onnx(proto.data_type);
  if (dtype == DType::string)
    invalid(fmt::format("the strings of the tensor \"{}\" are stored as raw bytes", proto.name));
  expect_amount(proto, bytes.size(), stored_bytes(proto), "bytes");
  if (bytes.empty()) return Tensor::allocate(dtype, proto.dims);
  const bool is_aligned = reinterpret_cast<std::uintptr_t>(bytes.data()) % size_of(dtype) == 0;
  if (owner && is_aligned && bits_of(dtype) >= 8 && dtype != DType::boolean) {
    return Tensor::borrow(dtype, proto.dims, bytes.data(), owner);
  }

  Tensor tensor;
  if (stored_bits(dtype) < 8) {
    tensor = unpack(proto, dtype, bytes);
  } else {
    tensor = Tensor::allocate(dtype, proto.dims);
    std::memcpy(tensor.mutable_data(), bytes.data(), bytes.size());
  }
  if (dtype == DType::boolean) {
    for (std::uint8_t& element : tensor.mutable_elements<std::uint8_t>()) element = element != 0 ? 1 : 0;
  }
  MappedFile::release_pages(bytes);
  return tensor;
}

/// From float_data, int32_data and their like.
Tensor from_typed_fields(const TensorProto& proto) {
  std::vector<float> floats;
  std::vector<double> doubles;
  std::vector<std::int64_t> integers;
  std::vector<std::string_view> texts;
  try {
    for (Message message(proto.pieces); message.next();) {
      message.reals(4, floats) || message.integers(5, integers) || message.texts(6, texts) ||
          message.integers(7, integers) || message.reals(10, doubles) || message.integers(11, integers) ||
          message.skip();
    }
  } catch (const protozero::exception&) {
    invalid(fmt::format("the data of the tensor \"{}\" is damaged", proto.name));
  }

  const DType dtype = dtype_from_onnx(proto.data_type);
  if (dtype == DType::f32) return from_bytes(proto, std::as_bytes(std::span(floats)), nullptr);
  if (dtype == DType::f64) return from_bytes(proto, std::as_bytes(std::span(doubles)), nullptr);
  if (dtype == DType::string) {
    expect_amount(proto, texts.size(), count_elements(proto), "strings");
    return Tensor::of(dtype, proto.dims, std::vector<std::string>(texts.begin(), texts.end()));
  }
  if (stored_bits(dtype) <= 4) {
    const Tensor packed = integer_tensor(DType::u8, {std::ssize(integers)}, integers);
    return from_bytes(proto, packed.bytes(), nullptr);
  }
  // Narrow floats are given by their bits.
  expect_amount(proto, integers.size(), count_elements(proto), "elements");
  return integer_tensor(dtype, proto.dims, integers);
}

/// An index is a position among all the elements, or one coordinate for each axis.
Tensor densify(const TensorProto& proto, const Tensor& values, const Tensor& indices) {
  const bool by_axis = indices.shape().size() == 2;
  const Extents extents = by_axis ? proto.dims : Extents{count_elements(proto)};
  if (!is_integer(indices.dtype()) || indices.count() != values.count() * std::ssize(extents)) {
    invalid(fmt::format("the indices of the sparse tensor \"{}\" do not match its values", proto.name));
  }
  const int size = size_of(values.dtype());
  const std::int64_t explained =
      limits::folded_bytes_per_byte * (std::ssize(values.bytes()) + std::ssize(indices.bytes()));
  limits::folded_tensor_bytes.check(count_elements(proto) * size - explained);
  Tensor dense = Tensor::zeros(values.dtype(), proto.dims);
  for (std::int64_t i = 0, next = 0; i < values.count(); ++i) {
    std::int64_t position = 0;
    for (const std::int64_t extent : extents) {
      const std::int64_t index = indices.integer_at(next++);
      if (index < 0 || index >= extent)
        invalid(fmt::format("the sparse tensor \"{}\" has an index out of range", proto.name));
      position = position * extent + index;
    }
    if (values.dtype() == DType::string) {
      dense.mutable_elements<std::string>()[position] = values.elements<std::string>()[i];
    } else {
      std::memcpy(dense.mutable_data() + position * size, &values.bytes()[i * size], size);
    }
  }
  return dense;
}

std::optional<std::string_view> external_entry(const TensorProto& proto, std::string_view key) {
  const auto entry =
      std::ranges::find(proto.external_data.rbegin(), proto.external_data.rend(), key, &TextPairs::value_type::first);
  return entry == proto.external_data.rend() ? std::nullopt : std::optional(entry->second);
}

std::size_t external_number(const TensorProto& proto, std::string_view key, std::size_t fallback) {
  const auto text = external_entry(proto, key);
  if (!text) return fallback;
  std::size_t number = 0;
  const char* limit = std::to_address(text->end());
  const auto [end, error] = std::from_chars(std::to_address(text->begin()), limit, number);
  if (error != std::errc() || end != limit) {
    invalid(fmt::format("the {} of the external tensor \"{}\" is \"{}\", which is no size", key, proto.name, *text));
  }
  return number;
}

}  // namespace

std::int64_t count_elements(const TensorProto& proto) {
  constexpr std::int64_t most = std::int64_t{1} << 48;
  std::int64_t count = 1;
  for (const std::int64_t extent : proto.dims) {
    if (extent < 0 || __builtin_mul_overflow(count, extent, &count) || count > most) {
      invalid(fmt::format("the tensor \"{}\" has a negative or absurdly large size", proto.name));
    }
  }
  return count;
}

std::size_t stored_bytes(const TensorProto& proto) {
  return (count_elements(proto) * stored_bits(dtype_from_onnx(proto.data_type)) + 7) / 8;
}

std::string external_location(const TensorProto& proto) {
  return std::string(external_entry(proto, "location").value_or(""));
}

const ExternalFile& external_file(const SourceContent& source, const std::string& location) {
  const auto found = source.external.find(location);
  if (found == source.external.end()) {
    fail({.code = ErrorCode::bad_file,
          .cause = fmt::format("the external data \"{}\" was not given with the model, which is in memory", location),
          .remedy = "give the model's path instead"});
  }
  if (found->second.problem) fail(*found->second.problem);
  return found->second;
}

Tensor TensorReader::read(const TensorProto& proto) {
  if (const auto found = decoded_.find(&proto); found != decoded_.end()) return found->second;
  const void* place = proto.pieces.empty() ? nullptr : proto.pieces.front().data();
  return decoded_[&proto] = DecodedWeights::find(place, [&] { return decode(proto); });
}

Tensor TensorReader::decode(const TensorProto& proto) {
  if (proto.is_sparse) return densify(proto, decode(proto.sparse_parts[0]), decode(proto.sparse_parts[1]));
  if (proto.is_external) return decode_external(proto);
  if (proto.raw_data && !proto.raw_data->empty()) {
    return from_bytes(proto, std::as_bytes(std::span(*proto.raw_data)), source_.owner);
  }
  Tensor tensor = from_typed_fields(proto);
  for (const std::string_view piece : proto.pieces) MappedFile::release_pages(std::as_bytes(std::span(piece)));
  return tensor;
}

Tensor TensorReader::decode_external(const TensorProto& proto) {
  const ExternalFile& file = external_file(source_, external_location(proto));
  const Bytes all = file.bytes;
  const std::size_t offset = external_number(proto, "offset", 0);
  const std::size_t length = external_number(proto, "length", stored_bytes(proto));
  const bool is_pointer =
      std::string_view(reinterpret_cast<const char*>(all.data()), all.size()).starts_with(git_lfs_start);
  if (is_pointer || offset > all.size() || length > all.size() - offset) {
    fail({.code = ErrorCode::bad_file,
          .cause = is_pointer ? "this external data is only a Git LFS pointer"
                              : "this external data is shorter than the model says, as a truncated file is",
          .remedy = is_pointer ? "run `git lfs pull` in its repository" : "download the file again",
          .where = file.path});
  }
  return from_bytes(proto, all.subspan(offset, length), file.owner);
}

}  // namespace isomorph
