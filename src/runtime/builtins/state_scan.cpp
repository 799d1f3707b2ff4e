// The routine of ops/primitives/state_scan.h. The columns of a state never meet, so a strip of them stays in the
// nearest cache for a whole sequence. No sum runs across lanes: every vector width gives the same bits.

#include <algorithm>
#include <array>
#include <cstring>

#include "os/cpus.h"
#include "runtime/builtins/arguments.h"
#include "runtime/builtins/context.h"
#include "support/error.h"
#include "support/integers.h"

namespace isomorph {
namespace {

using Four = float __attribute__((vector_size(16)));
using Eight = float __attribute__((vector_size(32)));

constexpr int strip_width = 32;
constexpr std::int64_t most_cached = 8192;
/// Elements of states, times their tokens, that repay waking other threads.
constexpr std::int64_t least_shared = 1 << 16;

/// A tensor of [tokens, heads, width].
template <class T>
struct Rows {
  T* data;
  std::int64_t heads;
  std::int64_t width;

  T* at(std::int64_t token, std::int64_t head) const { return data + (((token * heads) + head) * width); }
};

struct Scan {
  Rows<const float> queries;
  Rows<const float> keys;
  Rows<const float> values;
  Rows<const float> factors;
  Rows<const float> rates;
  Rows<const float> past;  ///< With sequences for tokens, and whole states for rows.
  const std::int64_t* bounds;
  bool corrects;
  Rows<float> outputs;
  Rows<float> present;
  Rows<float> states;  ///< Null unless they are kept, as are the updates.
  Rows<float> updates;
};

/// Rows of a state, `pitch` apart.
template <class T>
struct Matrix {
  T* data;
  std::int64_t pitch;
};

/// `Count` vectors of neighbouring columns of one head's state.
template <class Vector, int Count>
class Strip {
 public:
  static constexpr int lanes = sizeof(Vector) / sizeof(float);  // NOLINT(bugprone-sizeof-expression)
  static constexpr int width = lanes * Count;

  Strip(const Scan& scan, std::int64_t head, std::int64_t column)
      : scan_(scan), head_(head), column_(column), key_head_(head * scan.keys.heads / scan.values.heads) {}

  [[gnu::always_inline]] void run(std::int64_t sequence, float* cache) {
    const std::int64_t first = scan_.bounds[sequence];
    const std::int64_t last = scan_.bounds[sequence + 1] - 1;
    const Matrix<const float> past{scan_.past.at(sequence, head_) + column_, scan_.values.width};
    const Matrix<float> present = state_in(scan_.present, sequence);
    if (last < first) return pass<false, false>(past, present, 0, 0);

    const Matrix<float> work = scan_.keys.width * width <= most_cached ? Matrix<float>{cache, width} : present;
    const Matrix<const float> state{work.data, work.pitch};
    const std::int64_t each = scan_.outputs.heads / scan_.values.heads;
    pass<false, true>(past, work, first - 1, 0);
    for (std::int64_t token = first; token <= last; ++token) {
      find_update(token);
      for (std::int64_t i = 1; i < each; ++i) pass<true, false>(state, {}, token, (head_ * each) + i);
      if (scan_.states.data != nullptr) pass<true, false>(state, state_in(scan_.states, token), token, head_ * each);
      token < last ? pass<true, true>(state, work, token, head_ * each)
                   : pass<true, false>(state, present, token, head_ * each);
    }
  }

 private:
  using Row = std::array<Vector, Count>;

  Matrix<float> state_in(const Rows<float>& all, std::int64_t number) const {
    return {all.at(number, head_) + column_, scan_.values.width};
  }

  [[gnu::always_inline]] void find_update(std::int64_t token) {
    std::memcpy(update_.data(), scan_.values.at(token, head_) + column_, sizeof(Row));
    for (int v = 0; v < Count && scan_.corrects; ++v) {
      update_[v] = (update_[v] - recalled_[v]) * *scan_.rates.at(token, head_);
    }
    if (scan_.updates.data != nullptr)
      std::memcpy(scan_.updates.at(token, head_) + column_, update_.data(), sizeof(Row));
  }

  /// Copies the strip, unless `to` is null. On the way it `Finishes` the token, by adding its update and answering the
  /// query of one output; and `Starts` the next, by decaying the state and recalling what it holds for that key.
  template <bool Finishes, bool Starts>
  [[gnu::always_inline]] void pass(Matrix<const float> from, Matrix<float> to, std::int64_t token,
                                   std::int64_t output) {
    const float* key = Finishes ? scan_.keys.at(token, key_head_) : nullptr;
    const float* query = Finishes ? scan_.queries.at(token, output * scan_.queries.heads / scan_.outputs.heads) : key;
    const float* next_key = Starts ? scan_.keys.at(token + 1, key_head_) : nullptr;
    const float* factors = Starts ? scan_.factors.at(token + 1, head_) : nullptr;
    const std::int64_t factor_step = scan_.factors.width == 1 ? 0 : 1;
    const std::int64_t depth = scan_.keys.width;
    const Row update = update_;
    Row answer{};
    Row recalled{};
    for (std::int64_t i = 0; i < depth; ++i) {
      const std::array numbers{Finishes ? key[i] : 0, Finishes ? query[i] : 0, Starts ? factors[i * factor_step] : 0,
                               Starts ? next_key[i] : 0};
#pragma GCC unroll 8
      for (std::int64_t v = 0; v < Count; ++v) {
        Vector held;
        std::memcpy(&held, from.data + (i * from.pitch) + (v * lanes), sizeof(Vector));
        if constexpr (Finishes) {
          held += update[v] * numbers[0];
          answer[v] += held * numbers[1];
        }
        if constexpr (Starts) {
          held *= numbers[2];
          recalled[v] += held * numbers[3];
        }
        if (Starts || to.data != nullptr) std::memcpy(to.data + (i * to.pitch) + (v * lanes), &held, sizeof(Vector));
      }
    }
#pragma GCC unroll 8
    for (std::int64_t v = 0; v < Count; ++v) {
      const Vector part = answer[v];
      if (Finishes) std::memcpy(scan_.outputs.at(token, output) + column_ + (v * lanes), &part, sizeof(Vector));
      if (Starts) recalled_[v] = recalled[v];
    }
  }

  Row update_{};
  Row recalled_{};
  const Scan& scan_;
  std::int64_t head_;
  std::int64_t column_;
  std::int64_t key_head_;
};

/// A task is a strip of one head of one sequence.
template <class Vector>
[[gnu::always_inline]] inline void run_tasks(const Scan& scan, std::int64_t begin, std::int64_t end) {
  using Single = Strip<Vector, 1>;
  using Whole = Strip<Vector, strip_width / Single::width>;
  alignas(64) std::array<float, most_cached> cache;  // NOLINT(*-member-init)
  const std::int64_t strips = ceil_div(scan.values.width, strip_width);
  for (std::int64_t task = begin; task < end; ++task) {
    const std::int64_t sequence = task / strips / scan.values.heads;
    const std::int64_t head = task / strips % scan.values.heads;
    std::int64_t column = task % strips * strip_width;
    if (column + strip_width <= scan.values.width) {
      Whole(scan, head, column).run(sequence, cache.data());
      continue;
    }
    for (; column + Single::width <= scan.values.width; column += Single::width)
      Single(scan, head, column).run(sequence, cache.data());
    for (; column < scan.values.width; ++column) Strip<float, 1>(scan, head, column).run(sequence, cache.data());
  }
}

#ifdef __x86_64__
[[gnu::target("avx2")]] void run_wide(const Scan& scan, std::int64_t begin, std::int64_t end) {
  run_tasks<Eight>(scan, begin, end);
}
#endif

void run_on_host(const Scan& scan, std::int64_t begin, std::int64_t end) {
#ifdef __x86_64__
  if (std::ranges::binary_search(host_features(), "avx2")) return run_wide(scan, begin, end);
#endif
  run_tasks<Four>(scan, begin, end);
}

std::int64_t row_width(const Tensor& x) { return x.shape()[2] * (x.shape().size() > 3 ? x.shape()[3] : 1); }

Rows<const float> rows_of(const Object& operand) {
  const Tensor& x = operand.tensor();
  return {x.elements<float>().data(), x.shape()[1], row_width(x)};
}

Rows<float> room_in(Tensor& x) {
  return {x.count() > 0 ? x.mutable_elements<float>().data() : nullptr, x.shape()[1], row_width(x)};
}

/// (queries, keys, values, factors, rates, past, bounds, corrects, keeps_states, keeps_updates)
Object state_scan(Arguments arguments) {
  const Extents& state = arguments[5].tensor().shape();
  const std::int64_t tokens = arguments[0].tensor().shape()[0];
  const std::int64_t heads = state[1];
  const auto bounds = arguments[6].tensor().elements<std::int64_t>();
  Scan scan{rows_of(arguments[0]), rows_of(arguments[1]), rows_of(arguments[2]), rows_of(arguments[3]),
            rows_of(arguments[4]), rows_of(arguments[5]), bounds.data(),         flag_of(arguments[7])};
  const std::int64_t answers = std::max(scan.queries.heads, heads);
  const bool heads_fit = std::min({heads, scan.queries.heads, scan.keys.heads}) > 0 && answers % heads == 0;
  if (!heads_fit || (scan.factors.width != 1 && scan.factors.width != state[2]) || bounds.front() != 0 ||
      bounds.back() != tokens || !std::ranges::is_sorted(bounds)) {
    fail({.code = ErrorCode::bad_value,
          .cause = "the heads, decays or cumulative lengths of a scan do not fit its state and tokens",
          .remedy = "share the heads evenly, and let the lengths rise from 0 to the number of tokens"});
  }
  Tensor outputs = Tensor::allocate(DType::f32, {tokens, answers, state[3]});
  Tensor present = Tensor::allocate(DType::f32, state);
  Tensor states = Tensor::allocate(DType::f32, {flag_of(arguments[8]) ? tokens : 0, heads, state[2], state[3]});
  Tensor updates = Tensor::allocate(DType::f32, {flag_of(arguments[9]) ? tokens : 0, heads, state[3]});
  scan.outputs = room_in(outputs);
  scan.present = room_in(present);
  scan.states = room_in(states);
  scan.updates = room_in(updates);

  const std::int64_t tasks = state[0] * heads * ceil_div(state[3], strip_width);
  const auto work = [&](std::int64_t begin, std::int64_t end) { run_on_host(scan, begin, end); };
  tokens * heads * scan.past.width < least_shared ? work(0, tasks) : CallContext::in_parallel(tasks, work);
  return {Object::Kind::tuple, {outputs, present, states, updates}};
}

const bool registered = register_builtin("state_scan", state_scan);

}  // namespace
}  // namespace isomorph
