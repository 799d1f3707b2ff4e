#pragma once

#include <vector>

#include "ir/builder.h"

namespace isomorph {

/// The bindings of a hand-written call of an operator, whose own comes last. A primitive trusts its caller about
/// symbolic sizes, so those before it broadcast its operands and check what it relies on.
std::vector<Binding> guarded_call(const Call& call, std::vector<Value> operands);

}  // namespace isomorph
