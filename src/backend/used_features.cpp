#include "backend/used_features.h"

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
  std::string_view included_in;  ///< An earlier one, which cannot do without it.
  const char* instructions;      ///< Matches the start of LLVM's name for each, after "evex:" if it has that encoding.
};

/// Mask registers have instructions of their own.
constexpr const char* any_avx512 = "evex:|K";

/// All but SSE2, which every x86-64 has. AVX-512's parts F, BW, DQ and VL count as one.
constexpr auto extensions = std::to_array<Extension>({
    {"popcnt", "", "POPCNT"},
    {"bmi", "", "ANDN[0-9]|BEXTR|BLS|TZCNT"},
    {"bmi2", "", "BZHI|MULX|PDEP|PEXT[0-9]|RORX|SARX|SH[LR]X"},
    {"avx512cd", "", "evex:VP(BROADCASTM|CONFLICT|LZCNT)"},
    {"avx512vbmi", "", "evex:VP(ERMB|ERM[IT]2B|MULTISHIFT)"},
    {"avx512vnni", "", "evex:VPDP"},
    {"avx512bf16", "", "evex:.*BF16"},
    {"avx512bw", "", any_avx512},
    {"avx512dq", "", any_avx512},
    {"avx512vl", "", any_avx512},
    {"avx512f", "", any_avx512},
    {"avxvnni", "", "VPDP"},
    {"f16c", "avx512f", "VCVTPH2PS|VCVTPS2PH"},
    {"fma", "avx512f", "VFN?M"},
    {"avx2", "avx512f",
     "VP.*Y|VP(BLENDD|BROADCAST|DP|GATHER|MASKMOV|SLLV|SRAV|SRLV)|V.*I128|VBROADCASTS[SD]Y?rr|VGATHER|VMOVNTDQAY|"
     "VMPSADBWY"},
    {"avx", "avx2", "V"},
    {"sse4.2", "avx", "CRC32|PCMP(GTQ|[EI]STR)"},
    {"sse4.1", "sse4.2",
     "BLEND|DPP|EXTRACTPS|INSERTPS|MOVNTDQA|MPSADBW|ROUND|P(ACKUSDW|BLEND|CMPEQQ|EXTR([BDQ]|Wm)|HMINPOS|INSR[BDQ]|"
     "M(AX|IN)(S[BD]|U[DW])|MOV[SZ]X|MUL(DQ|LD)|TEST)"},
    {"ssse3", "sse4.1", "P(ABS|ALIGNR|HADD|HSUB|MADDUBSW|MULHRSW|SHUFB|SIGN)"},
    {"sse3", "ssse3", "ADDSUB|HADD|HSUB|ISTT|LDDQU|MOV(D|S[HL])DUP"},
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
  for (const auto& [feature, included_in, pattern] : extensions) {
    if (!cpu.has(feature) || cpu.has(included_in)) continue;
    const llvm::Regex belongs(std::string("^(") + pattern + ")");
    if (std::ranges::none_of(instructions, [&](const std::string& name) { return belongs.match(name); }))
      std::erase(cpu.features, feature);
  }
  return cpu;
}

}  // namespace isomorph
