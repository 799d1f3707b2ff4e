#pragma once

namespace isomorph {

/// While it lives, this thread's BoundedFolders make no large constant. It is for an import that is never compiled.
class SmallFoldsOnly {
 public:
  SmallFoldsOnly();
  SmallFoldsOnly(const SmallFoldsOnly&) = delete;
  SmallFoldsOnly& operator=(const SmallFoldsOnly&) = delete;
  ~SmallFoldsOnly();

 private:
  bool previous_;
};

}  // namespace isomorph
