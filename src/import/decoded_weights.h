#pragma once

#include <functional>
#include <unordered_map>

#include "import/source.h"
#include "runtime/tensor.h"

namespace isomorph {

/// While it lives, this thread's imports of one kept source decode each weight once between them.
class DecodedWeights {
 public:
  explicit DecodedWeights(const ModelSource& kept);
  DecodedWeights(const DecodedWeights&) = delete;
  DecodedWeights& operator=(const DecodedWeights&) = delete;
  ~DecodedWeights();

  /// What `decode` gives, or gave. `place` is an address in the model's bytes that belongs to this weight alone.
  static Tensor find(const void* place, const std::function<Tensor()>& decode);

 private:
  SourceContent content_;
  DecodedWeights* previous_;
  std::unordered_map<const void*, Tensor> tensors_;
};

}  // namespace isomorph
