#include "kernels/tuned/microkernel.h"

#include <algorithm>

namespace isomorph {
namespace {

template <Dot Kind>
Expr add_dot(KernelBuilder& kernel, const MultiplyStep::Words& inputs, const MultiplyStep::Words& weights,
             const Expr& sums) {
  return kernel.dot(Kind, sums, inputs[0], weights[0]);
}

}  // namespace

MultiplyStep MultiplyStep::of(DType input, const Machine& machine) {
  if (input == DType::bf16) return {input, input, DType::f32, add_dot<Dot::bf16>};
  if (input != DType::u8) return {input, input, input};
  if (machine.has_byte_dots) return {input, DType::i8, DType::i32, add_dot<Dot::bytes>};
  // The older instruction for bytes saturates, and the one for 16 bits is about as fast. Its products wait to be added.
  return {.input = DType::i16,
          .weight = DType::i16,
          .sum = DType::i32,
          .formula = add_dot<Dot::shorts>,
          .spare_registers = 1};
}

Expr MultiplyStep::operator()(KernelBuilder& kernel, Words inputs, Words weights, const Expr& sums) const {
  for (Words* operand : {&inputs, &weights}) operand->resize(words, constant(operand->front().dtype(), 0));
  return formula(kernel, inputs, weights, sums);
}

Expr word_of(DType dtype, const Expr& word, const Expr& limit, const std::function<Expr(const Expr&)>& element) {
  const int count = size_of(DType::i32) / size_of(dtype);
  Expr bits;
  for (int i = 0; i < count; ++i) {
    const Expr position = word * count + i;
    const Expr field = bitcast(count == 4 ? DType::u8 : DType::u16, cast(dtype, element(position)));
    const Expr placed = cast(DType::i32, field) << (i * bits_of(dtype));
    const bool is_inside = i == 0 || (limit % count).is(0);
    const Expr present = is_inside ? placed : when(position < limit, placed, constant(DType::i32, 0));
    bits = i == 0 ? present : bits | present;
  }
  return bits;
}

Microkernel::Microkernel(KernelBuilder& kernel, const MultiplyStep& step, int rows, int vectors, int lanes,
                         const std::function<Expr(int)>& initial)
    : kernel_(kernel), step_(step), vectors_(vectors) {
  for (int i = 0; i < rows * vectors; ++i)
    sums_.push_back(kernel.declare(initial ? initial(i / vectors) : constant(step.sum, 0), lanes));
}

void Microkernel::add(const Expr& first, int count, const Operand& input, const Operand& weights) const {
  for (int done = 0; done < count; done += step_.words) {
    const auto read = [&](const auto& operand, int which) {
      return unrolled(std::min(count - done, step_.words), [&](int i) { return operand(which, first + (done + i)); });
    };
    const auto hold = [&](int vector, const Expr& word) { return kernel_.let(weights(vector, word)); };
    const auto held = unrolled(vectors_, [&](int vector) { return read(hold, vector); });
    for (int row = 0; row < rows(); ++row) {
      const std::vector<Expr> inputs = read(input, row);
      for (int vector = 0; vector < vectors_; ++vector)
        kernel_.write(sum(row, vector), step_(kernel_, inputs, held[vector], kernel_.read(sum(row, vector))));
    }
  }
}

void Microkernel::loop(const Expr& length, const Operand& input, const Operand& weights, int unrolling,
                       Loop write) const {
  if (!write) write = [&](const Expr& trips, int, const auto& body) { kernel_.loop(trips, body); };
  const int words = step_.words * unrolling;
  write(length / words, words, [&](const Expr& trip) { add(trip * words, words, input, weights); });
  if (step_.words == 1) return;
  write(length % words, 1, [&](const Expr& i) { add(length / words * words + i, 1, input, weights); });
}

}  // namespace isomorph
