#pragma once

#include "runtime/executable.h"
#include "runtime/feeds.h"

namespace isomorph {

/// For a call that has broken an assumption of `executable`: an Error if the sizes of its inputs show that the general
/// variant would refuse it too.
void refuse_if_malformed(const Executable& executable, const Feeds& feeds);

}  // namespace isomorph
