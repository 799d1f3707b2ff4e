#pragma once

#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "bytecode/assembler.h"
#include "ops/primitives/check.h"

namespace isomorph {

/// A value, and the type that it must have.
struct Expectation {
  vm::Operand value;
  Type type;
  std::string origin;
};

/// Collects the instructions of one function, and knows where its variables and symbols are.
class FunctionWriter {
 public:
  FunctionWriter(Assembler& assembler, std::string name, const std::vector<Term>& parameters);

  std::int32_t new_register() { return function_.registers++; }
  /// A variable gets its register when it is first named.
  vm::Operand place(const Term& atom);
  std::vector<vm::Operand> places(std::span<const Term> atoms);

  /// Gives the instruction's position.
  std::int32_t emit(vm::Instruction instruction);
  /// The position of the next instruction.
  std::int32_t here();
  /// Makes the jump at `position` lead here.
  void land(std::int32_t position);

  vm::Operand field(vm::Operand object, std::int64_t index);
  /// An i64 tensor of rank 0 or 1.
  vm::Operand sizes(std::span<const Expr> values, int rank);
  std::int32_t calculation(std::span<const Expr> results);
  void run(EmittedSchedule emitted);
  /// Checks that follow each other share one instruction.
  void check(const Check& check, const std::string& origin);
  /// Binds `symbols` from the values' sizes, and checks all their other sizes.
  void expect(const std::vector<Expectation>& expectations, const std::vector<Expr>& symbols, bool assumed = false);

  vm::Function finish() { return std::move(function_); }

 private:
  /// A dimension of a type, and the size that holds the true one.
  struct Reading {
    Expr expected;
    std::int32_t slot;
    std::string subject;
    std::string origin;
  };

  void read(const Expectation& expectation, std::vector<Reading>& readings);
  void flush_checks();

  Assembler& assembler_;
  vm::Function function_;
  std::unordered_map<Term, std::int32_t> registers_;
  SymbolSlots slots_;

  ScalarCompiler checked_scalars_{slots_};
  std::vector<vm::Assertion> assertions_;
  std::unordered_set<vm::Scalar> conditions_;
};

}  // namespace isomorph
