#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/dtype.h"

// LLVM's instructions, as text. Nothing is folded here: the back end's first passes do that.

namespace isomorph::llvm_ir {

/// A bool is one bit.
struct Type {
  enum class Form : std::uint8_t { scalar, vector, pointer };

  DType dtype = DType::index;
  int lanes = 1;
  Form form = lanes > 1 ? Form::vector : Form::scalar;
};
inline constexpr Type pointer_type{.form = Type::Form::pointer};

std::string to_string(Type type);

class Listing;
struct Definition;

/// LLVM's integers have no sign, so values of several types may share a definition.
struct Value : Type {
  Definition* definition = nullptr;

  Definition* operator->() const { return definition; }
  bool defined() const { return definition != nullptr; }
};
using Values = std::vector<Value>;

/// A value's name, and what is known of it that decides which instructions are best.
struct Definition {
  Listing* listing;
  std::string name;
  bool is_constant = false;
  std::optional<std::int64_t> literal;  ///< Of every lane, as in Expr::payload.
  Value splat_of;
  Value padded;             ///< The wider vector that it was cut from.
  std::string_view opcode;  ///< With the next two, of a `binary` instruction.
  Value left, right;
};

/// The body of a function.
class Listing {
 public:
  Value named(Type type, std::string name, bool is_constant = false);
  Value literal(Type type, std::int64_t payload);
  /// Adds a line: `head`, the operands with their types, and `tail`.
  void add(std::string_view head, const Values& operands, std::string_view tail = {});
  /// Likewise, for an instruction that has a result.
  Value define(Type type, std::string_view head, const Values& operands, std::string_view tail = {});

  std::string text;

 private:
  std::deque<Definition> definitions_;
  int results_ = 0;
};

/// A literal with the type of `x`.
Value like(Value x, double number);
/// `opcode`, with any flags, must outlive the listing.
Value binary(std::string_view opcode, Value a, Value b);
inline Value binary(std::string_view opcode, Value a, double b) { return binary(opcode, a, like(a, b)); }
Value compare(std::string_view predicate, Value a, Value b);
inline Value compare(std::string_view predicate, Value a, double b) { return compare(predicate, a, like(a, b)); }
Value select(Value condition, Value a, Value b);
Value cast(std::string_view opcode, Value x, DType to);
/// The lanes are as many as the bits fill.
Value bitcast(Value x, DType to);
/// `intrinsic` has neither "llvm." nor a suffix of types. The parser declares it.
Value call(Type result, std::string_view intrinsic, const Values& operands);

Value splat(Value x, int lanes);
Value extract(Value vector, int lane);
Value insert(Value vector, Value x, int lane);
/// Any lanes that it gains are poison.
Value resize(Value vector, int lanes);
/// Lane `i` is lane `pattern[i]` of the two joined, or poison for -1. Any of the three may have one lane.
Value shuffle(Value a, Value b, std::vector<int> pattern);
/// 0, 1, 2, ..., as indices.
Value iota(Listing& listing, int lanes);
/// Applies `compute` to `step` lanes of the operands at a time. Lane `filler`, or -1, fills up the last piece.
Value by_registers(const Values& operands, int step, int filler, const std::function<Value(Values)>& compute);

}  // namespace isomorph::llvm_ir
