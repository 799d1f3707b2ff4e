#pragma once

#include <concepts>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "support/dtype.h"

namespace isomorph {

/// What an expression computes. Operands have one type unless noted. Floats follow IEEE 754; one narrower than f32
/// computes in f32 and rounds once. Integers wrap.
enum class Op : std::uint8_t {
  // Leaves and structure
  constant,
  variable,
  load,     ///< (offset): an element of the input numbered `payload`.
  select,   ///< (condition, a, b): both sides may be evaluated.
  when,     ///< (condition, a, b): only the chosen side loads or faults.
  require,  ///< (condition, value): `value`, or the Fault in `payload`.
  fold,     ///< (variable, body): `body` combined over the variable's extent by the Combiner in `payload`.
  cast,     ///< To bool: nonzero. Float to integer: toward zero, saturating, NaN gives 0. To float: nearest even.
  bitcast,
  // Arithmetic
  add,
  subtract,
  multiply,
  divide,     ///< Integers: toward zero, x / 0 is 0. Indices: rounds down, x / 0 is 0.
  remainder,  ///< Takes the dividend's sign; for integers x % 0 is 0.
  min,        ///< The second operand if it is smaller or NaN, else the first.
  max,        ///< The second operand if it is larger or NaN, else the first.
  fma,        ///< a * b + c, rounded once or twice.
  negate,
  abs,
  equal,
  less,
  less_equal,
  bit_and,  ///< The bit operations are also the logical ones.
  bit_or,
  bit_xor,
  bit_not,
  shift_left,   ///< A count outside [0, bits) shifts everything out.
  shift_right,  ///< Arithmetic for signed types.
  // Floats only
  floor,
  ceil,
  round,  ///< Ties to even.
  trunc,
  sqrt,
  fraction,  ///< x - floor(x), and 0 for an infinity.
  scale,     ///< a * 2^floor(b).
  pow,
  exp,
  expm1,
  log,
  log1p,
  erf,
  sigmoid,
  sin,
  cos,
  tan,
  asin,
  acos,
  atan,
  sinh,
  cosh,
  tanh,
  asinh,
  acosh,
  atanh,
};

std::string_view name_of(Op op);

enum class Combiner : std::uint8_t { sum, product, min, max };

/// An inclusive range. The extreme values stand for infinities.
struct Interval {
  static constexpr std::int64_t infinity = std::numeric_limits<std::int64_t>::max();
  std::int64_t low = -infinity;
  std::int64_t high = infinity;
};

struct ExprNode;

/// A scalar expression: a symbolic dimension, an index, or the formula of one element. Nodes are immutable and
/// interned, and index arithmetic is kept in one canonical form, so `same_as` is both cheap and strong.
/// A literal takes the type of the operand that it meets.
class Expr {
 public:
  Expr() = default;
  template <std::integral T>
  Expr(T value) : Expr(literal(static_cast<std::int64_t>(value))) {}  // NOLINT(google-explicit-constructor)
  template <std::floating_point T>
  Expr(T value) : Expr(literal(static_cast<double>(value))) {}  // NOLINT(google-explicit-constructor)
  Expr(bool) = delete;
  explicit Expr(std::shared_ptr<const ExprNode> node) : node_(std::move(node)) {}

  bool defined() const { return node_ != nullptr; }
  bool same_as(const Expr& other) const { return node_ == other.node_; }
  /// The identity, as a key for look-ups. Never order by it.
  const ExprNode* node() const { return node_.get(); }

  Op op() const;
  DType dtype() const;
  std::span<const Expr> operands() const;
  const Expr& operand(std::size_t position) const { return operands()[position]; }
  /// An integer constant's value, a float constant's bits as f64, a variable's creation serial, or as Op says.
  std::int64_t payload() const;
  /// The value of an integer, index or bool constant.
  std::optional<std::int64_t> as_integer() const;
  std::optional<double> as_real() const;
  bool is(std::int64_t value) const { return as_integer() == value; }
  /// Of an index expression.
  Interval bounds() const;

  bool is_symbol() const;
  /// Whether symbols and constants alone decide the value.
  bool is_static() const;
  /// A variable's name, which is only a hint.
  const std::string& name() const;
  /// The extent of a variable made by `counter`; undefined for others.
  const Expr& extent() const;

 private:
  static Expr literal(std::int64_t value);
  static Expr literal(double value);

  std::shared_ptr<const ExprNode> node_;
};

using Shape = std::vector<Expr>;
using Index = std::vector<Expr>;

/// A fresh index variable that is fixed while a function runs: a symbolic dimension or an integer read from a tensor.
Expr symbol(std::string name, Interval bounds = {.low = 0});
/// A fresh index variable in [0, extent).
Expr counter(std::string name, const Expr& extent);
/// A fresh variable that stands for a computed value.
Expr variable(std::string name, DType dtype, Interval bounds = {});

Expr constant(DType dtype, const Expr& literal);
Expr boolean(bool value);

/// Builds and simplifies any operation but the leaves, `fold`, `require` and the casts.
Expr apply(Op op, std::vector<Expr> operands);
/// `original` with other operands.
Expr rebuild(const Expr& original, std::vector<Expr> operands);

Expr load(DType dtype, std::int64_t input, const Expr& offset);
Expr select(const Expr& condition, const Expr& a, const Expr& b);
Expr when(const Expr& condition, const Expr& a, const Expr& b);
Expr require(const Expr& condition, const Expr& value, std::int64_t fault);
/// `variable` is a counter. An empty extent gives the identity.
Expr fold(Combiner combiner, const Expr& variable, const Expr& body);
Expr identity(Combiner combiner, DType dtype);
Expr combine(Combiner combiner, const Expr& a, const Expr& b);
Expr cast(DType dtype, const Expr& value);
Expr bitcast(DType dtype, const Expr& value);

Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator*(const Expr& a, const Expr& b);
Expr operator/(const Expr& a, const Expr& b);
/// For indices, a - a / b * b.
Expr operator%(const Expr& a, const Expr& b);
Expr operator-(const Expr& a);
Expr operator==(const Expr& a, const Expr& b);
Expr operator!=(const Expr& a, const Expr& b);
Expr operator<(const Expr& a, const Expr& b);
Expr operator<=(const Expr& a, const Expr& b);
Expr operator>(const Expr& a, const Expr& b);
Expr operator>=(const Expr& a, const Expr& b);
Expr operator&&(const Expr& a, const Expr& b);
Expr operator||(const Expr& a, const Expr& b);
Expr operator!(const Expr& a);
Expr operator&(const Expr& a, const Expr& b);
Expr operator|(const Expr& a, const Expr& b);
Expr operator^(const Expr& a, const Expr& b);
Expr operator<<(const Expr& a, const Expr& b);
Expr operator>>(const Expr& a, const Expr& b);
Expr min(const Expr& a, const Expr& b);
Expr max(const Expr& a, const Expr& b);
Expr clamp(const Expr& value, const Expr& low, const Expr& high);
Expr fma(const Expr& a, const Expr& b, const Expr& c);
Expr ceil_div(const Expr& a, const Expr& b);
Expr product(std::span<const Expr> factors);

/// Whether a condition holds for every value of its variables, as far as the simplifier can tell.
inline bool provably(const Expr& condition) { return condition.is(1); }
bool same(std::span<const Expr> a, std::span<const Expr> b);

std::string to_string(const Expr& expr);
/// Such as "[batch, 3, height / 2]".
std::string to_string(std::span<const Expr> shape);

}  // namespace isomorph
