// Prints all that the compiler makes of ONNX files before code generation. `./dev test --libc++` compares it between
// two compilers and standard libraries.

#include <fmt/core.h>

#include "driver/pipeline.h"
#include "import/front_end.h"
#include "ir/structural.h"
#include "runtime/parse_target.h"

namespace isomorph {
namespace {

void dump_lowering(const char* path, const char* target) {
  const Term module = import_model(ModelSource::open(path)).module;
  fmt::print("module {}\n", StructuralKey(module).digest().hex());

  const CompileOptions options;
  const Bytecode bytecode = Compilation(options).to_bytecode(module, parse_target(target).machine, true);
  fmt::print("{}", to_string(Executable{.program = bytecode.program, .constants = bytecode.constants}));
  for (const Tensor& constant : bytecode.constants) fmt::print("constant {}\n", constant.digest().hex());
  for (const Kernel& kernel : bytecode.kernels) {
    fmt::print("kernel {}\n{}\n", StructuralKey::of_encoding(encode(kernel)).digest().hex(), to_string(kernel));
  }
}

}  // namespace
}  // namespace isomorph

int main(int count, char** arguments) {
  for (const char* path : std::span(arguments + 1, arguments + count)) {
    for (const char* target : {"x86-64-v3", "x86-64-v4"}) isomorph::dump_lowering(path, target);
  }
}
