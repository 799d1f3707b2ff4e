#include "os/atomic_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <random>

#include "os/pages.h"
#include "support/error.h"
#include "support/interrupt.h"

namespace isomorph {

void expect_written(bool succeeded, const std::string& path, const char* why) {
  if (succeeded) return;
  fail({.code = ErrorCode::io,
        .cause = fmt::format("the file cannot be written: {}", why != nullptr ? why : std::strerror(errno)),
        .remedy = "check the path, its permissions and the free space",
        .where = path});
}

void survive_oversized_writes() { std::signal(SIGXFSZ, SIG_IGN); }

void replace_file(const std::string& path, FileUse use, const std::function<void(const std::string& draft)>& fill) {
  struct stat old{};
  const bool exists = stat(path.c_str(), &old) == 0;
  expect_written(!exists || S_ISREG(old.st_mode), path, "something that is no file has that name");
  const std::filesystem::path folder = (std::filesystem::path(".") / path).parent_path();
  const std::string name = fmt::format("{}.{:08x}", path, std::random_device()());
  const auto remove = [](const std::string* draft) { unlink(draft->c_str()); };

  const mode_t cache_mode = use == FileUse::public_cache ? 0644 : 0600;
  const mode_t product_mode = exists ? 0600 : 0666;
  const mode_t mode = use == FileUse::product ? product_mode : cache_mode;

  // A draft without a name goes with the process, however that ends. Not every file system has them, and only
  // /proc can give one a name.
  const bool has_proc = access("/proc/self/fd", F_OK) == 0;
  const int nameless = has_proc ? open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode) : -1;
  const Descriptor draft(nameless >= 0 ? nameless : open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  expect_written(draft.number() >= 0, path);
  const std::unique_ptr<const std::string, decltype(remove)> leftover(&name);

  const std::string draft_path = nameless >= 0 ? fmt::format("/proc/self/fd/{}", nameless) : name;
  fill(draft_path);
  if (use == FileUse::product) {
    if (exists) fchmod(draft.number(), old.st_mode & ACCESSPERMS);
    expect_written(fsync(draft.number()) == 0, path);
  }
  expect_written(nameless < 0 || linkat(AT_FDCWD, draft_path.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0,
                 path);
  expect_written(std::rename(name.c_str(), path.c_str()) == 0, path);
}

std::int64_t write_atomically(const std::string& path, FileUse use, const std::function<void(const ByteSink&)>& fill) {
  std::int64_t size = 0;
  replace_file(path, use, [&](const std::string& draft) {
    // Whole 2 MB writes let the system keep the file on large pages, which makes its weights a few percent faster.
    const auto pending = std::make_unique_for_overwrite<char[]>(huge_page);
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(draft.c_str(), "wbe"), std::fclose);
    expect_written(file != nullptr, path);
    std::setvbuf(file.get(), pending.get(), _IOFBF, huge_page);
    fill([&](std::span<const std::byte> bytes) {
      check_interrupt();
      expect_written(bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, file.get()) == 1, path);
      size += std::ssize(bytes);
    });
    expect_written(std::fflush(file.get()) == 0, path);
  });
  return size;
}

}  // namespace isomorph
