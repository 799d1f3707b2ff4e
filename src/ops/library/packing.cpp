// Packing regroups digits along the last axis: codes into numbers, those into bits, and bits into words.

#include <bit>

#include "ops/library/parts.h"
#include "ops/library/quantization.h"

namespace isomorph {
namespace {

/// 1, radix, radix^2 and so on.
Value powers(std::int64_t radix, std::int64_t count) {
  std::vector<std::int64_t> values{1};
  while (std::ssize(values) < count) values.push_back(values.back() * radix);
  return constant_vector(values);
}

/// `x` with its last axis cut or padded with zeros to `extent`, and then given the shape `last`.
Value refit(const Value& x, const Shape& last) {
  const std::int64_t axis = x.rank() - 1;
  return reshape(with_extent(x, axis, product(last)), joined({part(x.shape(), 0, axis), last}));
}

/// Reads each run of `count` digits as a number, lowest digit first, and keeps `numbers` of them.
Value from_digits(const Value& digits, std::int64_t radix, std::int64_t count, const Expr& numbers) {
  const Value terms = refit(cast(DType::i64, digits), {numbers, count}) * powers(radix, count);
  return squeeze(reduce(Combiner::sum, terms, {digits.rank()}), {-1});
}

Value to_digits(const Value& numbers, std::int64_t radix, std::int64_t count) {
  const Value shifted = unsqueeze(cast(DType::i64, numbers), {-1}) / powers(radix, count);
  const Value digits = apply(Op::remainder, {shifted, scalar(DType::i64, static_cast<double>(radix))});
  return reshape(digits, with(numbers.shape(), numbers.rank() - 1, numbers.shape().back() * count));
}

std::int64_t group_bits(std::int64_t radix, std::int64_t group) {
  if (radix < 2 || radix > 256 || group < 1)
    bad_argument("radix should be from 2 to 256, and the size of a group positive");
  std::int64_t values = 1;
  for (std::int64_t code = 0; code < group; ++code) {
    if (__builtin_mul_overflow(values, radix, &values)) bad_argument("a group does not fit in 63 bits");
  }
  return static_cast<std::int64_t>(std::bit_width(static_cast<std::uint64_t>(values - 1)));
}

std::int64_t word_bits(DType dtype) {
  if (dtype != DType::u8 && dtype != DType::u32) bad_argument("packed words should be uint8 or uint32");
  return bits_of(dtype);
}

/// The records of a block-quantised GGUF tensor, one in each row. Each field comes as f32[records, n].
class Records {
 public:
  explicit Records(Value bytes) : bytes_(std::move(bytes)) {}

  Value typed(DType dtype, int first, int count = 1) const {
    const int size = size_of(dtype);
    const Value words = from_digits(slice(bytes_, 1, first, count * size), 256, size, count);
    return cast(DType::f32, bitcast(dtype, cast(size == 1 ? DType::u8 : (size == 2 ? DType::u16 : DType::u32), words)));
  }

  Value half(int first) const { return typed(DType::f16, first); }

  /// Codes of `bits` bits in `size` bytes. Each run of `run` bytes gives all its lowest codes, then the next ones.
  Value codes(int first, int size, int bits, int run) const {
    const Value runs = reshape(slice(bytes_, 1, first, size), {rows(), size / run, 1, run});
    const Value shifted = apply(Op::shift_right, {runs, unsqueeze(iota(DType::u8, 8 / bits) * bits, {1})});
    return cast(DType::f32, reshape(shifted & scalar(DType::u8, (1 << bits) - 1), {rows(), size * 8 / bits}));
  }

  Value nibbles(int first) const { return codes(first, 16, 4, 16); }
  Value five_bits(int first) const { return nibbles(first + 4) + codes(first, 4, 1, 1) * 16; }

  /// Of the 256-element formats with eight scales and minimums of six bits each.
  Value six_bit_affine(const Value& steps) const {
    const Value packed = typed(DType::u8, 4, 8);
    const Value top = floor(packed / 64);
    const Value early = packed - top * 64;
    const Value late = codes(12, 4, 4, 4) + top * 16;
    const auto factors = [&](int first) {
      return each(concat({slice(early, 1, first, 4), slice(late, 1, first, 4)}, 1), 32);
    };
    return half(0) * factors(0) * steps - half(2) * factors(4);
  }

  static Value each(const Value& x, int times) { return emit(Repeat{{1, times}}, {x}); }

 private:
  const Expr& rows() const { return bytes_.shape()[0]; }

  Value bytes_;
};

struct PackedFormat {
  std::string_view name;
  int elements;
  int bytes;
  Value (*decode)(const Records&);
};

Value nonlinear(const Value& codes) {
  const std::vector<float> levels{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
  return take(constant_vector(levels), cast(DType::i32, codes), 0);
}

constexpr auto formats = std::to_array<PackedFormat>({
    {"f32", 1, 4, [](const Records& r) { return r.typed(DType::f32, 0); }},
    {"f16", 1, 2, [](const Records& r) { return r.half(0); }},
    {"bf16", 1, 2, [](const Records& r) { return r.typed(DType::bf16, 0); }},
    {"q2_0", 64, 18, [](const Records& r) { return r.half(0) * (r.codes(2, 16, 2, 1) - 1); }},
    {"q4_0", 32, 18, [](const Records& r) { return r.half(0) * (r.nibbles(2) - 8); }},
    {"q4_1", 32, 20, [](const Records& r) { return r.half(0) * r.nibbles(4) + r.half(2); }},
    {"q5_0", 32, 22, [](const Records& r) { return r.half(0) * (r.five_bits(2) - 16); }},
    {"q5_1", 32, 24, [](const Records& r) { return r.half(0) * r.five_bits(4) + r.half(2); }},
    {"q8_0", 32, 34, [](const Records& r) { return r.half(0) * r.typed(DType::i8, 2, 32); }},
    {"q8_1", 32, 36, [](const Records& r) { return r.half(0) * r.typed(DType::i8, 4, 32); }},
    {"iq4_nl", 32, 18, [](const Records& r) { return r.half(0) * nonlinear(r.nibbles(2)); }},
    {"iq4_xs", 256, 136,
     [](const Records& r) {
       const Value scales = r.half(0) * (r.codes(4, 4, 4, 1) + r.codes(2, 2, 2, 1) * 16 - 32);
       return Records::each(scales, 32) * nonlinear(r.codes(8, 128, 4, 16));
     }},
    {"mxfp4", 32, 17,
     [](const Records& r) {
       const Value steps = cast(DType::f32, bitcast(DType::f4e2m1, cast(DType::u4, r.nibbles(1))));
       return apply(Op::scale, {steps, r.typed(DType::u8, 0) - 127});
     }},
    {"q2_k", 256, 84,
     [](const Records& r) {
       const Value factors = Records::each(r.nibbles(0), 16);
       return r.half(80) * slice(factors, 1, 0, 256) * r.codes(16, 64, 2, 32) -
              r.half(82) * slice(factors, 1, 256, 256);
     }},
    {"q3_k", 256, 110,
     [](const Records& r) {
       const Value scales = r.half(108) * (r.codes(96, 8, 4, 8) + r.codes(104, 4, 2, 4) * 16 - 32);
       return Records::each(scales, 16) * (r.codes(32, 64, 2, 32) + r.codes(0, 32, 1, 32) * 4 - 4);
     }},
    {"q4_k", 256, 144, [](const Records& r) { return r.six_bit_affine(r.codes(16, 128, 4, 32)); }},
    {"q5_k", 256, 176,
     [](const Records& r) { return r.six_bit_affine(r.codes(48, 128, 4, 32) + r.codes(16, 32, 1, 32) * 16); }},
    {"q6_k", 256, 210,
     [](const Records& r) {
       const Value scales = r.half(208) * r.typed(DType::i8, 192, 16);
       return Records::each(scales, 16) * (r.codes(0, 128, 4, 64) + r.codes(128, 64, 2, 32) * 16 - 32);
     }},
    {"q8_k", 256, 292, [](const Records& r) { return r.typed(DType::f32, 0) * r.typed(DType::i8, 4, 256); }},
});

}  // namespace

Value pack_codes(const Value& codes, std::int64_t radix, std::int64_t group, std::int64_t axis, DType dtype) {
  const std::int64_t width = group_bits(radix, group);
  const Value moved = move_axis(codes, axis, -1);
  const Value bits = to_digits(from_digits(moved, radix, group, ceil_div(moved.shape().back(), group)), 2, width);
  const Value words = from_digits(bits, 2, word_bits(dtype), ceil_div(bits.shape().back(), word_bits(dtype)));
  return move_axis(cast(dtype, words), -1, axis);
}

Value unpack_codes(const Value& words, const Expr& count, std::int64_t radix, std::int64_t group, std::int64_t axis) {
  const std::int64_t width = group_bits(radix, group);
  const Value moved = move_axis(words, axis, -1);
  const Expr groups = ceil_div(max(count, 0), group);
  require_that(0 <= count && moved.shape().back() == ceil_div(groups * width, word_bits(words.dtype())),
               "{} words do not hold {} codes", {moved.shape().back(), count});
  const Value numbers = from_digits(to_digits(moved, 2, word_bits(words.dtype())), 2, width, groups);
  return move_axis(cast(DType::u8, refit(to_digits(numbers, radix, group), {max(count, 0)})), -1, axis);
}

Value dequantize_gguf(const Value& bytes, const std::string& format, const Shape& shape) {
  const auto* found = std::ranges::find(formats, format, &PackedFormat::name);
  if (found == formats.end()) {
    fail({.code = ErrorCode::unsupported,
          .cause = fmt::format("the format \"gguf:{}\" is not supported", format),
          .remedy = "quantise the model to another format, such as q4_k or q8_0"});
  }
  if (shape.empty()) bad_argument("packed data needs a shape");
  for (const Expr& size : shape) require_that(size >= 0, "packed data cannot have a size of {}", {size});
  require_that(shape.back() % found->elements == 0, "the shape should end in a multiple of {}", {found->elements});
  expect_dtype(bytes.tensor_type(), DType::u8);
  const Expr count = product(shape) / found->elements;
  const Records records(
      reshape(require_shape(bytes, {count * found->bytes}, "the packed data"), {count, found->bytes}));
  return reshape(found->decode(records), shape);
}

}  // namespace isomorph
