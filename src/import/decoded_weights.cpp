#include "import/decoded_weights.h"

#include <utility>

namespace isomorph {
namespace {

thread_local DecodedWeights* current = nullptr;

bool lies_in(std::span<const std::byte> bytes, const void* place) {
  return std::less_equal<const void*>()(bytes.data(), place) &&
         std::less<const void*>()(place, std::to_address(bytes.end()));
}

}  // namespace

DecodedWeights::DecodedWeights(const ModelSource& kept)
    : content_(kept.read()), previous_(std::exchange(current, this)) {}

DecodedWeights::~DecodedWeights() { current = previous_; }

Tensor DecodedWeights::find(const void* place, const std::function<Tensor()>& decode) {
  if (current == nullptr || !lies_in(current->content_.bytes, place)) return decode();
  Tensor& tensor = current->tensors_[place];
  if (!tensor) tensor = decode();
  return tensor;
}

}  // namespace isomorph
