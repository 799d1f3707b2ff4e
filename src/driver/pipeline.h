#pragma once

#include "driver/compilation.h"
#include "import/imported_model.h"
#include "runtime/executable.h"
#include "schedule/plan.h"

namespace isomorph {

struct Built {
  Executable executable;
  /// If there are any, the executable has only its signature, and `kept` is the source to import with more facts.
  std::vector<StructuralInput> needs;
  ModelSource kept;
};

/// From import to machine code. The constants may still borrow from the source.
Built run_pipeline(const ModelSource& source, const ImportFacts& facts, Compilation& compilation);

/// The stages whose results can be printed: "import", the passes from graph to graph, and "schedule".
std::vector<std::string_view> pass_names();
/// One of those, as a compile with these options would run it or leave it out. The first and last change no module.
Term run_pass(std::string_view name, const Term& module, const CompileOptions& options);
PlanOptions plan_options(const CompileOptions& options);
/// Whether bf16 is both asked for and possible.
bool uses_bf16(const CompileOptions& options);

}  // namespace isomorph
