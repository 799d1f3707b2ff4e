#include "eval/batch_program.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "expr/analysis.h"
#include "ops/positions.h"
#include "support/error.h"
#include "support/interrupt.h"

namespace isomorph {
namespace {

using Step = BatchProgram::Step;
using Kind = Step::Kind;

void invalidate_dependents(Step& variable) {
  for (Step* step : variable.dependents) step->fresh = false;
}

Op operation_of(Combiner combiner, DType dtype) {
  switch (combiner) {
    case Combiner::sum: return dtype == DType::boolean ? Op::bit_or : Op::add;
    case Combiner::product: return Op::multiply;
    case Combiner::min: return Op::min;
    case Combiner::max: break;
  }
  return Op::max;
}

}  // namespace

BatchProgram::BatchProgram(const Extents& extents, const Index& at, std::span<const Tensor> inputs)
    : extents_(extents),
      inputs_(inputs),
      count_(std::reduce(extents.begin(), extents.end(), std::int64_t{1}, std::multiplies{})) {
  positions_ = make_variable(Kind::positions);
  const Expr offset = dense_offset(Shape(extents.begin(), extents.end()), at);
  if (!offset.as_integer()) known_.try_emplace(offset.node(), offset, positions_);
  for (std::size_t axis = 0; axis < at.size(); ++axis) {
    if (at[axis].as_integer()) continue;
    Step* coordinate = make({.kind = Kind::coordinate, .operands = {positions_}, .payload = std::int64_t(axis)});
    known_.try_emplace(at[axis].node(), at[axis], coordinate);
  }
}

Step* BatchProgram::make(Step step, Step* bound_variable) {
  for (const Step* operand : step.operands) {
    step.varying = step.varying || operand->varying;
    step.variables.insert(operand->variables.begin(), operand->variables.end());
  }
  step.variables.erase(bound_variable);
  step.storage.resize(step.varying ? std::min(batch_lanes, static_cast<std::size_t>(count_)) : 1);
  Step* made = &steps_.emplace_back(std::move(step));
  for (Step* variable : made->variables) variable->dependents.push_back(made);
  return made;
}

Step* BatchProgram::make_variable(Kind kind) {
  Step* variable = make({.kind = kind, .varying = kind == Kind::positions});
  variable->variables.insert(variable);
  variable->dependents.push_back(variable);
  return variable;
}

Step* BatchProgram::widen(Step* step) {
  if (step->varying) return step;
  // The first batch is the widest, so a splat stays fresh from one batch to the next.
  return make({.kind = Kind::splat, .operands = {step}, .dtype = step->dtype, .varying = true});
}

Step* BatchProgram::step_of(const Expr& expr) {
  if (const auto found = known_.find(expr.node()); found != known_.end()) return found->second.second;
  Step* step = translate(expr);
  known_.try_emplace(expr.node(), expr, step);
  return step;
}

Step* BatchProgram::translate(const Expr& expr) {
  switch (expr.op()) {
    case Op::constant: {
      Step* step = make({.kind = Kind::given, .dtype = expr.dtype()});
      step->storage[0] = lane_of(expr);
      return step;
    }
    case Op::variable:
      ensure(expr.extent().defined(), "a formula has a variable without a value");
      return make_variable(Kind::given);
    case Op::require: return step_of(expr.operand(1));
    case Op::load: return translate_load(expr);
    case Op::fold: return translate_fold(expr);
    default: break;
  }
  std::vector<Step*> operands;
  for (const Expr& operand : expr.operands()) operands.push_back(step_of(operand));
  if (std::ranges::any_of(operands, &Step::varying)) {
    for (Step*& operand : operands) operand = widen(operand);
  }
  const bool chooses = expr.op() == Op::select || expr.op() == Op::when;
  return make({.kind = chooses ? Kind::choose : Kind::compute,
               .operands = std::move(operands),
               .op = expr.op(),
               .dtype = expr.dtype()});
}

/// Splits the offset, so that the steps of a fold mostly move one base under offsets that stay as they are.
Step* BatchProgram::translate_load(const Expr& expr) {
  Expr base = 0;
  Expr offsets = 0;
  for (const Monomial& term : terms_of(expr.operand(0))) {
    const bool varies = std::ranges::any_of(term.factors, [&](const Expr& factor) { return step_of(factor)->varying; });
    Expr& sum = varies ? offsets : base;
    sum = sum + product(term.factors) * term.coefficient;
  }
  Step* base_step = step_of(base);
  Step* offsets_step = step_of(offsets);
  ensure(!base_step->varying, "the base of a load varies");
  return make(
      {.kind = Kind::load, .operands = {base_step, offsets_step}, .dtype = expr.dtype(), .payload = expr.payload()});
}

Step* BatchProgram::translate_fold(const Expr& expr) {
  const auto combiner = static_cast<Combiner>(expr.payload());
  // Long sums of floats would drift.
  const DType dtype = combiner == Combiner::sum && is_float(expr.dtype()) ? DType::f64 : expr.dtype();
  Step* variable = step_of(expr.operand(0));
  Step* extent = step_of(expr.operand(0).extent());
  Step* start = step_of(identity(combiner, dtype));
  Step* body = step_of(expr.operand(1));
  if (dtype != expr.dtype()) body = make({.kind = Kind::compute, .operands = {body}, .op = Op::cast, .dtype = dtype});
  if (extent->varying) {
    Step* inside =
        make({.kind = Kind::compute, .operands = {widen(variable), extent}, .op = Op::less, .dtype = DType::boolean});
    body = make({.kind = Kind::choose, .operands = {inside, widen(body), widen(start)}, .dtype = dtype});
  }
  Step* total = make({.kind = Kind::fold,
                      .operands = {variable, extent, start, body},
                      .op = operation_of(combiner, dtype),
                      .dtype = dtype},
                     variable);
  if (dtype == expr.dtype()) return total;
  return make({.kind = Kind::compute, .operands = {total}, .op = Op::cast, .dtype = expr.dtype()});
}

void BatchProgram::seek(std::int64_t position) {
  position_ = position;
  width_ = std::min(batch_lanes, static_cast<std::size_t>(count_ - position));
  invalidate_dependents(*positions_);
}

const Lane* BatchProgram::refresh(Step& step) {
  const std::span<Lane> out(step.storage.data(), step.varying ? width_ : 1);
  step.lanes = out.data();
  switch (step.kind) {
    case Kind::given: break;
    case Kind::positions: std::iota(out.begin(), out.end(), static_cast<Lane>(position_)); break;
    case Kind::coordinate: fill_coordinate(static_cast<std::size_t>(step.payload), out); break;
    case Kind::splat: std::ranges::fill(step.storage, *lanes_of(*step.operands[0])); break;
    case Kind::choose: step.lanes = choose(step, out); break;
    case Kind::fold: fold(step, out); break;
    case Kind::load: {
      const Lane base = *lanes_of(*step.operands[0]);
      load_lanes(inputs_[static_cast<std::size_t>(step.payload)], base, lanes_of(*step.operands[1]), out);
      break;
    }
    case Kind::compute: {
      LaneOperands in{};
      for (std::size_t k = 0; k < step.operands.size(); ++k) in[k] = lanes_of(*step.operands[k]);
      compute_lanes(step.op, step.dtype, step.operands[0]->dtype, in, out);
    }
  }
  step.fresh = true;
  return step.lanes;
}

const Lane* BatchProgram::choose(Step& step, std::span<Lane> out) {
  const Lane* condition = lanes_of(*step.operands[0]);
  const Lane taken = std::reduce(condition, condition + out.size());
  if (taken == out.size()) return lanes_of(*step.operands[1]);
  if (taken == 0) return lanes_of(*step.operands[2]);
  const Lane* a = lanes_of(*step.operands[1]);
  const Lane* b = lanes_of(*step.operands[2]);
  for (Lane& lane : out) {
    const Lane mask = 0 - *condition++;
    lane = (*a++ & mask) | (*b++ & ~mask);
  }
  return out.data();
}

void BatchProgram::fold(Step& step, std::span<Lane> out) {
  Step& variable = *step.operands[0];
  Step& extent = *step.operands[1];
  std::int64_t trips = 0;
  for (const Lane lane : std::span(lanes_of(extent), extent.varying ? width_ : 1)) {
    trips = std::max(trips, static_cast<std::int64_t>(lane));
  }
  std::ranges::fill(out, *lanes_of(*step.operands[2]));
  for (std::int64_t trip = 0; trip < trips; ++trip) {
    variable.storage[0] = static_cast<Lane>(trip);
    invalidate_dependents(variable);
    compute_lanes(step.op, step.dtype, step.dtype, {out.data(), lanes_of(*step.operands[3])}, out);
    check_interrupt();
  }
}

void BatchProgram::fill_coordinate(std::size_t axis, std::span<Lane> out) const {
  std::int64_t stride = 1;
  for (std::size_t inner = axis + 1; inner < extents_.size(); ++inner) stride *= extents_[inner];
  const std::int64_t extent = extents_[axis];
  std::int64_t value = position_ / stride % extent;
  std::int64_t left = stride - position_ % stride;
  for (Lane& lane : out) {
    lane = static_cast<Lane>(value);
    if (--left > 0) continue;
    left = stride;
    if (++value == extent) value = 0;
  }
}

}  // namespace isomorph
