#include "ops/primitives/strings.h"

#include "ops/broadcast.h"
#include "ops/define.h"
#include "ops/primitives/conversion.h"
#include "ops/primitives/movement.h"
#include "runtime/builtin.h"

namespace isomorph {
namespace {

/// The type of a function of each string.
TensorType per_string(DType result, const TensorType& x) {
  expect_dtype(x, DType::string);
  return {result, x.shape};
}

struct JoinStrings {
  static constexpr std::string_view name = "join_strings";

  TensorType infer(const TensorType& a, const TensorType& b) const {
    expect_same_dtype(a, b);
    if (!same(a.shape, b.shape)) bad_shape("the two lists of strings should have one shape");
    return per_string(DType::string, a);
  }
};

struct RankStrings {
  static constexpr std::string_view name = "rank_strings";

  TensorType infer(const TensorType& x) const { return per_string(DType::i64, x); }
};

struct ChangeCase {
  static constexpr std::string_view name = "change_case";
  static constexpr std::array fields{"upper"};
  bool upper;

  TensorType infer(const TensorType& x) const { return per_string(DType::string, x); }
};

struct MatchStrings {
  static constexpr std::string_view name = "match_strings";
  static constexpr std::array fields{"pattern"};
  std::string pattern;

  TensorType infer(const TensorType& x) const {
    // Matching nothing reports a bad pattern now.
    const std::array<Object, 2> trial{Tensor::allocate(DType::string, {0}),
                                      Tensor::of(DType::string, {}, std::vector{pattern})};
    find_builtin(name)(trial);
    return per_string(DType::boolean, x);
  }
};

struct SplitStrings {
  static constexpr std::string_view name = "split_strings";
  static constexpr std::array fields{"delimiter", "most_splits"};
  std::string delimiter;
  std::int64_t most_splits;

  Type infer(const TensorType& x) const {
    return TupleType{{TensorType{DType::string, joined({x.shape, {symbol("pieces")}})}, per_string(DType::i64, x)}};
  }
};

struct TokenizeStrings {
  static constexpr std::string_view name = "tokenize_strings";
  static constexpr std::array fields{"pattern", "separates", "least_letters"};
  std::string pattern;
  bool separates;
  std::int64_t least_letters;

  Type infer(const TensorType& x) const {
    MatchStrings{pattern}.infer(x);
    return SplitStrings{}.infer(x);
  }
};

struct SeparateStrings {
  static constexpr std::string_view name = "separate_strings";
  static constexpr std::array fields{"least_letters"};
  std::int64_t least_letters;

  Type infer(const TensorType& x, const TensorType& patterns) const {
    expect_dtype(patterns, DType::string);
    return SplitStrings{}.infer(x);
  }
};

struct FormatNumbers {
  static constexpr std::string_view name = "format_numbers";

  TensorType infer(const TensorType& x) const {
    expect_builtin_number(x);
    return {DType::string, x.shape};
  }
};

struct ParseNumbers {
  static constexpr std::string_view name = "parse_numbers";
  static constexpr std::array fields{"dtype"};
  DType dtype;

  TensorType infer(const TensorType& x) const {
    expect_builtin_number({dtype, x.shape});
    return per_string(dtype, x);
  }
};

const bool registered = define_ops<JoinStrings, RankStrings, ChangeCase, MatchStrings, SplitStrings, TokenizeStrings,
                                   SeparateStrings, FormatNumbers, ParseNumbers>();

Pieces pieces_in(const Value& tuple) {
  return {Builder::current().field(tuple, 0), Builder::current().field(tuple, 1)};
}

}  // namespace

Value rank_strings(const Value& x) { return emit(RankStrings{}, {x}); }

Value join_strings(const Value& a, const Value& b) {
  const Shape shape = broadcast_shape(a.shape(), b.shape());
  return emit(JoinStrings{}, {broadcast_to(a, shape), broadcast_to(b, shape)});
}

Value change_case(const Value& x, bool upper) { return emit(ChangeCase{upper}, {x}); }
Value match_strings(const Value& x, std::string pattern) { return emit(MatchStrings{std::move(pattern)}, {x}); }

Pieces split_strings(const Value& x, std::string delimiter, std::int64_t most_splits) {
  return pieces_in(emit(SplitStrings{std::move(delimiter), most_splits}, {x}));
}

Pieces find_in_strings(const Value& x, std::string pattern, std::int64_t least_letters) {
  return pieces_in(emit(TokenizeStrings{std::move(pattern), false, least_letters}, {x}));
}

Pieces separate_strings(const Value& x, const Value& patterns, std::int64_t least_letters) {
  if (const Tensor* known = patterns.constant(); known != nullptr && known->dtype() == DType::string) {
    for (const std::string& pattern : known->elements<std::string>()) MatchStrings{pattern}.infer(x.tensor_type());
  }
  return pieces_in(emit(SeparateStrings{least_letters}, {x, patterns}));
}

Value format_numbers(const Value& x) { return emit(FormatNumbers{}, {as_builtin_number(x)}); }
Value parse_numbers(const Value& x, DType dtype) { return emit(ParseNumbers{builtin_number_of(dtype)}, {x}); }

}  // namespace isomorph
