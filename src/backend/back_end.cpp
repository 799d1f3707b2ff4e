#include "codegen/back_end.h"

#include <llvm-c/Core.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/AsmParser/Parser.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Support/SourceMgr.h>

#include <cstdlib>
#include <fstream>
#include <memory>
#include <mutex>

#include "backend/used_features.h"
#include "support/error.h"

namespace isomorph {
namespace {

/// Kernels arrive vectorised and unrolled, so only cheap cleaning pays.
constexpr const char* passes =
    "function(mem2reg,early-cse,simplifycfg<no-speculate-blocks>,loop-mssa(licm),early-cse,adce)";

template <class T>
std::unique_ptr<T, void (*)(T*)> own(T* handle, void (*dispose)(T*)) {
  return {handle, dispose};
}

[[noreturn]] void llvm_failed(char* message) { internal_error(own(message, LLVMDisposeMessage).get()); }

void register_targets() {
  static std::once_flag registered;
  std::call_once(registered, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeX86Disassembler();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  });
}

auto machine_for(const Cpu& cpu) {
  register_targets();
  LLVMTargetRef target = nullptr;
  char* message = nullptr;
  if (LLVMGetTargetFromTriple(cpu.triple.c_str(), &target, &message) != 0) llvm_failed(message);
  std::string features;
  for (const std::string& feature : cpu.features) features += (features.empty() ? "+" : ",+") + feature;
  return own(LLVMCreateTargetMachine(target, cpu.triple.c_str(), cpu.has("neon") ? "generic" : "x86-64",
                                     features.c_str(), LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelSmall),
             LLVMDisposeTargetMachine);
}

/// The later steps end the process on malformed input, so that is an Error here.
void parse(const std::string& text, llvm::Module& module) {
  std::string complaint = "a kernel is malformed: ";
  llvm::raw_string_ostream stream(complaint);
  llvm::SMDiagnostic problem;
  const bool unreadable = llvm::parseAssemblyInto({text, "kernel"}, &module, nullptr, problem);
  if (unreadable) problem.print(nullptr, stream);
  if (unreadable || llvm::verifyModule(module, &stream)) internal_error(complaint);
}

void optimise(LLVMModuleRef module, LLVMTargetMachineRef machine) {
  const auto options = own(LLVMCreatePassBuilderOptions(), LLVMDisposePassBuilderOptions);
  if (LLVMErrorRef error = LLVMRunPasses(module, passes, machine, options.get())) {
    internal_error(own(LLVMGetErrorMessage(error), LLVMDisposeErrorMessage).get());
  }
}

std::string run_back_end(LLVMModuleRef module, LLVMTargetMachineRef machine, LLVMCodeGenFileType kind) {
  LLVMMemoryBufferRef output = nullptr;
  char* message = nullptr;
  if (LLVMTargetMachineEmitToMemoryBuffer(machine, module, kind, &message, &output) != 0) llvm_failed(message);
  const auto owner = own(output, LLVMDisposeMemoryBuffer);
  return {LLVMGetBufferStart(output), LLVMGetBufferSize(output)};
}

std::string compile(const std::string& text, const Cpu& cpu) {
  const auto machine = machine_for(cpu);
  const auto context = own(LLVMContextCreate(), LLVMContextDispose);
  const auto module = own(LLVMModuleCreateWithNameInContext("kernel", context.get()), LLVMDisposeModule);
  LLVMSetModuleDataLayout(module.get(), own(LLVMCreateTargetDataLayout(machine.get()), LLVMDisposeTargetData).get());
  parse(text, *llvm::unwrap(module.get()));
  optimise(module.get(), machine.get());

  if (const char* folder = std::getenv("ISOMORPH_DUMP_ASM")) {
    const std::string symbol = llvm::unwrap(module.get())->begin()->getName().str();
    const auto copy = own(LLVMCloneModule(module.get()), LLVMDisposeModule);
    std::ofstream(folder + ("/" + symbol) + ".s") << run_back_end(copy.get(), machine.get(), LLVMAssemblyFile);
  }
  return run_back_end(module.get(), machine.get(), LLVMObjectFile);
}

Cpu needs(std::span<const std::string> objects, const Cpu& cpu) {
  register_targets();
  return used_features(objects, cpu);
}

}  // namespace
}  // namespace isomorph

extern "C" [[gnu::visibility("default")]] const isomorph::BackEnd isomorph_back_end{.compile = isomorph::compile,
                                                                                    .needs = isomorph::needs};
