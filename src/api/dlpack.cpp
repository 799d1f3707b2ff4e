#include <dlpack/dlpack.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "handles.h"

using namespace isomorph;
using namespace isomorph::api;

namespace {

/// Codes from 6 on are newer than Debian's header. Types of under 8 bits are left out, as DLPack packs them.
constexpr auto type_codes = std::to_array<std::pair<DType, std::uint8_t>>({
    {DType::i8, kDLInt},
    {DType::i16, kDLInt},
    {DType::i32, kDLInt},
    {DType::i64, kDLInt},
    {DType::u8, kDLUInt},
    {DType::u16, kDLUInt},
    {DType::u32, kDLUInt},
    {DType::u64, kDLUInt},
    {DType::f16, kDLFloat},
    {DType::f32, kDLFloat},
    {DType::f64, kDLFloat},
    {DType::bf16, kDLBfloat},
    {DType::boolean, 6},
    {DType::f8e4m3fn, 10},
    {DType::f8e4m3fnuz, 11},
    {DType::f8e5m2, 12},
    {DType::f8e5m2fnuz, 13},
    {DType::f8e8m0, 14},
});

DType from_dlpack(DLDataType type) {
  for (const auto& [dtype, code] : type_codes) {
    if (code == type.code && 8 * size_of(dtype) == type.bits && type.lanes == 1) return dtype;
  }
  bad_option(fmt::format("no tensor has the DLPack type {} of {} bits and {} lanes", type.code, type.bits, type.lanes),
             "convert it");
}

DLDataType to_dlpack(DType wanted) {
  for (const auto& [dtype, code] : type_codes) {
    if (dtype == wanted) return {.code = code, .bits = static_cast<std::uint8_t>(8 * size_of(dtype)), .lanes = 1};
  }
  bad_option(fmt::format("DLPack has no type like {}", name_of(wanted)), "read the tensor's own data");
}

bool is_dense(const DLTensor& tensor) {
  if (tensor.strides == nullptr || std::count(tensor.shape, tensor.shape + tensor.ndim, 0) > 0) return true;
  std::uint64_t stride = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; stride *= tensor.shape[axis--]) {
    if (tensor.shape[axis] != 1 && static_cast<std::uint64_t>(tensor.strides[axis]) != stride) return false;
  }
  return true;
}

/// Deletes the source, once it has been taken over.
struct Import {
  Import() = default;
  Import(const Import&) = delete;
  Import& operator=(const Import&) = delete;
  ~Import() {
    if (source != nullptr && source->deleter != nullptr) source->deleter(source);
  }

  DLManagedTensor* source = nullptr;
};

struct Export {
  Tensor tensor;
  Extents strides;
  DLManagedTensor managed;
};

}  // namespace

isomorph_status isomorph_tensor_from_dlpack(DLManagedTensor* source, isomorph_value** tensor) {
  return give(tensor, [&] {
    const DLTensor& given = needed(source, "source")->dl_tensor;
    const auto shape = array_of(given.shape, std::max(given.ndim, 0), "shape");
    if (given.device.device_type != kDLCPU || !is_dense(given)) {
      bad_option("the tensor is strided, or not on the CPU", "copy it to dense, row-major memory");
    }
    const auto owner = std::make_shared<Import>();
    const std::byte* data = static_cast<const std::byte*>(given.data) + given.byte_offset;
    auto* value = new isomorph_value{checked_borrow(from_dlpack(given.dtype), shape, data, owner)};
    owner->source = source;
    return value;
  });
}

isomorph_status isomorph_tensor_to_dlpack(const isomorph_value* tensor, DLManagedTensor** result) {
  return give(result, [&] {
    const Extents& shape = tensor_in(tensor).shape();
    const DLDataType type = to_dlpack(tensor_in(tensor).dtype());
    Extents strides(shape.size(), 1);
    for (std::size_t axis = shape.size(); axis > 1; --axis) strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
    // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the device is set just below.
    auto* held = new Export{tensor_in(tensor), std::move(strides)};
    held->managed = {.dl_tensor = {.data = isomorph_tensor_data(tensor),
                                   .device = {kDLCPU, 0},
                                   .ndim = static_cast<int>(shape.size()),
                                   .dtype = type,
                                   .shape = const_cast<std::int64_t*>(held->tensor.shape().data()),
                                   .strides = held->strides.data()},
                     .manager_ctx = held,
                     .deleter = [](DLManagedTensor* self) { delete static_cast<Export*>(self->manager_ctx); }};
    return &held->managed;
  });
}
