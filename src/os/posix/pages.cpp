#include "os/pages.h"

#include <fmt/core.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "os/file.h"

namespace isomorph {
namespace {

std::size_t padding_to(std::size_t step, std::size_t value) { return (step - value % step) % step; }

/// If it fails, errno says why.
bool write_all(int descriptor, std::string_view bytes) {
  for (ssize_t count = 0; !bytes.empty(); bytes.remove_prefix(count)) {
    count = write(descriptor, bytes.data(), bytes.size());
    if (count < 0) return false;
  }
  return true;
}

}  // namespace

std::size_t page_size() {
  static const auto size = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  return size;
}

bool fits_in_memory(std::size_t bytes) {
  static const std::size_t total = [] {
    struct sysinfo memory{};
    sysinfo(&memory);
    return (memory.totalram + memory.totalswap) * memory.mem_unit;
  }();
  return bytes <= total;
}

void expect_spare_memory(std::size_t bytes) {
  void* address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) throw out_of_memory();
  munmap(address, bytes);
}

Pages::Pages(std::size_t bytes, std::size_t margin) : size_(bytes) {
  const std::size_t length = bytes + padding_to(page_size(), bytes) + margin;
  void* address = fits_in_memory(bytes)
                      ? mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                      : MAP_FAILED;
  if (address == MAP_FAILED) {
    fail({.code = ErrorCode::out_of_memory,
          .cause = fmt::format("{} bytes of working memory are too large to allocate", bytes),
          .remedy = "check the values that decide the sizes, or use smaller inputs"});
  }
  data_ = static_cast<std::byte*>(address);
  mapping_ = {data_, Unmap{length}};
}

void Pages::Unmap::operator()(std::byte* start) const { munmap(start, bytes); }

Pages Pages::reserved(std::size_t bytes) {
  Pages pages(bytes, bytes < huge_page ? page_size() : huge_page);
  if (bytes < huge_page) return pages;
  pages.data_ += padding_to(huge_page, reinterpret_cast<std::uintptr_t>(pages.data_));
  prefer_huge_pages(pages.data_, bytes);
  return pages;
}

Pages Pages::resident(std::size_t bytes) {
  Pages pages = reserved(bytes);
  madvise(pages.data_, bytes, MADV_POPULATE_WRITE);
  return pages;
}

Pages Pages::guarded(std::size_t bytes, bool at_end) {
  const std::size_t page = page_size();
  Pages pages(bytes, 2 * page);
  std::byte* const last = pages.data_ + pages.mapping_.get_deleter().bytes - page;
  mprotect(pages.data_, page, PROT_NONE);
  mprotect(last, page, PROT_NONE);
  pages.data_ = at_end ? last - bytes : pages.data_ + page;
  return pages;
}

void prefer_huge_pages(const std::byte* start, std::size_t bytes) {
  madvise(const_cast<std::byte*>(start), bytes, MADV_HUGEPAGE);
}

void trim_heap() { malloc_trim(0); }

std::shared_ptr<const char> executable_copy(std::string_view image) {
  // Hardened services may not make written memory executable, but may map a memory file so. As for any file, the
  // system then also brings Arm's instruction cache up to date.
  const Descriptor file(memfd_create("isomorph-kernels", MFD_CLOEXEC));
  const std::size_t size = image.size();
  const bool is_written = file.number() >= 0 && write_all(file.number(), image);
  void* start = is_written ? mmap(nullptr, size, PROT_READ | PROT_EXEC, MAP_PRIVATE, file.number(), 0) : MAP_FAILED;
  if (start != MAP_FAILED) return {static_cast<char*>(start), [size](char* pages) { munmap(pages, size); }};
  if (errno == ENOMEM) throw out_of_memory();
  fail({.code = ErrorCode::io,
        .cause = std::string("the machine code cannot be loaded: ") + std::strerror(errno),
        .remedy = "the process needs a free file descriptor, and leave to write a memory file and run code from it"});
}

}  // namespace isomorph
