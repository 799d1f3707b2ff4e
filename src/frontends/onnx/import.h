#pragma once

#include <set>
#include <string>

#include "import/facts.h"
#include "import/imported_model.h"
#include "import/source.h"

namespace isomorph {

ImportedModel import_onnx(const SourceContent& source, const ImportFacts& facts);

/// None if the model cannot be read, of which the importer will tell.
std::set<std::string> external_locations_in(const std::string& skeleton);

/// The text of docs/operators.md.
std::string describe_onnx_operators();

}  // namespace isomorph
