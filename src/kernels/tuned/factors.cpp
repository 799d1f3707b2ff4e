#include "kernels/tuned/factors.h"

namespace isomorph {

Factors Factors::of(DType input, const Machine& machine) {
  if (input == DType::bf16) return {input, input, DType::f32, Dot::bf16};
  if (input != DType::u8) return {};
  // The older instruction for bytes saturates, and the one for 16 bits is about as fast.
  return machine.has_byte_dots ? Factors{input, DType::i8, DType::i32, Dot::bytes}
                               : Factors{DType::i16, DType::i16, DType::i32, Dot::shorts};
}

Expr Factors::multiply_add(KernelBuilder& kernel, const Expr& inputs, const Expr& weights, const Expr& sums) const {
  return dot ? kernel.dot(*dot, sums, inputs, weights) : fma(inputs, weights, sums);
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

}  // namespace isomorph
