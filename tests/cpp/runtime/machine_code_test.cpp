#include "runtime/machine_code.h"

#include <gtest/gtest.h>

#include <fstream>

#include "runtime/executable_file.h"
#include "support/error.h"

namespace isomorph {
namespace {

Executable sample() {
  std::ifstream file(ISOMORPH_ROOT "/tests/samples/format-1.iso", std::ios::binary);
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  return read_executables(std::as_bytes(std::span(bytes)), 1).front();
}

bool loads(const std::string& bytes, const std::vector<std::string>& kernels) {
  try {
    const MachineCode code(bytes);
    for (const std::string& kernel : kernels) code.kernel(kernel);
    return true;
  } catch (const Error& error) {
    EXPECT_EQ(error.diagnostic().code, ErrorCode::bad_file) << error.what();
    return false;
  }
}

TEST(MachineCode, RefusesCodeThatIsCutShort) {
  const Executable executable = sample();
  const std::string& bytes = executable.machine_code;
  EXPECT_TRUE(loads(bytes, executable.program.kernels));
  EXPECT_FALSE(loads(bytes, {"absent"}));
  for (std::size_t size = 0; size < bytes.size(); size += 7)
    EXPECT_FALSE(loads(bytes.substr(0, size), executable.program.kernels)) << size;
}

TEST(MachineCode, StaysWithinDamagedCode) {
  const Executable executable = sample();
  int refused = 0;
  for (std::size_t position = 0; position < executable.machine_code.size(); ++position) {
    std::string bytes = executable.machine_code;
    bytes[position] = static_cast<char>(~bytes[position]);
    refused += loads(bytes, executable.program.kernels) ? 0 : 1;
  }
  EXPECT_GT(refused, 500);
}

}  // namespace
}  // namespace isomorph
