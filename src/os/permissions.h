#pragma once

#include <filesystem>

#include "os/mapped_file.h"

namespace isomorph {

/// Tells the user of this process from the machine's others.
std::uint32_t user_number();
/// Of a file, whether every user may read it, and of a folder, enter it. The folders above are not asked.
bool is_open_to_everyone(const std::filesystem::path& path);

/// Makes `folder` and those above it. Whatever the user's settings, nobody else may write in them.
void make_folders(const std::filesystem::path& folder);

/// Null unless it is a regular file of this user or of root, which nobody else can write. This judges the file that
/// was opened, so it does not matter who can rename or replace it. Neither it nor its folder may be a link, which could
/// lead to a file of this user's whose content somebody else chose.
std::shared_ptr<const MappedFile> map_if_trusted(const std::filesystem::path& path);

}  // namespace isomorph
