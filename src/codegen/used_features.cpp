#include "codegen/used_features.h"

#include <llvm/MC/MCAsmInfo.h>
#include <llvm/MC/MCContext.h>
#include <llvm/MC/MCDisassembler/MCDisassembler.h>
#include <llvm/MC/MCInst.h>
#include <llvm/MC/MCInstrInfo.h>
#include <llvm/MC/MCRegisterInfo.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/Regex.h>

#include <algorithm>
#include <array>

#include "support/elf.h"
#include "support/error.h"

namespace isomorph {
namespace {

struct Extension {
  std::string_view feature;
  const char* instructions;  ///< Matches the start of LLVM's name for each, after "evex:" if it has that encoding.
};

/// Mask registers have instructions of their own.
constexpr const char* any_avx512 = "evex:|K";

/// The rest, from SSE2 to AVX, decide how all vector code is encoded, and are always needed. AVX-512 includes AVX2,
/// FMA and F16C, and its parts F, BW, DQ and VL count as one.
constexpr auto extensions = std::to_array<Extension>({
    {"popcnt", "POPCNT"},
    {"bmi", "ANDN[0-9]|BEXTR|BLS|TZCNT"},
    {"bmi2", "BZHI|MULX|PDEP|PEXT[0-9]|RORX|SARX|SH[LR]X"},
    {"f16c", "evex:|K|VCVTPH2PS|VCVTPS2PH"},
    {"fma", "evex:|K|VFN?M"},
    {"avx2",
     "evex:|K|VP.*Y|VP(BLENDD|BROADCAST|DP|GATHER|MASKMOV|SLLV|SRAV|SRLV)|V.*I128|VBROADCASTS[SD]Y?rr|VGATHER|"
     "VMOVNTDQAY|VMPSADBWY"},
    {"avxvnni", "VPDP"},
    {"avx512f", any_avx512},
    {"avx512bw", any_avx512},
    {"avx512dq", any_avx512},
    {"avx512vl", any_avx512},
    {"avx512cd", "evex:VP(BROADCASTM|CONFLICT|LZCNT)"},
    {"avx512vbmi", "evex:VP(ERMB|ERM[IT]2B|MULTISHIFT)"},
    {"avx512vnni", "evex:VPDP"},
    {"avx512bf16", "evex:.*BF16"},
});

/// The distinct ones, named as `Extension` wants them.
std::vector<std::string> instructions_in(std::span<const std::string> objects, const llvm::Triple& triple) {
  std::string problem;
  const llvm::Target* x86 = llvm::TargetRegistry::lookupTarget(triple, problem);
  ensure(x86 != nullptr, problem);
  const std::unique_ptr<llvm::MCRegisterInfo> registers(x86->createMCRegInfo(triple));
  const std::unique_ptr<llvm::MCAsmInfo> syntax(x86->createMCAsmInfo(*registers, triple, {}));
  const std::unique_ptr<llvm::MCSubtargetInfo> machine(x86->createMCSubtargetInfo(triple, "", ""));
  const std::unique_ptr<llvm::MCInstrInfo> opcodes(x86->createMCInstrInfo());
  llvm::MCContext context(triple, syntax.get(), registers.get(), machine.get());
  const std::unique_ptr<llvm::MCDisassembler> decoder(x86->createMCDisassembler(*machine, context));

  constexpr std::uint8_t evex_prefix = 0x62;
  std::vector<bool> seen(opcodes->getNumOpcodes());
  std::vector<std::string> names;
  for (const std::string& object : objects) {
    const elf::File file(object);
    for (const elf::Section& section : file.sections()) {
      if ((section.flags & elf::Section::executable) == 0) continue;
      const std::string_view content = file.content(section);
      llvm::ArrayRef code(reinterpret_cast<const std::uint8_t*>(content.data()), content.size());
      for (std::uint64_t size = 0; !code.empty(); code = code.drop_front(size)) {
        llvm::MCInst instruction;
        ensure(decoder->getInstruction(instruction, size, code, 0, llvm::nulls()) == llvm::MCDisassembler::Success,
               "a kernel has an instruction that cannot be decoded");
        if (seen[instruction.getOpcode()]) continue;
        seen[instruction.getOpcode()] = true;
        names.push_back((code.front() == evex_prefix ? "evex:" : "") + opcodes->getName(instruction.getOpcode()).str());
      }
    }
  }
  return names;
}

}  // namespace

Cpu used_features(std::span<const std::string> objects, Cpu cpu) {
  if (!cpu.has("sse2")) return cpu;
  const std::vector<std::string> instructions = instructions_in(objects, llvm::Triple(cpu.triple));
  for (const auto& [feature, pattern] : extensions) {
    if (!cpu.has(feature)) continue;
    const llvm::Regex belongs(std::string("^(") + pattern + ")");
    if (std::ranges::none_of(instructions, [&](const std::string& name) { return belongs.match(name); }))
      std::erase(cpu.features, feature);
  }
  return cpu;
}

}  // namespace isomorph
