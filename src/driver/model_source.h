#pragma once

#include "driver/model.h"
#include "frontends/onnx/import.h"

namespace isomorph {

// What a compile reads from its source before anything else.

OnnxSource open_onnx(const ModelSource& source);

Signature signature_of(const ImportedModel& model);
/// Of `main`, in a module in normal form.
Signature signature_of(const Term& module);

}  // namespace isomorph
