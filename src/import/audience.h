#pragma once

#include <cstdint>
#include <set>
#include <string>

namespace isomorph {

class File;

/// Who may see what is made of a model, the fewest first.
enum class Audience : std::uint8_t {
  process,  ///< Its weights stay off the disk. Its kernels, which hold none, are for the user.
  user,
  everyone,
};

/// Who could read all of some files when they were opened.
class Readers {
 public:
  /// Of no file, everyone.
  explicit Readers(Audience most = Audience::everyone) : most_(most) {}

  void add(const File& file);
  bool allow_disk() const { return most_ != Audience::process; }
  /// For a file that is written in `folder`, which need not exist yet.
  Audience audience_in(const std::string& folder) const;

 private:
  Audience most_;
  /// Those that keep somebody from the files. They do as much for whatever else lies in them.
  std::set<std::string> closed_folders_;
};

}  // namespace isomorph
