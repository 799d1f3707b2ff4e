#include "runtime/description.h"

#include <map>

#include "support/error.h"
#include "support/fields.h"
#include "support/integers.h"

namespace isomorph {
namespace {

// Files hold enumerators by number, so a new one goes last, and is then named here.

template <auto Last, int Number>
constexpr int frozen() {
  static_assert(static_cast<int>(Last) == Number, "the enumerators that files hold must keep their numbers");
  return Number;
}

constexpr int last_of(DType /*any*/) { return frozen<DType::index, 26>(); }
constexpr int last_of(Object::Kind /*any*/) { return frozen<Object::Kind::reference, 7>(); }
constexpr int last_of(vm::Buffer::Kind /*any*/) { return frozen<vm::Buffer::Kind::updated, 3>(); }
constexpr int last_of(vm::Opcode /*any*/) { return frozen<vm::Opcode::no_match, 18>(); }
constexpr int last_of(vm::ScalarOp /*any*/) { return frozen<vm::ScalarOp::sqrt, 25>(); }

class Writer {
 public:
  template <class T>
  void operator()(const T& value) {
    if constexpr (std::is_enum_v<T>) {
      ensure(static_cast<int>(value) <= last_of(value), "the file format lacks an enumerator");
      number(static_cast<std::int64_t>(value));
    } else if constexpr (std::is_integral_v<T>) {
      number(value);
    } else if constexpr (std::ranges::range<T>) {
      number(std::ssize(value));
      for (const auto& item : value) (*this)(item);
    } else {
      number(field_count<T>);
      for_each_field(value, *this);
    }
  }
  void operator()(const std::string& text) {
    number(std::ssize(text));
    description.bytes += text;
  }
  void operator()(const std::pair<const std::string, std::string>& entry) {
    (*this)(entry.first);
    (*this)(entry.second);
  }
  void operator()(const Dimension& dimension) {
    (*this)(std::holds_alternative<std::string>(dimension));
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
    if (tensor.dtype() != DType::string) return number(offset_of(tensor));
    for (const std::string& text : tensor.elements<std::string>()) (*this)(text);
  }

  Description description;

 private:
  /// The sign goes to the lowest bit.
  void number(std::int64_t value) {
    append_varint(description.bytes,
                  (static_cast<std::uint64_t>(value) << 1) ^ static_cast<std::uint64_t>(value >> 63));
  }

  std::int64_t offset_of(const Tensor& tensor) {
    auto& alike = stored_[tensor.digest().low];
    for (const auto& [earlier, offset] : alike) {
      if (earlier.same_content(tensor)) return offset;
    }
    alike.emplace_back(tensor, description.element_bytes);
    description.constants.push_back(tensor);
    description.element_bytes += round_up(std::ssize(tensor.bytes()), constant_alignment);
    return alike.back().second;
  }

  std::map<std::uint64_t, std::vector<std::pair<Tensor, std::int64_t>>> stored_;
};

class Reader {
 public:
  Reader(std::span<const std::byte> description, std::span<const std::byte> elements, std::shared_ptr<const void> owner)
      : rest_(description), elements_(elements), owner_(std::move(owner)) {}

  template <class T>
  void operator()(T& value) {
    if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(known(last_of(value)));
    } else if constexpr (std::is_integral_v<T>) {
      value = static_cast<T>(number());
    } else {
      // The fields that an older file lacks keep their defaults.
      std::int64_t left = known(field_count<T>);
      for_each_field(value, [&](auto& field) {
        if (left-- > 0) (*this)(field);
      });
    }
  }
  void operator()(std::string& text) {
    const std::size_t size = up_to_size_of(rest_);
    text.assign(reinterpret_cast<const char*>(rest_.data()), size);
    rest_ = rest_.subspan(size);
  }
  template <class T>
  void operator()(std::vector<T>& items) {
    items.resize(up_to_size_of(rest_));
    for (T& item : items) (*this)(item);
  }
  void operator()(std::map<std::string, std::string>& entries) {
    for (std::size_t left = up_to_size_of(rest_); left > 0; --left) (*this)(entries[read<std::string>()]);
  }
  void operator()(Dimension& dimension) {
    dimension = read<bool>() ? Dimension(read<std::string>()) : Dimension(number());
  }
  template <class T>
  void operator()(std::optional<T>& value) {
    if (read<bool>()) value = read<T>();
  }
  void operator()(Tensor& tensor) {
    const auto dtype = read<DType>();
    auto shape = read<Extents>();
    if (dtype == DType::string) {
      expect_room(shape, 1, rest_);  // Each string has at least its length.
      tensor = Tensor::allocate(dtype, std::move(shape));
      for (std::string& text : tensor.mutable_elements<std::string>()) (*this)(text);
      return;
    }
    const std::size_t offset = up_to_size_of(elements_);
    if (offset % constant_alignment != 0) refuse_file("the file is damaged: a constant is not aligned");
    expect_room(shape, size_of(dtype), elements_.subspan(offset));
    tensor = Tensor::borrow(dtype, std::move(shape), elements_.data() + offset, owner_);
  }

  template <class T>
  T read() {
    T value{};
    (*this)(value);
    return value;
  }

 private:
  [[noreturn]] static void overrun() { refuse_file("the file is damaged: its program reaches beyond its end"); }

  static void expect_room(const Extents& shape, double element_bytes, std::span<const std::byte> room) {
    double needed = element_bytes;
    for (const std::int64_t extent : shape) {
      if (extent < 0) refuse_file("the file is damaged: a constant has a negative size");
      needed *= static_cast<double>(extent);
    }
    if (needed > static_cast<double>(room.size())) overrun();
  }

  std::int64_t number() {
    std::uint64_t bits = 0;
    for (int shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
      const auto byte = std::to_integer<std::uint64_t>(rest_.front());
      rest_ = rest_.subspan(1);
      bits |= (byte & 0x7f) << shift;
      if (byte < 0x80) return static_cast<std::int64_t>((bits >> 1) ^ -(bits & 1));
    }
    overrun();
  }

  std::int64_t known(std::int64_t most) {
    const std::int64_t value = number();
    if (value < 0 || value > most) refuse_file("the file uses what this release lacks", newer_release_remedy);
    return value;
  }

  std::size_t up_to_size_of(const std::span<const std::byte>& bytes) {
    const auto value = static_cast<std::size_t>(number());
    if (value > bytes.size()) overrun();
    return value;
  }

  std::span<const std::byte> rest_;
  std::span<const std::byte> elements_;
  std::shared_ptr<const void> owner_;
};

}  // namespace

Description describe(std::span<const Executable> executables) {
  Writer writer;
  writer(executables);
  return std::move(writer.description);
}

std::vector<Executable> read_description(std::span<const std::byte> description, std::span<const std::byte> elements,
                                         const std::shared_ptr<const void>& owner) {
  return Reader(description, elements, owner).read<std::vector<Executable>>();
}

void refuse_file(std::string cause, std::string remedy) {
  fail({.code = ErrorCode::bad_file, .cause = std::move(cause), .remedy = std::move(remedy)});
}

}  // namespace isomorph
