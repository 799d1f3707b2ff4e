#include "ops/library/recurrent.h"

#include <algorithm>
#include <cctype>

#include "frontends/onnx/node.h"

namespace isomorph {
namespace {

Activation activation_named(std::string name) {
  constexpr auto names =
      std::to_array<std::string_view>({"sigmoid", "tanh", "relu", "softplus", "softsign", "leakyrelu",
                                       "thresholdedrelu", "elu", "affine", "scaledtanh", "hardsigmoid"});
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
  const auto* found = std::ranges::find(names, name);
  if (found == names.end()) invalid("there is no activation named " + name);
  return Activation(found - names.begin());
}

RecurrentOperands operands_of(const OnnxNode& node) {
  return {node.input(0),          node.input(1),          node.input(2),          node.optional_input(3),
          node.optional_input(4), node.optional_input(5), node.optional_input(6), node.optional_input(7)};
}

RecurrentOptions options_of(const OnnxNode& node) {
  RecurrentOptions options{
      .direction = RecurrentOptions::Direction(node.choice("direction", {"forward", "reverse", "bidirectional"})),
      .batch_first = node.opset() >= 14 && node.flag("layout"),
      .hidden_size = node.optional_integer("hidden_size"),
      .clip = node.optional_real("clip"),
      .keeps_all = node.has_output(0)};
  if (node.has("activations")) options.activations.emplace();
  for (const std::string& name : node.texts("activations")) options.activations->push_back(activation_named(name));
  std::ranges::copy(node.reals("activation_alpha"), std::back_inserter(options.alphas));
  std::ranges::copy(node.reals("activation_beta"), std::back_inserter(options.betas));
  return options;
}

Outputs import_lstm(const OnnxNode& node, const std::vector<Value>& quantization) {
  return lstm(operands_of(node), options_of(node), node.flag("input_forget"), quantization);
}

void import_recurrent(OnnxTable& onnx) {
  onnx.add("RNN", Since{7}, [](const OnnxNode& node) { return rnn(operands_of(node), options_of(node)); });
  onnx.add("GRU", Since{7}, [](const OnnxNode& node) {
    return gru(operands_of(node), options_of(node), node.flag("linear_before_reset"));
  });
  onnx.add("LSTM", Since{7}, [](const OnnxNode& node) { return import_lstm(node, {}); });
}

void import_microsoft_lstms(OnnxTable& onnx) {
  onnx.add("AttnLSTM", Since{1}, [](const OnnxNode& node) {
    return attending_lstm(operands_of(node), options_of(node), node.flag("input_forget"),
                          {node.input(11), node.input(8), node.input(9), node.input(10), node.optional_input(12),
                           node.optional_input(13)});
  });
  onnx.add("DynamicQuantizeLSTM", Since{1}, [](const OnnxNode& node) {
    return import_lstm(node, {node.input(8), node.input(9), node.input(10), node.input(11)});
  });
}

const bool registered = register_onnx(import_recurrent) && register_onnx(import_microsoft_lstms, "com.microsoft");

}  // namespace
}  // namespace isomorph
