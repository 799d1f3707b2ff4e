// ONNX Runtime's own convolutions, pooling and crops of floats.

#include "frontends/onnx/operators/shared.h"
#include "ops/library/indexing.h"
#include "ops/library/maths.h"
#include "ops/library/parts.h"
#include "ops/library/sampling.h"
#include "ops/library/shapes.h"

namespace isomorph {
namespace {

Value transposed_with_pads(const OnnxNode& node) {
  const WindowOptions options = read_window(node);
  Value y = transposed_convolution(node.input(0), node.input(1), node.optional_input(3), options,
                                   node.integer("group", 1), node.integers("output_padding"), {});
  if (!node.optional_input(2) || options.padding == Padding::same_upper || options.padding == Padding::same_lower)
    return y;
  const std::int64_t rank = y.rank() - 2;
  const Index pads = read_integers(require_shape(node.input(2), {2 * rank}, "the list of pads"));
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    require_that(pads[axis] >= 0 && pads[rank + axis] >= 0, "the pads cannot be {} and {}",
                 {pads[axis], pads[rank + axis]});
    y = slice(y, axis + 2, pads[axis], y.shape()[axis + 2] - pads[axis] - pads[rank + axis]);
  }
  return y;
}

/// Whether each element of `x` is masked. Only ONNX Runtime's routine defines this, so its oddities hold: an image's
/// mask starts at the image's offset modulo the number of masks, and the first pixel of a plane is never masked.
Value masked_elements(const Value& x, const Value& given) {
  expect_rank(given.tensor_type(), x.rank(), x.rank());
  const Shape space = tail(x.shape(), 2);
  const Value mask = require_shape(given, joined({part(given.shape(), 0, 2), space}), "the mask");
  const Expr masks = mask.shape()[0] * mask.shape()[1];
  const Shape planes = masks.is(1) ? Shape{1, 1} : part(x.shape(), 0, 2);
  const Value firsts = iota(DType::i64, product(planes)) * dimension(DType::i64, product(space));
  const Value starts = unsqueeze(apply(Op::remainder, {firsts, dimension(DType::i64, masks)}), {1});
  const Value pixels = iota(DType::i64, product(space));
  Value is_masked = equal(take(reshape(mask, {product(mask.shape())}), starts + pixels, 0), 0);
  if (space.size() > 1) is_masked = is_masked & less(0, pixels);
  return reshape(is_masked, joined({planes, space}));
}

/// Each line of a window, along the last axis, ends at its first masked element.
Value max_pool_with_mask(const OnnxNode& node) {
  node.ignore("storage_order");
  const Value x = node.input(0);
  expect_rank(x.tensor_type(), 3);
  Window window = read_window(node).over(tail(x.shape(), 2));
  const Shape positions = window.positions(tail(x.shape(), 2));
  const std::int64_t last = x.rank() - 1;
  const std::int64_t taps = window.taps.back();
  const Value lowest = scalar(x.dtype(), -largest_finite(x.dtype()));
  const auto lines_of = [&](const Value& y, const Value& filler) {
    const Value padded =
        pad_axes(y, {window.before.back(), window.after.back()}, Axes{last}, PadMode::constant, filler);
    return unfold(padded, last, taps, window.strides.back());
  };
  const Value tap = iota(DType::i64, taps);
  const Value is_masked = lines_of(masked_elements(x, node.input(1)), {});
  const Value end = reduce(Combiner::min, select(is_masked, tap, dimension(DType::i64, taps)), {last + 1});
  const Value elements = lines_of(x, lowest);
  const Value is_seen = broadcast_to(less(tap, end), elements.shape());
  const Value maxima = squeeze(reduce(Combiner::max, select(is_seen, elements, lowest), {last + 1}), {-1});
  window.taps.back() = window.strides.back() = 1;
  window.before.back() = 0;
  return max(pool(Combiner::max, maxima, window, positions), lowest);
}

/// Each word is a row of characters' numbers, filled up with zeros.
Value embed_words(const OnnxNode& node) {
  const Value words = node.input(0);
  const Value table = node.input(3);
  for (const Value& x : {words, table}) expect_rank(x.tensor_type(), 2, 2);
  expect_rank(node.input(1).tensor_type(), 4, 4);
  const auto size = [&](std::string_view name, std::size_t axis) {
    return node.has(name) ? node.integer(name) : node.input(1).shape()[axis];
  };
  const Shape stated{size("embedding_size", 0), 1, size("conv_window_size", 2), size("char_embedding_size", 3)};
  const Value taps = dimension(DType::i64, stated[2]);
  const Value filters = move_axis(squeeze(require_shape(node.input(1), stated, "the weights"), {1}), 2, 1);

  const Value is_character = less(0, words);
  const Value is_word = slice(is_character, 1, 0, 1);
  const Value lengths = max(reduce(Combiner::sum, cast(DType::i64, is_character), {1}), taps);
  const auto lie_within = [&](const Value& ends, const Expr& extent) { return less(iota(DType::i64, extent), ends); };
  const Value is_read = is_word & lie_within(lengths, words.shape()[1]);
  const Value characters = move_axis(take_rows(table, select(is_read, words, scalar(words.dtype(), 0))), 2, 1);
  const Value sums = convolution(characters, filters, node.input(2), {}, 1);
  const Value counts = unsqueeze(lengths, {2}) - taps + 1;
  const Value kept = select(lie_within(counts, sums.shape()[2]), sums, scalar(sums.dtype(), -HUGE_VAL));
  return select(is_word, tanh(squeeze(reduce(Combiner::max, kept, {2}), {2})), scalar(sums.dtype(), 0));
}

Value import_crops(const OnnxNode& node) {
  const Shape size = read_integers(require_shape(node.input(3), {2}, "crop_size"));
  return crop_and_resize(node.input(0), node.input(1), node.input(2), size,
                         node.choice("mode", {"bilinear", "nearest"}) == 1, node.real("extrapolation_value", 0));
}

void import_windows(OnnxTable& onnx) {
  onnx.add("ConvTransposeWithDynamicPads", Since{1}, transposed_with_pads);
  onnx.add("MaxpoolWithMask", Since{1}, max_pool_with_mask);
  onnx.add("WordConvEmbedding", Since{1}, embed_words);
  onnx.add("CropAndResize", Since{1}, import_crops);
}

const bool registered = register_onnx(import_windows, "com.microsoft");

}  // namespace
}  // namespace isomorph
