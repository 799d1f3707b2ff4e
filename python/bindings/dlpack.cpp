// DLPack for all the types of tensors. NumPy's own functions take no capsule, and know no bfloat16 or 8-bit float.

#include <nanobind/ndarray.h>

#include "bindings.h"
#include "support/dlpack_types.h"

namespace isomorph {
namespace {

/// An object with the protocol's methods, over a dense array.
template <class... Access>
nb::object exporter_of(nb::handle array) {
  const Tensor tensor = to_tensor(array);
  const auto type = to_dlpack_type<nb::dlpack::dtype>(tensor.dtype());
  const std::vector<std::size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const nb::capsule owner(new Tensor(tensor), [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  void* data = const_cast<std::byte*>(tensor.bytes().data());
  return nb::cast(nb::ndarray<nb::array_api, Access...>(data, shape.size(), shape.data(), owner, nullptr, type));
}

/// A NumPy array over the memory of a capsule or an exporter. None if it is neither, or does not give that access.
template <class... Access>
nb::object array_over(nb::handle source) {
  using Given = nb::ndarray<nb::device::cpu, Access...>;
  Given given;
  if (!nb::try_cast(source, given, false) || !given.is_valid()) return nb::none();
  const nb::object dtype = to_numpy(from_dlpack_type(given.dtype()));
  const std::vector<std::size_t> shape(given.shape_ptr(), given.shape_ptr() + given.ndim());
  const nb::capsule owner(new Given(given), [](void* held) noexcept { delete static_cast<Given*>(held); });
  const nb::dlpack::dtype bits{static_cast<std::uint8_t>(nb::dlpack::dtype_code::UInt), given.dtype().bits, 1};
  const nb::ndarray<nb::numpy, Access...> view(given.data(), shape.size(), shape.data(), owner, given.stride_ptr(),
                                               bits);
  return nb::cast(view).attr("view")(dtype);
}

}  // namespace

void bind_dlpack(nb::module_& module) {
  module.def("dlpack_exporter", [](nb::handle array, bool writable) {
    return writable ? exporter_of<>(array) : exporter_of<nb::ro>(array);
  });
  module.def("from_dlpack", [](nb::handle source) {
    const nb::object writable = array_over<>(source);
    return writable.is_none() ? array_over<nb::ro>(source) : writable;
  });
}

}  // namespace isomorph
