#include "bytecode/scalar_compiler.h"

#include <fmt/core.h>

#include "support/error.h"

namespace isomorph {
namespace {

using vm::ScalarOp;

ScalarOp scalar_op(const Expr& expr) {
  switch (expr.op()) {
    case Op::select:
    case Op::when: return ScalarOp::select;
    case Op::add: return ScalarOp::add;
    case Op::subtract: return ScalarOp::subtract;
    case Op::multiply: return ScalarOp::multiply;
    case Op::divide: return ScalarOp::divide;
    case Op::remainder: return ScalarOp::remainder;
    case Op::min: return ScalarOp::min;
    case Op::max: return ScalarOp::max;
    case Op::negate: return ScalarOp::negate;
    case Op::abs: return ScalarOp::abs;
    case Op::equal: return ScalarOp::equal;
    case Op::less: return ScalarOp::less;
    case Op::less_equal: return ScalarOp::less_equal;
    case Op::bit_and: return ScalarOp::bit_and;
    case Op::bit_or: return ScalarOp::bit_or;
    case Op::bit_xor: return ScalarOp::bit_xor;
    case Op::bit_not: return ScalarOp::bit_not;
    case Op::floor: return ScalarOp::floor;
    case Op::ceil: return ScalarOp::ceil;
    case Op::round: return ScalarOp::round;
    case Op::trunc: return ScalarOp::trunc;
    case Op::sqrt: return ScalarOp::sqrt;
    default: internal_error(fmt::format("{} cannot be computed outside a kernel", to_string(expr)));
  }
}

}  // namespace

vm::Scalar ScalarCompiler::value(const Expr& expr) {
  // A size may be as deep as the graph, so operands are visited from a stack.
  std::vector<Expr> pending{expr};
  while (!pending.empty()) {
    const Expr top = pending.back();
    const std::size_t height = pending.size();
    if (!known_.contains(top.node())) {
      for (const Expr& operand : top.operands()) {
        if (!known_.contains(operand.node())) pending.push_back(operand);
      }
      if (pending.size() > height) continue;
      known_.emplace(top.node(), std::pair(top, translate(top)));
    }
    pending.pop_back();
  }
  return known_.at(expr.node()).second;
}

std::vector<vm::Scalar> ScalarCompiler::values(std::span<const Expr> exprs) {
  std::vector<vm::Scalar> steps;
  for (const Expr& expr : exprs) steps.push_back(value(expr));
  return steps;
}

vm::Scalar ScalarCompiler::argument(const Expr& expr) {
  ensure(!is_float(expr.dtype()) || expr.dtype() >= DType::f32, "a kernel's argument has no native type");
  return expr.dtype() == DType::f32 ? add({ScalarOp::f32_bits, DType::f32, value(expr)}) : value(expr);
}

vm::Scalar ScalarCompiler::translate(const Expr& expr) {
  const auto operand = [&](std::size_t position) {
    return position < expr.operands().size() ? known_.at(expr.operand(position).node()).second : 0;
  };
  switch (expr.op()) {
    case Op::constant: return add({ScalarOp::constant, expr.dtype(), expr.payload()});
    case Op::variable: {
      const auto slot = slots_->find(expr.node());
      if (slot == slots_->end()) internal_error(fmt::format("the size {} is used before it is bound", expr.name()));
      return size(slot->second);
    }
    case Op::cast:
      return add({ScalarOp::cast, expr.dtype(), operand(0), static_cast<std::int32_t>(expr.operand(0).dtype())});
    case Op::fma:
      return add(
          {ScalarOp::add, expr.dtype(), add({ScalarOp::multiply, expr.dtype(), operand(0), operand(1)}), operand(2)});
    default: return add({scalar_op(expr), expr.operands().back().dtype(), operand(0), operand(1), operand(2)});
  }
}

vm::Scalar ScalarCompiler::add(vm::ScalarStep step) {
  program_.push_back(step);
  return static_cast<vm::Scalar>(program_.size() - 1);
}

}  // namespace isomorph
