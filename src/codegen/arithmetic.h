#pragma once

#include <llvm/IR/IRBuilder.h>

#include "expr/expr.h"
#include "support/target.h"

namespace isomorph {

using Values = llvm::ArrayRef<llvm::Value*>;

/// Emits the native operations, with the meaning that Op gives them and without calls into any library.
class Arithmetic {
 public:
  Arithmetic(llvm::IRBuilder<>& builder, const Cpu& cpu) : builder_(builder), cpu_(cpu) {}

  /// A scalar type if there is one lane. A bool is one bit.
  llvm::Type* type_of(DType dtype, int lanes = 1) const;
  /// `operand` is the type of the last operand.
  llvm::Value* compute(Op op, DType result, DType operand, Values operands);
  llvm::Value* convert(llvm::Value* value, DType from, DType to);
  /// Lane `i` is lane `pattern[i]` of the two joined. Any of the three may have one lane.
  llvm::Value* shuffle(llvm::Value* a, llvm::Value* b, llvm::ArrayRef<int> pattern);

 private:
  llvm::Value* on_floats(Op op, Values operands);
  llvm::Value* on_integers(Op op, DType dtype, Values operands);

  llvm::Value* extremum(Op op, llvm::Value* a, llvm::Value* b);
  llvm::Value* clamp(llvm::Value* x, double low, double high);
  llvm::Value* to_integral(Op op, llvm::Value* x);
  llvm::Value* fraction(llvm::Value* x);
  llvm::Value* scale(llvm::Value* a, llvm::Value* b);
  llvm::Value* call_avx512(Op op, Values operands);
  llvm::Value* saturate(llvm::Value* x, DType to);

  llvm::Value* divide(DType dtype, llvm::Value* a, llvm::Value* b);
  llvm::Value* divide_down(llvm::Value* a, llvm::Value* b);
  llvm::Value* shift(Op op, DType dtype, llvm::Value* a, llvm::Value* count);

  llvm::Value* widen(llvm::Value* value, int lanes);
  bool has_avx512() const { return cpu_.has("avx512dq") && cpu_.has("avx512vl"); }

  llvm::IRBuilder<>& builder_;
  const Cpu& cpu_;
};

inline int lanes_of(const llvm::Value* value) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
  return vector != nullptr ? static_cast<int>(vector->getNumElements()) : 1;
}

}  // namespace isomorph
