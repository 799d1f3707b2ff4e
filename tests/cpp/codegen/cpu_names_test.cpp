#include <gtest/gtest.h>
#include <llvm-c/Target.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/TargetParser/AArch64TargetParser.h>
#include <llvm/TargetParser/X86TargetParser.h>

#include "runtime/parse_target.h"

namespace isomorph {
namespace {

TEST(CpuNames, EachX86CpuHasTheFeaturesThatLlvmGivesIt) {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86TargetMC();
  const Cpu richest = parse_target("sapphirerapids").cpu;
  const llvm::Triple triple(richest.triple);
  std::string problem;
  const llvm::Target* x86 = llvm::TargetRegistry::lookupTarget(triple, problem);
  llvm::SmallVector<llvm::StringRef> names;
  llvm::X86::fillValidCPUArchList(names, /*Only64Bit=*/true);
  ASSERT_GT(names.size(), 50U);
  for (const llvm::StringRef name : names) {
    const std::unique_ptr<llvm::MCSubtargetInfo> known(x86->createMCSubtargetInfo(triple, name, ""));
    std::vector<std::string> expected = richest.features;
    std::erase_if(expected, [&](const std::string& feature) { return !known->checkFeatures("+" + feature); });
    EXPECT_EQ(parse_target(name).cpu.features, expected) << name.str();
  }
}

TEST(CpuNames, EachArmCpuIsAarch64) {
  llvm::SmallVector<llvm::StringRef> names;
  llvm::AArch64::fillValidCPUArchList(names);
  ASSERT_GT(names.size(), 50U);
  for (const llvm::StringRef name : names) {
    if (name == "generic") continue;  // Every architecture has one.
    EXPECT_EQ(parse_target(name).describe(), parse_target("aarch64").describe()) << name.str();
  }
}

}  // namespace
}  // namespace isomorph
