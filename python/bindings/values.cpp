#include "values.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <fmt/core.h>
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>

#include "support/error.h"

namespace isomorph {
namespace {

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

PyArrayObject* as_array(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

Extents extents_of(nb::handle array) {
  const npy_intp* extents = PyArray_DIMS(as_array(array));
  return {extents, extents + PyArray_NDIM(as_array(array))};
}

/// A new reference, as NumPy's constructors take it.
PyArray_Descr* new_descriptor(DType dtype) { return reinterpret_cast<PyArray_Descr*>(to_numpy(dtype).release().ptr()); }

/// Dense, aligned and in native byte order; of its own type if `descriptor` is null.
nb::object dense_array(nb::handle value, PyArray_Descr* descriptor) {
  constexpr int needs = NPY_ARRAY_CARRAY_RO | NPY_ARRAY_NOTSWAPPED | NPY_ARRAY_ENSUREARRAY;
  try {
    const bool is_foreign = !PyArray_Check(value.ptr()) && nb::hasattr(value, "__dlpack__");
    const nb::object source = is_foreign ? nb::module_::import_("numpy").attr("from_dlpack")(value) : nb::borrow(value);
    return checked(PyArray_CheckFromAny(source.ptr(), descriptor, 0, 0, needs, nullptr));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    fail({.code = ErrorCode::bad_input,
          .cause = fmt::format("the value cannot be read as an array: {}", nb::str(error.value()).c_str()),
          .remedy = "pass a NumPy array"});
  }
}

bool is_plain(nb::handle value) {
  PyObject* object = value.ptr();
  return PyList_Check(object) || PyTuple_Check(object) || PyLong_Check(object) || PyFloat_CheckExact(object);
}

bool fits(DType natural, DType wanted) {
  if (natural == DType::string) return false;
  return is_float(wanted) || (is_integer(wanted) && !is_float(natural));
}

bool is_list_of_text(nb::handle value) {
  if (!PyList_CheckExact(value.ptr())) return false;
  const std::span items(PySequence_Fast_ITEMS(value.ptr()), nb::len(value));
  return !items.empty() && std::ranges::all_of(items, [](PyObject* item) { return PyUnicode_CheckExact(item); });
}

Tensor string_tensor(nb::handle list, Extents shape) {
  Tensor tensor = Tensor::allocate(DType::string, std::move(shape));
  std::size_t position = 0;
  for (const nb::handle text : list) {
    tensor.mutable_elements<std::string>()[position++] = from_text(text);
  }
  return tensor;
}

nb::object new_array(const Tensor& tensor, const std::byte* data, int flags) {
  const auto rank = static_cast<int>(tensor.shape().size());
  return checked(PyArray_NewFromDescr(&PyArray_Type, new_descriptor(tensor.dtype()), rank, tensor.shape().data(),
                                      nullptr, const_cast<std::byte*>(data), flags, nullptr));
}

nb::object string_array(const Tensor& tensor) {
  nb::object array = new_array(tensor, nullptr, 0);
  auto* slot = static_cast<PyObject**>(PyArray_DATA(as_array(array)));
  for (const std::string& text : tensor.elements<std::string>()) {
    const nb::object replaced = nb::steal(std::exchange(*slot++, to_text(text).release().ptr()));
  }
  return array;
}

Object to_map(const nb::dict& entries, std::optional<DType> key, std::optional<DType> dtype) {
  return {Object::Kind::map, {to_tensor(entries.keys(), key), to_tensor(entries.values(), dtype)}};
}

/// As `tolist` gives them. The usual columns of a map need no array for that.
nb::list python_elements(const Tensor& tensor) {
  if (tensor.shape().size() == 1) {
    if (tensor.dtype() == DType::f32) return list_of(tensor.elements<float>(), [](double x) { return nb::float_(x); });
    if (tensor.dtype() == DType::i64)
      return list_of(tensor.elements<std::int64_t>(), [](std::int64_t x) { return nb::int_(x); });
    if (tensor.dtype() == DType::string) return list_of(tensor.elements<std::string>(), to_text);
  }
  return nb::list(to_array(tensor, false).attr("tolist")());
}

nb::object to_dict(const Object& map) {
  const nb::list keys = python_elements(map.fields()[0].tensor());
  const nb::list values = python_elements(map.fields()[1].tensor());
  nb::dict entries;
  for (Py_ssize_t i = 0, count = PyList_Size(keys.ptr()); i < count; ++i) {
    PyObject* value = PyList_GetItem(values.ptr(), i);
    if (value == nullptr || PyDict_SetItem(entries.ptr(), PyList_GET_ITEM(keys.ptr(), i), value) != 0)
      throw nb::python_error();
  }
  return entries;
}

Object to_compound(Object::Kind kind, nb::handle items, std::optional<DType> dtype) {
  const NestingGuard guard;
  const ValueInfo element{.dtype = dtype.value_or(DType::f32)};
  std::vector<Object> fields;
  for (const nb::handle item : items) fields.push_back(to_object(item, dtype ? &element : nullptr));
  return {kind, std::move(fields)};
}

}  // namespace

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
}

std::shared_ptr<PyObject> share(nb::handle object) {
  return {object.inc_ref().ptr(), [](PyObject* held) {
            const nb::gil_scoped_acquire gil;
            Py_DECREF(held);
          }};
}

nb::object decode(std::string_view bytes, const char* error_handler) {
  return checked(PyUnicode_DecodeUTF8(bytes.data(), static_cast<Py_ssize_t>(bytes.size()), error_handler));
}

nb::object to_text(std::string_view bytes) { return decode(bytes, "surrogateescape"); }

std::string from_text(nb::handle text) {
  if (PyBytes_Check(text.ptr())) return {PyBytes_AsString(text.ptr()), nb::len(text)};
  if (!PyUnicode_Check(text.ptr())) {
    fail({.code = ErrorCode::bad_input,
          .cause = fmt::format("a str is needed, but this is of type {}", nb::inst_name(text).c_str()),
          .remedy = "use str for names and text, and arrays of a numeric type for numbers"});
  }
  if (PyUnicode_IS_COMPACT_ASCII(text.ptr()))
    return {static_cast<const char*>(PyUnicode_DATA(text.ptr())), nb::len(text)};
  return from_text(checked(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape")));
}

nb::module_ import_late(const char* name) {
  return nb::cast<nb::module_>(nb::module_::import_("isomorph._late_imports").attr("import_late")(name));
}

nb::object to_numpy(DType dtype) {
  static std::array<nb::handle, static_cast<std::size_t>(DType::index) + 1> known;
  nb::handle& descriptor = known[static_cast<std::size_t>(dtype)];
  if (!descriptor.is_valid()) {
    const nb::module_ numpy = nb::module_::import_("numpy");
    const nb::object name = to_text(dtype == DType::string ? "object_" : numpy_name_of(dtype));
    const nb::module_ home = nb::hasattr(numpy, name) ? numpy : import_late("ml_dtypes");
    descriptor = numpy.attr("dtype")(home.attr(name)).release();
  }
  return nb::borrow(descriptor);
}

DType from_numpy(nb::handle descriptor) {
  switch (reinterpret_cast<PyArray_Descr*>(descriptor.ptr())->type_num) {
    case NPY_FLOAT32: return DType::f32;  // The usual types skip the slow look-up by name.
    case NPY_FLOAT16: return DType::f16;
    case NPY_FLOAT64: return DType::f64;
    case NPY_INT8: return DType::i8;
    case NPY_INT64: return DType::i64;
    case NPY_INT32: return DType::i32;
    case NPY_UINT8: return DType::u8;
    case NPY_BOOL: return DType::boolean;
    case NPY_OBJECT:
    case NPY_STRING:
    case NPY_UNICODE:
    case NPY_VSTRING: return DType::string;
    default: break;
  }
  const std::string name = from_text(descriptor.attr("name"));
  if (const auto dtype = parse_dtype(name)) return *dtype;
  fail({.code = ErrorCode::bad_input,
        .cause = fmt::format("no tensor has the type {}", name),
        .remedy = "convert the array with astype()"});
}

nb::object to_array(const Tensor& tensor, bool writable) {
  if (tensor.dtype() == DType::string) return string_array(tensor);
  if (tensor.count() == 0) return new_array(tensor, nullptr, 0);
  nb::object array = new_array(tensor, tensor.bytes().data(), writable ? NPY_ARRAY_CARRAY : NPY_ARRAY_CARRAY_RO);
  nb::capsule owner(new Tensor(tensor), [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  PyArray_SetBaseObject(as_array(array), owner.release().ptr());
  return array;
}

Tensor to_tensor(nb::handle value, std::optional<DType> wanted) {
  if (is_list_of_text(value)) return string_tensor(value, {static_cast<std::int64_t>(nb::len(value))});
  nb::object array = dense_array(value, nullptr);
  DType dtype = from_numpy(reinterpret_cast<PyObject*>(PyArray_DESCR(as_array(array))));
  if (wanted && *wanted != dtype && is_plain(value) && (fits(dtype, *wanted) || PyArray_SIZE(as_array(array)) == 0)) {
    // Only Python's own numbers are checked against an integer type's range.
    const bool may_cast = dtype == DType::f64 && *wanted == DType::f32;
    dtype = *wanted;
    array = may_cast ? checked(PyArray_CastToType(as_array(array), new_descriptor(dtype), 0))
                     : dense_array(value, new_descriptor(dtype));
  }
  Extents shape = extents_of(array);
  if (dtype == DType::string) {
    // NumPy's own string types would drop trailing NULs, and turn the numbers in a mixed list into text.
    if (!PyArray_Check(value.ptr())) array = dense_array(value, new_descriptor(dtype));
    return string_tensor(array.attr("ravel")().attr("tolist")(), std::move(shape));
  }
  return Tensor::borrow(dtype, std::move(shape), PyArray_DATA(as_array(array)), share(array));
}

static_assert(most_array_axes == NPY_MAXDIMS);

bool is_array(nb::handle value) { return PyArray_Check(value.ptr()); }

bool is_read_only_array(nb::handle value) { return is_array(value) && !PyArray_ISWRITEABLE(as_array(value)); }

bool are_alike(nb::handle a, nb::handle b) {
  return is_array(a) && is_array(b) && PyArray_SAMESHAPE(as_array(a), as_array(b)) &&
         PyArray_EquivArrTypes(as_array(a), as_array(b));
}

Tensor memory_of(nb::handle value, DType dtype) {
  if (!is_array(value) || dtype == DType::string) return {};
  PyArrayObject* array = as_array(value);
  const nb::object wanted = to_numpy(dtype);
  if (!PyArray_ISCARRAY(array) ||
      PyArray_EquivTypes(PyArray_DESCR(array), reinterpret_cast<PyArray_Descr*>(wanted.ptr())) == 0)
    return {};
  return Tensor::borrow(dtype, extents_of(value), PyArray_DATA(array), nullptr);
}

void fill_arrays(const nb::list& pairs) {
  for (const nb::handle pair : pairs) {
    ensure(PyArray_Check(pair[0].ptr()) && PyArray_Check(pair[1].ptr()), "only an array can be filled");
    if (PyArray_FailUnlessWriteable(as_array(pair[0]), "the array for an output") != 0) throw nb::python_error();
  }
  for (const nb::handle pair : pairs) {
    if (PyArray_CopyInto(as_array(pair[0]), as_array(pair[1])) != 0) throw nb::python_error();
  }
}

nb::list to_list(const Object& value, bool writable) {
  const NestingGuard guard;
  return list_of(value.fields(), [&](const Object& field) { return to_python(field, writable); });
}

nb::object to_python(const Object& value, bool writable) {
  switch (value.kind()) {
    case Object::Kind::none: return nb::none();
    case Object::Kind::tensor: return to_array(value.tensor(), writable);
    case Object::Kind::tuple: return nb::tuple(to_list(value, writable));
    case Object::Kind::sequence: return to_list(value, writable);
    case Object::Kind::map: return to_dict(value);
    default: return nb::cast(value, nb::rv_policy::copy);
  }
}

Object to_object(nb::handle value, const ValueInfo* wanted) {
  const auto wants = [&](Object::Kind kind) { return wanted != nullptr && wanted->kind == kind; };
  const auto dtype = wanted == nullptr || wants(Object::Kind::none) ? std::nullopt : std::optional(wanted->dtype);
  const bool is_tuple = PyTuple_Check(value.ptr());
  if (value.is_none()) return {};
  if (PyDict_Check(value.ptr())) {
    return to_map(nb::borrow<nb::dict>(value), wants(Object::Kind::map) ? std::optional(wanted->key) : std::nullopt,
                  dtype);
  }
  if ((is_tuple || PyList_Check(value.ptr())) && !wants(Object::Kind::tensor)) {
    const bool is_sequence = !is_tuple || wants(Object::Kind::sequence);
    return to_compound(is_sequence ? Object::Kind::sequence : Object::Kind::tuple, value, dtype);
  }
  if (nb::isinstance<Object>(value)) return nb::cast<Object>(value);
  return to_tensor(value, dtype);
}

Object detached(const Object& value) {
  if (value.kind() == Object::Kind::tensor) return value.tensor().copy();
  if (value.kind() != Object::Kind::tuple && value.kind() != Object::Kind::sequence) return value;
  std::vector<Object> fields;
  for (const Object& field : value.fields()) fields.push_back(detached(field));
  return {value.kind(), std::move(fields)};
}

}  // namespace isomorph
