#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "os/file.h"

namespace isomorph {

/// Another program, whose standard input is a channel both to and from us. What it prints goes to our standard error.
class ChildProcess {
 public:
  /// The first word is a path, or a name to look up. An Error if the program cannot be started.
  explicit ChildProcess(std::vector<std::string> words);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  /// Ends the program.
  ~ChildProcess();

  /// Does nothing once the program has ended.
  void write(std::string_view bytes) const;
  /// None if it ends first.
  std::optional<std::string> read(std::size_t count) const;

 private:
  std::optional<Descriptor> channel_;
  int id_ = 0;
};

}  // namespace isomorph
