#pragma once

#include <span>
#include <utility>
#include <vector>

#include "ir/builder.h"

// Turns an operator's struct (see ir/op_fields.h) into an OpDef. The struct has a type rule, `infer`, and one of:
//
//   a formula     Expr element(const Index&, const View&...) const, with `static constexpr Access access`
//   a body        Value body(const Value&...) const, from which `infer` follows if there is none
//   a builtin     neither: the runtime has a routine of its name. It may say `static constexpr bool has_effect`
//
// Each method takes its operands one by one or as a span; `infer` takes TensorTypes or Types, and returns either.
// Register it once, in its own file: `const bool registered = define_ops<Reshape, Slice>();`

namespace isomorph {

namespace detail {

void expect_operands(std::string_view op, std::size_t given, std::size_t expected);
std::vector<TensorType> tensor_types(std::string_view op, std::span<const Type> types);
/// The type of what `body` gives for operands of these types.
Type infer_from_body(const std::function<Value(std::span<const Value>)>& body, std::span<const Type> types);

/// Calls `method` with `operands` as one span if it takes that, else one by one.
template <class Method, class T, class... Unpacked>
auto call_with(std::string_view op, const Method& method, std::span<const T> operands, const Unpacked&... unpacked) {
  if constexpr (sizeof...(Unpacked) == 0 && std::is_invocable_v<Method, std::span<const T>>) {
    return method(operands);
  } else if constexpr (std::is_invocable_v<Method, const Unpacked&...>) {
    expect_operands(op, operands.size(), sizeof...(Unpacked));
    return method(unpacked...);
  } else {
    static_assert(sizeof...(Unpacked) < 12, "the method does not take this kind of operand");
    if (operands.size() == sizeof...(Unpacked)) expect_operands(op, operands.size(), operands.size() + 1);
    return call_with(op, method, operands, unpacked..., operands[sizeof...(Unpacked)]);
  }
}

template <class Result, class O, class... Operands>
consteval bool takes_any_types(Result (O::*)(Operands...) const) {
  return (... ||
          (std::is_same_v<std::remove_cvref_t<Operands>, Type> || std::is_same_v<Operands, std::span<const Type>>));
}

template <class O>
Type infer_type(const Attrs& attrs, std::span<const Type> types) {
  const O op = from_attrs<O>(attrs);
  const auto infer = [&](const auto&... operands) -> decltype(op.infer(operands...)) { return op.infer(operands...); };
  if constexpr (takes_any_types(&O::infer)) {
    return call_with(O::name, infer, types);
  } else {
    const std::vector<TensorType> tensors = tensor_types(O::name, types);
    return call_with(O::name, infer, std::span<const TensorType>(tensors));
  }
}

template <class O>
Expr element_of(const Attrs& attrs, const Index& at, Views views) {
  const O op = from_attrs<O>(attrs);
  return call_with(
      O::name,
      [&](const auto&... operands) -> decltype(op.element(at, operands...)) { return op.element(at, operands...); },
      views);
}

template <class O>
Value emit_body(const Attrs& attrs, std::span<const Value> values) {
  const O op = from_attrs<O>(attrs);
  return call_with(
      O::name, [&](const auto&... operands) -> decltype(op.body(operands...)) { return op.body(operands...); }, values);
}

template <class O>
OpDef definition_of() {
  OpDef def{.name = std::string(O::name)};
  if constexpr (field_count<O> > 0) def.fields.assign(O::fields.begin(), O::fields.end());
  if constexpr (requires { &O::infer; }) {
    def.infer = infer_type<O>;
  } else {
    def.infer = [](const Attrs& attrs, std::span<const Type> types) {
      return infer_from_body([&](std::span<const Value> values) { return emit_body<O>(attrs, values); }, types);
    };
  }
  if constexpr (requires { &O::element; }) {
    def.element = element_of<O>;
    def.access = O::access;
  } else if constexpr (requires { &O::body; }) {
    def.body = emit_body<O>;
  } else {
    def.builtin = O::name;
  }
  if constexpr (requires { O::has_effect; }) def.has_effect = O::has_effect;
  return def;
}

}  // namespace detail

template <class... O>
bool define_ops() {
  (register_op(detail::definition_of<O>()), ...);
  return true;
}

}  // namespace isomorph
