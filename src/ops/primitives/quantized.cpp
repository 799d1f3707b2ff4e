#include "ops/primitives/quantized.h"

#include <fmt/core.h>

#include <algorithm>

#include "ops/broadcast.h"
#include "ops/define.h"
#include "ops/primitives/chosen_blocks.h"
#include "ops/primitives/conversion.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/indexing.h"
#include "ops/primitives/reduce.h"

namespace isomorph {
namespace {

const bool registered = define_ops<Quantize, Dequantize, DequantizeBlocks, LookUp, BlockMatMul, ChosenBlockMatMul>();

/// Adding this to a small f32 rounds it, and leaves the integer in the sum's low bits.
constexpr double rounder = 0x1.8p23;

void expect_integers(const TensorType& x) {
  if (!is_integer(x.dtype)) bad_type(fmt::format("{} should hold integers", to_string(x)));
}

void expect_broadcast(const TensorType& x, const Shape& shape) {
  if (!same(elementwise_shape(std::array{x.shape, shape}), shape)) {
    bad_shape(fmt::format("{} does not broadcast to {}", to_string(x), to_string(shape)));
  }
}

Expr read(const View& x, const Index& at) { return x(broadcast_index(at, x.shape())); }

/// code - zero as f32. A code that this very formula has made need not become an integer first.
Expr centred(const Expr& code, const Expr& zero) {
  const Expr wide_zero = cast(DType::i32, zero);
  if (code.op() == Op::cast && bits_of(code.dtype()) <= 16) {
    const Expr& sum = code.operand(0);
    if (sum.op() == Op::add && sum.operand(1).same_as(wide_zero) && sum.operand(0).op() == Op::bitcast) {
      const Expr& shifted = sum.operand(0).operand(0);
      if (shifted.op() == Op::add && shifted.operand(1).as_real() == rounder) return shifted - rounder;
    }
  }
  return cast(DType::f32, cast(DType::i32, code) - wide_zero);
}

Value zero_of(const Quantized& x) { return x.zero ? x.zero : scalar(x.codes.dtype(), 0); }

bool is_all_zero(const Value& x) {
  const Tensor* known = x.constant();
  return known != nullptr && std::ranges::all_of(known->bytes(), [](std::byte bits) { return bits == std::byte{0}; });
}

/// The same numbers with codes of `dtype`, which is u8 or i8.
Quantized recoded(DType dtype, const Quantized& x) {
  const DType own =
      is_signed(x.codes.dtype()) || (bits_of(x.codes.dtype()) < 8 && dtype == DType::i8) ? DType::i8 : DType::u8;
  const auto convert = [&](const Value& codes) {
    if (own == dtype) return cast(own, codes);
    return bitcast(dtype, apply(Op::bit_xor, {cast(own, codes), scalar(own, own == DType::i8 ? -128 : 128)}));
  };
  // Signed codes that are made here need never exist.
  const Call* maker =
      x.codes.dtype() == DType::i8 && dtype == DType::u8 ? Builder::current().producer(x.codes) : nullptr;
  const Value codes = match<Quantize>(maker) ? quantize(dtype, Value(maker->args[0]), convert(Value(maker->args[1])))
                                             : convert(x.codes);
  return {codes, convert(zero_of(x)), x.scale};
}

std::vector<Value> block_operands(const Value& x, const Quantized& weights, std::int64_t bits, bool rounds_rows) {
  const Expr& blocks = weights.codes.shape()[1];
  const Expr block = weights.codes.shape()[2] * (8 / bits);
  const Value padded = with_extent(x, x.rank() - 1, blocks * block);
  Value rows = reshape(padded, joined({part(x.shape(), 0, x.rank() - 1), {blocks, block}}));
  Value row_scales = scalar(DType::f32, 1);
  if (rounds_rows) {
    row_scales = reduce(Combiner::max, abs(rows), {x.rank()}) * (1.0 / 127);
    rows = quantize(DType::i8, rows * (1 / max(row_scales, 0x1p-126)), {});
  }
  return {rows, weights.codes, weights.scale, weights.zero, row_scales};
}

}  // namespace

TensorType Quantize::infer(const TensorType& steps, const TensorType& zero) const {
  expect_dtype(steps, DType::f32);
  if (!is_integer(dtype) || bits_of(dtype) > 16) bad_type(fmt::format("{} is no type to quantise to", name_of(dtype)));
  expect_dtype(zero, dtype);
  return {dtype, elementwise_shape(std::array{steps.shape, zero.shape})};
}

Expr Quantize::element(const Index& at, const View& steps, const View& zero) const {
  const Expr shift = cast(DType::i32, read(zero, at));
  const int lowest = is_signed(dtype) ? -(1 << (bits_of(dtype) - 1)) : 0;
  const Expr low = cast(DType::f32, lowest - shift);
  const Expr high = cast(DType::f32, lowest + (1 << bits_of(dtype)) - 1 - shift);
  Expr value = read(steps, at);
  value = select(low < value, value, low);
  value = select(value < high, value, high);
  return cast(dtype, bitcast(DType::i32, value + rounder) + shift);
}

TensorType Dequantize::infer(const TensorType& codes, const TensorType& scale, const TensorType& zero) const {
  expect_integers(codes);
  expect_dtype(scale, DType::f32);
  expect_dtype(zero, codes.dtype);
  for (const TensorType* parameter : {&scale, &zero}) expect_broadcast(*parameter, codes.shape);
  return {DType::f32, codes.shape};
}

Expr Dequantize::element(const Index& at, const View& codes, const View& scale, const View& zero) const {
  return centred(codes(at), read(zero, at)) * read(scale, at);
}

TensorType DequantizeBlocks::infer(const TensorType& codes, const TensorType& scales, const TensorType& zeros) const {
  expect_integers(codes);
  expect_axes({axis}, codes);
  if (block < 1) bad_shape(fmt::format("a block cannot have {} elements", block));
  expect_dtype(scales, DType::f32);
  expect_dtype(zeros, codes.dtype);
  const Shape blocks = with(codes.shape, axis, ceil_div(codes.shape[axis], block));
  for (const TensorType* parameter : {&scales, &zeros}) expect_broadcast(*parameter, blocks);
  return {DType::f32, codes.shape};
}

Expr DequantizeBlocks::element(const Index& at, const View& codes, const View& scales, const View& zeros) const {
  const Index number = with(at, axis, at[axis] / block);
  return centred(codes(at), read(zeros, number)) * read(scales, number);
}

TensorType LookUp::infer(const TensorType& codes, const TensorType& table) const {
  for (const TensorType* operand : {&codes, &table}) expect_dtype(*operand, DType::u8);
  if (!same(table.shape, Shape{256})) bad_shape(fmt::format("the table {} should have 256 entries", to_string(table)));
  return codes;
}

Expr LookUp::element(const Index& at, const View& codes, const View& table) const {
  return table({cast(DType::index, codes(at))});
}

TensorType BlockMatMul::infer(const TensorType& rows, const TensorType& codes, const TensorType& scales,
                              const TensorType& zeros, const TensorType& row_scales) const {
  if (bits != 2 && bits != 4 && bits != 8) bad_type(fmt::format("weights cannot have {} bits", bits));
  expect_rank(rows, 2);
  expect_rank(codes, 3, 3);
  expect_dtype(rows, is_integer(zeros.dtype) && rows.dtype == DType::i8 ? DType::i8 : DType::f32);
  expect_dtype(codes, DType::u8);
  expect_dtype(zeros, is_integer(zeros.dtype) ? DType::u8 : DType::f32);
  for (const TensorType* factors : {&scales, &row_scales}) expect_dtype(*factors, DType::f32);
  const std::int64_t rank = std::ssize(rows.shape) - 2;
  if (!same(tail(rows.shape, rank), Shape{codes.shape[1], codes.shape[2] * (8 / bits)})) {
    bad_shape(fmt::format("{} does not fit the {}-bit weights {}", to_string(rows), bits, to_string(codes)));
  }
  for (const TensorType* parameter : {&scales, &zeros}) expect_broadcast(*parameter, part(codes.shape, 0, 2));
  expect_broadcast(row_scales, with(rows.shape, rank + 1, 1));
  return {DType::f32, joined({part(rows.shape, 0, rank), {codes.shape[0]}})};
}

Expr BlockMatMul::element(const Index& at, const View& rows, const View& codes, const View& scales, const View& zeros,
                          const View& row_scales) const {
  const DType wide = rows.dtype() == DType::f32 ? DType::f32 : DType::i32;
  const Index row = part(at, 0, std::ssize(at) - 1);
  const Expr block = step_through("block", codes.shape()[1]);
  const Expr byte = step_through("byte", codes.shape()[2]);
  const Expr fields = cast(DType::i32, codes({at.back(), block, byte}));
  const Expr zero = cast(wide, read(zeros, {at.back(), block}));
  Expr products;
  for (std::int64_t field = 0; field < 8 / bits; ++field) {
    const Expr weight = cast(wide, (fields >> (field * bits)) & ((1 << bits) - 1)) - zero;
    const Expr term = cast(wide, rows(joined({row, {block, byte * (8 / bits) + field}}))) * weight;
    products = field == 0 ? term : products + term;
  }
  const Expr scale = read(scales, {at.back(), block}) * read(row_scales, joined({row, {block, 0}}));
  return fold_all(Combiner::sum, {block}, cast(DType::f32, fold_all(Combiner::sum, {byte}, products)) * scale);
}

TensorType ChosenBlockMatMul::infer(const TensorType& rows, const TensorType& codes, const TensorType& scales,
                                    const TensorType& zeros, const TensorType& row_scales) const {
  TensorType all = BlockMatMul{bits}.infer(rows, codes, scales, zeros, row_scales);
  if (sets < 1 || !(all.shape.back() % sets).is(0))
    bad_shape(fmt::format("the weights {} are not {} equal sets", to_string(codes), sets));
  all.shape.back() = all.shape.back() / sets;
  return all;
}

Expr ChosenBlockMatMul::element(const Index& at, const View& rows, const View& codes, const View& scales,
                                const View& zeros, const View& row_scales) const {
  const Index among_all = with(at, std::ssize(at) - 1, set() * (codes.shape()[0] / sets) + at.back());
  return BlockMatMul{bits}.element(among_all, rows, codes, scales, zeros, row_scales);
}

Value quantize(DType dtype, const Value& steps, const Value& zero) {
  return emit(Quantize{dtype}, broadcast({steps, zero ? zero : scalar(dtype, 0)}));
}

Value dequantize(const Quantized& x) {
  // Activations are kept unsigned, as the integer kernels want them.
  if (x.codes.dtype() == DType::i8 && match<Quantize>(Builder::current().producer(x.codes))) {
    return dequantize(recoded(DType::u8, x));
  }
  return emit(Dequantize{}, {x.codes, x.scale ? x.scale : scalar(DType::f32, 1), zero_of(x)});
}

bool suit_integer_kernels(const Quantized& left, const Quantized& right) {
  const auto is_small = [](const Value& codes) { return is_integer(codes.dtype()) && bits_of(codes.dtype()) <= 8; };
  return is_small(left.codes) && is_small(right.codes) && (!left.zero || product(left.zero.shape()).is(1));
}

// The weights' zero multiplies the sum of each window, which is a product with ones.

Value integer_matmul(const Quantized& a, const Quantized& b) {
  const Quantized left = recoded(DType::u8, a);
  const Quantized right = recoded(DType::i8, b);
  const auto times = [&](const Value& weights) { return matmul(left.codes, weights, reshape(left.zero, {})); };
  if (is_all_zero(right.zero)) return times(right.codes);
  const Shape& shape = right.codes.shape();
  const Value totals = times(full(DType::i8, shape.size() < 2 ? shape : Shape{shape.end()[-2], 1}, 1));
  const Value excess = totals * cast(DType::i32, right.zero);
  const Value sums = times(right.codes);
  return sums - (excess.rank() > sums.rank() ? reshape(excess, sums.shape()) : excess);
}

Value integer_conv(const Conv& op, const Quantized& x, const Quantized& weights) {
  const Quantized left = recoded(DType::u8, x);
  const Quantized right = recoded(DType::i8, weights);
  const auto times = [&](const Value& taps) { return emit(op, {left.codes, taps, reshape(left.zero, {})}); };
  if (is_all_zero(right.zero)) return times(right.codes);
  const Shape& shape = right.codes.shape();
  Value totals = times(full(DType::i8, with(shape, 0, op.groups), 1));
  if (op.groups > 1 && !shape[0].is(op.groups)) {
    Extents factors(shape.size(), 1);
    factors[1] = (shape[0] / op.groups).as_integer().value_or(0);
    totals = emit(Repeat{factors}, {totals});
  }
  const Value zeros = along_axis(reshape(right.zero, {product(right.zero.shape())}), 1, totals.rank());
  const Value excess = totals * cast(DType::i32, zeros);
  return times(right.codes) - excess;
}

Value block_matmul(const Value& x, const Quantized& weights, std::int64_t bits, bool rounds_rows) {
  return emit(BlockMatMul{bits}, block_operands(x, weights, bits, rounds_rows));
}

Value chosen_block_matmul(const ChosenBlockMatMul& op, const Value& x, const Quantized& weights, bool rounds_rows) {
  return emit(op, block_operands(x, weights, op.bits, rounds_rows));
}

Value unpack_fields(const Value& bytes, std::int64_t bits) {
  if (bits == 8) return bytes;
  const Value shifts = iota(DType::u8, 8 / bits) * static_cast<double>(bits);
  const Value fields = apply(Op::shift_right, {unsqueeze(bytes, {bytes.rank()}), shifts});
  const Shape longer = with(bytes.shape(), bytes.rank() - 1, bytes.shape().back() * (8 / bits));
  return reshape(fields & scalar(DType::u8, (1 << bits) - 1), longer);
}

}  // namespace isomorph
