#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "kernels/launch.h"
#include "runtime/tensor.h"
#include "support/integers.h"
#include "support/target.h"

namespace isomorph {

class Vectoriser;

constexpr int floats_per_line = cache_line / sizeof(float);

/// Memory that a kernel reads or writes: the `input` of a load, and where in it to start.
struct Buffer {
  static constexpr std::int64_t scratch = -1;

  std::int64_t id = scratch;
  DType dtype = DType::f32;
  Expr start = 0;

  Expr operator[](const Expr& offset) const { return load(dtype, id, start + offset); }
  Buffer from(const Expr& offset) const { return {id, dtype, start + offset}; }
  /// The same memory as elements of another type, whose size must divide the distance to the start.
  Buffer as(DType other) const { return {id, other, start * size_of(dtype) / size_of(other)}; }
};

/// The buffers whose content is known at compile time.
class Constants {
 public:
  virtual ~Constants() = default;
  virtual Buffer add(const Tensor& tensor) = 0;
  /// Null unless the buffer is a constant.
  virtual const Tensor* find(std::int64_t buffer) const = 0;
};

/// A mutable value, scalar or vector.
struct Register {
  std::int32_t instruction = -1;
};

/// Writes one kernel. A C++ `for` unrolls while generating; `loop` runs in the generated code.
///
/// Values are plain Exprs. One that mentions a `lane` variable, or a value made from one, is a vector, and its loads
/// become vector loads. Whatever symbols alone decide becomes an argument, so that one kernel serves many sizes.
class KernelBuilder {
 public:
  using Body = std::function<void()>;
  using LoopBody = std::function<void(const Expr&)>;

  KernelBuilder(const Machine& machine, Constants& constants);
  ~KernelBuilder();

  const Machine& machine() const { return machine_; }
  Constants& constants() const { return constants_; }
  /// Room for `count` elements that each thread has to itself.
  Buffer scratch(const Expr& count, DType dtype = DType::f32);

  /// The kernel's outermost loop, which threads share. `body` also learns whether this is its thread's first task.
  void tasks(const Expr& count, const std::function<void(const Expr& task, const Expr& is_first)>& body);
  /// In place of that: `body` runs once, for the neighbouring tasks that a thread takes as one.
  void task_range(const Expr& count, const std::function<void(const Expr& first, const Expr& limit)>& body);
  /// Says that tasks share their set-up in runs of `count`.
  void set_run(const Expr& count) { run_ = count; }
  /// Offers `least_threads` or more another way: stages of so many `tasks`, each of which starts when the one before
  /// has ended. Their tasks are numbered on from the usual ones. Call it before `scratch`. Gives `count` floats that
  /// all threads share, which only those tasks may use.
  Buffer set_stages(Shape tasks, const Expr& least_threads, const Expr& count);
  void loop(const Expr& extent, const LoopBody& body);
  /// Over the part [first, limit) of a counter's extent.
  void loop(const Expr& counter, const Expr& first, const Expr& limit, const Body& body);
  /// What `body` computes is not used after it.
  void scoped(const Body& body);
  void branch(const Expr& condition, const Body& then, const Body& otherwise = {});
  void rarely(const Expr& condition, const Body& then);

  /// 0, 1, ... `lanes` - 1 as a vector.
  Expr lane(int lanes);
  int lanes_of(const Expr& value);
  /// Covers [0, extent) with vectors: `body` gets the positions of the lanes. The last vector is narrow or masked.
  void for_vectors(const Expr& extent, int lanes, const LoopBody& body);
  /// Likewise, for the vectors numbered [first, limit).
  void for_vectors(const Expr& extent, int lanes, const Expr& first, const Expr& limit, const LoopBody& body);

  /// Computes `value` here and now.
  Expr let(const Expr& value);
  /// Likewise, of a position that is known to lie in [0, extent).
  Expr let(const Expr& position, const Expr& extent);
  /// Computes the folds in `value` that mention none of `later`, so that loops over those do not repeat them.
  /// The scratch that they read must not change before the scope ends.
  void hoist_folds(const Expr& value, std::span<const Expr> later);
  /// Asks for all vector registers to be free from here on.
  void evict();
  Register declare(const Expr& initial, int lanes);
  Expr read(Register source);
  void write(Register target, const Expr& value);
  void store(const Buffer& target, const Expr& offset, const Expr& value);
  void prefetch(const Buffer& source, const Expr& bytes, int level);
  /// Lane `i` is lane `pattern[i]` of `a` and `b` joined.
  Expr shuffle(const Expr& a, const Expr& b, const std::vector<std::int32_t>& pattern);
  /// The bits of a vector as elements of another size.
  Expr reinterpret(DType dtype, const Expr& value);
  /// See Step::dot. A scalar factor serves every lane.
  Expr dot(Dot kind, const Expr& sums, const Expr& a, const Expr& b);
  /// Whether `condition` holds in any lane.
  Expr any(const Expr& condition);

  /// Its arguments name buffers by the ids of `Buffer`, which the schedule then renumbers.
  Launch finish();

 private:
  Machine machine_;
  Constants& constants_;
  std::unique_ptr<Vectoriser> code_;
  Expr tasks_ = 1;
  Expr run_ = 1;
  Expr scratch_count_ = 0;
  Shape stages_;
  Expr least_threads_for_stages_ = 0;
  Expr shared_count_ = 0;
};

/// The list of `element(0)` to `element(count - 1)`, which are made in that order.
auto unrolled(std::int64_t count, const auto& element) {
  std::vector<decltype(element(0))> list;
  for (int i = 0; i < count; ++i) list.push_back(element(i));
  return list;
}

/// A typical value of a size, for choices that must be made before it is known.
double estimate(const Expr& size);

}  // namespace isomorph
