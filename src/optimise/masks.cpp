#include "optimise/masks.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "expr/analysis.h"
#include "expr/op_table.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/fused_attention.h"
#include "ops/primitives/indexing.h"
#include "ops/primitives/reduce.h"
#include "optimise/rewriter.h"

namespace isomorph {
namespace {

/// A base below minus this hides its key.
constexpr double least_depth = 4096;
constexpr int deepest = 12;

/// Whether the step moves its result by no more than a known multiple of what the score moves.
bool is_bounded(Op step, std::int64_t place) {
  constexpr std::array at_any_place{Op::add, Op::subtract, Op::multiply, Op::select, Op::min, Op::max, Op::tanh};
  return std::ranges::count(at_any_place, step) > 0 || (step == Op::divide && place == 0);
}

void add_terms(const Expr& sum, int depth, std::vector<Expr>& terms) {
  if (sum.op() != Op::add || depth == 0) return terms.push_back(sum);
  for (const Expr& operand : sum.operands()) add_terms(operand, depth - 1, terms);
}

}  // namespace

bool Mask::has_range() const { return number_in(first) != 0 || number_in(limit) != Attention::no_limit; }

bool Mask::is_like(const Mask& other) const {
  const auto agree = [](const Value& a, const Value& b) {
    return a.term() == b.term() || (number_in(a) && number_in(a) == number_in(b));
  };
  return same(shape, other.shape) && base.same_as(other.base) && agree(first, other.first) && agree(limit, other.limit);
}

Value as_position(const Expr& size) { return cast(DType::i32, dimension(DType::i64, size)); }

Value positions_along(std::int64_t axis, const Expr& extent) {
  return reshape(iota(DType::i32, extent), with(Shape(4, 1), axis, extent));
}

// Reading

/// The condition `surplus >= 0` in terms of edges, or undefined.
Expr Masks::with_edges(const Expr& surplus, const Index& at, int depth) {
  const Expr plain = surplus >= 0;
  if (plain.as_integer()) return plain;
  if (!varies_with(surplus, at[2]) || !varies_with(surplus, at[3])) return {};
  for (const auto& [times, factors] : terms_of(surplus)) {
    if (factors.size() != 1 || factors[0].is_static() || factors[0].extent().defined()) continue;
    const Expr& extreme = factors[0];
    if (depth == 0 || (extreme.op() != Op::min && extreme.op() != Op::max)) return {};
    const Expr a = with_edges(surplus + (extreme.operand(0) - extreme) * times, at, depth - 1);
    const Expr b = with_edges(surplus + (extreme.operand(1) - extreme) * times, at, depth - 1);
    if (!a.defined() || !b.defined()) return {};
    return (extreme.op() == Op::min) == (times > 0) ? a && b : a || b;
  }
  const Expr slope = coefficient_of(surplus, at[3]).value_or(0);
  if (!slope.is(1) && !slope.is(-1)) return {};
  const Expr bound = slope.is(1) ? at[3] - surplus : at[3] + surplus + 1;
  const Expr pace = coefficient_of(bound, at[2]).value_or(0);
  if (!pace.as_integer() || !(bound - pace * at[2]).is_static()) return {};
  auto edge = std::ranges::find_if(edges_, [&](const Edge& known) { return known.bound.same_as(bound); });
  if (edge == edges_.end()) edge = edges_.insert(edge, {variable("is_before", DType::boolean), bound});
  return slope.is(1) ? !edge->is_before : edge->is_before;
}

Expr Masks::read(const Value& operand, const Index& at) {
  constexpr int most_extremes = 3;
  return map_nodes(patterns_.read(operand, at), [&](const Expr& node) {
    if (!is_comparison(node.op()) || node.is_static()) return node;
    const Expr left = as_index(node.operand(0));
    const Expr right = as_index(node.operand(1));
    if (!left.defined() || !right.defined()) return node;
    const Expr is_at_most = with_edges(right - left - (node.op() == Op::less ? 1 : 0), at, most_extremes);
    const Expr is_at_least = node.op() == Op::equal ? with_edges(left - right, at, most_extremes) : boolean(true);
    return is_at_most.defined() && is_at_least.defined() ? is_at_most && is_at_least : node;
  });
}

std::vector<Masks::Edge> Masks::edges_in(const Expr& formula) const {
  std::vector<Edge> edges = edges_;
  std::erase_if(edges, [&](const Edge& edge) { return !mentions(formula, edge.is_before); });
  return edges;
}

/// What is fed for each head is taken for a bias, and so is whatever a product or a reduction gives.
double Masks::depth_of(const Value& x, bool varies_by_head, int steps_left) {
  if (as_tensor(x.type()) == nullptr || !is_float(x.dtype())) return 0;
  if (const auto known = depths_.find(x.term()); known != depths_.end()) return known->second;
  double depth = 0;
  const Call* call = patterns_.producer(x);
  if (const Tensor* tensor = x.constant()) {
    for (std::int64_t i = 0; i < tensor->count(); ++i) depth = std::max(depth, std::abs(tensor->real_at(i)));
  } else if (call == nullptr || call->op() == nullptr) {
    return varies_by_head ? 0 : HUGE_VAL;
  } else if (steps_left > 0 && (!call->op()->element || call->op()->access != Access::window)) {
    for (const Term& arg : call->args) depth = std::max(depth, depth_of(Value(arg), varies_by_head, steps_left - 1));
  }
  return depths_[x.term()] = depth;
}

double Masks::depth_of(const Expr& formula, const Index& at) {
  double depth = 0;
  visit_nodes(formula, [&](const Expr& node) {
    if (const auto real = node.as_real()) depth = std::max(depth, std::abs(*real));
    if (node.op() == Op::log) depth = HUGE_VAL;
    if (node.op() == Op::load) {
      const bool varies_by_head = varies_with(node, at[1]) && varies_with(node, at[2]);
      depth = std::max(depth, depth_of(patterns_.tensor_of(node), varies_by_head, deepest));
    }
    return is_float(node.dtype());
  });
  return depth > least_depth ? depth : 0;
}

std::optional<Mask> Masks::read(const Call& attention) {
  const Attention op = *match<Attention>(&attention);
  const std::vector<Value> operands(attention.args.begin(), attention.args.end());
  const Shape shape = with(operands[Attention::queries].shape(), 3, operands[Attention::keys].shape()[2]);
  const Expr zero = constant(DType::f32, 0);
  Mask mask{shape, patterns_.index_of(shape), zero, operands[Attention::first], operands[Attention::limit]};
  auto next = operands.begin() + Attention::extras;
  for (std::size_t i = 0; i < op.steps.size(); ++i) {
    const Op step = op.steps[i];
    if (!is_bounded(step, op.places[i])) return std::nullopt;
    const std::span given(std::exchange(next, next + std::ptrdiff_t(arity_of(step)) - 1), arity_of(step) - 1);
    std::vector<Expr> arguments;
    for (const Value& operand : given) arguments.push_back(read(operand, mask.at));

    if (step == Op::multiply || step == Op::divide) {
      mask.strays.push_back({step, patterns_.load_of(given[0], mask.at)});
      if (mask.base.same_as(zero)) continue;
    } else if (step == Op::add || step == Op::subtract) {
      std::vector<Expr> terms;
      add_terms(arguments[0], 3, terms);
      const auto biases = std::ranges::stable_partition(terms, [&](const Expr& x) { return depth_of(x, mask.at) > 0; });
      mask.biases.insert(mask.biases.end(), biases.begin(), biases.end());
      if (biases.size() == terms.size()) {
        mask.strays.push_back({Op::add, patterns_.load_of(given[0], mask.at)});
        if (step == Op::add || op.places[i] == 0 || mask.base.same_as(zero)) continue;
        arguments[0] = zero;
      } else if (!biases.empty()) {
        for (const Expr& bias : biases) mask.strays.push_back({Op::add, bias});
        arguments[0] = std::accumulate(terms.begin() + 1, biases.begin(), terms[0]);
      }
    } else if (step == Op::tanh && mask.base.same_as(zero)) {
      continue;
    }
    arguments.insert(arguments.begin() + op.places[i], mask.base);
    mask.base = apply(step, arguments);
  }
  if (varies_with(mask.base, mask.at[3]) || !edges_in(mask.base).empty()) mask.depth = depth_of(mask.base, mask.at);
  if (mask.depth == 0) mask.base = zero;
  return mask;
}

std::vector<Value> Masks::sources_of(const Mask& mask) const {
  std::vector<Value> sources = patterns_.tensors_in(mask.base);
  sources.insert(sources.end(), {mask.first, mask.limit});
  return sources;
}

// Emitting

Value Masks::bound_of(const Edge& edge, const Mask& mask) {
  return patterns_.emit(cast(DType::i32, clamp(edge.bound, 0, mask.shape[3])), mask.at);
}

Value Masks::emit(const Expr& formula, const Mask& mask) {
  Patterns::Given given;
  for (const Edge& edge : edges_in(formula)) {
    const Value key = patterns_.emit(cast(DType::i32, mask.at[3]), mask.at);
    given.emplace_back(edge.is_before, less(key, bound_of(edge, mask)));
  }
  return patterns_.emit(formula, mask.at, given);
}

Value Masks::unstored(const Value& operand, const Mask& mask) {
  if (operand.rank() < 2 || operand.shape().back().is(1) || operand.shape().end()[-2].is(1)) return operand;
  const Expr formula = read(operand, mask.at);
  bool is_pattern = true;
  visit_nodes(formula, [&](const Expr& node) {
    if (!varies_with(node, mask.at[2]) || !varies_with(node, mask.at[3])) return false;
    is_pattern = is_pattern && node.op() != Op::load && !is_function(node.op());
    return is_pattern;
  });
  return is_pattern ? emit(formula, mask) : operand;
}

/// Looks at a mask case by case, along a leading fifth axis. In each case, each edge is passed or not. That holds for
/// one range of each row's keys, and there the base depends on the key alone. Where that leaves too many cases, or the
/// base still depends on the row, there is one case, whose base is computed for every row and key.
class Masks::Survey {
 public:
  Survey(Masks& masks, const Mask& mask) : masks_(masks), mask_(mask) {
    constexpr std::size_t most_edges = 4;
    own_first_ = from_ = within_keys(mask.first);
    own_limit_ = to_ = within_keys(mask.limit);
    const std::vector<Edge> edges = masks.edges_in(mask.base);
    if (edges.size() > most_edges || varies_with(mask.base, mask.at[2])) return;
    std::vector<std::int64_t> is_before(std::size_t{1} << edges.size());
    for (const Edge& edge : edges) {
      for (std::size_t i = 0; i < is_before.size(); ++i)
        is_before[i] = static_cast<std::int64_t>((i >> cases_.size()) & 1);
      const Value in_case(integer_tensor(DType::boolean, {std::ssize(is_before), 1, 1, 1, 1}, is_before));
      const Value bound = masks.bound_of(edge, mask);
      from_ = max(from_, select(in_case, none_, bound));
      to_ = min(to_, select(in_case, bound, all_));
      cases_.emplace_back(edge.is_before, in_case);
    }
  }

  Sight sight() {
    const auto outermost = [&](Combiner combiner, const Value& visible, const Value& otherwise) {
      return reduce(combiner, select(is_hidden(base()), otherwise, visible), {4});
    };
    const Value start = max(outermost(Combiner::min, key_, all_), from_);
    const Value end = min(outermost(Combiner::max, key_ + 1, none_), to_);
    const Value has_keys = less(start, end);
    const Value first = select(has_keys, start, all_);
    const Value limit = select(has_keys, end, none_);
    Value sees = has_keys;
    if (!cases_.empty() || mask_.has_range()) {
      const Value sees_first = is_visible_at(first);
      sees = has_keys & (sees_first | is_visible_at(max(limit - 1, 0)));
    }
    Sight sight{own_first_, own_limit_};
    sight.first = over_cases(Combiner::min, first);
    sight.limit = over_cases(Combiner::max, limit);
    sight.sees = over_cases(Combiner::max, sees);
    sight.gap = gap();
    sight.seen = seen(first, limit);
    return sight;
  }

 private:
  static Value is_hidden(const Value& base) { return less(base, -least_depth); }
  static Value over_cases(Combiner combiner, const Value& x, const Axes& axes = {0}) {
    const Value combined = reduce(combiner, x, axes);
    return reshape(combined, tail(combined.shape(), 1));
  }

  Value within_keys(const Value& bound) const {
    return cast(DType::i32, min(max(bound, 0), dimension(DType::i64, count_)));
  }

  Value base() const {
    const Value x =
        cases_.empty() ? masks_.emit(mask_.base, mask_) : masks_.patterns_.emit(mask_.base, mask_.at, cases_);
    const Shape shape = joined({Shape(5 - x.rank(), 1), x.shape()});
    return broadcast_to(reshape(x, shape), with(shape, 4, count_));
  }

  /// A position may be that after the last key.
  Value is_visible_at(const Value& positions) const {
    const Value is_visible = with_extent(~is_hidden(base()), 4, count_ + 1);
    return take_along(broadcast_to(is_visible, with(positions.shape(), 4, count_ + 1)), positions, 4);
  }

  Value gap() const {
    const Value visible = base();
    const Value is_out = is_hidden(visible);
    const Value floor = over_cases(Combiner::min, select(is_out, scalar(DType::f32, HUGE_VAL), visible), {0, 3, 4});
    const Value hidden = base();
    const Value is_in = is_hidden(hidden);
    return floor - over_cases(Combiner::max, select(is_in, hidden, scalar(DType::f32, -HUGE_VAL)), {0, 3, 4});
  }

  Value seen(Value first, Value limit) const {
    const Value is_visible = ~is_hidden(base());
    if (is_visible.shape()[3].is(1)) {
      first = reduce(Combiner::min, first, {3});
      limit = reduce(Combiner::max, limit, {3});
    }
    const Value has_started = is_visible & less_equal(first, key_);
    const Value any = reduce(Combiner::max, has_started & less(key_, limit), {0, 2, 3});
    return reshape(any, {any.shape()[1], count_});
  }

  Masks& masks_;
  const Mask& mask_;
  Expr count_ = mask_.shape[3];
  Value none_ = as_position(0);
  Value all_ = as_position(count_);
  Value key_ = positions_along(3, count_);
  Value own_first_;
  Value own_limit_;
  Value from_;  ///< With `to_`, the keys of each case and row.
  Value to_;
  Patterns::Given cases_;
};

Sight Masks::sight_of(const Mask& mask) {
  // Layer after layer has the same mask, or one of a few.
  constexpr std::size_t most_remembered = 8;
  for (const auto& [known, sight] : sights_) {
    const std::array parts{sight.own_first, sight.own_limit, sight.first, sight.limit,
                           sight.sees,      sight.gap,       sight.seen};
    if (known.is_like(mask) && std::ranges::all_of(parts, is_in_scope)) return sight;
  }
  if (sights_.size() == most_remembered) sights_.erase(sights_.begin());
  return sights_.emplace_back(mask, Survey(*this, mask).sight()).second;
}

}  // namespace isomorph
