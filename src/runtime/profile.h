#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

namespace isomorph {

struct Executable;
class Object;

namespace vm {

struct Frame;
struct Instruction;

/// Follows a run, instruction by instruction.
class Observer {
 public:
  virtual ~Observer() = default;
  /// May come twice in one run: a call that breaks an assumption starts over with another executable.
  virtual void started(const Executable& executable, const std::vector<Object>& arguments) = 0;
  /// After a call or a return, `frame` is that of the function that runs next.
  virtual void executed(const Instruction& instruction, const Frame& frame) = 0;
};

}  // namespace vm

/// One kernel launch or builtin call.
struct ProfileEvent {
  const void* site;  ///< The same for each run of one place in the program.
  const std::string* method;
  const std::vector<std::string>* origins;
  std::chrono::steady_clock::time_point start;
  std::chrono::nanoseconds duration;
  std::int64_t flops = 0;
  std::int64_t bytes = 0;
  std::int64_t tasks = 1;
  int threads = 1;
  std::chrono::nanoseconds saved{};  ///< How much sooner it would end on the profile's `cores`.
  bool is_builtin = false;
};

struct Profile {
  std::vector<ProfileEvent> events;  ///< What they point to lives as long as the model.
  vm::Observer* observer = nullptr;
  int cores = 0;  ///< If positive, the calling thread does all the work, and rehearses each job for so many cores.
};

}  // namespace isomorph
