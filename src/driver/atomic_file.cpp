#include "driver/atomic_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <random>

#include "runtime/pages.h"
#include "support/error.h"
#include "support/interrupt.h"

namespace isomorph {

std::int64_t write_atomically(const std::string& path, FileUse use, const std::function<void(const ByteSink&)>& fill) {
  const auto require = [&](bool succeeded, const char* why = nullptr) {
    if (succeeded) return;
    fail({.code = ErrorCode::io,
          .cause = fmt::format("the file cannot be written: {}", why != nullptr ? why : std::strerror(errno)),
          .remedy = "check the path, its permissions and the free space",
          .where = path});
  };
  struct stat status{};
  require(stat(path.c_str(), &status) != 0 || S_ISREG(status.st_mode), "something that is no file has that name");
  const std::string draft = fmt::format("{}.{:08x}", path, std::random_device()());
  const int descriptor =
      open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, use == FileUse::cache ? 0600 : 0666);
  require(descriptor >= 0);

  const auto discard = [&](std::FILE* file) {
    std::fclose(file);
    unlink(draft.c_str());
  };
  // Whole 2 MB writes let the system keep the file on large pages, which makes its weights a few percent faster.
  const auto buffer = std::make_unique_for_overwrite<char[]>(huge_page);
  const std::unique_ptr<std::FILE, decltype(discard)> file(fdopen(descriptor, "wb"), discard);
  std::setvbuf(file.get(), buffer.get(), _IOFBF, huge_page);
  fill([&](std::span<const std::byte> bytes) {
    check_interrupt();
    require(bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, file.get()) == 1);
  });
  require(std::fflush(file.get()) == 0 && (use == FileUse::cache || fsync(descriptor) == 0));
  require(std::rename(draft.c_str(), path.c_str()) == 0);
  return std::ftell(file.get());
}

}  // namespace isomorph
