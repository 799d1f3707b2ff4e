#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "frontends/onnx/node.h"
#include "ops/broadcast.h"
#include "ops/primitives/check.h"
#include "ops/primitives/conversion.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/indexing.h"
#include "ops/primitives/reduce.h"

namespace isomorph {
namespace {

// Pack and Unpack regroup digits along the last axis: codes into numbers, those into bits, and bits into words.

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

struct Grouping {
  std::int64_t radix;
  std::int64_t codes;  ///< In a group.
  std::int64_t bits;   ///< Of a group.
};

Grouping read_grouping(const OnnxNode& node) {
  if (node.has("bits")) {
    const std::int64_t bits = node.integer("bits");
    if (bits < 1 || bits > 8) invalid("bits should be from 1 to 8");
    return {std::int64_t{1} << bits, 1, bits};
  }
  const std::int64_t radix = node.integer("radix");
  const std::int64_t codes = node.integer("group_size");
  if (radix < 2 || radix > 256 || codes < 1) invalid("radix should be from 2 to 256, and group_size positive");
  std::int64_t values = 1;
  for (std::int64_t code = 0; code < codes; ++code) {
    if (__builtin_mul_overflow(values, radix, &values)) invalid("a group does not fit in 63 bits");
  }
  return {radix, codes, static_cast<std::int64_t>(std::bit_width(static_cast<std::uint64_t>(values - 1)))};
}

std::int64_t word_bits(DType dtype) {
  if (dtype != DType::u8 && dtype != DType::u32) invalid("packed words should be uint8 or uint32");
  return bits_of(dtype);
}

Value pack(const OnnxNode& node) {
  const Grouping grouping = read_grouping(node);
  const DType dtype = node.dtype("output_type", DType::u8);
  const std::int64_t axis = node.integer("axis", -1);
  const Value codes = move_axis(node.input(0), axis, -1);
  const Value groups =
      from_digits(codes, grouping.radix, grouping.codes, ceil_div(codes.shape().back(), grouping.codes));
  const Value bits = to_digits(groups, 2, grouping.bits);
  return move_axis(cast(dtype, from_digits(bits, 2, word_bits(dtype), ceil_div(bits.shape().back(), word_bits(dtype)))),
                   -1, axis);
}

Value unpack(const OnnxNode& node) {
  const Grouping grouping = read_grouping(node);
  const std::int64_t axis = node.integer("axis", -1);
  const Value words = move_axis(node.input(0), axis, -1);
  const Expr count = read_integer(node.input(1));
  const Expr groups = ceil_div(max(count, 0), grouping.codes);
  require_that(0 <= count && words.shape().back() == ceil_div(groups * grouping.bits, word_bits(words.dtype())),
               "{} words do not hold {} codes", {words.shape().back(), count});
  const Value numbers = from_digits(to_digits(words, 2, word_bits(words.dtype())), 2, grouping.bits, groups);
  return move_axis(cast(DType::u8, refit(to_digits(numbers, grouping.radix, grouping.codes), {max(count, 0)})), -1,
                   axis);
}

/// The blocks of a GGUF tensor, one in each row. Each field comes as f32[blocks, n].
class Blocks {
 public:
  explicit Blocks(Value bytes) : bytes_(std::move(bytes)) {}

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
  Value (*decode)(const Blocks&);
};

Value nonlinear(const Value& codes) {
  const std::vector<float> levels{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
  return take(constant_vector(levels), cast(DType::i32, codes), 0);
}

constexpr auto formats = std::to_array<PackedFormat>({
    {"gguf:q4_0", 32, 18, [](const Blocks& b) { return b.half(0) * (b.nibbles(2) - 8); }},
    {"gguf:q4_1", 32, 20, [](const Blocks& b) { return b.half(0) * b.nibbles(4) + b.half(2); }},
    {"gguf:q5_0", 32, 22, [](const Blocks& b) { return b.half(0) * (b.five_bits(2) - 16); }},
    {"gguf:q5_1", 32, 24, [](const Blocks& b) { return b.half(0) * b.five_bits(4) + b.half(2); }},
    {"gguf:q8_0", 32, 34, [](const Blocks& b) { return b.half(0) * b.typed(DType::i8, 2, 32); }},
    {"gguf:q8_1", 32, 36, [](const Blocks& b) { return b.half(0) * b.typed(DType::i8, 4, 32); }},
    {"gguf:iq4_nl", 32, 18, [](const Blocks& b) { return b.half(0) * nonlinear(b.nibbles(2)); }},
    {"gguf:mxfp4", 32, 17,
     [](const Blocks& b) {
       const Value steps = cast(DType::f32, bitcast(DType::f4e2m1, cast(DType::u4, b.nibbles(1))));
       return apply(Op::scale, {steps, b.typed(DType::u8, 0) - 127});
     }},
    {"gguf:q2_k", 256, 84,
     [](const Blocks& b) {
       const Value factors = Blocks::each(b.nibbles(0), 16);
       return b.half(80) * slice(factors, 1, 0, 256) * b.codes(16, 64, 2, 32) -
              b.half(82) * slice(factors, 1, 256, 256);
     }},
    {"gguf:q3_k", 256, 110,
     [](const Blocks& b) {
       const Value scales = b.half(108) * (b.codes(96, 8, 4, 8) + b.codes(104, 4, 2, 4) * 16 - 32);
       return Blocks::each(scales, 16) * (b.codes(32, 64, 2, 32) + b.codes(0, 32, 1, 32) * 4 - 4);
     }},
    {"gguf:q4_k", 256, 144, [](const Blocks& b) { return b.six_bit_affine(b.codes(16, 128, 4, 32)); }},
    {"gguf:q5_k", 256, 176,
     [](const Blocks& b) { return b.six_bit_affine(b.codes(48, 128, 4, 32) + b.codes(16, 32, 1, 32) * 16); }},
    {"gguf:q6_k", 256, 210,
     [](const Blocks& b) {
       const Value scales = b.half(208) * b.typed(DType::i8, 192, 16);
       return Blocks::each(scales, 16) * (b.codes(0, 128, 4, 64) + b.codes(128, 64, 2, 32) * 16 - 32);
     }},
    {"gguf:q8_k", 256, 292, [](const Blocks& b) { return b.typed(DType::f32, 0) * b.typed(DType::i8, 4, 256); }},
});

Value dequantize_packed(const OnnxNode& node) {
  const std::string name = node.text("format");
  const auto* format = std::ranges::find(formats, name, &PackedFormat::name);
  if (format == formats.end()) unsupported(fmt::format("the format \"{}\" is not supported", name));
  const Extents extents = node.integers("shape");
  if (extents.empty() || std::ranges::min(extents) < 0 || extents.back() % format->elements != 0) {
    invalid(fmt::format("the shape should end in a multiple of {}", format->elements));
  }
  expect_dtype(node.input(0).tensor_type(), DType::u8);
  const Expr count = product(shape_of(extents)) / format->elements;
  const Blocks blocks(
      reshape(require_shape(node.input(0), {count * format->bytes}, "the packed data"), {count, format->bytes}));
  return cast(node.dtype("output_dtype", DType::f32), reshape(format->decode(blocks), shape_of(extents)));
}

void import_packing(OnnxTable& onnx) {
  onnx.add("Pack", Since{29}, pack);
  onnx.add("Unpack", Since{29}, unpack);
  onnx.add("DequantizePacked", Since{29}, dequantize_packed,
           "Not the formats nvfp4, q1_0, q2_0, `tq*`, or `iq*` other than iq4_nl.");
}

const bool registered = register_onnx(import_packing);

}  // namespace
}  // namespace isomorph
