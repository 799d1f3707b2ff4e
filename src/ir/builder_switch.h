#pragma once

#include "ir/builder.h"

namespace isomorph {

/// Makes `builder` the current one until this ends, so that several blocks can be built side by side.
class BuilderSwitch {
 public:
  explicit BuilderSwitch(Builder& builder);
  BuilderSwitch(const BuilderSwitch&) = delete;
  BuilderSwitch& operator=(const BuilderSwitch&) = delete;
  ~BuilderSwitch();

 private:
  Builder* previous_;
};

}  // namespace isomorph
