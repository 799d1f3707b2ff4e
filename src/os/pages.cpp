#include "os/pages.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <mutex>
#include <utility>

#include "os/fork_safe.h"
#include "support/error.h"

namespace isomorph {
namespace {

std::size_t padding_to(std::size_t step, std::size_t value) { return (step - value % step) % step; }

struct IdleBlocks {
  static constexpr std::size_t max_bytes = std::size_t{256} << 20;
  static constexpr std::size_t max_count = 256;

  void shrink_to(std::size_t limit) {
    for (; bytes > limit || blocks.size() > max_count; blocks.pop_back()) bytes -= blocks.back().size();
  }

  std::deque<Pages> blocks;  ///< The latest first.
  std::size_t bytes = 0;
};

IdleBlocks& idle() {
  static auto* const blocks = new IdleBlocks;
  return *blocks;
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
  mapping_ = static_cast<std::byte*>(address);
  mapped_ = length;
}

Pages::Pages(Pages&& other) noexcept { *this = std::move(other); }

Pages& Pages::operator=(Pages&& other) noexcept {
  std::swap(mapping_, other.mapping_);
  std::swap(mapped_, other.mapped_);
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  return *this;
}

Pages::~Pages() {
  if (mapping_ != nullptr) munmap(mapping_, mapped_);
}

Pages Pages::reserved(std::size_t bytes) {
  Pages pages(bytes, bytes < huge_page ? page_size() : huge_page);
  pages.data_ = pages.mapping_;
  if (bytes < huge_page) return pages;
  pages.data_ += padding_to(huge_page, reinterpret_cast<std::uintptr_t>(pages.mapping_));
  madvise(pages.data_, bytes, MADV_HUGEPAGE);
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
  std::byte* const last = pages.mapping_ + pages.mapped_ - page;
  mprotect(pages.mapping_, page, PROT_NONE);
  mprotect(last, page, PROT_NONE);
  pages.data_ = at_end ? last - bytes : pages.mapping_ + page;
  return pages;
}

Pages take_block(std::size_t bytes) {
  const std::scoped_lock lock(fork_safe_mutex<IdleBlocks>());
  const auto fits = [&](const Pages& block) { return block.size() >= bytes && block.size() / 2 <= bytes; };
  const auto found = std::ranges::find_if(idle().blocks, fits);
  if (found == idle().blocks.end()) {
    idle().shrink_to(idle().bytes - std::min(idle().bytes, bytes));
    // The slack serves a tensor that grows from run to run, and costs nothing until then.
    return Pages::reserved(bytes < IdleBlocks::max_bytes ? bytes + bytes / 8 : bytes);
  }
  Pages block = std::move(*found);
  idle().blocks.erase(found);
  idle().bytes -= block.size();
  return block;
}

void give_back_block(Pages block) {
  const std::scoped_lock lock(fork_safe_mutex<IdleBlocks>());
  idle().bytes += block.size();
  idle().blocks.push_front(std::move(block));
  idle().shrink_to(IdleBlocks::max_bytes);
}

void release_idle_blocks() {
  const std::scoped_lock lock(fork_safe_mutex<IdleBlocks>());
  idle().shrink_to(0);
}

}  // namespace isomorph
