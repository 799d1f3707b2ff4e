#include "kernels/vectoriser.h"

#include <algorithm>
#include <numeric>

#include "expr/analysis.h"
#include "expr/require_index.h"
#include "kernels/builder.h"
#include "kernels/expand.h"
#include "support/error.h"

namespace isomorph {
namespace {

/// An index expression of symbols, which the VM works out once for each set of sizes.
bool is_size(const Expr& expr) {
  if (!expr.is_static() || (expr.dtype() != DType::index && expr.dtype() != DType::boolean)) return false;
  switch (expr.op()) {
    case Op::constant:
    case Op::variable: return true;
    case Op::add:
    case Op::multiply:
    case Op::divide:
    case Op::min:
    case Op::max:
    case Op::equal:
    case Op::less_equal:
      return expr.operand(0).dtype() == DType::index && std::ranges::all_of(expr.operands(), is_size);
    default: return false;
  }
}

/// Whether the instruction does nothing but give its value.
bool is_pure(Step step) { return step < Step::store || step == Step::read; }

/// Drops what nothing uses, and moves the arguments to the front, since each is made where it is first needed.
std::vector<Instruction> without_unused(std::vector<Instruction> code) {
  std::vector<bool> used(code.size());
  for (std::size_t i = code.size(); i-- > 0;) {
    if (!used[i] && is_pure(code[i].step)) continue;
    used[i] = true;
    for (const std::int32_t operand : code[i].operands) used[operand] = true;
  }
  std::vector<std::size_t> order(code.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](std::size_t i) { return !used[i]; });
  std::ranges::stable_partition(order, [&](std::size_t i) { return code[i].step <= Step::end; });
  std::vector<std::int32_t> renumbered(code.size());
  std::vector<Instruction> result;
  for (const std::size_t i : order) {
    renumbered[i] = static_cast<std::int32_t>(result.size());
    for (std::int32_t& operand : code[i].operands) operand = renumbered[operand];
    result.push_back(std::move(code[i]));
  }
  return result;
}

}  // namespace

Vectoriser::Vectoriser(const Machine& machine, const Constants& constants) : machine_(machine), constants_(constants) {}

Vectoriser::Id Vectoriser::add(Instruction instruction) {
  launch_.kernel.code.push_back(std::move(instruction));
  return static_cast<Id>(launch_.kernel.code.size()) - 1;
}

Launch Vectoriser::finish() {
  launch_.kernel.code = without_unused(std::move(launch_.kernel.code));
  return std::move(launch_);
}

// Values

Vectoriser::Id Vectoriser::emit(const Expr& expr, int lanes) {
  ++depth_;
  const Id id = value_of(expr);
  // Scratch changes between statements, so what was read from it is good for one of them only.
  if (--depth_ == 0) {
    for (const ExprNode* node : std::exchange(perishable_, {})) {
      if (const auto found = known_.find(node); found != known_.end() && found->second.reads_scratch)
        known_.erase(found);
    }
  }
  return widen(id, lanes);
}

Vectoriser::Id Vectoriser::value_of(const Expr& expr) {
  if (const auto found = known_.find(expr.node()); found != known_.end()) {
    read_scratch_ = read_scratch_ || found->second.reads_scratch;
    return found->second.id;
  }
  const bool read_before = std::exchange(read_scratch_, false);
  const Id id = emit_node(expr);
  remember(expr, id, read_scratch_);
  read_scratch_ = read_scratch_ || read_before;
  return id;
}

void Vectoriser::remember(const Expr& expr, Id id, bool reads_scratch) {
  known_.insert_or_assign(expr.node(), Known{expr, id, reads_scratch});
  learned_.push_back(expr.node());
  if (reads_scratch) perishable_.push_back(expr.node());
}

Vectoriser::Id Vectoriser::emit_node(const Expr& expr) {
  const DType carrier = carrier_of(expr.dtype());
  if (expr.op() == Op::constant) {
    const std::int64_t bits = carrier == expr.dtype() ? -1 : (std::int64_t{1} << bits_of(expr.dtype())) - 1;
    return add({.step = Step::constant, .dtype = carrier, .immediate = expr.payload() & bits});
  }
  if (is_size(expr)) {
    const auto [entry, is_new] = scalars_.try_emplace(expr.node());
    if (is_new) entry->second = argument({.value = expr}, Step::scalar, carrier);
    return entry->second;
  }
  switch (expr.op()) {
    case Op::variable:
      ensure(spread_of(expr).lane.same_as(expr), "a kernel uses a variable outside its scope");
      return add({.step = Step::iota, .lanes = spread_of(expr).lanes});
    case Op::load: return emit_load(expr);
    case Op::when: return emit_when(expr);
    case Op::require: return emit_require(expr);
    case Op::fold: return emit_fold(expr);
    default: return emit_compute(expr);
  }
}

Vectoriser::Id Vectoriser::emit_compute(const Expr& expr) {
  std::vector<Id> operands;
  for (const Expr& operand : expr.operands()) operands.push_back(emit(operand));
  const DType last = expr.operands().back().dtype();
  if (expr.op() == Op::select || is_native(expr.op(), expr.dtype(), last)) {
    return compute(expr.op(), carrier_of(expr.dtype()), std::move(operands));
  }
  if (expr.op() == Op::cast && converts(last, expr.dtype())) {
    const auto narrow = static_cast<std::int64_t>(last == DType::f32 ? expr.dtype() : last);
    return add({Step::convert, Op::constant, carrier_of(expr.dtype()), at(operands[0]).lanes, narrow, operands});
  }
  std::vector<Expr> carriers;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Expr& operand = expr.operand(i);
    const bool is_plain = operand.op() == Op::constant && carrier_of(operand.dtype()) == operand.dtype();
    carriers.push_back(is_plain ? operand : pin(operands[i]));
  }
  return emit(expand(expr.op(), expr.dtype(), last, carriers), spread_of(expr).lanes);
}

bool Vectoriser::converts(DType from, DType to) const {
  if (from != DType::f32) return from == DType::f16 && to == DType::f32 && machine_.converts_f16;
  return to == DType::f16 ? machine_.converts_f16 : to == DType::bf16 && machine_.converts_bf16;
}

Vectoriser::Id Vectoriser::compute(Op op, DType dtype, std::vector<Id> operands) {
  int lanes = 1;
  for (const Id operand : operands) lanes = std::max(lanes, at(operand).lanes);
  for (Id& operand : operands) operand = widen(operand, lanes);
  return add({Step::compute, op, dtype, lanes, 0, std::move(operands)});
}

Vectoriser::Id Vectoriser::widen(Id id, int lanes) {
  if (lanes == 1 || at(id).lanes == lanes) return id;
  ensure(at(id).lanes == 1, "a kernel mixes vectors of different widths");
  return add({.step = Step::splat, .dtype = at(id).dtype, .lanes = lanes, .operands = {id}});
}

Vectoriser::Id Vectoriser::shuffle(Id a, Id b, const std::vector<std::int32_t>& pattern) {
  const int lanes = static_cast<int>(pattern.size());
  if (at(a).lanes == 1 && a == b) return widen(a, lanes);
  return add({.step = Step::shuffle, .dtype = at(a).dtype, .lanes = lanes, .operands = {a, b}, .pattern = pattern});
}

Vectoriser::Id Vectoriser::any(Id condition) {
  if (at(condition).lanes == 1) return condition;
  if (mask_ != none) condition = compute(Op::bit_and, DType::boolean, {condition, mask_});
  return add({.step = Step::any, .dtype = DType::boolean, .operands = {condition}});
}

Expr Vectoriser::pin(Id id, Interval bounds) {
  const Expr pinned = variable("value", at(id).dtype, bounds);
  spreads_.emplace(pinned.node(), Spread{pinned, at(id).lanes});
  remember(pinned, id, false);
  return pinned;
}

Expr Vectoriser::lane(int lanes) {
  if (lanes == 1) return 0;
  const Expr lane = counter("lane", lanes);
  spreads_.emplace(lane.node(), Spread{lane, lanes, lane});
  return lane;
}

const Vectoriser::Spread& Vectoriser::spread_of(const Expr& expr) {
  if (const auto found = spreads_.find(expr.node()); found != spreads_.end()) return found->second;
  Spread spread{expr};
  for (const Expr& operand : expr.operands()) {
    const Spread& part = spread_of(operand);
    spread.lanes = std::max(spread.lanes, part.lanes);
    if (part.lane.defined()) spread.lane = part.lane;
  }
  return spreads_.emplace(expr.node(), std::move(spread)).first->second;
}

Vectoriser::Id Vectoriser::argument(Launch::Argument value, Step step, DType dtype) {
  launch_.arguments.push_back(std::move(value));
  return add({.step = step, .dtype = dtype, .immediate = std::ssize(launch_.arguments) - 1});
}

// Memory

Vectoriser::Id Vectoriser::pointer(std::int64_t buffer) {
  const auto [entry, is_new] = pointers_.try_emplace(buffer);
  if (is_new) {
    entry->second = buffer == Buffer::scratch ? add({.step = Step::scratch})
                                              : argument({.value = 0, .buffer = buffer}, Step::pointer, DType::index);
  }
  return entry->second;
}

/// The first lane's offset if the lanes are consecutive, else every lane's.
Vectoriser::Id Vectoriser::emit_offset(const Expr& offset) {
  const Expr& lane = spread_of(offset).lane;
  if (!lane.defined()) return emit(offset);
  const Expr first = offset - lane;
  return emit(spread_of(first).lanes == 1 ? first : offset);
}

Vectoriser::Id Vectoriser::emit_load(const Expr& expr) {
  const int lanes = spread_of(expr).lanes;
  if (lanes > 1 && reads_table(expr)) {
    return add({Step::look_up,
                Op::constant,
                DType::u8,
                lanes,
                1,
                {pointer(expr.payload()), emit(expr.operand(0).operand(0))}});
  }
  const bool is_scratch = expr.payload() == Buffer::scratch || written_.contains(expr.payload());
  read_scratch_ = read_scratch_ || is_scratch;
  std::vector<Id> operands{pointer(expr.payload()), emit_offset(expr.operand(0))};
  if (at(operands[1]).lanes > 1) {
    if (const Id shuffled = emit_nearby_loads(expr); shuffled != none) return shuffled;
  }
  if (lanes > 1 && mask_ != none) operands.push_back(mask_);
  return add({Step::load, Op::constant, carrier_of(expr.dtype()), lanes, is_scratch ? 0 : 1, std::move(operands)});
}

bool Vectoriser::reads_table(const Expr& load) const {
  const Expr& offset = load.operand(0);
  if (load.dtype() != DType::u8 || offset.op() != Op::cast || offset.operand(0).dtype() != DType::u8) return false;
  const Tensor* table = load.payload() == Buffer::scratch ? nullptr : constants_.find(load.payload());
  return table != nullptr && table->count() == 256;
}

/// Lanes at small, fixed distances (strides, repeats, reversals) come from a few whole loads and shuffles.
Vectoriser::Id Vectoriser::emit_nearby_loads(const Expr& expr) {
  const Spread spread = spread_of(expr);
  if (!spread.lane.defined()) return none;
  const Expr first = substitute(expr.operand(0), {{spread.lane, 0}});
  if (spread_of(first).lanes > 1) return none;
  std::vector<std::int64_t> distances;
  for (int i = 0; i < spread.lanes; ++i) {
    const auto distance = (substitute(expr.operand(0), {{spread.lane, i}}) - first).as_integer();
    if (!distance || std::abs(*distance) >= 4 * spread.lanes) return none;
    distances.push_back(*distance);
  }
  const auto [low, high] = std::ranges::minmax(distances);
  const int width = static_cast<int>(std::min<std::int64_t>(spread.lanes, high - low + 1));
  if (mask_ != none && width == 1) return none;  // One element cannot be loaded under a mask.
  Id result = none;
  for (std::int64_t from = low; from <= high; from += width) {
    const std::int64_t start = std::min(from, high + 1 - width);  // Stay between the lanes, where memory is valid.
    const auto sources = unrolled(spread.lanes, [&](int i) { return distances[i] - start; });
    Id part = none;
    masked(mask_of_sources(sources, width),
           [&] { part = emit(load(expr.dtype(), expr.payload(), first + start + lane(width))); });
    std::vector<std::int32_t> pattern;
    for (int i = 0; i < spread.lanes; ++i) {
      const std::int64_t inside = sources[i];
      const bool is_here = inside >= 0 && inside < width;
      pattern.push_back(static_cast<std::int32_t>(is_here ? inside : (result == none ? 0 : width + i)));
    }
    result = shuffle(part, result == none ? part : result, pattern);
  }
  return result;
}

/// Which of `width` elements some lane that is not masked off needs, if lane `i` needs the one at `sources[i]`.
Vectoriser::Id Vectoriser::mask_of_sources(const std::vector<std::int64_t>& sources, int width) {
  if (mask_ == none) return none;
  const auto lanes = static_cast<std::int32_t>(sources.size());
  std::vector<std::vector<std::int32_t>> patterns(1, std::vector(width, lanes));
  std::vector<std::size_t> readers(width);
  for (std::int32_t i = 0; i < lanes; ++i) {
    if (sources[i] < 0 || sources[i] >= width) continue;
    if (readers[sources[i]] == patterns.size()) patterns.emplace_back(width, lanes);
    patterns[readers[sources[i]]++][sources[i]] = i;
  }
  Id needed = none;
  for (const std::vector<std::int32_t>& pattern : patterns) {
    const Id some = shuffle(mask_, emit(boolean(false), lanes), pattern);
    needed = needed == none ? some : compute(Op::bit_or, DType::boolean, {needed, some});
  }
  return needed;
}

void Vectoriser::store(std::int64_t buffer, const Expr& offset, const Expr& value) {
  const int lanes = spread_of(offset).lanes;
  ensure(lanes > 1 || spread_of(value).lanes == 1, "a kernel stores a vector at one place");
  const Id stored = emit(value, lanes);
  written_.insert(buffer);
  std::vector<Id> operands{pointer(buffer), emit_offset(offset), stored};
  if (lanes > 1 && mask_ != none) operands.push_back(mask_);
  add({.step = Step::store, .operands = std::move(operands)});
}

Vectoriser::Id Vectoriser::declare(DType dtype, int lanes) {
  return add({.step = Step::declare, .dtype = carrier_of(dtype), .lanes = lanes});
}

Vectoriser::Id Vectoriser::read(Id source) {
  return add({.step = Step::read, .dtype = at(source).dtype, .lanes = at(source).lanes, .operands = {source}});
}

void Vectoriser::write(Id target, Id value) {
  const Id wide = widen(value, at(target).lanes);
  add({.step = Step::write, .operands = {target, wide}});
}

// Control

void Vectoriser::scoped(const Body& body) {
  const std::size_t mark = learned_.size();
  body();
  for (; learned_.size() > mark; learned_.pop_back()) known_.erase(learned_.back());
}

void Vectoriser::masked(Id mask, const Body& body) {
  const Id outer = std::exchange(mask_, mask);
  scoped(body);
  mask_ = outer;
}

void Vectoriser::loop(const Expr& counter, const Expr& first, const Expr& limit, const Body& body) {
  if (provably(limit <= first)) return;
  const bool is_single = (limit - first).is(1);
  const Id start = emit(first);
  const Id index = is_single ? start : add({.step = Step::loop, .operands = {start, emit(limit)}});
  scoped([&] {
    remember(counter, index, false);
    body();
  });
  if (!is_single) add({.step = Step::close});
}

void Vectoriser::branch(Id condition, const Body& then, const Body& otherwise, bool unlikely) {
  add({.step = Step::branch, .immediate = unlikely ? 1 : 0, .operands = {condition}});
  scoped(then);
  if (otherwise) {
    add({.step = Step::otherwise});
    scoped(otherwise);
  }
  add({.step = Step::close});
}

void Vectoriser::for_vectors(const Expr& extent, int lanes, const Expr& first, const Expr& limit,
                             const LoopBody& body) {
  const Expr whole = extent / lanes;
  const Expr vector = counter("vector", whole);
  loop(vector, first, min(limit, whole), [&] { body((whole.is(1) ? 0 : vector * lanes) + lane(lanes)); });

  const Expr rest = extent - whole * lanes;
  if (rest.is(0)) return;
  const auto tail = [&] {
    if (const auto count = rest.as_integer()) return body(whole * lanes + lane(static_cast<int>(*count)));
    const Expr each = lane(lanes);
    masked(emit(cast(DType::i32, each) < cast(DType::i32, rest)), [&] { body(whole * lanes + each); });
  };
  const Expr reaches_tail = whole < limit && rest > 0;
  provably(reaches_tail) ? scoped(tail) : branch(emit(reaches_tail), tail);
}

Vectoriser::Id Vectoriser::emit_when(const Expr& expr) {
  const Id condition = emit(expr.operand(0));
  const Id result = declare(expr.dtype(), spread_of(expr).lanes);
  if (at(condition).lanes == 1) {
    branch(condition, [&] { write(result, emit(expr.operand(1))); }, [&] { write(result, emit(expr.operand(2))); });
    return read(result);
  }
  // Each side runs under a mask, and only if some lane takes it: what it reads for all lanes alike is then valid.
  const auto side = [&](const Expr& taken, const Expr& value) {
    const auto blend = [&] {
      write(result, compute(Op::select, at(result).dtype, {emit(taken), emit(value), read(result)}));
    };
    if (value.is_static()) return blend();
    const Id mask = mask_ == none ? emit(taken) : compute(Op::bit_and, DType::boolean, {emit(taken), mask_});
    branch(any(emit(taken)), [&] { masked(mask, blend); });
  };
  const Expr& otherwise = expr.operand(2);
  write(result, emit(otherwise.is_static() ? otherwise : constant(at(result).dtype, 0)));
  if (!otherwise.is_static()) side(!pin(condition), otherwise);
  side(expr.operand(0), expr.operand(1));
  return read(result);
}

Vectoriser::Id Vectoriser::emit_require(const Expr& expr) {
  const Expr outside = !expr.operand(0);
  Instruction fault{.step = Step::fault, .immediate = expr.payload(), .operands = {any(emit(outside))}};
  if (shows_index(expr)) {
    fault.lanes = std::max(lanes_of(outside), lanes_of(expr.operand(2)));
    Id bad = emit(outside, fault.lanes);
    if (fault.lanes > 1 && mask_ != none) bad = compute(Op::bit_and, DType::boolean, {bad, mask_});
    fault.operands.insert(fault.operands.end(), {bad, emit(expr.operand(2), fault.lanes), emit(expr.operand(3))});
  }
  add(std::move(fault));
  return emit(expr.operand(1), spread_of(expr).lanes);
}

}  // namespace isomorph
