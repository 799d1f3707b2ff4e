#pragma once

#include <unordered_map>
#include <vector>

#include "kernels/tuned/contraction.h"
#include "ops/primitives/movement.h"
#include "schedule/lowered_region.h"

namespace isomorph {

/// The memory of one region. A buffer is a place in a storage; kernels name buffers.
class Buffers final : public Constants {
 public:
  Buffer add(const Tensor& tensor) override;
  const Tensor* find(std::int64_t buffer) const override;

  /// Of a constant, or of a variable from outside the region.
  View view_of(const Term& atom);
  /// New memory, with the axes in `order`, outermost first. With a `result`, it is that variable's tensor.
  Destination allocate(const TensorType& type, const Axes& order, const Term& result = {});
  /// The memory of a variable from outside that nothing else reads, which becomes that of `result`.
  Destination take_over(const Term& input, const Term& result);
  /// The part of `whole` from `start` on along `axis`.
  Destination part_of(const Destination& whole, std::size_t rank, std::int64_t axis, const Expr& start);

  /// Makes the launches name storage, and gives just the storage that is needed.
  LoweredRegion finish(std::vector<Launch> launches);

 private:
  struct Place {
    std::size_t storage;
    Expr bytes;
  };

  Buffer add(Storage storage);

  std::vector<Storage> storage_;
  std::vector<Place> places_;
  std::unordered_map<const Node*, Buffer> outside_;
};

/// Offsets in a dense tensor whose axes lie in `order`, outermost first.
Offsets dense_offsets(const Shape& shape, const Axes& order);

View view_of(const Destination& place, const TensorType& type);

}  // namespace isomorph
