#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "handles.h"

using namespace isomorph;
using namespace isomorph::api;

static_assert(ISOMORPH_STRING == static_cast<int>(DType::string));
static_assert(ISOMORPH_MAP == static_cast<int>(Object::Kind::map));

namespace {

Extents checked_shape(std::span<const std::int64_t> shape) {
  if (std::ranges::any_of(shape, [](std::int64_t size) { return size < 0; })) {
    bad_option("the shape has a negative size", "give each size of this very tensor, also where a port has -1");
  }
  return {shape.begin(), shape.end()};
}

/// Null if the value is no tensor.
const Tensor* find_tensor(const isomorph_value* value) {
  return value->object.kind() == Object::Kind::tensor ? &value->object.tensor() : nullptr;
}

bool is_map(std::span<const Object> items) {
  const auto is_column = [](const Object& item) {
    return item.kind() == Object::Kind::tensor && item.tensor().shape().size() == 1;
  };
  return items.size() == 2 && std::ranges::all_of(items, is_column) &&
         items[0].tensor().count() == items[1].tensor().count();
}

}  // namespace

isomorph_kind api::kind_of(Object::Kind kind) {
  return kind > Object::Kind::map ? ISOMORPH_OPAQUE : static_cast<isomorph_kind>(kind);
}

const Tensor& api::tensor_in(const isomorph_value* value) {
  const Tensor* tensor = find_tensor(needed(value, "tensor"));
  if (tensor == nullptr) bad_option("the value is no tensor", "pass a tensor");
  return *tensor;
}

Tensor api::checked_borrow(DType dtype, std::span<const std::int64_t> shape, const void* data,
                           std::shared_ptr<const void> owner) {
  if (std::ranges::count(shape, 0) > 0) return Tensor::allocate(dtype, checked_shape(shape));
  if (std::bit_cast<std::uintptr_t>(needed(data, "data")) % size_of(dtype) != 0) {
    bad_option(fmt::format("the data is not aligned for {}", name_of(dtype)), "align it to the size of an element");
  }
  return Tensor::borrow(dtype, checked_shape(shape), data, std::move(owner));
}

isomorph_status isomorph_tensor_wrap(isomorph_dtype dtype, size_t rank, const int64_t* shape, void* data,
                                     isomorph_value** tensor) {
  return give(tensor, [&] {
    if (static_cast<unsigned>(dtype) >= ISOMORPH_STRING) {
      bad_option("the dtype is no numeric type", "for text, use isomorph_tensor_of_strings");
    }
    return new isomorph_value{checked_borrow(static_cast<DType>(dtype), array_of(shape, rank, "shape"), data, nullptr)};
  });
}

isomorph_status isomorph_tensor_of_strings(size_t rank, const int64_t* shape, const char* const* strings,
                                           const size_t* lengths, isomorph_value** tensor) {
  return give(tensor, [&] {
    Tensor made = Tensor::allocate(DType::string, checked_shape(array_of(shape, rank, "shape")));
    for (std::size_t i = 0; const char* text : array_of(strings, made.count(), "strings")) {
      needed(text, "strings[i]");
      made.mutable_elements<std::string>()[i].assign(text, lengths != nullptr ? lengths[i] : std::strlen(text));
      ++i;
    }
    return new isomorph_value{made};
  });
}

isomorph_status isomorph_value_of_items(isomorph_kind kind, size_t count, const isomorph_value* const* items,
                                        isomorph_value** value) {
  return give(value, [&] {
    std::vector<Object> fields;
    bool is_read_only = false;
    for (const isomorph_value* item : array_of(items, count, "items")) {
      fields.push_back(needed(item, "items[i]")->object);
      is_read_only |= item->is_read_only;
    }
    if (kind != ISOMORPH_TUPLE && kind != ISOMORPH_SEQUENCE && (kind != ISOMORPH_MAP || !is_map(fields))) {
      bad_option("the items make no value of that kind",
                 "make a tuple, a sequence, or a map from two vectors of one length");
    }
    return new isomorph_value{{static_cast<Object::Kind>(kind), std::move(fields)}, is_read_only};
  });
}

void isomorph_value_free(isomorph_value* value) { delete value; }

isomorph_kind isomorph_value_kind(const isomorph_value* value) { return kind_of(value->object.kind()); }

size_t isomorph_value_count(const isomorph_value* value) {
  const Tensor* tensor = find_tensor(value);
  return tensor != nullptr ? tensor->count() : value->object.fields().size();
}

isomorph_status isomorph_value_item(const isomorph_value* value, size_t index, isomorph_value** item) {
  return give(item, [&] {
    const auto fields = needed(value, "value")->object.fields();
    if (index >= fields.size()) bad_option(fmt::format("the value has no item {}", index), "check its kind and count");
    return new isomorph_value{fields[index], value->is_read_only};
  });
}

isomorph_dtype isomorph_tensor_dtype(const isomorph_value* tensor) {
  const Tensor* found = find_tensor(tensor);
  return found != nullptr ? static_cast<isomorph_dtype>(found->dtype()) : ISOMORPH_BOOL;
}

size_t isomorph_tensor_rank(const isomorph_value* tensor) {
  const Tensor* found = find_tensor(tensor);
  return found != nullptr ? found->shape().size() : 0;
}

const int64_t* isomorph_tensor_shape(const isomorph_value* tensor) {
  const Tensor* found = find_tensor(tensor);
  return found != nullptr ? found->shape().data() : nullptr;
}

void* isomorph_tensor_data(const isomorph_value* tensor) {
  const Tensor* found = find_tensor(tensor);
  return found != nullptr && found->dtype() != DType::string ? const_cast<std::byte*>(found->bytes().data()) : nullptr;
}

int isomorph_tensor_is_read_only(const isomorph_value* tensor) {
  return find_tensor(tensor) != nullptr && tensor->is_read_only ? 1 : 0;
}

const char* isomorph_tensor_string(const isomorph_value* tensor, size_t index, size_t* length) {
  if (isomorph_tensor_dtype(tensor) != ISOMORPH_STRING || index >= isomorph_value_count(tensor)) return nullptr;
  const std::string& text = tensor->object.tensor().elements<std::string>()[index];
  if (length != nullptr) *length = text.size();
  return text.c_str();
}
