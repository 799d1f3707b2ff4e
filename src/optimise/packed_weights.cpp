#include <algorithm>

#include "ops/primitives/elementwise.h"
#include "ops/primitives/indexing.h"
#include "ops/primitives/quantized.h"
#include "optimise/quantization.h"
#include "support/integers.h"

namespace isomorph {
namespace {

/// What makes a signed code unsigned.
int bias_of(DType dtype) { return is_signed(dtype) ? 1 << (bits_of(dtype) - 1) : 0; }

/// [columns, depth] codes as BlockMatMul takes them, with each block lengthened to `pitch`.
Tensor pack_codes(const Tensor& codes, std::int64_t block, std::int64_t pitch) {
  const int bits = bits_of(codes.dtype());
  const int bias = bias_of(codes.dtype());
  const std::int64_t depth = codes.shape()[1];
  Tensor packed = Tensor::zeros(DType::u8, {codes.shape()[0], ceil_div(depth, block), pitch * bits / 8});
  const std::uint8_t* from = codes.elements<std::uint8_t>().data();
  std::uint8_t* to = packed.mutable_elements<std::uint8_t>().data();
  for (std::int64_t column = 0; column < codes.shape()[0]; ++column) {
    for (std::int64_t first = 0; first < depth; first += block, to += pitch * bits / 8) {
      for (std::int64_t i = 0; i < std::min(block, depth - first); ++i) {
        to[i * bits / 8] |= ((*from++ + bias) & ((1 << bits) - 1)) << (i * bits % 8);
      }
    }
  }
  return packed;
}

}  // namespace

std::optional<Value> multiply_packed(const Call& call, const RewriteContext& context) {
  if (!match<MatMul>(&call) || Value(call.args[1]).rank() != 2) return std::nullopt;
  const Call* source = context.producer(Value(call.args[1]));
  const bool is_transposed = match<Transpose>(source).value_or(Transpose{}).axes == Axes{1, 0};
  if (is_transposed) source = context.producer(Value(source->args[0]));
  const auto blocked = match<DequantizeBlocks>(source);
  if (!blocked && !match<Dequantize>(source)) return std::nullopt;
  if (!has_only_constants(*source)) return std::nullopt;
  const DType dtype = Value(source->args[0]).dtype();
  if (bits_of(dtype) > 8 || product(Value(source->args[0]).shape()).is(0)) return std::nullopt;
  if (blocked && blocked->axis != (is_transposed ? 1 : 0)) return std::nullopt;

  std::vector<Value> parts(source->args.begin(), source->args.end());
  for (Value& x : parts) {
    x = reshape(x, joined({Shape(2 - x.rank(), 1), x.shape()}));
    if (!is_transposed) x = transpose(x, {1, 0});
    if (!blocked && &x != parts.data() && !x.shape()[1].is(1)) return std::nullopt;
  }
  const std::int64_t depth = parts[0].shape()[1].payload();
  const std::int64_t block = blocked ? std::min(blocked->block, depth) : depth;
  const std::int64_t blocks = ceil_div(depth, block);
  const std::int64_t per_word = 32 / bits_of(dtype);
  const std::int64_t pitch = round_up(block, per_word);

  Value x(call.args[0]);
  if (pitch != block && blocks > 1) {
    const Shape rows = part(x.shape(), 0, x.rank() - 1);
    const Value cut = reshape(with_extent(x, x.rank() - 1, blocks * block), joined({rows, {blocks, block}}));
    x = reshape(with_extent(cut, cut.rank() - 1, pitch), joined({rows, {blocks * pitch}}));
  }
  const Value zeros = cast(DType::u8, parts[2]) + bias_of(dtype);
  return block_matmul(x, {Value(pack_codes(*parts[0].constant(), block, pitch)), zeros, parts[1]}, bits_of(dtype),
                      false);
}

}  // namespace isomorph
