#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime/tensor.h"

namespace isomorph {

/// A value at run time, in the VM and in the interpreter. Freeing a deep one does not recurse.
class Object {
 public:
  enum class Kind : std::uint8_t {
    none,  ///< An empty optional. A full one is just its content.
    tensor,
    tuple,
    sequence,
    map,        ///< Two fields: a tensor of keys and a tensor of values.
    data,       ///< An algebraic value: `tag` is the constructor's position.
    closure,    ///< `tag` is the function's number, and the fields are its captures.
    reference,  ///< One field, which `assign` replaces.
  };

  Object() = default;
  Object(Tensor tensor);  // NOLINT(google-explicit-constructor)
  Object(Kind kind, std::vector<Object> fields, std::int64_t tag = 0);

  Kind kind() const;
  /// An Error if this is no tensor.
  const Tensor& tensor() const;
  std::span<const Object> fields() const;
  std::int64_t tag() const;
  void assign(Object value) const;
  /// This sequence with one more element. A run of such calls takes constant time for each.
  Object appended(Object element) const;

 private:
  struct Compound;
  Tensor tensor_;
  std::shared_ptr<Compound> compound_;
};

}  // namespace isomorph
