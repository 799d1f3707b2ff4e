#include "os/file.h"

#include "support/error.h"

namespace isomorph {

bool leads_to(const std::string& path, const FileStatus& file) {
  const auto status = status_of(path);
  return status && status->device == file.device && status->inode == file.inode;
}

void refuse_unreadable_file(const std::string& path, const std::string& why) {
  fail({.code = ErrorCode::io,
        .cause = "the file cannot be read: " + why,
        .remedy = "check the path and its permissions",
        .where = path});
}

void refuse_changed_file(const std::string& path) {
  fail({.code = ErrorCode::io,
        .cause = "the file has changed since it was opened, and its earlier content is still needed",
        .remedy =
            "compile or load the model again; to replace a file in use, write the new one beside it and rename that",
        .where = path});
}

}  // namespace isomorph
