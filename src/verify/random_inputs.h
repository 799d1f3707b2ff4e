#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "runtime/feeds.h"

namespace isomorph {

using NamedValues = std::map<std::string, Object>;

/// They point into `values`.
std::vector<Feed> feeds_of(const NamedValues& values);

/// Sizes for inputs that are not given: 1 for a batch and 64 for any other, unless a given input has one of that name.
class SizeChooser {
 public:
  void learn(const ValueInfo& input, const Extents& shape);
  Extents choose(const ValueInfo& input);

 private:
  std::map<std::string, std::int64_t> named_;
};

/// Makes up each input that `values` lacks, and gives their names. Floats lie in [0, 1), and integers are 0 or 1.
std::vector<std::string> add_random_inputs(const Signature& signature, std::int64_t seed, NamedValues& values);

}  // namespace isomorph
