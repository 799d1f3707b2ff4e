#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "runtime/signature.h"

namespace isomorph {

struct Feed {
  std::string_view name;
  Object value;
};

/// The feeds of one call, by name.
class Feeds {
 public:
  /// An Error unless each feed names an input, and only one does.
  Feeds(std::span<const Feed> feeds, const Signature& signature);

  /// Null if nothing of that name is fed.
  const Object* find(std::string_view name) const;
  /// The feed for `input`. An Error if it is missing, or has the wrong type, rank or size.
  Object argument_for(const ValueInfo& input) const;
  std::vector<Object> arguments_for(std::span<const ValueInfo> inputs) const;

 private:
  [[noreturn]] void refuse_names(const Signature& signature) const;

  std::vector<const Feed*> sorted_;
};

}  // namespace isomorph
