#pragma once

#include "import/outline.h"
#include "import/source.h"

namespace isomorph {

/// Its excerpts are ONNX files.
Outline outline_of_onnx(const SourceContent& source, const std::vector<std::string>& outputs);

}  // namespace isomorph
