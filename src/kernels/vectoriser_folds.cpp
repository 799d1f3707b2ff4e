#include <algorithm>

#include "expr/analysis.h"
#include "expr/op_table.h"
#include "kernels/builder.h"
#include "kernels/expand.h"
#include "kernels/vectoriser.h"
#include "ops/primitives/reduce.h"
#include "support/error.h"

namespace isomorph {
namespace {

/// Whether a loop around the term would cost about as much as the term.
bool is_brief(const Expr& term) {
  constexpr int most_operations = 8;
  int operations = 0;
  visit_nodes(term, [&](const Expr& node) {
    operations += node.op() == Op::fold || is_function(node.op()) ? most_operations + 1 : int{is_float(node.dtype())};
    return node.dtype() != DType::index;
  });
  return operations <= most_operations;
}

}  // namespace

void Vectoriser::hoist_folds(const Expr& value, std::span<const Expr> later) {
  std::vector<Expr> unbound(later.begin(), later.end());
  visit_nodes(value, [&](const Expr& node) {
    if (node.is_static() || known_.contains(node.node()) || node.op() == Op::when) return false;
    if (node.op() != Op::fold) return true;
    if (std::ranges::none_of(unbound, [&](const Expr& variable) { return mentions(node, variable); })) {
      const bool is_statement = depth_ == 0;
      const Id id = emit(node);
      if (is_statement) remember(node, id, false);
      return false;
    }
    unbound.push_back(node.operand(0));
    return true;
  });
}

void Vectoriser::accumulate(Id total, const Expr& fold, const Expr& term) {
  Expr so_far = pin(read(total));
  if (so_far.dtype() != fold.dtype()) so_far = bitcast(fold.dtype(), so_far);
  write(total, emit(combine(static_cast<Combiner>(fold.payload()), so_far, term)));
}

/// A long sum of floats goes in chunks, since a total that has grown large rounds like terms all the same way.
void Vectoriser::accumulate_over(Id total, const Expr& fold, const Expr& variable, const Expr& term) {
  constexpr std::int64_t chunk_size = 1024;
  const Expr& extent = variable.extent();
  const bool drifts = static_cast<Combiner>(fold.payload()) == Combiner::sum &&
                      (fold.dtype() == DType::f32 || fold.dtype() == DType::f64);
  if (is_unrolled(extent) && is_brief(term)) {
    for (std::int64_t step = 0; !extent.is(step); ++step) accumulate(total, fold, substitute(term, {{variable, step}}));
    return;
  }
  if (!drifts || provably(extent <= chunk_size)) {
    return loop(variable, 0, extent, [&] { accumulate(total, fold, term); });
  }
  const Expr chunk = counter("chunk", ceil_div(extent, chunk_size));
  loop(chunk, 0, chunk.extent(), [&] {
    const Id part = declare(fold.dtype(), at(total).lanes);
    write(part, emit(identity(Combiner::sum, fold.dtype())));
    loop(variable, chunk * chunk_size, min((chunk + 1) * chunk_size, extent), [&] { accumulate(part, fold, term); });
    accumulate(total, fold, pin(read(part)));
  });
}

Vectoriser::Id Vectoriser::emit_fold(const Expr& expr) {
  const Expr& variable = expr.operand(0);
  ensure(spread_of(variable.extent()).lanes == 1, "a fold's extent varies across lanes");
  hoist_folds(expr.operand(1), std::span(&variable, 1));
  const int lanes = spread_of(expr).lanes;
  if (lanes == 1 && folds_along_memory(expr)) return emit_fold_across_lanes(expr);
  const Id total = declare(expr.dtype(), lanes);
  write(total, emit(identity(static_cast<Combiner>(expr.payload()), expr.dtype())));
  accumulate_over(total, expr, variable, expr.operand(1));
  return read(total);
}

Vectoriser::Id Vectoriser::emit_fold_across_lanes(const Expr& expr) {
  const Expr& variable = expr.operand(0);
  const Expr& extent = variable.extent();
  const auto combiner = static_cast<Combiner>(expr.payload());
  const Expr neutral = identity(combiner, expr.dtype());
  const auto term_at = [&](const Expr& position) { return substitute(expr.operand(1), {{variable, position}}); };
  const auto halve_to = [&](Id vector, int lanes) {
    for (int half = at(vector).lanes / 2; half >= lanes; half /= 2) {
      const auto half_from = [&](int first) {
        return pin(shuffle(vector, vector, unrolled(half, [&](int i) { return first + i; })));
      };
      const Expr lower = half_from(0);
      vector = emit(combine(combiner, lower, half_from(half)));
    }
    return vector;
  };

  const Id outer_mask = std::exchange(mask_, none);
  // Several vectors at a time hide the latency of combining.
  const int lanes = machine_.lanes;
  const int wide = estimate(extent) >= 16 * lanes ? 4 * lanes : lanes;
  const Id wide_total = declare(expr.dtype(), wide);
  write(wide_total, emit(neutral));
  const Expr step = counter("step", extent / wide);
  accumulate_over(wide_total, expr, step, term_at(step * wide + lane(wide)));

  const Id total = declare(expr.dtype(), lanes);
  write(total, halve_to(read(wide_total), lanes));
  const Expr done = extent / wide * wide;
  const Expr last = counter("last", ceil_div(extent - done, lanes));
  loop(last, 0, last.extent(), [&] {
    const Expr each = lane(lanes);
    const Expr inside = cast(DType::i32, each) < cast(DType::i32, min(extent - done - last * lanes, lanes));
    const Expr term = term_at(done + last * lanes + each);
    if ((extent % lanes).is(0)) return accumulate(total, expr, term);
    masked(emit(inside), [&] { accumulate(total, expr, select(inside, term, neutral)); });
  });
  mask_ = outer_mask;
  return halve_to(read(total), 1);
}

bool folds_along_memory(const Expr& fold) {
  const Expr& variable = fold.operand(0);
  if (estimate(variable.extent()) < 8 || carrier_of(fold.dtype()) != fold.dtype()) return false;
  int consecutive = 0;
  int scattered = 0;
  bool is_innermost = true;
  visit_nodes(fold.operand(1), [&](const Expr& node) {
    if (!mentions(node, variable)) return false;
    is_innermost = is_innermost && node.op() != Op::fold;
    if (node.op() == Op::load) ++(mentions(node.operand(0) - variable, variable) ? scattered : consecutive);
    return true;
  });
  return is_innermost && consecutive >= scattered;
}

}  // namespace isomorph
