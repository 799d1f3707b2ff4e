#include "harness.h"

#include <csignal>
#include <stdexcept>

#include "support/error.h"

void isomorph::expect_no_error(const std::function<void()>& step) {
  try {
    step();
  } catch (const Error& error) {
    throw std::logic_error(error.what());
  }
}

/// A run lasts until its limit on CPU time. This signal has libFuzzer report and exit.
extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
  std::signal(SIGXCPU, [](int) { std::raise(SIGUSR1); });
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  try {
    isomorph::read_file({data, size});
  } catch (const isomorph::Error& error) {
    if (error.diagnostic().code == isomorph::ErrorCode::internal) throw;
  }
  return 0;
}
