#pragma once

#include "import/imported_model.h"
#include "import/outline.h"

// A model whose nodes are the bindings of `main`. A value goes by the name of its variable or, if that is empty or
// taken, by "%" and the position of its binding. An output goes by its own name too.

namespace isomorph {

/// Gives the calls in `main` that have no origin that of their node. Unless `outputs` is empty, it then returns those.
void label_nodes_and_choose_outputs(ImportedModel& model, const std::vector<std::string>& outputs);

/// Its excerpts are IR text.
Outline outline_of_module(const ImportedModel& model);

}  // namespace isomorph
