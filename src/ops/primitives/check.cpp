#include "ops/primitives/check.h"

#include "ops/axes.h"
#include "ops/define.h"
#include "ops/plain_sizes.h"
#include "runtime/builtins/check.h"

namespace isomorph {

namespace {

thread_local bool assumptions_allowed = false;

const bool registered = define_ops<Check>();

}  // namespace

Type Check::infer() const {
  if (condition.dtype() != DType::boolean) bad_type("the condition of a check must be a bool");
  return TupleType{};
}

void require_that(const Expr& condition, std::string message, Shape sizes) {
  if (provably(condition)) return;
  if (provably(!condition)) {
    std::vector<std::string> texts;
    for (const Expr& size : sizes) texts.push_back(with_plain_sizes(to_string(size)));
    fail_check(message, texts);
  }
  emit(Check{condition, false, std::move(message), std::move(sizes)}, {});
}

bool try_assume(const Expr& condition) {
  if (provably(condition)) return true;
  if (!assumptions_allowed || provably(!condition)) return false;
  emit(Check{condition, true, {}, {}}, {});
  return true;
}

std::string shape_holes(std::size_t rank) {
  std::string text = "[";
  for (std::size_t axis = 0; axis < rank; ++axis) text += axis == 0 ? "{}" : ", {}";
  return text + "]";
}

AssumptionScope::AssumptionScope(bool allowed) : previous_(std::exchange(assumptions_allowed, allowed)) {}

AssumptionScope::~AssumptionScope() { assumptions_allowed = previous_; }

}  // namespace isomorph
