#include "kernels/builder.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "kernels/vectoriser.h"
#include "runtime/kernel_abi.h"
#include "support/error.h"

namespace isomorph {

KernelBuilder::KernelBuilder(const Machine& machine, Constants& constants)
    : machine_(machine), constants_(constants), code_(std::make_unique<Vectoriser>(machine, constants)) {}

KernelBuilder::~KernelBuilder() = default;

Buffer KernelBuilder::scratch(const Expr& count, DType dtype) {
  const Expr lines = ceil_div(count, cache_line / size_of(dtype));
  return Buffer{.start = std::exchange(scratch_count_, scratch_count_ + lines * floats_per_line)}.as(dtype);
}

void KernelBuilder::tasks(const Expr& count, const std::function<void(const Expr&, const Expr&)>& body) {
  task_range(count, [&](const Expr& first, const Expr& limit) {
    if (count.is(1)) return body(0, boolean(true));
    const Expr task = counter("task", count);
    loop(task, first, limit, [&] { body(task, task == first); });
  });
}

void KernelBuilder::task_range(const Expr& count, const std::function<void(const Expr&, const Expr&)>& body) {
  tasks_ = count;
  if (count.is(1)) return body(0, 1);
  const Expr first = code_->pin(code_->add({.step = Step::begin}));
  body(first, code_->pin(code_->add({.step = Step::end})));
}

Buffer KernelBuilder::set_stages(Shape tasks, const Expr& least_threads, const Expr& count) {
  ensure(scratch_count_.is(0), "stages need the start of the scratch");
  stages_ = std::move(tasks);
  least_threads_for_stages_ = least_threads;
  shared_count_ = count;
  const Buffer distance = scratch(2).as(DType::i64);
  return {.start = cast(DType::index, distance[0]) / size_of(DType::f32)};
}

void KernelBuilder::loop(const Expr& extent, const LoopBody& body) {
  const Expr index = counter("index", extent);
  loop(index, 0, extent, [&] { body(extent.is(1) ? 0 : index); });
}

void KernelBuilder::loop(const Expr& counter, const Expr& first, const Expr& limit, const Body& body) {
  code_->loop(counter, first, limit, body);
}

void KernelBuilder::scoped(const Body& body) { code_->scoped(body); }

void KernelBuilder::branch(const Expr& condition, const Body& then, const Body& otherwise) {
  if (!condition.as_integer()) return code_->branch(code_->emit(condition), then, otherwise);
  if (const Body& taken = condition.is(1) ? then : otherwise) taken();
}

void KernelBuilder::rarely(const Expr& condition, const Body& then) {
  code_->branch(code_->emit(condition), then, {}, true);
}

Expr KernelBuilder::lane(int lanes) { return code_->lane(lanes); }
int KernelBuilder::lanes_of(const Expr& value) { return code_->lanes_of(value); }

void KernelBuilder::for_vectors(const Expr& extent, int lanes, const LoopBody& body) {
  for_vectors(extent, lanes, 0, extent / lanes + 1, body);
}

void KernelBuilder::for_vectors(const Expr& extent, int lanes, const Expr& first, const Expr& limit,
                                const LoopBody& body) {
  code_->for_vectors(extent, lanes, first, limit, body);
}

Expr KernelBuilder::let(const Expr& value) {
  if (value.is_static() || value.op() == Op::variable) return value;
  return code_->pin(code_->emit(value), value.bounds());
}

Expr KernelBuilder::let(const Expr& position, const Expr& extent) {
  if (position.is_static()) return position;
  const Expr pinned = counter("position", extent);
  code_->bind(pinned, code_->emit(position));
  return pinned;
}

void KernelBuilder::hoist_folds(const Expr& value, std::span<const Expr> later) { code_->hoist_folds(value, later); }

void KernelBuilder::evict() { code_->add({.step = Step::evict}); }

Register KernelBuilder::declare(const Expr& initial, int lanes) {
  const Register declared{code_->declare(initial.dtype(), lanes)};
  write(declared, initial);
  return declared;
}

Expr KernelBuilder::read(Register source) { return code_->pin(code_->read(source.instruction)); }

void KernelBuilder::write(Register target, const Expr& value) { code_->write(target.instruction, code_->emit(value)); }

void KernelBuilder::store(const Buffer& target, const Expr& offset, const Expr& value) {
  code_->store(target.id, target.start + offset, value);
}

void KernelBuilder::prefetch(const Buffer& source, const Expr& bytes, int level) {
  code_->add({.step = Step::prefetch,
              .immediate = level,
              .operands = {code_->pointer(source.id), code_->emit(source.start * size_of(source.dtype) + bytes)}});
}

Expr KernelBuilder::shuffle(const Expr& a, const Expr& b, const std::vector<std::int32_t>& pattern) {
  const Vectoriser::Id first = code_->emit(a);
  return code_->pin(code_->shuffle(first, a.same_as(b) ? first : code_->emit(b), pattern));
}

Expr KernelBuilder::reinterpret(DType dtype, const Expr& value) {
  const int lanes = lanes_of(value) * size_of(value.dtype()) / size_of(dtype);
  return code_->pin(code_->add({Step::compute, Op::bitcast, dtype, lanes, 0, {code_->emit(value)}}));
}

Expr KernelBuilder::dot(Dot kind, const Expr& sums, const Expr& a, const Expr& b) {
  const int lanes = lanes_of(sums);
  std::vector<Vectoriser::Id> operands;
  for (const Expr* operand : {&sums, &a, &b})
    operands.push_back(code_->emit(*operand, lanes_of(*operand) > 1 ? 1 : lanes));
  return code_->pin(code_->add({Step::dot, Op::constant, sums.dtype(), lanes, static_cast<int>(kind), operands}));
}

Expr KernelBuilder::any(const Expr& condition) { return code_->pin(code_->any(code_->emit(condition))); }

Launch KernelBuilder::finish() {
  Launch launch = code_->finish();
  launch.tasks = tasks_;
  launch.run = run_;
  launch.stages = stages_;
  launch.least_threads_for_stages = least_threads_for_stages_;
  launch.shared_bytes = shared_count_ * size_of(DType::f32);
  launch.scratch_bytes = scratch_count_ * size_of(DType::f32);
  for (const Instruction& instruction : launch.kernel.code) {
    launch.may_fault |= instruction.step == Step::fault;
    if (instruction.step != Step::fault || !has_bad_index(static_cast<Fault>(instruction.immediate))) continue;
    launch.scratch_bytes = max(launch.scratch_bytes, sizeof(BadIndex) + (instruction.lanes * sizeof(std::int64_t)));
  }
  return launch;
}

double estimate(const Expr& size) {
  constexpr double typical_symbol = 384;
  std::unordered_map<const ExprNode*, double> known;  // A size may use one part many times over.
  const std::function<double(const Expr&)> guess = [&](const Expr& part) {
    const auto of = [&](std::size_t k) {
      const Expr& operand = part.operand(k);
      if (!known.contains(operand.node())) known.emplace(operand.node(), guess(operand));
      return known.at(operand.node());
    };
    if (const auto integer = part.as_integer()) return static_cast<double>(*integer);
    if (part.dtype() != DType::index) return part.op() == Op::cast ? of(0) : typical_symbol;
    switch (part.op()) {
      case Op::add: return of(0) + of(1);
      case Op::multiply: return of(0) * of(1);
      case Op::divide: return std::max(1.0, of(0) / std::max(1.0, of(1)));
      case Op::min: return std::min(of(0), of(1));
      case Op::max: return std::max(of(0), of(1));
      case Op::select: return std::max(of(1), of(2));
      default: return std::min(typical_symbol, static_cast<double>(part.bounds().high));
    }
  };
  // A difference of guesses may come out empty, and callers divide by sizes. They also round them to integers.
  constexpr double largest = 0x1p60;
  return size.as_integer() ? guess(size) : std::clamp(guess(size), 1.0, largest);
}

}  // namespace isomorph
