#pragma once

#include <list>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "isomorph/runtime.h"
#include "runtime/engine.h"
#include "support/bad_option.h"

// What the C interface's handles hold, and how its functions fail.

struct isomorph_value {
  isomorph::Object object;
  bool is_read_only = false;  ///< Of its memory, or of that of any item.
};

struct isomorph_model {
  explicit isomorph_model(std::shared_ptr<const isomorph::Engine> held);

  std::shared_ptr<const isomorph::Engine> engine;
  std::vector<isomorph_port> inputs;
  std::vector<isomorph_port> outputs;

 private:
  isomorph_port port_of(const isomorph::ValueInfo& value);

  // What the ports point to.
  std::list<isomorph::Extents> shapes_;
  std::list<std::vector<const char*>> size_names_;
};

namespace isomorph::api {

/// Of the exception that is being handled, which also becomes the thread's last error.
isomorph_status status_of_exception();

/// No exception may reach C.
isomorph_status attempt(const auto& work) {
  try {
    work();
    return ISOMORPH_OK;
  } catch (...) {
    return status_of_exception();
  }
}

/// An Error if the argument of that name is null.
template <class T>
T* needed(T* pointer, std::string_view name) {
  if (pointer == nullptr) bad_option("the argument " + std::string(name) + " is NULL", "pass a valid pointer");
  return pointer;
}

/// An empty array may be null.
template <class T>
std::span<T> array_of(T* items, std::size_t count, std::string_view name) {
  return {count > 0 ? needed(items, name) : items, count};
}

/// Sets `*result` to what `make` gives.
template <class T>
isomorph_status give(T** result, const auto& make) {
  return attempt([&] {
    T*& place = *needed(result, "for the result");
    place = make();
  });
}

isomorph_kind kind_of(Object::Kind kind);
/// The tensor in a handle. An Error if there is none.
const Tensor& tensor_in(const isomorph_value* value);
/// Tensor::borrow, after checking all that the caller could get wrong.
Tensor checked_borrow(DType dtype, std::span<const std::int64_t> shape, const void* data,
                      std::shared_ptr<const void> owner);

}  // namespace isomorph::api
