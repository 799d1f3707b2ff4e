// Sequences and optional values.

#include "frontends/onnx/node.h"
#include "ir/dimensions.h"
#include "ops/control.h"
#include "ops/library/parts.h"
#include "ops/primitives/sequence.h"

namespace isomorph {
namespace {

Type without_symbols(const Type& type) {
  return map_dimensions(type, [](const Expr& dimension) { return dimension.as_integer() ? dimension : Expr(); });
}

/// The sequence of `count` pieces of `x`, one after another along `axis`.
Value split_to_sequence(const Value& x, std::int64_t axis, const Expr& count, bool keep_axis,
                        const std::function<Expr(const Expr& piece, const Expr& start)>& length_of) {
  const auto cut = [&](const Expr& start, const Expr& length) {
    const Value piece = slice(x, axis, start, length);
    return keep_axis ? piece : squeeze(piece, {axis});
  };
  if (count.is(0)) return empty_sequence(x.dtype());
  if (count.as_integer() && provably(count <= Dims::limit)) {
    Values pieces;
    for (Expr start = 0; std::ssize(pieces) < count.payload();) {
      const Expr length = length_of(std::ssize(pieces), start);
      pieces.push_back(cut(start, length));
      start = start + length;
    }
    return make_sequence(pieces);
  }
  const auto cut_next = [&](const Expr& piece, const Values& carried) {
    const Expr start = read_integer(carried[0]);
    const Expr length = length_of(piece, start);
    return Trip{{dimension(DType::i64, start + length)}, {cut(start, length)}};
  };
  return loop({count, {}, {dimension(DType::i64, 0)}, 1, cut_next}).sequences[0];
}

Value import_split_to_sequence(const OnnxNode& node) {
  const Value x = node.input(0);
  const std::int64_t axis = normalize_axis(node.integer("axis", 0), x.rank());
  const Expr extent = x.shape()[axis];
  const bool keep_axis = node.flag("keepdims", true);
  const Value split = node.optional_input(1);
  if (!split) return split_to_sequence(x, axis, extent, keep_axis, [](const Expr&, const Expr&) { return Expr(1); });
  if (split.rank() == 0) {
    const Expr length = read_integer(split);
    require_that(length > 0, "pieces of length {} are asked for", {length});
    const bool even = provably(extent % length == 0);
    return split_to_sequence(x, axis, ceil_div(extent, length), true, [&](const Expr&, const Expr& start) {
      return even ? length : min(length, extent - start);
    });
  }
  const Expr total = read_integer(reduce(Combiner::sum, split, {0}));
  require_that(total == extent, "the pieces add up to {}, but the axis has size {}", {total, extent});
  return split_to_sequence(x, axis, split.shape()[0], true,
                           [&](const Expr& piece, const Expr&) { return read_integer(row_of(split, piece)); });
}

Values import_sequence_map(const OnnxNode& node) {
  const GraphProto& body = node.graph("body");
  const Values inputs = node.inputs();
  const auto is_sequence = [](const Value& x) { return x.type().as<SequenceType>() != nullptr; };
  const Expr length = sequence_length(node.input(0));
  for (const Value& input : node.inputs(1)) {
    const Expr other = is_sequence(input) ? sequence_length(input) : length;
    require_that(other == length, "sequences of {} and {} elements are mapped together", {length, other});
  }
  const auto map_one = [&](const Expr& position, const Values& /*carried*/) {
    Values arguments;
    for (const Value& input : inputs) arguments.push_back(is_sequence(input) ? sequence_at(input, position) : input);
    return Trip{.collected = node.import_graph(body, arguments)};
  };
  return loop({length, {}, {}, body.outputs.size(), map_one}).sequences;
}

void import_sequences(OnnxTable& onnx) {
  onnx.add("SequenceEmpty", Since{11},
           [](const OnnxNode& node) { return empty_sequence(node.dtype("dtype", DType::f32)); });
  onnx.add("SequenceConstruct", Since{11}, [](const OnnxNode& node) { return make_sequence(node.inputs()); });
  onnx.add("SequenceLength", Since{11},
           [](const OnnxNode& node) { return dimension(DType::i64, sequence_length(node.input(0))); });
  onnx.add("SequenceAt", Since{11},
           [](const OnnxNode& node) { return sequence_at(node.input(0), read_integer(node.input(1))); });
  onnx.add("SequenceInsert", Since{11},
           [](const OnnxNode& node) { return sequence_insert(node.input(0), node.input(1), node.optional_size(2)); });
  onnx.add("SequenceErase", Since{11},
           [](const OnnxNode& node) { return sequence_erase(node.input(0), node.optional_size(1).value_or(-1)); });
  onnx.add("ConcatFromSequence", Since{11}, [](const OnnxNode& node) {
    const Value sequence = node.input(0);
    const std::int64_t axis = node.integer("axis");
    return node.flag("new_axis") ? stack_sequence(sequence, axis, sequence_length(sequence))
                                 : concat_sequence(sequence, axis);
  });
  onnx.add("SplitToSequence", Since{11}, import_split_to_sequence);
  onnx.add("SequenceMap", Since{17}, import_sequence_map);

  onnx.add("Optional", Since{15}, [](const OnnxNode& node) {
    const Value content = node.optional_input(0);
    if (!content) return empty_optional(without_symbols(type_from_onnx(node.type("type"))));
    node.ignore("type");
    return make_optional(content);
  });
  onnx.add("OptionalHasElement", Since{15}, [](const OnnxNode& node) {
    return node.optional_input(0) ? has_content(node.input(0)) : dimension(DType::boolean, 0);
  });
  onnx.add("OptionalGetElement", Since{15}, [](const OnnxNode& node) { return content_of(node.input(0)); });
}

const bool registered = register_onnx(import_sequences);

}  // namespace
}  // namespace isomorph
