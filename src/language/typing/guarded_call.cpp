#include <fmt/core.h>

#include <algorithm>

#include "ir/text/spelling.h"
#include "language/typing/checker.h"
#include "ops/broadcast.h"
#include "ops/primitives/check.h"
#include "ops/primitives/contraction.h"
#include "ops/primitives/indexing.h"
#include "ops/primitives/movement.h"
#include "ops/primitives/quantized.h"
#include "support/comma_list.h"

namespace isomorph {
namespace {

void check_sizes(const std::string& name, const Attr& attr, bool is_condition) {
  if (const auto* list = std::get_if<Attr::List>(&attr.value)) {
    for (const Attr& item : *list) check_sizes(name, item, false);
  }
  const auto* expr = std::get_if<Expr>(&attr.value);
  if (expr == nullptr) return;
  if (!expr->defined() || !expr->is_static())
    ill_typed(fmt::format("the attribute {} has an unknown size", name), "give a number or a symbol");
  if (!is_condition && expr->dtype() != DType::index)
    ill_typed(fmt::format("in the attribute {}, {} is not a size", name, to_string(*expr)),
              "use arithmetic on symbols");
}

void check_attributes(const Call& call) {
  const OpDef& op = *call.op();
  for (const auto& [name, value] : call.attrs) {
    if (std::ranges::find(op.fields, name) == op.fields.end()) {
      ill_typed(fmt::format("{} has no attribute {}", op.name, in_quotes(name)),
                op.fields.empty() ? "remove it" : "its attributes are " + comma_list(op.fields));
    }
    check_sizes(name, value, &op == op_of<Check>() && name == "condition");
  }
}

std::vector<Value> broadcast_operands(const Call& call, std::vector<Value> operands) {
  const auto has_rank = [](std::size_t least) {
    return [least](const Value& operand) {
      return as_tensor(operand.type()) != nullptr && operand.shape().size() >= least;
    };
  };
  if (call.op() == op_of<LookUp>()) return operands;  // Its table is indexed by the codes, and not read beside them.
  const bool is_elementwise = call.op()->element && call.op()->access == Access::elementwise;
  if (is_elementwise && std::ranges::all_of(operands, has_rank(0))) return broadcast(std::move(operands));
  if (call.op() != op_of<MatMul>() || operands.size() != 2 || !std::ranges::all_of(operands, has_rank(2)))
    return operands;
  operands = broadcast(std::move(operands), 2);
  const Shape fitting = with(operands[1].shape(), operands[1].rank() - 2, operands[0].shape().back());
  operands[1] = require_shape(operands[1], fitting, "the second factor");
  return operands;
}

/// What a well-typed call needs of its sizes to make a tensor, and to read only within its first operand.
Expr precondition(const Call& call, const Shape& given, const Shape& result) {
  Expr holds = boolean(true);
  const auto slice = match<Slice>(&call);
  const auto take = match<TakeAlong>(&call);
  const bool reshapes = call.op() == op_of<Reshape>();
  const bool stretches = call.op() == op_of<BroadcastTo>();
  for (std::size_t axis = 0; axis < given.size(); ++axis) {
    if (slice) {
      const Expr& first = slice->starts[axis];
      const Expr last = first + (result[axis] - 1) * slice->steps[axis];
      holds = holds && (result[axis] == 0 || (0 <= min(first, last) && max(first, last) < given[axis]));
    }
    if (take && take->axis != static_cast<std::int64_t>(axis)) holds = holds && result[axis] <= given[axis];
    if (stretches) holds = holds && (given[axis] == 1 || given[axis] == result[result.size() - given.size() + axis]);
  }
  if (reshapes) holds = product(given) == product(result);
  for (const Expr& size : result) {
    if (slice || reshapes || stretches) holds = holds && 0 <= size;
  }
  return holds;
}

void require_precondition(const Call& call, const Shape& given, const Shape& result) {
  const Check check{precondition(call, given, result), false,
                    fmt::format("{} cannot make a tensor of shape {} from one of shape {}", call.op()->name,
                                shape_holes(result.size()), shape_holes(given.size())),
                    joined({result, given})};
  // A loop over the rows of an empty tensor is right though its body is not, so that waits until it runs.
  if (product(given).is(0) && !provably(check.condition)) {
    emit(check, {});
  } else {
    require_that(check.condition, check.message, check.sizes);
  }
}

}  // namespace

std::vector<Binding> guarded_call(const Call& call, std::vector<Value> operands) {
  check_attributes(call);
  const AssumptionScope assumptions(false);
  Builder builder{Builder::Folder()};
  builder.set_origin(call.origin);
  operands = broadcast_operands(call, std::move(operands));
  const Value result = builder.call(call.op(), operands, call.attrs);
  std::vector<Binding> bindings = builder.finish(result).as<Let>()->bindings;
  if (call.op()->element && !operands.empty()) require_precondition(call, operands.front().shape(), result.shape());
  const Term checks = builder.finish(result);
  bindings.insert(bindings.end() - 1, checks.as<Let>()->bindings.begin(), checks.as<Let>()->bindings.end());
  return bindings;
}

}  // namespace isomorph
