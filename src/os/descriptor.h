#pragma once

#include <string>
#include <string_view>

namespace isomorph {

/// Owns a file descriptor, which is negative if the call that made it failed.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  int number() const { return number_; }
  /// By which the file opens again, even if it has no name.
  std::string path() const;
  /// Appends all of `bytes`. If it cannot, errno says why.
  bool write(std::string_view bytes) const;

 private:
  int number_;
};

}  // namespace isomorph
