#include "codegen/link.h"

#include <fcntl.h>
#include <lld/Common/Driver.h>
#include <llvm/Object/ArchiveWriter.h>
#include <llvm/Support/FileSystem.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <future>
#include <system_error>

#include "support/descriptor.h"
#include "support/error.h"
#include "support/exhaustion.h"

LLD_HAS_DRIVER(elf)

// lld wants paths. It gets those of a memory file and a pipe, so that no writable folder is needed.

namespace isomorph {
namespace {

void check_system_call(bool succeeded) {
  if (succeeded) return;
  fail({.code = ErrorCode::io,
        .cause = "cannot hand the kernels to the linker: " + std::generic_category().message(errno),
        .remedy = "free some memory or file descriptors, or raise the limit on the size of files"});
}

/// As one archive, any number of objects needs one descriptor.
void write_archive(const Descriptor& file, std::span<const std::string> objects) {
  std::vector<llvm::NewArchiveMember> members;
  members.reserve(objects.size());
  for (const std::string& object : objects) members.emplace_back(llvm::MemoryBufferRef(object, "kernel.o"));
  auto archive = llvm::writeArchiveToBuffer(members, llvm::SymtabWritingMode::NoSymtab, llvm::object::Archive::K_GNU,
                                            /*Deterministic=*/true, /*Thin=*/false);
  if (!archive) internal_error(llvm::toString(archive.takeError()));
  check_system_call(file.write((*archive)->getBuffer()));
}

std::string read_to_end(int descriptor) {
  llvm::SmallVector<char, 0> bytes;
  if (auto error = llvm::sys::fs::readNativeFileToEOF(descriptor, bytes))
    internal_error(llvm::toString(std::move(error)));
  return {bytes.begin(), bytes.end()};
}

std::future<std::string> start_reading(const Descriptor& pipe) {
  try {
    return std::async(std::launch::async, read_to_end, pipe.number());
  } catch (const std::system_error& error) {
    fail({.code = ErrorCode::out_of_memory,
          .cause = "the linker cannot start a thread: " + error.code().message(),
          .remedy = "raise the limit on processes or on memory"});
  }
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
  // lld cannot recover when memory runs out. The fixed part has room for a thread's stack and heap.
  std::size_t bytes = 0;
  for (const std::string& object : objects) bytes += object.size();
  expect_spare_memory((96 << 20) + 16 * bytes);
  const Descriptor input(memfd_create("isomorph-objects", MFD_CLOEXEC));
  write_archive(input, objects);

  std::array<int, 2> ends{};
  check_system_call(pipe2(ends.data(), O_CLOEXEC) == 0);
  const Descriptor reading_end(ends[0]);
  std::future<std::string> library;
  {
    const Descriptor writing_end(ends[1]);
    library = start_reading(reading_end);
    run_lld(input.path(), writing_end.path());
  }
  return library.get();
}

}  // namespace isomorph
