#include "ops/primitives/sequence.h"

#include <algorithm>

#include "ops/concatenation.h"
#include "ops/control.h"
#include "ops/define.h"
#include "ops/open_ranks.h"
#include "ops/outcomes.h"
#include "ops/primitives/check.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/movement.h"

namespace isomorph {
namespace {

/// Editing a known sequence emits it anew, which must not make a long run of edits quadratic.
constexpr std::size_t longest_edited = 256;

const SequenceType& as_sequence(const Type& type) {
  const auto* optional = type.as<OptionalType>();
  const auto* sequence = (optional != nullptr ? optional->element : type).as<SequenceType>();
  if (sequence == nullptr) bad_type("an operand should be a sequence");
  return *sequence;
}

Type with_element(const SequenceType& sequence, const Type& element) {
  if (const TensorType* tensor = as_tensor(element)) expect_same_dtype({sequence.dtype, {}}, *tensor);
  return common_type(sequence, sequence_type_of(element, sequence.dtype));
}

struct MakeSequence {
  static constexpr std::string_view name = "make_sequence";
  static constexpr std::array fields{"dtype"};
  DType dtype;

  Type infer(std::span<const Type> elements) const {
    Type type = SequenceType{dtype, TupleType{}};
    for (const Type& element : elements) type = with_element(as_sequence(type), element);
    return type;
  }
};

struct SequenceLength {
  static constexpr std::string_view name = "sequence_length";

  Type infer(const Type& sequence) const {
    as_sequence(sequence);
    return IndexType{symbol("length")};
  }
};

/// Like the others that take tensors out of a container, it gives an object: a checked binding then tells its type.
struct SequenceAt {
  static constexpr std::string_view name = "sequence_at";
  static constexpr std::array fields{"position"};
  Expr position;

  Type infer(const Type& sequence) const {
    as_sequence(sequence);
    return ObjectType{};
  }
};

struct SequenceInsert {
  static constexpr std::string_view name = "sequence_insert";
  static constexpr std::array fields{"position"};
  Expr position;

  Type infer(const Type& sequence, const Type& element) const { return with_element(as_sequence(sequence), element); }
};

struct SequenceErase {
  static constexpr std::string_view name = "sequence_erase";
  static constexpr std::array fields{"position"};
  Expr position;

  Type infer(const Type& sequence) const { return as_sequence(sequence); }
};

/// Joins the elements along `axis`, which is a new one if `stack`. No elements give a tensor of `empty_shape`.
struct JoinSequence {
  static constexpr std::string_view name = "join_sequence";
  static constexpr std::array fields{"axis", "stack", "dtype", "empty_shape"};
  std::int64_t axis;
  bool stack;
  DType dtype;
  Shape empty_shape;

  Type infer(const Type& sequence) const {
    as_sequence(sequence);
    return ObjectType{};
  }
};

/// An empty chain is an empty optional.
struct Chain {
  static constexpr std::string_view name = "chain";

  Type infer(const Type& /*links*/, const Type& /*element*/) const { return ObjectType{}; }
};

struct Unchain {
  static constexpr std::string_view name = "unchain";

  Type infer(const Type& /*links*/) const { return ObjectType{}; }
};

struct Nothing {
  static constexpr std::string_view name = "nothing";

  Type infer() const { return ObjectType{}; }
};

struct HasContent {
  static constexpr std::string_view name = "has_content";

  Type infer(const Type& /*optional*/) const { return TensorType{DType::boolean, {}}; }
};

struct ContentOf {
  static constexpr std::string_view name = "content_of";

  Type infer(const Type& /*optional*/) const { return ObjectType{}; }
};

const bool registered = define_ops<MakeSequence, SequenceLength, SequenceAt, SequenceInsert, SequenceErase,
                                   JoinSequence, Chain, Unchain, Nothing, HasContent, ContentOf>();

/// The position as a number from the start, if it is a constant in [-count, count + `beyond`).
std::optional<std::int64_t> known_position(const Expr& position, std::int64_t count, std::int64_t beyond = 0) {
  if (!provably(position >= -count && position < count + beyond)) return std::nullopt;
  return from_either_end(position, count).as_integer();
}

Value sequence_of(DType dtype, const std::vector<Value>& elements) { return emit(MakeSequence{dtype}, elements); }

std::optional<std::vector<Value>> known_elements(const Value& sequence) {
  const Call* call = Builder::current().producer(sequence);
  if (!match<MakeSequence>(call)) return std::nullopt;
  return std::vector<Value>(call->args.begin(), call->args.end());
}

/// Null unless the sequence has elements of several ranks, all known.
const TypesByRank* ranks_in(const SequenceType& type) {
  return type.element.as<ObjectType>() != nullptr ? mixed_elements(type.dtype) : nullptr;
}

/// `length` is undefined unless the elements are stacked.
Value join_sequence(const Value& sequence, std::int64_t axis, const Expr& length) {
  const SequenceType& type = as_sequence(sequence.type());
  if (const TypesByRank* ranks = ranks_in(type)) {
    return for_ranks_of_elements(sequence, std::vector(ranks->all()), {},
                                 [&](const Value& of_one_rank) { return join_sequence(of_one_rank, axis, length); });
  }
  const TensorType* element = as_tensor(type.element);
  if (element == nullptr) return emit(JoinSequence{axis, length.defined(), type.dtype, {0}}, {sequence});
  Shape shape = element->shape;
  axis = normalize_axis(axis, std::ssize(shape) + (length.defined() ? 1 : 0));
  if (length.defined()) shape.emplace(shape.begin() + axis);
  shape[axis] = length;
  Shape empty_shape = with(shape, axis, 0);
  std::ranges::replace_if(empty_shape, [](const Expr& extent) { return !extent.defined(); }, Expr(0));
  return narrow(emit(JoinSequence{axis, length.defined(), type.dtype, empty_shape}, {sequence}),
                TensorType{type.dtype, shape});
}

}  // namespace

Type sequence_type_of(const Type& element, DType dtype) {
  return SequenceType{dtype, element.as<IndexType>() != nullptr ? *as_tensor(element) : element};
}

bool is_empty(const SequenceType& type) { return type.element.as<TupleType>() != nullptr; }

Value empty_sequence(DType dtype) { return sequence_of(dtype, {}); }

Value make_sequence(const std::vector<Value>& elements) {
  if (elements.empty()) bad_type("a sequence needs an element to take its type from");
  return sequence_of(elements.front().dtype(), elements);
}

Expr sequence_length(const Value& sequence) {
  if (const auto elements = known_elements(sequence)) return std::ssize(*elements);
  return emit(SequenceLength{}, {sequence}).type().as<IndexType>()->value;
}

Value sequence_at(const Value& sequence, const Expr& position) {
  if (const auto elements = known_elements(sequence)) {
    if (const auto place = known_position(position, std::ssize(*elements))) return (*elements)[*place];
  }
  const SequenceType& type = as_sequence(sequence.type());
  if (is_empty(type)) bad_shape("an element is taken from an empty sequence");
  const Value element = narrow(emit(SequenceAt{position}, {sequence}), type.element);
  return ranks_in(type) != nullptr ? ranks_in(type)->describe(element) : element;
}

Value sequence_insert(const Value& sequence, const Value& element, const std::optional<Expr>& position) {
  if (auto elements = known_elements(sequence); elements && elements->size() < longest_edited) {
    if (const auto place = known_position(position.value_or(std::ssize(*elements)), std::ssize(*elements), 1)) {
      elements->insert(elements->begin() + *place, element);
      return sequence_of(as_sequence(sequence.type()).dtype, *elements);
    }
  }
  return emit(SequenceInsert{position ? *position : sequence_length(sequence)}, {sequence, element});
}

Value sequence_erase(const Value& sequence, const Expr& position) {
  if (auto elements = known_elements(sequence); elements && elements->size() < longest_edited) {
    if (const auto place = known_position(position, std::ssize(*elements))) {
      elements->erase(elements->begin() + *place);
      return sequence_of(as_sequence(sequence.type()).dtype, *elements);
    }
  }
  return emit(SequenceErase{position}, {sequence});
}

Value concat_sequence(const Value& sequence, std::int64_t axis) {
  const auto elements = known_elements(sequence);
  if (!elements || elements->empty()) return join_sequence(sequence, axis, {});
  return concat_skipping_empty(*elements, axis);
}

Value stack_sequence(const Value& sequence, std::int64_t axis, const Expr& length) {
  auto elements = known_elements(sequence);
  if (!elements || elements->empty()) return join_sequence(sequence, axis, length);
  for (Value& element : *elements) element = unsqueeze(element, {axis});
  return concat(*elements, normalize_axis(axis, elements->front().rank()));
}

Value empty_chain() { return emit(Nothing{}, {}); }
Value chain(const Value& links, const Value& element) { return emit(Chain{}, {links, element}); }
Value unchain(const Value& links, const Type& sequence_type) { return narrow(emit(Unchain{}, {links}), sequence_type); }

Type content_type(const Type& type) {
  const auto* optional = type.as<OptionalType>();
  return optional != nullptr ? optional->element : type;
}

Value empty_optional(const Type& content) { return narrow(emit(Nothing{}, {}), OptionalType{content}); }
Value make_optional(const Value& content) { return narrow(content, OptionalType{content.type()}); }

Value has_content(const Value& x) {
  const bool may_be_empty = x.type().as<OptionalType>() != nullptr || x.type().as<ObjectType>() != nullptr;
  return may_be_empty ? emit(HasContent{}, {x}) : dimension(DType::boolean, 1);
}

Value content_of(const Value& x) {
  return x.type().as<OptionalType>() != nullptr ? narrow(emit(ContentOf{}, {x}), content_type(x.type())) : x;
}

}  // namespace isomorph
