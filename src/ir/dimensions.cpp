#include "ir/dimensions.h"

#include <algorithm>

#include "ir/traverse.h"

namespace isomorph {
namespace {

using Transform = std::function<Expr(const Expr&)>;

/// Transforms the dimensions of `type` itself, and not those of types inside it.
Type map_own_dimensions(const Type& type, const Transform& transform) {
  if (const auto* tensor = type.as<TensorType>()) {
    Shape shape(tensor->shape.size());
    std::ranges::transform(tensor->shape, shape.begin(), transform);
    return same(shape, tensor->shape) ? type : TensorType{tensor->dtype, std::move(shape)};
  }
  if (const auto* index = type.as<IndexType>()) {
    Expr value = transform(index->value);
    return value.same_as(index->value) ? type : IndexType{std::move(value)};
  }
  return type;
}

void map_attribute(Attr& attr, const Transform& transform) {
  if (auto* expr = std::get_if<Expr>(&attr.value); expr != nullptr && expr->defined()) {
    *expr = transform(*expr);
  } else if (auto* term = std::get_if<Term>(&attr.value)) {
    *term = map_dimensions(*term, transform);
  } else if (auto* list = std::get_if<Attr::List>(&attr.value)) {
    for (Attr& item : *list) map_attribute(item, transform);
  }
}

Transform collector(std::vector<Expr>& dimensions) {
  return [&](const Expr& dimension) { return dimensions.emplace_back(dimension); };
}

}  // namespace

TensorType type_of(const Tensor& tensor) {
  return {tensor.dtype(), Shape(tensor.shape().begin(), tensor.shape().end())};
}

void collect_dimensions(const Type& type, std::vector<Expr>& dimensions) {
  map_dimensions(type, collector(dimensions));
}

void collect_dimensions(const Attrs& attrs, std::vector<Expr>& dimensions) {
  map_dimensions(attrs, collector(dimensions));
}

Type map_dimensions(const Type& type, const Transform& transform) {
  const Transform if_defined = [&](const Expr& dimension) {
    return dimension.defined() ? transform(dimension) : dimension;
  };
  if (!type || type.as<TensorType>() != nullptr) return map_own_dimensions(type, if_defined);
  return map_terms(type, [&](const Type& part) { return map_own_dimensions(part, if_defined); });
}

Attrs map_dimensions(Attrs attrs, const Transform& transform) {
  for (auto& [name, attr] : attrs) map_attribute(attr, transform);
  return attrs;
}

Type map_readable_dimensions(const Type& type, const Transform& transform) {
  if (type.as<TupleType>() == nullptr) return map_own_dimensions(type, transform);
  std::vector<Type> fields = type.as<TupleType>()->fields;
  for (Type& field : fields) field = map_readable_dimensions(field, transform);
  return with_children(type, fields);
}

}  // namespace isomorph
