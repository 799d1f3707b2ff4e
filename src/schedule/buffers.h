#pragma once

#include <unordered_map>
#include <vector>

#include "ir/builder.h"
#include "kernels/tuned/contraction.h"
#include "ops/axes.h"
#include "runtime/program.h"

namespace isomorph {

/// The memory that a kernel's argument names.
struct RegionBuffer {
  using Kind = vm::Buffer::Kind;

  Kind kind;
  Term term;  ///< The Var of an input or a result, or a Constant such as packed weights. A temporary has none.
  TensorType type;
  Term becomes;  ///< The result that an updated input is afterwards.
};

struct EmittedSchedule {
  std::vector<RegionBuffer> buffers;
  std::vector<Launch> launches;
};

/// The buffers of one region. The id of a `Buffer` stands for a place in one: its start, or that of a piece.
class Buffers final : public Constants {
 public:
  Buffer add(const Tensor& tensor) override;
  const Tensor* find(std::int64_t id) const override;

  /// Of a constant, or of a variable from outside the region.
  View view_of(const Term& atom);
  /// New memory, with the axes in `order`, outermost first. With a `result`, it is that variable's tensor.
  Destination allocate(const TensorType& type, const Axes& order, const Term& result = {});
  /// The memory of a variable from outside that nothing else reads, which becomes that of `result`.
  Destination take_over(const Term& input, const Term& result);
  /// The part of `whole` from `start` on along `axis`.
  Destination part_of(const Destination& whole, std::size_t rank, std::int64_t axis, const Expr& start);

  /// Makes the launches name buffers instead of places, and gives just the buffers that are needed.
  EmittedSchedule finish(std::vector<Launch> launches);

 private:
  struct Place {
    std::size_t buffer;
    Expr bytes;
  };

  Buffer add(RegionBuffer buffer);

  std::vector<RegionBuffer> buffers_;
  std::vector<Place> places_;
  std::unordered_map<const Node*, Buffer> outside_;
};

/// Offsets in a dense tensor whose axes lie in `order`, outermost first.
Offsets dense_offsets(const Shape& shape, const Axes& order);

View view_of(const Destination& place, const TensorType& type);

}  // namespace isomorph
