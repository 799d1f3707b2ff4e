#include "optimise/patterns.h"

#include <algorithm>

#include "expr/analysis.h"
#include "expr/op_table.h"
#include "ops/broadcast.h"
#include "ops/positions.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/indexing.h"

namespace isomorph {
namespace {

constexpr int deepest = 48;
/// For one reading. Slices that overlap could double the elements to read at each level.
constexpr int most_steps = 512;

/// The counter of a position that is one counter plus what symbols decide. Undefined for any other.
Expr counter_in(const Expr& position) {
  for (const Monomial& term : terms_of(position)) {
    const bool is_counter = term.factors.size() == 1 && term.factors[0].extent().defined();
    if (is_counter && (position - term.factors[0]).is_static()) return term.factors[0];
  }
  return {};
}

std::int64_t axis_of(const Expr& counter, const Index& at) {
  return std::ranges::find(at, counter.node(), &Expr::node) - at.begin();
}

/// A constant that counts up along one axis, as a range of fixed size does, is its own position.
Expr as_range(const Tensor& tensor, const Index& index) {
  const auto axis = std::ranges::find(tensor.shape(), tensor.count());
  if ((tensor.dtype() != DType::i32 && tensor.dtype() != DType::i64) || axis == tensor.shape().end()) return {};
  if (tensor.count() == 0 || !std::in_range<std::int32_t>(tensor.integer_at(0))) return {};
  for (std::int64_t i = 1; i < tensor.count(); ++i) {
    if (tensor.integer_at(i) != tensor.integer_at(0) + i) return {};
  }
  return cast(tensor.dtype(), index[axis - tensor.shape().begin()] + tensor.integer_at(0));
}

Expr as_formula(const Tensor& tensor, const Index& index) {
  if (tensor.count() != 1) return as_range(tensor, index);
  const Expr number = is_float(tensor.dtype()) ? constant(tensor.dtype(), tensor.real_at(0))
                                               : constant(tensor.dtype(), tensor.integer_at(0));
  return number.op() == Op::constant ? number : Expr();
}

/// Whether each step has an elementwise primitive of the same meaning.
bool has_primitives(const Expr& formula) {
  bool has_all = true;
  visit_nodes(formula, [&](const Expr& node) {
    if (node.dtype() == DType::index && node.is_static()) return false;
    const Op op = node.op();
    const bool is_leaf = op == Op::constant || op == Op::load || op == Op::variable;
    const bool divides = (op == Op::divide || op == Op::remainder) && !is_float(node.dtype());
    has_all = has_all && (is_leaf || op == Op::cast || (is_elementwise(op) && !divides));
    return has_all;
  });
  return has_all;
}

}  // namespace

const Index& Patterns::index_of(const Shape& shape) {
  std::vector<const ExprNode*> key;
  for (const Expr& extent : shape) key.push_back(extent.node());
  return indices_.try_emplace(key, shape, counters_over(shape)).first->second.second;
}

Expr Patterns::read(const Value& x, const Index& at) {
  steps_left_ = most_steps;
  return element(x, broadcast_index(at, x.shape()), deepest);
}

Expr Patterns::load_of(const Value& x, const Index& at) { return leaf(x, broadcast_index(at, x.shape())); }

Expr Patterns::element(const Value& x, const Index& index, int depth) {
  for (const auto& [known, formula] : elements_[x.term()]) {
    if (same(known, index)) return formula;
  }
  const Call* call = depth > 0 && steps_left_-- > 0 ? producer_(x) : nullptr;
  Expr formula = call != nullptr ? through(*call, index, depth) : Expr();
  if (x.constant() != nullptr) formula = as_formula(*x.constant(), index);
  if (!formula.defined() || !has_primitives(formula)) formula = leaf(x, index);
  elements_[x.term()].emplace_back(index, formula);
  return formula;
}

Expr Patterns::through(const Call& call, const Index& index, int depth) {
  const OpDef* op = call.op();
  if (op == nullptr || !op->element) return {};
  if (op->access != Access::elementwise && op->access != Access::view && !call.args.empty()) return {};
  bool is_whole = true;
  std::vector<View> operands;
  for (const Term& arg : call.args) {
    const Value x(arg);
    if (x.dtype() == DType::string) return {};
    operands.push_back({x.tensor_type(), [&, x](const Index& at) {
                          const Expr formula = element(x, at, depth - 1);
                          is_whole = is_whole && formula.defined();
                          return formula.defined() ? formula : variable("unknown", x.dtype());
                        }});
  }
  const Expr formula = op->element(call.attrs, index, operands);
  return is_whole ? formula : Expr();
}

Expr Patterns::leaf(const Value& x, const Index& index) {
  Expr counters = 0;
  for (const Expr& position : index) {
    if (position.is_static()) continue;
    const Expr counter = counter_in(position);
    if (!counter.defined() || mentions(counters, counter)) return {};
    counters = counters + counter;
  }
  for (const auto& [known, formula] : leaves_[x.term()]) {
    if (same(known, index)) return formula;
  }
  loads_.push_back({x, index});
  return leaves_[x.term()].emplace_back(index, load(x.dtype(), std::ssize(loads_) - 1, counters)).second;
}

std::vector<Value> Patterns::tensors_in(const Expr& formula) const {
  std::vector<Value> tensors;
  visit_nodes(formula, [&](const Expr& node) {
    if (node.op() == Op::load) tensors.push_back(tensor_of(node));
    return true;
  });
  return tensors;
}

Value Patterns::emit_load(const Load& load, const Index& at) const {
  Slice part{load.index, Index(load.index.size(), 1), Shape(load.index.size(), 1)};
  Shape shape(at.size(), 1);
  Axes places(load.index.size(), -1);
  for (std::size_t axis = 0; axis < places.size(); ++axis) {
    if (load.index[axis].is_static()) continue;
    const Expr counter = counter_in(load.index[axis]);
    places[axis] = axis_of(counter, at);
    part.starts[axis] = part.starts[axis] - counter;
    part.shape[axis] = shape[places[axis]] = counter.extent();
  }
  const bool is_all = same(part.shape, load.tensor.shape());
  Value x = is_all ? load.tensor : isomorph::emit(part, {load.tensor});
  Axes order = axis_range(0, x.rank());
  std::ranges::stable_sort(order, {}, [&](std::int64_t axis) { return places[axis]; });
  std::erase(places, -1);
  return reshape(std::ranges::is_sorted(places) ? x : transpose(x, order), shape);
}

Value Patterns::emit(const Expr& formula, const Index& at, const Given& given) {
  std::unordered_map<const ExprNode*, Value> fresh;
  for (const auto& [name, value] : given) fresh.emplace(name.node(), value);
  const auto is_shared = [&](const Expr& node) {
    const bool is_wide = at.size() >= 2 && varies_with(node, at.back()) && varies_with(node, at.end()[-2]);
    return !is_wide && std::ranges::none_of(given, [&](const auto& entry) { return mentions(node, entry.first); });
  };
  std::function<Value(const Expr&)> value_of;
  const auto make = [&](const Expr& node) {
    const DType dtype = node.dtype() == DType::index ? DType::i64 : node.dtype();
    if (const auto real = node.as_real()) return scalar(dtype, *real);
    if (node.as_integer()) return dims(dtype, {}, {node.payload()});
    if (node.dtype() == DType::index && node.is_static()) return dimension(dtype, node);
    if (node.op() == Op::load) return emit_load(loads_[node.payload()], at);
    if (node.op() == Op::variable)
      return reshape(iota(dtype, node.extent()), with(Shape(at.size(), 1), axis_of(node, at), node.extent()));
    std::vector<Value> operands;
    for (const Expr& operand : node.operands()) operands.push_back(value_of(operand));
    return node.op() == Op::cast ? cast(dtype, operands[0]) : isomorph::apply(node.op(), operands);
  };
  value_of = [&](const Expr& node) {
    if (const auto found = fresh.find(node.node()); found != fresh.end()) return found->second;
    const auto earlier = emitted_.find(node.node());
    // A load of one element has the rank of the index that it was emitted for.
    const bool serves = earlier != emitted_.end() && is_in_scope(earlier->second.second) &&
                        earlier->second.second.rank() <= std::ssize(at);
    const Value value = serves ? earlier->second.second : make(node);
    if (is_shared(node)) emitted_.insert_or_assign(node.node(), std::pair(node, value));
    return fresh.emplace(node.node(), value).first->second;
  };
  return value_of(formula);
}

Expr as_index(const Expr& x, int depth) {
  constexpr std::int64_t largest = 1 << 30;
  if (x.dtype() == DType::index) return x;
  if (depth == 0 || (x.dtype() != DType::i32 && x.dtype() != DType::i64)) return {};
  if (x.as_integer()) return x.payload() > -largest && x.payload() < largest ? Expr(x.payload()) : Expr();
  constexpr std::array linear{Op::cast, Op::add, Op::subtract, Op::negate, Op::abs, Op::min, Op::max};
  const auto is_sign = [](const Expr& factor) { return factor.is(1) || factor.is(-1); };
  const bool keeps_size = x.op() == Op::multiply && std::ranges::any_of(x.operands(), is_sign);
  if (!keeps_size && std::ranges::count(linear, x.op()) == 0) return {};
  std::vector<Expr> operands;
  for (const Expr& operand : x.operands()) {
    if (!operands.emplace_back(as_index(operand, depth - 1)).defined()) return {};
  }
  return x.op() == Op::cast ? operands[0] : apply(x.op(), operands);
}

bool varies_with(const Expr& formula, const Expr& position) { return !position.is(0) && mentions(formula, position); }

bool is_in_scope(const Value& x) { return x.constant() != nullptr || Builder::current().producer(x) != nullptr; }

}  // namespace isomorph
