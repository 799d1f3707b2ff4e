#include "optimise/needs.h"

#include <algorithm>
#include <ranges>

#include "expr/analysis.h"
#include "ops/primitives/accumulate.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/fused_attention.h"
#include "ops/primitives/indexing.h"
#include "ops/primitives/reduce.h"
#include "support/error.h"
#include "support/interrupt.h"

namespace isomorph {
namespace {

Expr entries_of(const Rows& rows) { return rows.entry ? rows.entry->extent : 1; }

/// Whether `count` is at most half of `extent`, at typical sizes.
bool is_small_part(const Expr& count, const Expr& extent) {
  constexpr std::int64_t typical_length = 256;
  Substitution sizes;
  for (const Expr& size : symbols_of(std::array{count, extent})) {
    // One that may be negative is a number that was fed, such as how many rows to keep.
    sizes.emplace_back(size, size.bounds().low < 0 && !mentions(extent, size) ? 1 : typical_length);
  }
  try {
    return provably(substitute(count > 0 && count * 2 <= extent, sizes));
  } catch (const Error& error) {
    // The product of many typical sizes overflows, though that of the real ones will not.
    if (error.diagnostic().code != ErrorCode::limit) throw;
    return false;
  }
}

/// The rows of an operand that is broadcast against the scores, if it varies as they do.
std::optional<Rows> rows_in_scores(const Value& x, std::int64_t axis, bool has_entry) {
  const std::int64_t own = axis - (4 - x.rank());
  if (own < 0 || x.shape()[own].is(1) || (has_entry && (x.rank() < 4 || x.shape()[0].is(1)))) return std::nullopt;
  return rows_along(x.shape(), own, has_entry ? std::optional(0) : std::nullopt);
}

}  // namespace

Needs::Needs(std::span<const Binding> bindings, const std::unordered_set<Term>& late, const UseCounts& uses,
             Masks& masks, double least_depth)
    : late_(late), uses_(uses), masks_(masks), least_depth_(least_depth) {
  for (const Binding& binding : std::views::reverse(bindings)) {
    check_interrupt();
    visit(binding);
  }
}

const Need* Needs::of(const Term& var) const {
  const auto demand = demands_.find(var);
  if (demand == demands_.end()) return nullptr;
  const std::vector<Need>& needs = demand->second.needs;
  const auto found = std::ranges::find_if(needs, [](const Need& need) { return need.selection->saves_work; });
  return found != needs.end() ? &*found : nullptr;
}

const Selection* Needs::keys_of(const Term& attention) const {
  const auto found = keys_.find(attention);
  return found != keys_.end() && found->second->saves_work ? found->second : nullptr;
}

std::optional<std::size_t> Needs::mask_of(const Term& product) const {
  const auto found = masked_.find(product);
  return found != masked_.end() && is_used(found->second.second) ? std::optional(found->second.first) : std::nullopt;
}

bool Needs::is_used(const Selection* selection) const {
  return selection->saves_work || std::ranges::any_of(closures_, [&](const Selection* closure) {
           return std::ranges::count(closure->parts, selection) > 0 && is_used(closure);
         });
}

void Needs::visit(const Binding& binding) {
  if (!late_.contains(binding.var)) return;
  const auto* call = binding.value.as<Call>();
  Demand& demand = demands_[binding.var];
  const auto uses = uses_.find(binding.var);
  const bool is_formula = call != nullptr && call->op() != nullptr && call->op()->element && !binding.checked;
  // Any other reader wants all of it.
  if (!is_formula || uses == uses_.end() || uses->second != demand.readers) demand.needs.clear();
  if (!is_formula) return;

  ByOperand operands(call->args.size());
  const Shape shape = Value(binding.var).shape();
  if (call->op() == op_of<Attention>()) {
    const auto is_by_query = [&](const Need& need) {
      return need.rows == rows_along(shape, 1, need.rows.entry ? std::optional(0) : std::nullopt);
    };
    std::erase_if(demand.needs, std::not_fn(is_by_query));
    if (demand.needs.size() > 1) demand.needs.resize(1);
    if (!demand.needs.empty()) pass_through_attention(binding, demand.needs.front(), operands);
  } else {
    for (const Need& need : demand.needs) pass_on(*call, shape, need, operands);
    start(binding, operands);
  }
  for (std::size_t i = 0; i < operands.size(); ++i) add_reader(call->args[i], operands[i]);
}

void Needs::pass_on(const Call& call, const Shape& shape, const Need& need, ByOperand& operands) {
  const Passage passage = follow_rows(call, shape, need.rows);
  // Rows that values choose are worth the search only in a model that attends.
  if (passage.is_row_by_row && is_product(call) && !need.selection->find) need.selection->saves_work = true;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (passage.operands[i]) operands[i].push_back({need.selection, *passage.operands[i]});
  }
}

void Needs::pass_through_attention(const Binding& binding, const Need& need, ByOperand& operands) {
  const Call& call = *binding.value.as<Call>();
  const auto ask = [&](std::size_t operand, std::int64_t axis, Selection* selection) {
    if (const auto rows = rows_in_scores(Value(call.args[operand]), axis, !selection->entries.is(1)))
      operands[operand].push_back({selection, *rows});
  };
  if (std::ranges::count(closures_, need.selection) == 0) need.selection->saves_work = true;
  ask(Attention::queries, 2, need.selection);
  for (std::size_t i = Attention::extras; i < operands.size(); ++i) ask(i, 2, need.selection);

  const std::optional<Mask> mask = masks_.read(call);
  if (!mask || !mask->shape[2].same_as(mask->shape[3]) || !are_early(masks_.sources_of(*mask))) return;
  if ((mask->depth < least_depth_ && !mask->has_range()) || !is_any_fed(masks_.sources_of(*mask))) return;
  Selection* keys = closure_for(rows_along(mask->shape, 2, 0), {need.selection});
  add_mask(*mask, *keys);
  keys_.emplace(binding.var, keys);
  ask(Attention::keys, 2, keys);
  ask(Attention::values, 2, keys);
  for (std::size_t i = Attention::extras; i < operands.size(); ++i) ask(i, 3, keys);
}

void Needs::add_mask(const Mask& mask, Selection& closure) {
  auto found = std::ranges::find_if(closure.masks, [&](const auto& known) { return known.mask.is_like(mask); });
  if (found == closure.masks.end()) {
    found = closure.masks.insert(found, {mask});
    std::ranges::copy(masks_.sources_of(mask), std::back_inserter(closure.sources));
  }
  for (const Expr& bias : mask.biases) {
    const std::vector<Value> sources = masks_.patterns().tensors_in(bias);
    const bool is_known = std::ranges::count(found->fed_biases, bias.node(), &Expr::node) > 0;
    if (is_known || !are_early(sources) || !is_any_fed(sources)) continue;
    found->fed_biases.push_back(bias);
    std::ranges::copy(sources, std::back_inserter(closure.sources));
  }
}

void Needs::start(const Binding& binding, ByOperand& operands) {
  const Call& call = *binding.value.as<Call>();
  const auto offer = [&](std::size_t operand, const std::optional<Need>& need) {
    const auto is_rival = [&](const Need& known) { return known.rows.position == need->rows.position; };
    const bool is_taken = need && std::ranges::none_of(operands[operand], is_rival);
    if (is_taken) operands[operand].push_back(*need);
    return is_taken;
  };
  const auto where = [&](std::size_t mask, bool is_set, std::size_t operand) {
    const Value x(call.args[operand]);
    const bool is_worthwhile = late_.contains(x.term()) && same(x.shape(), Value(binding.var).shape());
    return is_worthwhile && offer(operand, read_where(Value(call.args[mask]), is_set, x));
  };
  if (const auto reduce = match<Reduce>(&call)) {
    if (reduce->combiner == Combiner::sum && uses_.at(call.args[0]) == 1) summed_.insert(call.args[0]);
  } else if (call.op() == elementwise_op(Op::select)) {
    where(0, true, 1);
    where(0, false, 2);
  } else if (call.op() == elementwise_op(Op::multiply) && summed_.contains(binding.var)) {
    for (const std::size_t mask : {0U, 1U}) {
      if (where(mask, true, 1 - mask)) masked_[binding.var] = {mask, operands[1 - mask].back().selection};
    }
  } else if (!call.args.empty() && late_.contains(call.args[0])) {
    offer(0, call.op() == op_of<Slice>() ? read_by_slice(call) : read_by_gather(call));
  }
}

std::optional<Need> Needs::read_by_slice(const Call& call) {
  const Slice slice = *match<Slice>(&call);
  const Shape shape = Value(call.args[0]).shape();
  // The last axis holds the columns.
  for (std::int64_t axis = 0; axis + 1 < std::ssize(shape); ++axis) {
    if (!slice.steps[axis].is(1) || product(slice.shape).is(0) || !is_small_part(slice.shape[axis], shape[axis]))
      continue;
    const Rows rows = rows_along(shape, axis, std::nullopt);
    // Even an empty slice keeps a row, for the others to repeat.
    const Expr count = max(slice.shape[axis], min(shape[axis], 1));
    const bool is_filled = provably(slice.shape[axis] > 0);
    if (is_filled) return Need{add({.start = slice.starts[axis], .count = slice.shape[axis]}, rows), rows};
    return Need{add({.start = clamp(slice.starts[axis], 0, shape[axis] - count), .count = count}, rows), rows};
  }
  return std::nullopt;
}

/// The same gather, of the rows' numbers, tells which rows it reads.
std::optional<Need> Needs::read_by_gather(const Call& call) {
  const auto take = match<Take>(&call);
  const auto along = match<TakeAlong>(&call);
  const auto points = match<TakePoints>(&call);
  if ((!take && !along && !points) || !are_early({Value(call.args[1])})) return std::nullopt;
  const Value x(call.args[0]);
  const Value indices(call.args[1]);
  const Call* source = masks_.patterns().producer(x);
  const bool is_flat = take && take->axis == 0 && x.rank() == 2 && match<Reshape>(source);
  const Shape shape = is_flat ? Value(source->args[0]).shape() : x.shape();
  if (shape.size() < 3 || shape[1].is(1) || product(shape).is(0)) return std::nullopt;
  Rows rows = rows_along(shape, 1, 0);
  if (is_flat) {
    if (!x.shape()[0].same_as(shape[0] * shape[1])) return std::nullopt;
    rows.position.axis = 0;
    if (rows.entry) rows.entry->stride = shape[1];
  } else if (points ? !(indices.shape().back() + points->batch_axes).is(2) : (take ? take->axis : along->axis) != 1) {
    return std::nullopt;
  }
  const auto find = [=, is_along = along.has_value()] {
    Shape each_row = x.shape();
    std::fill(each_row.begin() + (is_flat ? 1 : 2), each_row.end(), 1);
    const Value numbers = reshape(iota(DType::i64, shape[0] * shape[1]), each_row);
    Builder::current().set_origin(call.origin);
    const Value read = Builder::current().call(
        call.op(), {is_along ? broadcast_to(numbers, x.shape()) : numbers, indices}, call.attrs);
    const Expr count = product(read.shape());
    const Value flat = reshape(read, {count});
    const Value marks = place_rows(shape[0] * shape[1], flat, full(DType::i32, {count, 1}, 1));
    const Value is_read = reshape(cast(DType::boolean, marks), {shape[0], 1, shape[1], 1});
    return Interior::around(is_read, positions_along(2, shape[1]), shape[1]);
  };
  return Need{add({.find = find, .sources = {indices}}, rows), rows};
}

/// Of `x` where `mask` is nonzero, or zero if not `is_set`.
std::optional<Need> Needs::read_where(const Value& mask, bool is_set, const Value& x) {
  const Shape& shape = x.shape();
  if (shape.size() < 2 || product(shape).is(0) || !are_early({mask})) return std::nullopt;
  Patterns& patterns = masks_.patterns();
  const Index at = patterns.index_of(shape);
  const Expr formula = patterns.read(mask, at);
  Axes axes = axis_range(0, x.rank());
  std::erase_if(axes, [&](std::int64_t axis) { return !varies_with(formula, at[axis]); });
  if (axes.empty() || axes.size() > 2 || axes.back() == x.rank() - 1) return std::nullopt;
  const Rows rows = rows_along(shape, axes.back(), axes.size() == 2 ? std::optional(axes.front()) : std::nullopt);
  const auto find = [=, &patterns] {
    const Expr& length = rows.position.extent;
    const Value is_nonzero =
        reshape(cast(DType::boolean, patterns.emit(formula, at)), {entries_of(rows), 1, length, 1});
    const Value is_in = is_set ? is_nonzero : ~is_nonzero;
    return Interior::around(is_in, positions_along(2, length), length);
  };
  return Need{add({.find = find, .sources = patterns.tensors_in(formula)}, rows), rows};
}

void Needs::add_reader(const Term& var, const std::vector<Need>& needs) {
  if (!late_.contains(var)) return;
  Demand& demand = demands_[var];
  std::vector<Need> shared;
  for (const Need& known : demand.needs) {
    const auto rival =
        std::ranges::find(needs, known.rows.position, [](const Need& need) { return need.rows.position; });
    if (const auto both = rival != needs.end() ? either(known, *rival) : std::nullopt) shared.push_back(*both);
  }
  demand.needs = demand.readers++ == 0 ? needs : shared;
}

std::optional<Need> Needs::either(const Need& a, const Need& b) {
  if (a.rows.entry && b.rows.entry && a.rows.entry != b.rows.entry) return std::nullopt;
  if (a.selection == b.selection) return a;
  // Different slices of one tensor mostly cover it.
  if (a.selection->is_fixed() && b.selection->is_fixed()) return std::nullopt;
  const Rows& rows = a.rows.entry ? a.rows : b.rows;
  return Need{closure_for(rows, {a.selection, b.selection}), rows};
}

/// One selection serves all layers, so that their rows stay where they are.
Selection* Needs::closure_for(const Rows& rows, std::initializer_list<Selection*> parts) {
  auto found = std::ranges::find_if(closures_, [&](const Selection* known) {
    return known->entries.same_as(entries_of(rows)) && known->length.same_as(rows.position.extent);
  });
  if (found == closures_.end()) found = closures_.insert(found, add({}, rows));
  Selection* closure = *found;
  for (Selection* part : parts) {
    if (part != closure && std::ranges::count(closure->parts, part) == 0) closure->parts.push_back(part);
  }
  return closure;
}

Selection* Needs::add(Selection selection, const Rows& rows) {
  selection.entries = entries_of(rows);
  selection.length = rows.position.extent;
  return &selections_.emplace_back(std::move(selection));
}

/// What sizes and constants alone decide is no padding.
bool Needs::is_any_fed(std::vector<Value> pending) const {
  for (std::unordered_set<Term> visited; !pending.empty();) {
    const Value x = pending.back();
    pending.pop_back();
    if (x.constant() != nullptr || !visited.insert(x.term()).second) continue;
    const Call* call = masks_.patterns().producer(x);
    if (call == nullptr) return true;
    for (const Term& arg : call->args) pending.emplace_back(arg);
  }
  return false;
}

bool Needs::are_early(const std::vector<Value>& values) const {
  return std::ranges::none_of(values, [&](const Value& x) { return late_.contains(x.term()); });
}

}  // namespace isomorph
