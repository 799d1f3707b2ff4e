#pragma once

#include "frontends/onnx/node.h"

namespace isomorph {

/// atan2, if `where` ends the nodes in which PyTorch's exporters spell it; otherwise empty.
Value exported_atan2(const OnnxNode& where);

}  // namespace isomorph
