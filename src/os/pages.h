#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

#include "support/error.h"
#include "support/integers.h"

namespace isomorph {

constexpr std::size_t huge_page = std::size_t{2} << 20;

std::size_t page_size();
/// Whether the machine has that much memory. The system would promise more, and kill the process that uses it.
bool fits_in_memory(std::size_t bytes);

/// Memory straight from the system, which gets it back at once.
class Pages {
 public:
  Pages() = default;

  /// On 2 MB pages as far as they are filled.
  static Pages reserved(std::size_t bytes);
  /// Likewise, with the page faults already paid for.
  static Pages resident(std::size_t bytes);
  /// Between two pages that fault, and touching the first or the second.
  static Pages guarded(std::size_t bytes, bool at_end);

  std::byte* data() const { return data_; }
  std::size_t size() const { return size_; }

 private:
  struct Unmap {
    std::size_t bytes;
    void operator()(std::byte* start) const;
  };

  Pages(std::size_t bytes, std::size_t margin);

  std::unique_ptr<std::byte, Unmap> mapping_;
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

/// At least `bytes`, on pages that were given back if some fit: fresh pages cost more than most kernels that fill
/// them. Those that are kept never take the process beyond what it once had in use.
Pages take_pages(std::size_t bytes);
void give_back_pages(Pages pages);
void release_idle_pages();
/// Gives the system what the heap has free.
void trim_heap();

/// Asks for 2 MB pages, from the start of a page.
void prefer_huge_pages(const std::byte* start, std::size_t bytes);
/// A copy of `image`, which must not be empty, that starts a page. It can be run, and never written.
std::shared_ptr<const char> executable_copy(std::string_view image);

/// What users are told of a std::bad_alloc.
inline Error out_of_memory() {
  return Error({.code = ErrorCode::out_of_memory,
                .cause = "the process ran out of memory",
                .remedy = "give it more memory, or use smaller inputs or a smaller model"});
}

/// Throws `out_of_memory` unless the process could have `bytes` more. For use before code that aborts when it cannot.
void expect_spare_memory(std::size_t bytes);

}  // namespace isomorph
