#include "runtime/executable.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "runtime/pages.h"
#include "support/error.h"
#include "support/fields.h"

// The file is a Header, the description (the Executable, field by field) and then, from the next multiple of 64 bytes,
// the elements of each numeric constant, padded likewise. The description holds each constant's digest.

namespace isomorph {
namespace {

constexpr std::int64_t alignment = 64;

struct Header {
  std::array<char, 8> magic{'i', 's', 'o', 'm', 'o', 'r', 'p', 'h'};
  std::uint64_t version = 1;
  std::uint64_t description_bytes = 0;
  Digest description_digest;
};

template <class T>
concept Plain = std::is_arithmetic_v<T> || std::is_enum_v<T>;

std::span<const std::byte> stored_bytes(const Tensor& tensor) {
  return tensor.dtype() == DType::string ? std::span<const std::byte>() : tensor.bytes();
}

[[noreturn]] void damaged(const std::string& cause) {
  fail({.code = ErrorCode::bad_file, .cause = cause, .remedy = "compile the model again"});
}

class Writer {
 public:
  template <class T>
  void operator()(const T& value) {
    if constexpr (Plain<T>) {
      bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else if constexpr (std::ranges::range<T>) {
      (*this)(static_cast<std::uint64_t>(value.size()));
      if constexpr (std::is_same_v<T, std::string>) {
        bytes += value;
      } else {
        for (const auto& item : value) (*this)(item);
      }
    } else {
      for_each_field(value, *this);
    }
  }
  void operator()(const std::pair<const std::string, std::string>& entry) {
    (*this)(entry.first);
    (*this)(entry.second);
  }
  void operator()(const Dimension& dimension) {
    (*this)(dimension.index() == 0);
    std::visit(*this, dimension);
  }
  template <class T>
  void operator()(const std::optional<T>& value) {
    (*this)(value.has_value());
    if (value) (*this)(*value);
  }
  void operator()(const Tensor& tensor) {
    (*this)(tensor.dtype());
    (*this)(tensor.shape());
    if (tensor.dtype() == DType::string) {
      for (const std::string& text : tensor.elements<std::string>()) (*this)(text);
    } else {
      (*this)(digest_of(tensor.bytes()));
    }
  }

  std::string bytes;
};

class Reader {
 public:
  Reader(std::shared_ptr<const MappedFile> file, std::span<const std::byte> description,
         std::span<const std::byte> elements)
      : file_(std::move(file)), description_(description), elements_(elements) {}

  template <class T>
  void operator()(T& value) {
    if constexpr (Plain<T>) {
      std::memcpy(&value, take(description_, sizeof value).data(), sizeof value);
    } else {
      for_each_field(value, *this);
    }
  }
  void operator()(std::string& text) {
    const auto characters = take(description_, read_count());
    text.assign(reinterpret_cast<const char*>(characters.data()), characters.size());
  }
  template <class T>
  void operator()(std::vector<T>& items) {
    items.resize(read_count());
    for (T& item : items) (*this)(item);
  }
  void operator()(std::map<std::string, std::string>& entries) {
    for (std::size_t left = read_count(); left > 0; --left) (*this)(entries[read<std::string>()]);
  }
  void operator()(Dimension& dimension) {
    dimension = read<bool>() ? Dimension(read<std::int64_t>()) : Dimension(read<std::string>());
  }
  template <class T>
  void operator()(std::optional<T>& value) {
    if (read<bool>()) value = read<T>();
  }
  void operator()(Tensor& tensor) {
    const auto dtype = read<DType>();
    if (dtype == DType::string) {
      tensor = Tensor::allocate(dtype, read<Extents>());
      for (std::string& text : tensor.mutable_elements<std::string>()) (*this)(text);
      return;
    }
    tensor = Tensor::borrow(dtype, read<Extents>(), elements_.data(), file_);
    take(elements_, round_up(std::ssize(tensor.bytes()), alignment));
    if (digest_of(tensor.bytes()) != read<Digest>()) damaged("a constant in the file is damaged");
  }

  template <class T>
  T read() {
    T value{};
    (*this)(value);
    return value;
  }

  static std::span<const std::byte> take(std::span<const std::byte>& rest, std::size_t count) {
    if (count > rest.size()) damaged("the file is cut short");
    const auto taken = rest.first(count);
    rest = rest.subspan(count);
    return taken;
  }

 private:
  std::size_t read_count() {
    const auto count = read<std::uint64_t>();
    if (count > description_.size()) damaged("the file is cut short");
    return count;
  }

  std::shared_ptr<const MappedFile> file_;
  std::span<const std::byte> description_;
  std::span<const std::byte> elements_;
};

std::size_t padding_after(std::size_t bytes) { return (alignment - bytes % alignment) % alignment; }

}  // namespace

void gather_constants(Executable& executable) {
  // A large tensor with memory of its own is on large pages already.
  const auto stays = [](const Tensor& constant) {
    return constant.dtype() == DType::string || (constant.bytes().size() >= huge_page && constant.is_exclusive());
  };
  std::vector<Tensor*> moving;
  std::size_t total = 0;
  for (Tensor& constant : executable.constants) {
    if (stays(constant)) continue;
    moving.push_back(&constant);
    total += round_up(std::ssize(constant.bytes()), alignment);
  }
  const auto block = std::make_shared<Pages>(Pages::reserved(total));
  std::byte* next = block->data();
  for (Tensor* moved : moving) {
    Tensor& constant = *moved;
    // Piece by piece, so that a constant in a file is never resident twice.
    for_each_piece(constant.bytes(),
                   [&](std::span<const std::byte> piece) { next = std::ranges::copy(piece, next).out; });
    const std::size_t size = constant.bytes().size();
    constant = Tensor::borrow(constant.dtype(), constant.shape(), next - size, block);
    next += padding_after(size);
    release_idle_blocks();
  }
}

void write_executable(const Executable& executable, const std::function<void(std::span<const std::byte>)>& write) {
  static constexpr std::array<std::byte, alignment> zeros{};
  Writer writer;
  writer(executable);
  const auto description = std::as_bytes(std::span(writer.bytes));
  const Header header{.description_bytes = description.size(), .description_digest = digest_of(description)};
  write(std::as_bytes(std::span(&header, 1)));
  write(description);
  write(std::span(zeros).first(padding_after(sizeof header + description.size())));
  for (const Tensor& constant : executable.constants) {
    write(stored_bytes(constant));
    write(std::span(zeros).first(padding_after(stored_bytes(constant).size())));
  }
}

Executable read_executable(const std::shared_ptr<const MappedFile>& file) {
  std::span<const std::byte> rest = file->bytes();
  madvise(const_cast<std::byte*>(rest.data()), rest.size(), MADV_HUGEPAGE);
  Header header;
  std::memcpy(&header, Reader::take(rest, sizeof header).data(), sizeof header);
  if (header.magic != Header().magic) damaged("the file is no compiled model");
  if (header.version != Header().version) {
    damaged(fmt::format("the file has format {}, but this release reads format {}", header.version, Header().version));
  }
  const auto description = Reader::take(rest, header.description_bytes);
  if (digest_of(description) != header.description_digest) damaged("the program in the file is damaged");
  Reader::take(rest, padding_after(sizeof header + description.size()));
  auto executable = Reader(file, description, rest).read<Executable>();
  MappedFile::release_pages(description);
  return executable;
}

}  // namespace isomorph
