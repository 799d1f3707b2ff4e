#include "kernels/tuned/contraction.h"
#include "ops/primitives/contraction.h"

namespace isomorph {

bool gains_from_bf16(const Call& call) {
  const Value weights(call.args[1]);
  const ContractionKind kind = classify(call, Value(call.args[0]).tensor_type(), weights.tensor_type());
  if (kind == ContractionKind::none || kind == ContractionKind::depthwise) return false;
  // Winograd's method saves more than bf16 would on these, and does not go with it.
  const auto conv = match<Conv>(&call);
  const Shape& shape = weights.shape();
  const std::vector<std::int64_t> ones{1, 1};
  return !(conv && weights.constant() != nullptr && conv->strides == ones && conv->dilations == ones &&
           conv->groups == 1 && provably(shape[2] == 3 && shape[3] == 3 && min(shape[0], shape[1]) >= 32) &&
           estimate(product(conv->space)) >= 14 * 14);
}

}  // namespace isomorph
