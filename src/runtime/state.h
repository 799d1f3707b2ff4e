#pragma once

#include <map>
#include <mutex>

#include "os/fork_safe.h"
#include "runtime/engine.h"
#include "runtime/undo_log.h"

namespace isomorph {

/// Inputs that are fed from the outputs of the call before, such as a decoder's keys and values. Those that grow have
/// room to grow in place. Any number of states may share a model; calls on one state take turns.
class State {
 public:
  /// A call that has run, but counts only once it is committed: whoever hands its outputs over can still fail, and
  /// leave the state as it was. Others wait for the state meanwhile.
  class Step {
   public:
    /// As Engine::run gives them, but one that is carried leaves an empty Object in its place.
    const std::vector<Object>& outputs() const { return outputs_; }
    /// At most once.
    void commit() noexcept;

   private:
    friend class State;
    explicit Step(State& state) : state_(&state), turn_(state.take_turn()) {}

    State* state_;
    std::unique_lock<TurnMutex> turn_;
    std::vector<Object> outputs_;
    std::vector<Corner> carried_;  ///< For each slot.
  };

  /// `carried` names, for each such input, the output that feeds it.
  State(std::shared_ptr<const Engine> model, const std::map<std::string, std::string>& carried);
  /// The copy has memory of its own.
  State(const State& other);
  State& operator=(const State&) = delete;

  const Engine& model() const { return *model_; }
  /// A carried input is set by feeding it.
  Step begin_step(std::span<const Feed> feeds);
  bool carries_output(std::size_t position) const;

  /// The names of the carried inputs.
  std::vector<std::string> names() const;
  /// A copy of what a carried input will be fed.
  Tensor get(std::string_view input) const;
  /// Returns to zeros, whose sizes the next call decides.
  void reset();
  /// Keeps at most `length` positions of each tensor, along its axis that grows.
  void truncate(std::int64_t length);

 private:
  struct Slot {
    const ValueInfo* input;
    std::size_t output;
    Corner value;  ///< Of memory that nothing else holds; empty until the first call.
  };

  /// Also undoes a step that was never committed, because it failed or because a fork left its thread behind.
  std::unique_lock<TurnMutex> take_turn() const;
  /// Likewise, but a signal handler that interrupts a step may read what the state was before it.
  std::unique_lock<TurnMutex> take_turn_to_read() const;
  bool carries(const ValueInfo& input) const;
  /// The other input and its axis that must have the size of this name; null if there is none.
  std::pair<const ValueInfo*, std::size_t> source_of(const Dimension& size) const;
  Tensor zeros_for(const ValueInfo& input, const Feeds& feeds) const;
  std::size_t growing_axis(const Slot& slot) const;

  std::shared_ptr<const Engine> model_;
  std::vector<Slot> slots_;
  mutable UndoLog overwritten_;
  mutable TurnMutex mutex_;
};

}  // namespace isomorph
