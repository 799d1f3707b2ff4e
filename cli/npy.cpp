#include "npy.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>
#include <tuple>

#include "os/mapped_file.h"
#include "os/pages.h"
#include "support/error.h"
#include "support/file_formats.h"

namespace isomorph::cli {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr char32_t last_code_point = 0x10ffff;
constexpr auto codes = std::to_array<std::pair<std::string_view, DType>>({
    {"b1", DType::boolean},
    {"i1", DType::i8},
    {"i2", DType::i16},
    {"i4", DType::i32},
    {"i8", DType::i64},
    {"u1", DType::u8},
    {"u2", DType::u16},
    {"u4", DType::u32},
    {"u8", DType::u64},
    {"f2", DType::f16},
    {"f4", DType::f32},
    {"f8", DType::f64},
    {"V1", DType::u8},
    {"V2", DType::u16},
});
using Code = decltype(codes)::value_type;

[[noreturn]] void malformed(const std::string& cause) {
  fail({.code = ErrorCode::bad_file, .cause = cause, .remedy = "save an array of numbers or of str with numpy.save"});
}

struct Layout {
  DType dtype = DType::string;
  std::int64_t item_bytes = 0;
  std::int64_t swap_bytes = 1;  ///< The length of the runs that are in reverse.
  bool is_utf32 = false;
  bool column_major = false;
  Extents shape;
};

/// What follows `key` in the header's dictionary, between the next `open` and `close`.
std::string_view entry(std::string_view header, std::string_view key, char open, char close) {
  const std::size_t found = header.find(key);
  const std::size_t start = found == std::string_view::npos ? found : header.find(open, found + key.size());
  const std::size_t end = start == std::string_view::npos ? start : header.find(close, start + 1);
  if (end == std::string_view::npos) malformed(fmt::format("the array's header lacks {}", key));
  return header.substr(start + 1, end - start - 1);
}

std::int64_t take_number(std::string_view& text) {
  std::int64_t number = 0;
  const auto [end, problem] = std::from_chars(text.begin(), text.end(), number);
  if (problem != std::errc() || number < 0) malformed("the array's header is damaged");
  // Python 2 wrote an L after a long integer.
  text.remove_prefix(std::min(text.size(), text.find_first_not_of("L, ", end - text.begin())));
  return number;
}

Layout read_header(std::string_view header) {
  Layout layout{.column_major = entry(header, "'fortran_order'", ':', ',').find("True") != std::string_view::npos};
  for (auto sizes = entry(header, "'shape'", '(', ')'); !sizes.empty();) layout.shape.push_back(take_number(sizes));
  const std::string_view type = entry(header, "'descr'", '\'', '\'');
  const std::string_view code = type.find_first_of("<>|=") == 0 ? type.substr(1) : "";
  if (const auto* known = std::ranges::find(codes, code, &Code::first); known != codes.end()) {
    layout.dtype = known->second;
    layout.item_bytes = size_of(layout.dtype);
  } else if ((code.starts_with('U') || code.starts_with('S')) && code.size() < 10) {
    std::string_view width = code.substr(1);
    layout.is_utf32 = code.starts_with('U');
    layout.item_bytes = take_number(width) * (layout.is_utf32 ? 4 : 1);
  } else {
    malformed(code == "O" ? "the array holds pickled objects" : fmt::format("the array has the type \"{}\"", type));
  }
  if (type.starts_with('>') && !code.starts_with('S')) layout.swap_bytes = layout.is_utf32 ? 4 : layout.item_bytes;
  return layout;
}

std::string utf8_of(std::string_view utf32) {
  std::string text;
  for (std::size_t start = 0; start < utf32.size(); start += 4) {
    std::uint32_t point = 0;
    std::memcpy(&point, &utf32[start], 4);
    if (point > last_code_point) malformed("the array's text is damaged: it holds a character that Unicode lacks");
    const int tail = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    text += static_cast<char>(tail == 0 ? point : (0xff80U >> tail) | (point >> (6 * tail)));
    for (int left = tail - 1; left >= 0; --left) text += static_cast<char>(0x80U | ((point >> (6 * left)) & 0x3fU));
  }
  return text;
}

std::u32string utf32_of(std::string_view utf8) {
  std::u32string text;
  for (const unsigned char byte : utf8) {
    if ((byte & 0xc0U) == 0x80 && !text.empty()) {
      text.back() = (text.back() << 6) | (byte & 0x3fU);
    } else {
      text += static_cast<char32_t>(byte & (0x7fU >> std::countl_one(byte)));
    }
  }
  return text;
}

std::string_view bytes_of(const std::u32string& text) {
  return {reinterpret_cast<const char*>(text.data()), text.size() * sizeof(char32_t)};
}

bool is_utf8(const std::string& text) {
  const std::u32string points = utf32_of(text);
  return std::ranges::all_of(points, [](char32_t point) { return point <= last_code_point; }) &&
         utf8_of(bytes_of(points)) == text;
}

/// The code of the type, and the items padded to one width. They are NumPy's bytes if any is not text.
std::pair<std::string, std::string> fixed_width(std::span<const std::string> strings) {
  const bool is_text = std::ranges::all_of(strings, is_utf8);
  const std::size_t unit = is_text ? sizeof(char32_t) : 1;
  const auto stored = [&](const std::string& text) { return is_text ? std::string(bytes_of(utf32_of(text))) : text; };
  std::size_t width = unit;
  for (const std::string& text : strings) width = std::max(width, stored(text).size());
  std::string items;
  for (const std::string& text : strings) {
    const std::size_t end = items.size() + width;
    items.append(stored(text)).resize(end);
  }
  return {fmt::format("{}{}", is_text ? 'U' : 'S', width / unit), items};
}

/// Where the file keeps the element at a row-major position.
std::int64_t stored_position(const Layout& layout, std::int64_t position) {
  if (!layout.column_major) return position;
  std::int64_t stored = 0;
  for (auto extent = layout.shape.rbegin(); extent != layout.shape.rend(); position /= *extent++) {
    stored = stored * *extent + position % *extent;
  }
  return stored;
}

}  // namespace

bool numpy_has(DType dtype) { return std::ranges::find(codes, dtype, &Code::second) != codes.end(); }

Tensor decode_npy(std::string_view bytes) {
  if (!bytes.starts_with(magic)) {
    const auto format = guess_format(std::as_bytes(std::span(bytes)));
    malformed(format ? fmt::format("this is no .npy file, but {}", format->what) : "this is no .npy file");
  }
  if (bytes.size() < 12) malformed("the file is cut short");
  const std::size_t length_bytes = bytes[6] == 1 ? 2 : 4;
  std::size_t length = 0;
  std::memcpy(&length, &bytes[8], length_bytes);
  bytes.remove_prefix(8 + length_bytes);
  if (length > bytes.size()) malformed("the file is cut short");
  const Layout layout = read_header(bytes.substr(0, length));
  bytes.remove_prefix(length);

  auto needed = static_cast<double>(std::max<std::int64_t>(layout.item_bytes, 1));
  for (const std::int64_t extent : layout.shape) needed *= static_cast<double>(extent);
  if (needed > static_cast<double>(bytes.size())) malformed("the file is cut short");
  Tensor tensor = Tensor::allocate(layout.dtype, layout.shape);
  if (layout.dtype != DType::string && layout.swap_bytes == 1 && !layout.column_major) {
    std::copy_n(bytes.begin(), tensor.bytes().size(), reinterpret_cast<char*>(tensor.mutable_data()));
    return tensor;
  }
  for (std::int64_t position = 0; position < tensor.count(); ++position) {
    std::string item(bytes.substr(stored_position(layout, position) * layout.item_bytes, layout.item_bytes));
    for (auto run = item.begin(); run != item.end(); run += layout.swap_bytes)
      std::reverse(run, run + layout.swap_bytes);
    if (layout.dtype == DType::string) {
      if (layout.is_utf32) item = utf8_of(item);
      tensor.mutable_elements<std::string>()[position] = item.substr(0, item.find_last_not_of('\0') + 1);
    } else {
      std::memcpy(tensor.mutable_data() + position * layout.item_bytes, item.data(), item.size());
    }
  }
  return tensor;
}

std::string encode_npy(const Tensor& tensor) {
  std::string code = fmt::format("V{}", size_of(tensor.dtype()));
  if (numpy_has(tensor.dtype())) code = std::ranges::find(codes, tensor.dtype(), &Code::second)->first;
  std::span<const std::byte> data = tensor.bytes();
  std::string texts;
  if (tensor.dtype() == DType::string) {
    std::tie(code, texts) = fixed_width(tensor.elements<std::string>());
    data = std::as_bytes(std::span(texts));
  }

  std::string sizes;
  for (const std::int64_t extent : tensor.shape()) sizes += fmt::format("{},", extent);
  std::string header = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}), }}", code, sizes);
  header.resize(round_up(std::ssize(header) + 11, 64) - 11, ' ');
  header += '\n';
  const std::array<char, 4> lead{1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  return std::string(magic)
      .append(lead.data(), lead.size())
      .append(header)
      .append(reinterpret_cast<const char*>(data.data()), data.size());
}

Tensor read_npy(const std::string& path) {
  const auto file = MappedFile::open(path);
  try {
    return decode_npy({reinterpret_cast<const char*>(file->bytes().data()), file->bytes().size()});
  } catch (const Error& error) {
    throw error.at(path);
  }
}

}  // namespace isomorph::cli
