#include <dlpack/dlpack.h>
#include <fmt/core.h>

#include <algorithm>

#include "handles.h"
#include "support/dlpack_types.h"

#ifndef DLPACK_MAJOR_VERSION
/// The layout that DLPack 1 fixes, for a header that is older.
struct DLManagedTensorVersioned {
  struct {
    std::uint32_t major;
    std::uint32_t minor;
  } version;
  void* manager_ctx;
  void (*deleter)(DLManagedTensorVersioned*);
  std::uint64_t flags;
  DLTensor dl_tensor;
};
#endif

using namespace isomorph;
using namespace isomorph::api;

namespace {

constexpr std::uint32_t major_version = 1;
constexpr std::uint32_t minor_version = 1;  ///< The first with 8-bit floats.
constexpr std::uint64_t read_only_flag = 1;

bool is_dense(const DLTensor& tensor) {
  if (tensor.strides == nullptr || std::count(tensor.shape, tensor.shape + tensor.ndim, 0) > 0) return true;
  std::uint64_t stride = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; stride *= tensor.shape[axis--]) {
    if (tensor.shape[axis] != 1 && static_cast<std::uint64_t>(tensor.strides[axis]) != stride) return false;
  }
  return true;
}

/// Deletes the source, once it has been taken over.
template <class Managed>
struct Import {
  Import() = default;
  Import(const Import&) = delete;
  Import& operator=(const Import&) = delete;
  ~Import() {
    if (source != nullptr && source->deleter != nullptr) source->deleter(source);
  }

  Managed* source = nullptr;
};

template <class Managed>
isomorph_value* take_over(Managed* source, bool is_read_only) {
  const DLTensor& given = source->dl_tensor;
  if (given.ndim < 0) bad_option(fmt::format("the tensor has rank {}", given.ndim), "give a rank of 0 or more");
  const auto shape = array_of(given.shape, given.ndim, "shape");
  if (given.device.device_type != kDLCPU || !is_dense(given)) {
    bad_option("the tensor is strided, or not on the CPU", "copy it to dense, row-major memory");
  }
  const auto owner = std::make_shared<Import<Managed>>();
  const std::byte* data = static_cast<const std::byte*>(given.data) + given.byte_offset;
  auto* value = new isomorph_value{checked_borrow(from_dlpack_type(given.dtype), shape, data, owner), is_read_only};
  owner->source = source;
  return value;
}

template <class Managed>
struct Export {
  Tensor tensor;
  Extents strides;
  Managed managed;
};

template <class Managed>
Managed* share(const isomorph_value* tensor) {
  const Extents& shape = tensor_in(tensor).shape();
  const auto type = to_dlpack_type<DLDataType>(tensor_in(tensor).dtype());
  Extents strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis > 1; --axis) strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the device is set just below.
  auto* held = new Export<Managed>{tensor_in(tensor), std::move(strides)};
  held->managed.dl_tensor = {.data = isomorph_tensor_data(tensor),
                             .device = {kDLCPU, 0},
                             .ndim = static_cast<int>(shape.size()),
                             .dtype = type,
                             .shape = const_cast<std::int64_t*>(held->tensor.shape().data()),
                             .strides = held->strides.data()};
  held->managed.manager_ctx = held;
  held->managed.deleter = [](Managed* self) { delete static_cast<Export<Managed>*>(self->manager_ctx); };
  return &held->managed;
}

}  // namespace

isomorph_status isomorph_tensor_from_dlpack(DLManagedTensor* source, isomorph_value** tensor) {
  return give(tensor, [&] { return take_over(needed(source, "source"), false); });
}

isomorph_status isomorph_tensor_to_dlpack(const isomorph_value* tensor, DLManagedTensor** result) {
  return give(result, [&] {
    if (needed(tensor, "tensor")->is_read_only) {
      bad_option("the tensor is read-only, which a DLManagedTensor cannot say",
                 "use isomorph_tensor_to_dlpack_versioned");
    }
    return share<DLManagedTensor>(tensor);
  });
}

isomorph_status isomorph_tensor_from_dlpack_versioned(DLManagedTensorVersioned* source, isomorph_value** tensor) {
  return give(tensor, [&] {
    const auto version = needed(source, "source")->version;
    if (version.major != major_version) {
      bad_option(fmt::format("the tensor is of DLPack {}.{}, whose layout is unknown", version.major, version.minor),
                 fmt::format("ask its producer for version {}", major_version));
    }
    return take_over(source, (source->flags & read_only_flag) != 0);
  });
}

isomorph_status isomorph_tensor_to_dlpack_versioned(const isomorph_value* tensor, DLManagedTensorVersioned** result) {
  return give(result, [&] {
    auto* managed = share<DLManagedTensorVersioned>(tensor);
    managed->version = {.major = major_version, .minor = minor_version};
    managed->flags = tensor->is_read_only ? read_only_flag : 0;
    return managed;
  });
}
