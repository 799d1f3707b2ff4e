#pragma once

#include <cstdint>
#include <deque>
#include <set>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "eval/lanes.h"

namespace isomorph {

/// Evaluates expressions of an index for a batch of consecutive positions at a time. A step runs only when it is
/// asked for and a variable that it depends on has changed, which hoists work out of folds and skips the side of a
/// `when` that no lane takes. `require` is not checked.
class BatchProgram {
 public:
  struct Step;

  /// `at` holds the counters of a tensor with the given extents, or constants where an extent is 1.
  BatchProgram(const Extents& extents, const Index& at, std::span<const Tensor> inputs);
  BatchProgram(const BatchProgram&) = delete;
  BatchProgram& operator=(const BatchProgram&) = delete;

  /// The step that gives `expr` in every lane.
  Step* add(const Expr& expr) { return widen(step_of(expr)); }
  /// Goes to the batch that starts at `position`.
  void seek(std::int64_t position);
  std::span<const Lane> run(Step* step) { return {lanes_of(*step), width_}; }

  struct Step {
    enum class Kind : std::uint8_t { given, positions, coordinate, splat, load, choose, fold, compute };

    Kind kind;
    std::vector<Step*> operands;
    Op op = Op::constant;
    DType dtype = DType::index;
    std::int64_t payload = 0;

    bool varying = false;  ///< Else one lane stands for all.
    bool fresh = false;
    std::set<Step*> variables;      ///< Those that it depends on.
    std::vector<Step*> dependents;  ///< Of a variable.
    std::vector<Lane> storage;
    const Lane* lanes = nullptr;
  };

 private:
  Step* step_of(const Expr& expr);
  Step* translate(const Expr& expr);
  Step* translate_load(const Expr& expr);
  Step* translate_fold(const Expr& expr);
  Step* widen(Step* step);
  Step* make(Step step, Step* bound_variable = nullptr);
  Step* make_variable(Step::Kind kind);

  const Lane* lanes_of(Step& step) { return step.fresh ? step.lanes : refresh(step); }
  const Lane* refresh(Step& step);
  const Lane* choose(Step& step, std::span<Lane> out);
  void fold(Step& step, std::span<Lane> out);
  void fill_coordinate(std::size_t axis, std::span<Lane> out) const;

  Extents extents_;
  std::span<const Tensor> inputs_;
  std::int64_t count_;
  std::int64_t position_ = 0;
  std::size_t width_ = 0;
  std::deque<Step> steps_;
  Step* positions_ = nullptr;
  /// Holds each expression too, so that its address is not reused.
  std::unordered_map<const ExprNode*, std::pair<Expr, Step*>> known_;
};

}  // namespace isomorph
