// Prints all that the compiler makes of ONNX files before code generation. `./dev test --libc++` compares it between
// two compilers and standard libraries.

#include <fmt/core.h>

#include "bytecode/bytecode.h"
#include "driver/pipeline.h"
#include "import/front_end.h"
#include "ir/structural.h"

namespace isomorph {
namespace {

void dump_lowering(const char* path, const char* target) {
  Term module = import_model(ModelSource::open(path)).module;
  fmt::print("module {}\n", StructuralKey(module).digest().hex());

  const CompileOptions options{.target = target};
  for (const std::string_view name : pass_names()) module = run_pass(name, module, options);
  const Bytecode bytecode = compile_bytecode(plan_module(module, plan_options(options)), {emit_kernels, true});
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
