#include "codegen/cpu_state.h"

#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsX86.h>

namespace isomorph {
namespace {

/// x86 reads and writes its mode only through memory.
llvm::Value* mode_slot(llvm::IRBuilder<>& builder) {
  llvm::BasicBlock& entry = builder.GetInsertBlock()->getParent()->getEntryBlock();
  return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(builder.getInt32Ty());
}

llvm::Value* float_mode(llvm::IRBuilder<>& builder, const Cpu& cpu) {
  if (cpu.has("neon")) return builder.CreateIntrinsic(llvm::Intrinsic::aarch64_get_fpcr, {});
  llvm::Value* slot = mode_slot(builder);
  builder.CreateIntrinsic(llvm::Intrinsic::x86_sse_stmxcsr, {slot});
  return builder.CreateLoad(builder.getInt32Ty(), slot);
}

}  // namespace

llvm::Value* flush_denormals(llvm::IRBuilder<>& builder, const Cpu& cpu) {
  const std::uint64_t flush_results_and_operands = cpu.has("neon") ? 0x1000000 : 0x8040;
  llvm::Value* saved = float_mode(builder, cpu);
  set_float_mode(builder, cpu, builder.CreateOr(saved, flush_results_and_operands));
  return saved;
}

void set_float_mode(llvm::IRBuilder<>& builder, const Cpu& cpu, llvm::Value* mode) {
  if (cpu.has("neon")) {
    builder.CreateIntrinsic(llvm::Intrinsic::aarch64_set_fpcr, {mode});
    return;
  }
  llvm::Value* slot = mode_slot(builder);
  builder.CreateStore(mode, slot);
  builder.CreateIntrinsic(llvm::Intrinsic::x86_sse_ldmxcsr, {slot});
}

void evict_vector_registers(llvm::IRBuilder<>& builder, const Cpu& cpu) {
  const std::string prefix = cpu.has("neon") ? "~{q" : "~{xmm";
  const int registers = cpu.has("neon") || cpu.has("avx512f") ? 32 : 16;
  std::string clobbers = prefix + "0}";
  for (int number = 1; number < registers; ++number) clobbers += "," + prefix + std::to_string(number) + "}";
  builder.CreateCall(llvm::InlineAsm::get(llvm::FunctionType::get(builder.getVoidTy(), false), "", clobbers, true));
}

}  // namespace isomorph
