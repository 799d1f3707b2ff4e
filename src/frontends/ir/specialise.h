#pragma once

#include "import/facts.h"
#include "ir/term.h"

namespace isomorph {

/// A module in normal form, with the facts `shapes` and `constants` put into its `main`. The result has any form.
Term specialise_main(const Term& module, const ImportFacts& facts);

}  // namespace isomorph
