// NumPy's .npy and .npz files. An array that is read must be written, and read again as the same.

#include "npy.h"

#include <sys/mman.h>
#include <unistd.h>

#include "harness.h"
#include "support/error.h"

namespace isomorph {
namespace {

/// Archives are read by path.
std::string path_holding(std::string_view content) {
  static const int file = memfd_create("archive", 0);
  ensure(ftruncate(file, 0) == 0 && pwrite(file, content.data(), content.size(), 0) == std::ssize(content),
         "the archive cannot be written");
  return "/proc/self/fd/" + std::to_string(file);
}

}  // namespace

void read_file(std::string_view file) {
  if (file.starts_with("PK")) {
    cli::read_npz(path_holding(file), [](const std::string& /*name*/) { return true; });
    return;
  }
  const Tensor tensor = cli::decode_npy(file);
  expect_no_error(
      [&] { ensure(cli::decode_npy(cli::encode_npy(tensor)).same_content(tensor), "another was written"); });
}

}  // namespace isomorph
