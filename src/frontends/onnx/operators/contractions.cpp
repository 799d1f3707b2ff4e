// Matrix products, convolution and pooling.

#include "frontends/onnx/operators/shared.h"
#include "ops/library/activations.h"
#include "ops/library/loose_window.h"
#include "ops/library/parts.h"
#include "ops/library/products.h"
#include "ops/lists.h"

namespace isomorph {
namespace {

Value import_gemm(const OnnxNode& node, const Value& a) {
  return gemm(a, node.input(1), node.optional_input(2), node.real("alpha", 1), node.real("beta", 1),
              node.flag("transA"), node.flag("transB"));
}

void import_products(OnnxTable& onnx) {
  onnx.add("MatMul", Since{1}, [](const OnnxNode& node) { return matmul(node.input(0), node.input(1)); });
  onnx.add("Gemm", Since{1}, [](const OnnxNode& node) {
    const Value a = node.input(0);
    return import_gemm(node, a.rank() == 1 ? unsqueeze(a, {0}) : a);
  });
  onnx.add("Gemm", Since{29}, [](const OnnxNode& node) { return import_gemm(node, node.input(0)); });
  onnx.add("GroupedMatMul", Since{29}, [](const OnnxNode& node) {
    return chosen_matmul(node.input(0), node.input(1), node.input(2), node.optional_input(3), node.flag("transB"));
  });
  onnx.add("Einsum", Since{12}, [](const OnnxNode& node) { return einsum(node.text("equation"), node.inputs()); });
}

Outputs causal_conv(const OnnxNode& node) {
  const auto [y, state] =
      causal_convolution(node.input(0), node.input(1), node.optional_input(2), node.optional_input(3),
                         node.opset() >= 29 ? node.integer("dilation", 1) : 1);
  return {node.choice("activation", {"none", "silu", "swish"}) != 0 ? swish(y, 1) : y, state};
}

Value import_col2im(const OnnxNode& node) {
  WindowOptions options = read_window(node);
  const auto listed =
      std::max({std::ssize(options.strides), std::ssize(options.dilations), std::ssize(options.pads) / 2});
  const auto fixed = listed > 0 ? listed : product(node.input(2).shape()).as_integer();
  const Shape space = fixed ? read_list(node.input(1), *fixed, "sizes of the image") : node.integer_input(1);
  const Shape taps = read_list(node.input(2), std::ssize(space), "sizes of the block");
  const auto known = constant_extents(taps);
  if (!known) return LooseWindow(options, taps, space).add_up(node.input(0), space);
  options.kernel_shape = *known;
  return col2im(node.input(0), space, options);
}

void import_convolutions(OnnxTable& onnx) {
  onnx.add("Conv", Since{1}, [](const OnnxNode& node) {
    return convolution(node.input(0), node.input(1), node.optional_input(2), read_window(node),
                       node.integer("group", 1));
  });
  onnx.add("ConvTranspose", Since{1}, [](const OnnxNode& node) {
    return transposed_convolution(node.input(0), node.input(1), node.optional_input(2), read_window(node),
                                  node.integer("group", 1), node.integers("output_padding"),
                                  shape_of(node.integers("output_shape")));
  });
  onnx.add("DeformConv", Since{19}, [](const OnnxNode& node) {
    return deformable_convolution(node.input(0), node.input(1), node.input(2), node.optional_input(3),
                                  node.optional_input(4), read_window(node), node.integer("group", 1),
                                  node.integer("offset_group", 1));
  });
  onnx.add("CausalConvWithState", Since{27}, causal_conv);
  onnx.add("CausalConvWithState", Since{29}, causal_conv);
  onnx.add("Col2Im", Since{18}, import_col2im, "Not bool or strings.");
}

Axes space_axes(const Value& x) {
  expect_rank(x.tensor_type(), 2);
  return axis_range(2, x.rank());
}

void import_pooling(OnnxTable& onnx) {
  onnx.add(
      "AveragePool", Since{1}, [](const OnnxNode& node) { return read_average_pool(node, node.input(0)); },
      "Not `count_include_pad` with both `dilations` and `ceil_mode`, where ONNX's tests and ONNX Runtime disagree.");
  onnx.add("MaxPool", Since{1}, [](const OnnxNode& node) -> Outputs {
    const bool column_major = node.flag("storage_order");
    if (!node.has_output(1)) return max_pool(node.input(0), read_window(node), node.flag("ceil_mode"));
    return max_pool_with_indices(node.input(0), read_window(node), node.flag("ceil_mode"), column_major);
  });
  onnx.add("MaxUnpool", Since{9}, [](const OnnxNode& node) {
    const Value given = node.optional_input(2);
    const auto shape = given ? std::optional(read_list(given, node.input(0).rank(), "sizes")) : std::nullopt;
    return max_unpool(node.input(0), node.input(1), read_window(node), shape);
  });
  onnx.add("LpPool", Since{2}, [](const OnnxNode& node) {
    if (node.integers("kernel_shape").empty()) invalid("the attribute \"kernel_shape\" is missing");
    return lp_pool(node.input(0), read_window(node), node.flag("ceil_mode"), static_cast<double>(node.integer("p", 2)));
  });
  onnx.add("GlobalAveragePool", Since{1}, of_input([](const Value& x) { return mean(x, space_axes(x)); }));
  onnx.add("GlobalMaxPool", Since{1}, of_input([](const Value& x) { return reduce(Combiner::max, x, space_axes(x)); }));
  onnx.add("GlobalLpPool", Since{2}, [](const OnnxNode& node) {
    return lp_pool(node.input(0), {}, false, static_cast<double>(node.integer("p", 2)));
  });
}

const bool registered =
    register_onnx(import_products) && register_onnx(import_convolutions) && register_onnx(import_pooling);

}  // namespace

WindowOptions read_window(const OnnxNode& node) {
  const std::size_t padding =
      node.text("auto_pad", "").empty() ? 0 : node.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"});
  return {node.integers("kernel_shape"), node.integers("strides"), node.integers("dilations"), node.integers("pads"),
          Padding(padding)};
}

Value read_average_pool(const OnnxNode& node, const Value& x) {
  return average_pool(x, read_window(node), node.flag("ceil_mode"), node.flag("count_include_pad"));
}

}  // namespace isomorph
