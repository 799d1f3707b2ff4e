#include "frontends/onnx/front_end.h"

#include "frontends/onnx/proto.h"

namespace isomorph {
namespace {

// A protobuf message has no magic to recognise. The reader says what a file is instead.
const bool registered = register_front_end({
    .format = "ONNX",
    .import = import_onnx,
    .describe = describe_onnx,
    .has_variants = true,
    .outline = outline_of_onnx,
    .reproducer_suffix = ".onnx",
    .skeleton_of = skeleton_of,
    .external_locations = external_locations_in,
    .list_operators = describe_onnx_operators,
    .tensors = {decode_onnx_tensor, encode_onnx_tensor, dtype_from_onnx, onnx_number_of},
});

}  // namespace
}  // namespace isomorph
