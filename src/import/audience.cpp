#include "import/audience.h"

#include <algorithm>
#include <filesystem>

#include "os/file.h"
#include "os/permissions.h"

namespace isomorph {

namespace fs = std::filesystem;

void Readers::add(const File& file) {
  std::error_code gone;
  const fs::path path = fs::canonical(file.path(), gone);
  const bool is_there = leads_to(path, file.status());
  if (!is_there && !file.status().has_name) most_ = Audience::process;  // Such as a file in memory.
  if (!is_there || !is_open_to_everyone(path)) most_ = std::min(most_, Audience::user);
  for (fs::path folder = path; folder.has_relative_path();) {
    folder = folder.parent_path();
    if (!is_open_to_everyone(folder)) closed_folders_.insert(folder / "");
  }
}

Audience Readers::audience_in(const std::string& folder) const {
  std::error_code unknown;
  const std::string place = fs::weakly_canonical(fs::absolute(folder, unknown), unknown) / "";
  const auto guards_it_too = [&](const std::string& closed) {
    // One that has been deleted since would be made again, and open.
    return place.starts_with(closed) && fs::exists(closed, unknown) && !is_open_to_everyone(closed);
  };
  return std::ranges::all_of(closed_folders_, guards_it_too) ? most_ : std::min(most_, Audience::user);
}

}  // namespace isomorph
