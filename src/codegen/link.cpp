#include "codegen/link.h"

#include <fcntl.h>
#include <lld/Common/Driver.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/Object/ArchiveWriter.h>
#include <llvm/Support/FileSystem.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <future>
#include <system_error>

#include "support/error.h"

LLD_HAS_DRIVER(elf)

// lld wants paths. It gets those of a memory file and a pipe, so that no writable folder is needed.

namespace isomorph {
namespace {

void check_system_call(bool succeeded) {
  if (succeeded) return;
  fail({.code = ErrorCode::io,
        .cause = "cannot hand the kernels to the linker: " + std::generic_category().message(errno),
        .remedy = "free some memory or file descriptors"});
}

std::string path_of(int descriptor) { return "/proc/self/fd/" + std::to_string(descriptor); }

/// As one archive, any number of objects needs one descriptor.
void write_archive(int descriptor, std::span<const std::string> objects) {
  std::vector<llvm::NewArchiveMember> members;
  members.reserve(objects.size());
  for (const std::string& object : objects) members.emplace_back(llvm::MemoryBufferRef(object, "kernel.o"));
  auto archive = llvm::writeArchiveToBuffer(members, llvm::SymtabWritingMode::NoSymtab, llvm::object::Archive::K_GNU,
                                            /*Deterministic=*/true, /*Thin=*/false);
  if (!archive) internal_error(llvm::toString(archive.takeError()));
  const llvm::StringRef bytes = (*archive)->getBuffer();
  check_system_call(write(descriptor, bytes.data(), bytes.size()) == std::ssize(bytes));
}

std::string read_to_end(int descriptor) {
  llvm::SmallVector<char, 0> bytes;
  if (auto error = llvm::sys::fs::readNativeFileToEOF(descriptor, bytes))
    internal_error(llvm::toString(std::move(error)));
  return {bytes.begin(), bytes.end()};
}

void run_lld(const std::string& input, const std::string& output) {
  std::string complaint = "the linker failed: ";
  llvm::raw_string_ostream log(complaint);
  const lld::Result result = lld::lldMain({"ld.lld", "--shared", "--no-undefined", "--threads=1", "--hash-style=gnu",
                                           "--strip-all", "--whole-archive", input.c_str(), "-o", output.c_str()},
                                          log, log, {{lld::Gnu, &lld::elf::link}});
  if (result.retCode != 0) internal_error(complaint);
}

}  // namespace

std::string link_objects(std::span<const std::string> objects) {
  const int input = memfd_create("isomorph-objects", MFD_CLOEXEC);
  check_system_call(input >= 0);
  const llvm::scope_exit close_input([&] { close(input); });
  write_archive(input, objects);

  std::array<int, 2> output{};
  check_system_call(pipe2(output.data(), O_CLOEXEC) == 0);
  const llvm::scope_exit close_reading_end([&] { close(output[0]); });
  std::future<std::string> library;
  {
    const llvm::scope_exit close_writing_end([&] { close(output[1]); });
    library = std::async(std::launch::async, read_to_end, output[0]);
    run_lld(path_of(input), path_of(output[1]));
  }
  return library.get();
}

}  // namespace isomorph
