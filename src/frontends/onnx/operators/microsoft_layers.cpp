// What ONNX Runtime's optimisers fuse: normalisations, embeddings, and products with their activations.

#include "frontends/onnx/operators/microsoft_parts.h"
#include "frontends/onnx/operators/shared.h"
#include "frontends/onnx/table.h"
#include "ops/library/activations.h"
#include "ops/library/indexing.h"
#include "ops/library/normalization.h"

namespace isomorph {
namespace {

Value plus(const Value& x, const Value& term) {
  return term ? require_shape(x + widened(term), x.shape(), "the sum with a bias or a residual") : x;
}

double epsilon_of(const OnnxNode& node) { return node.real("epsilon", 1e-12); }

Value sum_with_skip(const OnnxNode& node, std::size_t bias) {
  expect_rank(node.input(0).tensor_type(), 2, 3);
  return plus(plus(widened(node.input(0)), node.optional_input(bias)), node.input(1));
}

Outputs skip_layer_normalization(const OnnxNode& node) {
  const Value sum = sum_with_skip(node, 4);
  const auto [y, average, inverse] = layer_norm(sum, node.input(2), node.optional_input(3), -1, epsilon_of(node));
  return {like_input(node, y), average, inverse, like_input(node, sum)};
}

Outputs skip_simplified_layer_normalization(const OnnxNode& node) {
  const Value sum = sum_with_skip(node, 3);
  const auto [y, inverse] = rms_norm(sum, node.input(2), -1, epsilon_of(node));
  return {like_input(node, y), full(inverse.dtype(), inverse.shape(), 0), inverse, like_input(node, sum)};
}

Outputs embed_layer_normalization(const OnnxNode& node) {
  node.ignore("mask_index_type");
  const auto rows_of = [&](std::size_t table, const Value& ids) { return take_rows(node.input(table), ids); };
  return embed_and_normalize(node, rows_of, node.input(5), node.input(6), node.optional_input(8));
}

Value fused_matmul(const OnnxNode& node) {
  const auto operand = [&](std::size_t position, std::string_view batch, std::string_view matrix) {
    Value x = widened(node.input(position));
    if (node.flag(batch)) x = move_axis(x, 0, -2);
    return node.flag(matrix) && x.rank() > 1 ? move_axis(x, -1, -2) : x;
  };
  const Value a = operand(0, "transBatchA", "transA");
  const Value y = matmul(a, operand(1, "transBatchB", "transB"));
  const double alpha = node.real("alpha", 1);
  return like_input(node, alpha == 1 ? y : y * alpha);
}

/// The activation that the attribute names. `alpha` and `beta` give its parameters, or else their argument.
Value activated(const OnnxNode& node, const Value& y, const std::function<double(double)>& alpha,
                const std::function<double(double)>& beta) {
  const std::string name = node.text("activation", "");
  const Value x = widened(y);
  const auto formula = [&] {
    if (name.empty()) return x;
    if (name == "Relu") return relu(x);
    if (name == "Tanh") return tanh(x);
    if (name == "Sigmoid") return sigmoid(x);
    if (name == "Softplus") return softplus(x);
    if (name == "Softsign") return softsign(x);
    if (name == "LeakyRelu") return leaky_relu(x, alpha(0.01));
    if (name == "Elu") return elu(x, alpha(1));
    if (name == "Selu") return selu(x, alpha(1.67326319), node.real("activation_gamma", 1.05070102));
    if (name == "ThresholdedRelu") return thresholded_relu(x, alpha(1));
    if (name == "Clip") return min(max(x, alpha(-HUGE_VAL)), beta(HUGE_VAL));
    if (name == "HardSigmoid") return hard_sigmoid(x, alpha(0.2), beta(0.5));
    if (name == "ScaledTanh") return scaled_tanh(x, alpha(1), beta(1));
    if (name == "ParametricSoftplus") return scaled_softplus(x, alpha(1), beta(1));
    if (name == "HardSwish") return hard_swish(x);
    unsupported("the activation " + name + " is not supported");
  };
  return cast(y.dtype(), formula());
}

/// What the node gives before its activation.
Value unfused(const OnnxNode& node, std::string_view op_type) { return as_standard(op_type, 13)(node).values.front(); }

Value fused_conv(const OnnxNode& node) {
  const std::vector<float> parameters = node.reals("activation_params");
  const auto parameter = [&](std::size_t position) {
    return [&, position](double usual) { return position < parameters.size() ? parameters[position] : usual; };
  };
  const Value y = plus(widened(unfused(node, "Conv")), node.optional_input(3));
  return like_input(node, activated(node, y, parameter(0), parameter(1)));
}

Value fused_gemm(const OnnxNode& node) {
  for (const char* name : {"activation_alpha", "activation_beta", "activation_gamma"}) node.ignore(name);
  const auto parameter = [&](const char* name) { return [&, name](double usual) { return node.real(name, usual); }; };
  return activated(node, unfused(node, "Gemm"), parameter("activation_alpha"), parameter("activation_beta"));
}

void import_layers(OnnxTable& onnx) {
  onnx.add("Gelu", Since{1}, [](const OnnxNode& node) { return gelu(node.input(0)); });
  onnx.add("BiasGelu", Since{1},
           [](const OnnxNode& node) { return like_input(node, gelu(plus(widened(node.input(0)), node.input(1)))); });
  onnx.add("FastGelu", Since{1}, [](const OnnxNode& node) {
    return like_input(node, gelu(plus(widened(node.input(0)), node.optional_input(1)), true));
  });
  onnx.add("QuickGelu", Since{1}, [](const OnnxNode& node) { return swish(node.input(0), node.real("alpha", 1.702)); });
  onnx.add("SkipLayerNormalization", Since{1}, skip_layer_normalization);
  onnx.add("SkipSimplifiedLayerNormalization", Since{1}, skip_simplified_layer_normalization);
  onnx.add("EmbedLayerNormalization", Since{1}, embed_layer_normalization);
  onnx.add("FusedMatMul", Since{1}, fused_matmul);
  onnx.add("TransposeMatMul", Since{1}, fused_matmul);
  onnx.add("FusedConv", Since{1}, fused_conv);
  onnx.add("FusedGemm", Since{1}, fused_gemm);
}

const bool registered = register_onnx(import_layers, "com.microsoft");

}  // namespace

Outputs embed_and_normalize(const OnnxNode& node, const std::function<Value(std::size_t, const Value&)>& rows_of,
                            const Value& gamma, const Value& beta, const Value& position_ids) {
  const Value words = node.input(0);
  expect_rank(words.tensor_type(), 2, 2);
  const auto embedded = [&](std::size_t table, const Value& ids) {
    expect_rank(node.input(table).tensor_type(), 2, 2);
    return widened(rows_of(table, ids));
  };
  const Value positions = position_ids ? position_ids : iota(DType::i64, words.shape()[1]);
  Value sum = embedded(2, words);
  sum = plus(sum, embedded(3, positions));
  if (node.optional_input(1) || node.optional_input(4)) sum = plus(sum, embedded(4, node.input(1)));
  const Value y = layer_norm(sum, gamma, beta, 2, epsilon_of(node))[0];

  const Value mask = node.optional_input(7) ? node.input(7) : full(DType::i32, words.shape(), 0);
  const Value kept = cast(DType::i32, equal(require_shape(mask, words.shape(), "the mask"), 1));
  const DType dtype = gamma.dtype();
  return {cast(dtype, y), squeeze(reduce(Combiner::sum, kept, {1}), {1}), cast(dtype, sum)};
}

}  // namespace isomorph
