#pragma once

#include <span>
#include <string>
#include <vector>

#include "runtime/feeds.h"
#include "runtime/random_streams.h"
#include "runtime/virtual_machine.h"
#include "support/error.h"

namespace isomorph {

/// A model that can be run, with a compiler at hand or without. Several threads may use it at once.
class Engine {
 public:
  Engine() = default;
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  virtual ~Engine() = default;

  virtual const Signature& signature() const = 0;
  /// Gives the outputs in the signature's order.
  virtual std::vector<Object> run(std::span<const Feed> feeds, const CallOptions& options) const = 0;
  /// That of the variant that serves nearly all calls. An Error if the inputs decide the model's structure.
  virtual const VirtualMachine& machine() const = 0;
  virtual std::string as_text() const = 0;
  virtual int threads() const = 0;
  virtual void trim() const = 0;
  /// What its file holds: for each target, the variants in the order in which a call tries them.
  virtual std::vector<Executable> executables() const = 0;

  /// Each call of the model lies within a RandomStreams::Call of these.
  mutable RandomStreams random_streams;
};

/// `call()`; or, if that breaks an assumption, `general()`, which may rethrow the error.
std::vector<Object> retrying_in_general(const auto& call, const auto& general) {
  try {
    return call();
  } catch (const Error& error) {
    if (error.diagnostic().code != ErrorCode::broken_assumption) throw;
    return general();
  }
}

/// The outputs that a result of `main` stands for.
inline std::vector<Object> outputs_of(const Object& result) {
  if (result.kind() != Object::Kind::tuple) return {result};
  return {result.fields().begin(), result.fields().end()};
}

}  // namespace isomorph
