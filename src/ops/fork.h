#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "ops/outcomes.h"
#include "support/error.h"

namespace isomorph {

/// A branch with one arm for each value of a tag. The arms are built side by side, a step at a time, and between steps
/// the enclosing block may go on: the branch takes its place there when the arms are joined.
class Fork {
 public:
  using Key = std::int64_t;

  /// At run time the tag is one of `keys`. If the premises say which, there is only that arm.
  Fork(const Expr& tag, const std::vector<Key>& keys);
  /// The arms of the model's own If: 1, where the bool holds, and 0.
  explicit Fork(const Value& condition);
  Fork(const Fork&) = delete;
  Fork& operator=(const Fork&) = delete;
  ~Fork();

  const Expr& tag() const { return tag_; }
  std::vector<Key> keys() const;

  /// Emits a step in each arm. One whose operands do not fit the step is dropped, and taking it becomes an error at run
  /// time. If none is left, this throws.
  void extend(const std::function<void(Key)>& step);

  /// Ends the fork, with the values that `results` emits or finds in each arm. Those that differ get outcomes.
  std::vector<Value> join(const std::function<std::vector<Value>(Key)>& results);

  /// Whether values, one from each arm, would join with no outcomes.
  static bool agree(const std::vector<Value>& values);

 private:
  class Arm;
  class Exits;

  void forbid(Arm& arm, const Diagnostic& failure) const;
  Value is_taken(Key key) const;
  std::vector<Value> emit_branches() const;

  Expr tag_;
  Value condition_;  ///< Only of an If.
  std::string origin_;
  std::vector<std::unique_ptr<Arm>> arms_;
};

/// `formula` of `x`, or of each outcome of it.
Value for_outcomes(const Value& x, const std::function<Value(const Value&)>& formula);
/// As a tensor of rank 0, whichever rank it has.
Value only_element(const Value& x);

/// Gives the Builder's origin back when it ends.
class OriginScope {
 public:
  explicit OriginScope(std::string origin) : previous_(Builder::current().origin()) {
    Builder::current().set_origin(std::move(origin));
  }
  OriginScope(const OriginScope&) = delete;
  OriginScope& operator=(const OriginScope&) = delete;
  ~OriginScope() { Builder::current().set_origin(std::move(previous_)); }

 private:
  std::string previous_;
};

}  // namespace isomorph
