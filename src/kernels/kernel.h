#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "expr/expr.h"

namespace isomorph {

/// The factors that share a 32-bit word, and so one lane of a dot product's sums.
enum class Dot : std::uint8_t {
  bytes,        ///< Four u8 times four i8, into an i32.
  small_bytes,  ///< Likewise, but each pair goes into its own i16 half of the word, which must not overflow.
  shorts,       ///< Two i16 times two i16, into an i32.
  bf16,         ///< Two bf16 times two bf16, into an f32. Denormals may be flushed.
};

/// What an instruction of the loop IR does. Operands are the numbers of earlier instructions.
enum class Step : std::uint8_t {
  constant,  ///< A scalar: `immediate` as in Expr::payload.
  scalar,    ///< The low bits of arguments[immediate].
  pointer,   ///< arguments[immediate]. Different pointers may be the same memory only if neither is written.
  scratch,
  begin,
  end,
  /// `op` on operands with equal lanes: one up to Op::scale, but not a leaf, `when`, `require` or `fold`.
  /// A bitcast may change the count of lanes.
  compute,
  /// (sums, a, b): each sum plus the products of the factors in its word of `a` and `b`, which may have any type with
  /// that many bits. `immediate` is the Dot.
  dot,
  /// (value): between f32 and the bits of the 16-bit float type in `immediate`, for a Machine that `converts` it.
  convert,
  look_up,  ///< (pointer, vector of u8): those of the 256 bytes there, which the kernel never writes.
  splat,    ///< (scalar)
  iota,     ///< 0, 1, 2, ...
  shuffle,  ///< (a, b): lane `i` is lane `pattern[i]` of the two joined. One lane gives a scalar.
  any,      ///< (vector of bool): whether some lane is true.
  /// (pointer, offset in elements[, mask]). A scalar offset reads consecutive lanes; a vector of offsets gathers.
  /// Lanes that are masked off touch no memory and give zero. `immediate` 1 promises that the kernel never writes
  /// there.
  load,
  store,     ///< (pointer, offset, value[, mask]), likewise.
  prefetch,  ///< (pointer, offset in bytes), into the cache level `immediate`. Never faults.
  /// A hint that what follows needs every vector register. Without it, the allocator keeps an outer loop's constants
  /// in registers and spills the sums of the inner one.
  evict,
  declare,  ///< A mutable register.
  read,     ///< (register)
  write,    ///< (register, value)
  loop,     ///< (first, limit): runs up to its `close` for first, first + 1, ... below limit, and is that counter.
  branch,   ///< (scalar condition): runs up to its `otherwise` or `close`. `immediate` 1 marks it as unlikely.
  otherwise,
  close,
  fault,  ///< (scalar condition): if it holds, the kernel returns the Fault in `immediate`.
};

/// Types are native: bool (a byte in memory), integers of 8 to 64 bits, index, f32 and f64. Any number of lanes is
/// valid.
struct Instruction {
  Step step;
  Op op = Op::constant;
  DType dtype = DType::index;
  std::int32_t lanes = 1;
  std::int64_t immediate = 0;
  std::vector<std::int32_t> operands;
  std::vector<std::int32_t> pattern;
};

/// A closed function in the loop IR, with the signature of KernelFunction.
struct Kernel {
  std::vector<Instruction> code;
};

/// The canonical bytes of `kernel`, for StructuralKey::of_encoding.
std::string encode(const Kernel& kernel);
std::string to_string(const Kernel& kernel);

}  // namespace isomorph
