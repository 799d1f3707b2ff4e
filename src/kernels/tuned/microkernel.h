#pragma once

#include <functional>
#include <vector>

#include "kernels/builder.h"

namespace isomorph {

/// How a contraction adds products to a vector of sums. Sums are measured in words: the 32 bits that one lane takes of
/// each operand, which hold one f32 or several narrower factors; or the 64 bits of an f64.
struct MultiplyStep {
  using Words = std::vector<Expr>;
  using Formula = Expr (*)(KernelBuilder& kernel, const Words& inputs, const Words& weights, const Expr& sums);

  DType input = DType::f32;
  DType weight = DType::f32;
  DType sum = DType::f32;
  /// The new sums. A scalar input serves every lane.
  Formula formula = [](KernelBuilder&, const Words& x, const Words& w, const Expr& sums) {
    return fma(x[0], w[0], sums);
  };
  int words = 1;            ///< That it takes at once.
  double cost = 1;          ///< In f32 multiply-adds of vectors.
  int spare_registers = 0;  ///< For what it works out on the way.

  /// For a dense contraction of f64, f32, bf16 or u8 inputs.
  static MultiplyStep of(DType input, const Machine& machine);

  int per_word() const { return size_of(sum) / size_of(input); }
  int lanes(const Machine& machine) const { return machine.lanes * size_of(DType::f32) / size_of(sum); }
  bool is_narrow() const { return per_word() > 1; }
  int terms() const { return words * per_word(); }
  /// Applies the formula. Words that are missing, at the end of a sum, are zero.
  Expr operator()(KernelBuilder& kernel, Words inputs, Words weights, const Expr& sums) const;
};

/// The i32 with the elements `element(word * count)`, `element(word * count + 1)`... as `dtype`, of which `count` fit.
/// Those from `limit` on are zero.
Expr word_of(DType dtype, const Expr& word, const Expr& limit, const std::function<Expr(const Expr&)>& element);

/// The inner loop of every dense contraction: `rows` x `vectors` sums that stay in registers. A step holds its weights,
/// and passes the input of each row over them. Where the operands come from is up to the generator.
class Microkernel {
 public:
  /// Of a row or a vector, and a word's position in the sum.
  using Operand = std::function<Expr(int, const Expr& word)>;
  /// Writes a loop of `trips`, each of which takes `words`.
  using Loop = std::function<void(const Expr& trips, int words, const KernelBuilder::LoopBody&)>;

  /// Declares the sums, of `lanes` each. They start at `initial(row)`, or else at zero.
  Microkernel(KernelBuilder& kernel, const MultiplyStep& step, int rows, int vectors, int lanes,
              const std::function<Expr(int)>& initial = {});

  int rows() const { return static_cast<int>(sums_.size()) / vectors_; }
  const std::vector<Register>& sums() const { return sums_; }
  Register sum(int row, int vector = 0) const { return sums_[(row * vectors_) + vector]; }

  /// Adds the `count` words from `first` on, unrolled.
  void add(const Expr& first, int count, const Operand& input, const Operand& weights) const;
  /// Adds the first `length` words, in a loop of whole steps and one of what is left. `unrolling` must divide the count
  /// of steps. The loops are plain unless `write` is given.
  void loop(const Expr& length, const Operand& input, const Operand& weights, int unrolling = 1, Loop write = {}) const;

 private:
  KernelBuilder& kernel_;
  MultiplyStep step_;
  int vectors_;
  std::vector<Register> sums_;
};

}  // namespace isomorph
