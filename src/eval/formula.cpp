#include "eval/formula.h"

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "eval/batch_program.h"
#include "eval/strided_copy.h"
#include "expr/analysis.h"
#include "ops/positions.h"
#include "runtime/kernel_abi.h"
#include "support/error.h"
#include "support/interrupt.h"

namespace isomorph {
namespace {

/// Derives, from an expression, another that gives the largest `report` of the `require`s that it fails, or `none`.
class FaultFinder {
 public:
  using Report = std::function<Expr(const Expr& required)>;

  FaultFinder(Expr none, Report report) : none_(std::move(none)), report_(std::move(report)) {}

  Expr operator()(const Expr& expr) {
    if (const auto found = known_.find(expr.node()); found != known_.end()) return found->second;
    return known_.emplace(expr.node(), derive(expr)).first->second;
  }

 private:
  Expr either(const Expr& a, const Expr& b) const {
    if (a.same_as(none_)) return b;
    return b.same_as(none_) ? a : max(a, b);
  }
  static Expr branch(const Expr& condition, const Expr& a, const Expr& b) {
    return a.same_as(b) ? a : when(condition, a, b);
  }

  Expr derive(const Expr& expr) {
    std::vector<Expr> faults;
    for (const Expr& operand : expr.operands()) faults.push_back((*this)(operand));
    switch (expr.op()) {
      case Op::when: return either(faults[0], branch(expr.operand(0), faults[1], faults[2]));
      case Op::require: return either(faults[0], branch(expr.operand(0), faults[1], report_(expr)));
      case Op::fold: return faults[1].same_as(none_) ? none_ : fold(Combiner::max, expr.operand(0), faults[1]);
      default: break;
    }
    Expr fault = none_;
    for (const Expr& other : faults) fault = either(fault, other);
    return fault;
  }

  Expr none_;
  Report report_;
  std::unordered_map<const ExprNode*, Expr> known_;
};

/// Throws the fault that `element` meets in one lane of the present batch.
[[noreturn]] void report_fault(Fault fault, const Expr& element, BatchProgram& program, std::size_t lane) {
  if (!has_bad_index(fault)) fail_with(fault);
  const Expr none = constant(DType::i64, BadIndex::fine);
  const auto largest = [&](const FaultFinder::Report& report) {
    const auto if_alike = [&](const Expr& required) {
      return required.payload() == static_cast<std::int64_t>(fault) ? report(required) : none;
    };
    return static_cast<std::int64_t>(program.run(program.add(FaultFinder(none, if_alike)(element)))[lane]);
  };
  const auto index_of = [](const Expr& required) { return cast(DType::i64, required.operand(2)); };
  const std::int64_t index = largest(index_of);
  fail_with(fault, index, largest([&](const Expr& required) {
              return select(index_of(required) == index, cast(DType::i64, required.operand(3)), none);
            }));
}

/// The result of a formula that is one load at an affine offset.
std::optional<Tensor> copy_if_strided(const Formula& formula, std::span<const Tensor> inputs) {
  if (formula.element.op() != Op::load) return std::nullopt;
  std::int64_t start = 0;
  Extents strides(formula.at.size());
  for (const Monomial& term : terms_of(formula.element.operand(0))) {
    if (term.factors.empty()) {
      start = term.coefficient;
      continue;
    }
    const auto axis = std::ranges::find_if(formula.at, [&](const Expr& at) { return at.same_as(term.factors[0]); });
    if (term.factors.size() > 1 || axis == formula.at.end()) return std::nullopt;
    strides[static_cast<std::size_t>(axis - formula.at.begin())] = term.coefficient;
  }
  return strided_copy(inputs[static_cast<std::size_t>(formula.element.payload())], start, formula.extents, strides);
}

double reads_of(const Expr& element) {
  double reads = 1;
  visit_nodes(element, [&](const Expr& node) {
    if (node.op() != Op::fold) return true;
    reads += static_cast<double>(node.operand(0).extent().bounds().high) * reads_of(node.operand(1));
    return false;
  });
  return reads;
}

}  // namespace

std::vector<View> loading_views(std::span<const TensorType> types) {
  std::vector<View> views;
  for (const TensorType& type : types) {
    const auto input = static_cast<std::int64_t>(views.size());
    views.push_back({type, [=](const Index& at) { return load(type.dtype, input, dense_offset(type.shape, at)); }});
  }
  return views;
}

Formula::Formula(const TensorType& type, const OpDef& op, const Attrs& attrs, std::span<const TensorType> operands)
    : dtype(type.dtype) {
  for (const Expr& extent : type.shape) {
    ensure(extent.as_integer().has_value(), "a formula's result has a symbolic size");
    extents.push_back(extent.payload());
  }
  if (std::ranges::any_of(extents, [](std::int64_t extent) { return extent <= 0; })) return;
  at = counters_over(type.shape);
  element = op.element(attrs, at, loading_views(operands));
}

double Formula::cost() const {
  double cost = element.defined() ? reads_of(element) : 0;
  for (const std::int64_t extent : extents) cost *= static_cast<double>(extent);
  return cost;
}

Tensor Formula::evaluate(std::span<const Tensor> inputs) const {
  if (!element.defined()) return Tensor::allocate(dtype, extents);
  if (std::optional<Tensor> copy = copy_if_strided(*this, inputs)) return *copy;

  Tensor result = Tensor::allocate(dtype, extents);
  BatchProgram program(extents, at, inputs);
  const auto kind_of = [](const Expr& required) { return constant(DType::u8, required.payload()); };
  const Expr fault = FaultFinder(constant(DType::u8, 0), kind_of)(element);
  BatchProgram::Step* faults = fault.is(0) ? nullptr : program.add(fault);
  BatchProgram::Step* values = program.add(element);
  for (std::int64_t position = 0; position < result.count(); position += batch_lanes) {
    check_interrupt();
    program.seek(position);
    if (faults != nullptr) {
      const std::span<const Lane> kinds = program.run(faults);
      const auto first = std::ranges::find_if(kinds, [](Lane kind) { return kind != 0; });
      if (first != kinds.end()) report_fault(static_cast<Fault>(*first), element, program, first - kinds.begin());
    }
    store_lanes(result, position, program.run(values));
  }
  return result;
}

}  // namespace isomorph
