#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>

#include "runtime/signature.h"

// Conversions between Python's values and the runtime's. All need the GIL.

namespace isomorph {

namespace nb = nanobind;

void import_numpy();

/// Turns the endless recursion of a list that holds itself into Python's RecursionError.
struct NestingGuard {
  NestingGuard() {
    if (Py_EnterRecursiveCall(" while converting a nested value") != 0) throw nb::python_error();
  }
  NestingGuard(const NestingGuard&) = delete;
  NestingGuard& operator=(const NestingGuard&) = delete;
  ~NestingGuard() { Py_LeaveRecursiveCall(); }
};

nb::list list_of(const auto& items, auto&& convert) {
  nb::list list;
  for (const auto& item : items) list.append(convert(item));
  return list;
}

/// A reference that may be copied and dropped without the GIL.
std::shared_ptr<PyObject> share(nb::handle object);

/// As bytes.decode.
nb::object decode(std::string_view bytes, const char* error_handler);
/// Bytes that are no UTF-8 survive the round trip, as in file names.
nb::object to_text(std::string_view bytes);
/// Of a str or bytes object; anything else is an Error.
std::string from_text(nb::handle text);

/// For a module that the package does not import at its start. A fork waits for it.
nb::module_ import_late(const char* name);

nb::object to_numpy(DType dtype);
/// Of a numpy.dtype; an Error if tensors have no such type.
DType from_numpy(nb::handle descriptor);
/// Shares the tensor's memory, which Python may write if `writable`.
nb::object to_array(const Tensor& tensor, bool writable);
/// Shares the memory of a dense array in native byte order, and copies any other. Plain Python numbers and lists have
/// no type of their own, so they take `wanted` if they fit it.
Tensor to_tensor(nb::handle value, std::optional<DType> wanted = {});

/// NumPy's limit.
constexpr std::size_t most_array_axes = 64;

bool is_array(nb::handle value);
bool is_read_only_array(nb::handle value);
/// Whether both are arrays, of one type and shape.
bool are_alike(nb::handle a, nb::handle b);
/// A tensor over the memory of a dense, aligned array of those numbers, which must outlive it. Empty for anything else.
Tensor memory_of(nb::handle value, DType dtype);

/// Copies each pair's second array into its first, of the same type and shape: all of them or, if this throws, none.
void fill_arrays(const nb::list& pairs);

/// An array, tuple, list, dict or None. Algebraic data, closures and references stay wrapped as an Object.
nb::object to_python(const Object& value, bool writable);
/// The fields of a value, each as `to_python` gives it.
nb::list to_list(const Object& value, bool writable);
/// `wanted`, which may be null, says whether a list is a tensor or a sequence.
Object to_object(nb::handle value, const ValueInfo* wanted = nullptr);
/// `value` with copies of the arrays that it shares, for a program that may keep them in data, a closure or a
/// reference.
Object detached(const Object& value);

}  // namespace isomorph
