#include "runtime/destinations.h"

#include <algorithm>
#include <cstring>
#include <functional>

#include "runtime/schedule_runner.h"

namespace isomorph {
namespace {

bool is_numeric(const Object& value) {
  return value.kind() == Object::Kind::tensor && value.tensor().dtype() != DType::string;
}

bool is_large(const Tensor& destination) {
  return destination && destination.bytes().size() >= Destinations::least_bytes;
}

const std::byte* data_of(const Object& output) { return output.tensor().bytes().data(); }

/// The other sizes of an empty tensor can be too large for an array.
bool could_be_full(const Extents& shape) {
  double count = 1;
  for (const std::int64_t extent : shape) count *= static_cast<double>(std::max<std::int64_t>(extent, 1));
  return count <= 0x1p56;
}

bool caller_can_take(const std::vector<Object>& outputs, const Destinations& destinations) {
  return std::ranges::equal(outputs, destinations.tensors, [&](const Object& output, const Tensor& destination) {
    return is_numeric(output) && output.tensor().shape().size() <= destinations.most_axes &&
           could_be_full(output.tensor().shape()) && (!destination || can_fill(destination, output));
  });
}

bool overlaps_another(const Tensor& destination, const Destinations& all) {
  return std::ranges::any_of(all.tensors, [&](const Tensor& other) {
    return other && &other != &destination && overlap(other.bytes(), destination.bytes());
  });
}

}  // namespace

bool Destinations::are_worthwhile() const { return std::ranges::any_of(tensors, is_large); }

bool can_fill(const Tensor& destination, const Object& result) {
  return is_numeric(result) && destination.dtype() == result.tensor().dtype() &&
         destination.shape() == result.tensor().shape();
}

void fill(Tensor destination, const Tensor& result) noexcept {
  const auto bytes = result.bytes();
  if (!bytes.empty() && bytes.data() != destination.mutable_data())
    std::memcpy(destination.mutable_data(), bytes.data(), bytes.size());
}

bool overlap(std::span<const std::byte> a, std::span<const std::byte> b) {
  const std::less<const std::byte*> is_below;
  return is_below(a.data(), b.data() + b.size()) && is_below(b.data(), a.data() + a.size());
}

bool vm::UnfinishedSchedule::redirect(std::vector<Object>& outputs, const Destinations& destinations) {
  if (!caller_can_take(outputs, destinations)) return false;
  // An output keeps its own memory alive, and a second handle would make it look shared.
  std::vector<const std::byte*> kept(outputs.size());
  std::ranges::transform(outputs, kept.begin(), data_of);
  std::ranges::sort(kept);
  std::erase_if(used, [&](const Tensor& tensor) { return std::ranges::binary_search(kept, tensor.bytes().data()); });
  // A copy can run out of memory, so it is made now, if there is something to copy yet.
  for (Object& output : outputs) {
    if (output.tensor().is_exclusive()) continue;
    if (runner->will_write(data_of(output))) return false;
    output = used.emplace_back(output.tensor()).copy();
  }

  bool any = false;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    Tensor to = destinations.tensors[i];
    if (!is_large(to) || overlaps_another(destinations.tensors[i], destinations)) continue;
    if (!runner->redirect(data_of(outputs[i]), {to.mutable_data(), to.bytes().size()})) continue;
    outputs[i] = std::move(to);
    any = true;
  }
  return any;
}

}  // namespace isomorph
