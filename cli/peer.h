#pragma once

#include <string>
#include <vector>

#include "os/child_process.h"
#include "session.h"

namespace isomorph::cli {

/// ONNX Runtime, in a Python process of its own.
class Peer {
 public:
  /// An Error if the package is not installed, or cannot take a file of the model's kind.
  explicit Peer(const Arguments& arguments);

  /// Such as "ONNX Runtime 1.22.0".
  const std::string& title() const { return title_; }
  /// Opens the model with the session's inputs and threads, and gives the outputs of a run that warms up.
  std::vector<Object> start(const Session& session);
  /// The seconds of each of `runs`, or of fewer once `seconds` have passed.
  std::vector<double> time(std::size_t runs, double seconds);

 private:
  void send(std::string_view message);
  std::string receive();
  Object receive_value();

  std::string python_;
  ChildProcess child_;
  std::string title_;  ///< Empty until the package is loaded.
};

}  // namespace isomorph::cli
