#include <fmt/core.h>

#include <protozero/pbf_writer.hpp>

#include "frontends/onnx/front_end.h"
#include "frontends/onnx/tensors.h"
#include "support/file_formats.h"

namespace isomorph {
namespace {

/// Elements under 8 bits become a stream of bits, lowest first.
std::string raw_data_of(const Tensor& tensor) {
  const int bits = bits_of(tensor.dtype());
  const auto bytes = tensor.bytes();
  if (bits >= 8 || tensor.dtype() == DType::boolean) return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  std::vector<std::uint8_t> packed(((bytes.size() * bits) + 7) / 8);
  for (std::size_t bit = 0; bit < bytes.size() * bits; ++bit) {
    packed[bit / 8] |= ((std::to_integer<unsigned>(bytes[bit / bits]) >> (bit % bits)) & 1U) << (bit % 8);
  }
  return {packed.begin(), packed.end()};
}

}  // namespace

std::pair<std::string, Tensor> decode_onnx_tensor(const SourceContent& file) {
  const auto proto = read_lone_tensor(file);
  if (!proto) {
    const auto format = guess_format(file.bytes);
    const bool is_other = format && format->what != onnx_tensor_format;
    fail({.code = ErrorCode::bad_file,
          .cause = is_other ? fmt::format("this is {}, not an ONNX tensor", format->what)
                            : "this is no ONNX tensor, or a damaged one",
          .remedy = "save one with onnx.save_tensor, or give a .npy file"});
  }
  return {std::string(proto->name), TensorReader(file).read(*proto)};
}

std::string encode_onnx_tensor(std::string_view name, const Tensor& tensor) {
  std::string bytes;
  protozero::pbf_writer message(bytes);
  for (const std::int64_t extent : tensor.shape()) message.add_int64(1, extent);
  message.add_int64(2, onnx_number_of(tensor.dtype()));
  message.add_bytes(8, name.data(), name.size());
  if (tensor.dtype() == DType::string) {
    for (const std::string& text : tensor.elements<std::string>()) message.add_bytes(6, text);
  } else {
    message.add_bytes(9, raw_data_of(tensor));
  }
  return bytes;
}

}  // namespace isomorph
