#pragma once

#include <vector>

#include "runtime/destinations.h"
#include "runtime/state.h"
#include "values.h"

namespace isomorph {

/// The arrays that `out=` gives for a call's outputs.
class OutArrays {
 public:
  /// An Error if a name is that of no output which the call returns, or an array is read-only. `state` may be null.
  OutArrays(const nb::dict& out, const Signature& signature, const State* state);

  /// Null unless the call may write to them.
  Destinations* for_call() { return may_be_written_ && destinations_.are_worthwhile() ? &destinations_ : nullptr; }
  bool are_written() const { return destinations_.are_written; }
  /// What the call returns for an output: its array, which must fit the result, or else a new value.
  nb::object value_for(std::size_t position, const Object& result);
  /// Fills all the arrays or, if it throws, none.
  void fill(const std::vector<Object>& results) const;

 private:
  const Signature& signature_;
  std::vector<nb::object> arrays_;  ///< For each output; invalid where there is none.
  Destinations destinations_;       ///< Those of them that are dense, and of their output's type.
  nb::list others_;                 ///< The rest, as pairs for `fill_arrays`.
  bool may_be_written_ = true;
};

}  // namespace isomorph
