// Losses, and the optimisers' steps.

#include "frontends/onnx/node.h"
#include "ops/library/activations.h"
#include "ops/library/parts.h"
#include "ops/library/reductions.h"

namespace isomorph {
namespace {

Value loss_of(const OnnxNode& node, const Value& log_probabilities) {
  const auto reduction = LossReduction(node.choice("reduction", {"mean", "sum", "none"}));
  return cast(node.input(0).dtype(), negative_log_likelihood(log_probabilities, node.input(1), node.optional_input(2),
                                                             reduction, node.optional_integer("ignore_index")));
}

void import_losses(OnnxTable& onnx) {
  onnx.add("NegativeLogLikelihoodLoss", Since{12}, [](const OnnxNode& node) { return loss_of(node, node.input(0)); });
  onnx.add("SoftmaxCrossEntropyLoss", Since{12}, [](const OnnxNode& node) {
    const Value log_probabilities = log_softmax(widened(node.input(0)), {1});
    return Outputs{loss_of(node, log_probabilities), cast(node.input(0).dtype(), log_probabilities)};
  });
}

/// One tensor in one step of an optimiser. Its gradient includes the decay of the weights.
struct Step {
  Value rate;
  Value count;
  Value x;
  Value gradient;
  std::vector<Value> state;
};

/// The inputs are the rate and the count, then all the tensors, all their gradients, and so for each kind of state.
/// `update` gives the new tensor and its new state, which are laid out likewise.
Outputs optimise(const OnnxNode& node, std::size_t states,
                 const std::function<std::vector<Value>(const Step&)>& update) {
  const std::vector<Value> inputs = node.inputs(2);
  const std::size_t count = inputs.size() / (2 + states);
  if (count * (2 + states) != inputs.size()) invalid(fmt::format("each tensor needs {} inputs", 2 + states));
  std::vector<Value> outputs(count * (1 + states));
  for (std::size_t i = 0; i < count; ++i) {
    const Value& x = inputs[i];
    Step step{cast(x.dtype(), node.input(0)), cast(x.dtype(), node.input(1)), x,
              x * node.real("norm_coefficient", 0) + inputs[count + i]};
    for (std::size_t kind = 0; kind < states; ++kind) step.state.push_back(inputs[(2 + kind) * count + i]);
    for (std::size_t kind = 0; const Value& result : update(step)) outputs[kind++ * count + i] = result;
  }
  return outputs;
}

Value blend(const Value& old, double kept, const Value& now) { return apply(Op::add, {old * kept, now * (1 - kept)}); }

Outputs adagrad(const OnnxNode& node) {
  return optimise(node, 1, [&](const Step& step) {
    const Value rate = step.rate / (step.count * node.real("decay_factor", 0) + 1);
    const Value squares = step.state[0] + step.gradient * step.gradient;
    const Value size = sqrt(squares) + node.real("epsilon", 1e-6);
    return std::vector{step.x - rate * step.gradient / size, squares};
  });
}

Outputs momentum(const OnnxNode& node) {
  return optimise(node, 1, [&](const Step& step) {
    const double alpha = node.real("alpha");
    const Value push = apply(Op::select, {less(0, step.count), step.gradient * node.real("beta"), step.gradient});
    const Value velocity = step.state[0] * alpha + push;
    const bool looks_ahead = node.choice("mode", {"standard", "nesterov"}) == 1;
    return std::vector{step.x - step.rate * (looks_ahead ? step.gradient + velocity * alpha : velocity), velocity};
  });
}

Outputs adam(const OnnxNode& node) {
  return optimise(node, 2, [&](const Step& step) {
    const double alpha = node.real("alpha", 0.9);
    const double beta = node.real("beta", 0.999);
    const auto warmed = [&](double decay) { return 1 - apply(Op::pow, {scalar(step.x.dtype(), decay), step.count}); };
    const Value velocity = blend(step.state[0], alpha, step.gradient);
    const Value squares = blend(step.state[1], beta, step.gradient * step.gradient);
    const Value corrected = apply(Op::divide, {step.rate * sqrt(warmed(beta)), warmed(alpha)});
    const Value rate = select(less(0, step.count), corrected, step.rate);
    const Value size = sqrt(squares) + node.real("epsilon", 1e-6);
    return std::vector{(step.x - rate * velocity / size) * (1 - node.real("norm_coefficient_post", 0)), velocity,
                       squares};
  });
}

void import_optimisers(OnnxTable& onnx) {
  onnx.add("Adagrad", Since{1}, adagrad);
  onnx.add("Momentum", Since{1}, momentum);
  onnx.add("Adam", Since{1}, adam);
}

const bool registered = register_onnx(import_losses) && register_onnx(import_optimisers, "ai.onnx.preview.training");

}  // namespace
}  // namespace isomorph
