// The ONNX reader, and the importer with its type rules and constant folding.

#include <memory>

#include "frontends/onnx/front_end.h"
#include "harness.h"
#include "ir/verify.h"

namespace isomorph {

void read_file(std::string_view file) {
  // With an owner, weights borrow the bytes as they do a mapped file's.
  const ImportedModel model = import_onnx({.bytes = bytes_of(file), .owner = std::make_shared<int>()}, {});
  for (const Blocker& blocker : model.blockers) {
    if (blocker.problem.code == ErrorCode::internal) fail(blocker.problem);
  }
  if (model.module) expect_no_error([&] { verify(model.module, Form::normal); });
}

}  // namespace isomorph
