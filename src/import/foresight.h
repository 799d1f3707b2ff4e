#pragma once

#include "import/front_end.h"

// What the imports that later calls need will meet, found out while the model is first compiled or inspected.

namespace isomorph {

/// As `try_import`, but it spares the work on weights, so the module is not worth compiling.
ImportedModel import_quickly(const ModelSource& source, const ImportFacts& facts);

/// A quick import of the general variant, if `model`, which the facts gave, assumes anything.
std::optional<ImportedModel> foresee_general(const ModelSource& source, ImportFacts facts, const ImportedModel& model);
/// For a model that only works under its assumptions, as this blocks its general variant.
std::string warning_about_general(const Blocker& blocker);

/// What blocks `model` whatever its structural inputs are, as far as imports with guesses at them can show.
std::vector<Blocker> blockers_behind_structure(const ModelSource& source, const ImportFacts& facts,
                                               const ImportedModel& model);

/// Throws one Error that lists them all, if there are any.
void refuse_blockers(const std::vector<Blocker>& blockers, const ModelSource& source);

}  // namespace isomorph
