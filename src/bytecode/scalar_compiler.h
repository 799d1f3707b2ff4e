#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "expr/expr.h"
#include "runtime/program.h"

namespace isomorph {

/// Which of a frame's sizes holds each symbol.
using SymbolSlots = std::unordered_map<const ExprNode*, std::int32_t>;

/// Collects expressions of symbols into one ScalarProgram, in which each is computed once.
class ScalarCompiler {
 public:
  explicit ScalarCompiler(const SymbolSlots& slots) : slots_(&slots) {}

  vm::Scalar value(const Expr& expr);
  std::vector<vm::Scalar> values(std::span<const Expr> exprs);
  /// As a kernel takes it: a float by its bits.
  vm::Scalar argument(const Expr& expr);
  /// The frame's size numbered `slot`.
  vm::Scalar size(std::int32_t slot) { return add({vm::ScalarOp::symbol, DType::index, slot}); }
  vm::Scalar equal(vm::Scalar a, vm::Scalar b) { return add({vm::ScalarOp::equal, DType::index, a, b}); }

  const vm::ScalarProgram& program() const { return program_; }

 private:
  vm::Scalar translate(const Expr& expr);
  vm::Scalar add(vm::ScalarStep step);

  const SymbolSlots* slots_;
  vm::ScalarProgram program_;
  /// Holds each expression, so that no other can take its address.
  std::unordered_map<const ExprNode*, std::pair<Expr, vm::Scalar>> known_;
};

}  // namespace isomorph
