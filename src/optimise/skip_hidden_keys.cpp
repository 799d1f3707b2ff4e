// A hidden key gets a weight of zero, unless its row sees no other or the scores are large enough to make up for the
// mask. Both are tested as the model runs, so no result changes, NaN included.

#include <algorithm>

#include "language/blocks.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/fused_attention.h"
#include "ops/primitives/magnitudes.h"
#include "ops/primitives/reduce.h"
#include "optimise/masks.h"
#include "optimise/passes.h"
#include "optimise/rewriter.h"

namespace isomorph {
namespace {

using enum Attention::Operand;

/// With fewer, measuring the keys costs about as much as attending to them.
constexpr std::int64_t least_rows = 8;

Value over_all(Combiner combiner, const Value& x) { return reshape(reduce(combiner, x, axis_range(0, x.rank())), {}); }

/// The ranges of keys to take where the scores allow it.
struct Shortcut {
  Value first;
  Value limit;
  Value is_shorter;  ///< For any row. Otherwise nothing is measured.
  Value gap;         ///< Zero unless it is shorter.
};

class KeySkipper {
 public:
  std::optional<Value> operator()(const Call& call, const RewriteContext& /*context*/) {
    const auto op = match<Attention>(&call);
    std::optional<Mask> mask = op ? masks_.read(call) : std::nullopt;
    if (!mask || mask->depth == 0 || provably(mask->shape[2] < least_rows) || product(mask->shape).is(0))
      return std::nullopt;
    if (!may_rewrite<"skip-hidden-keys">()) return std::nullopt;

    std::vector<Value> operands(call.args.begin(), call.args.end());
    const Shortcut shortcut = shortcut_for(*mask);
    if (number_in(shortcut.is_shorter) != 0) {
      const Value may_skip = less(least_gap(operands, *mask, shortcut.is_shorter), shortcut.gap);
      operands[first] = select(may_skip, shortcut.first, operands[first]);
      operands[limit] = select(may_skip, shortcut.limit, operands[limit]);
    }
    for (Value& operand : std::span(operands).subspan(extras)) operand = masks_.unstored(operand, *mask);
    return emit(*op, operands);
  }

 private:
  Shortcut shortcut_for(const Mask& mask) {
    const Sight sight = masks_.sight_of(mask);
    Shortcut& shortcut = shortcuts_[sight.sees.term()];
    const std::array parts{shortcut.first, shortcut.limit, shortcut.is_shorter, shortcut.gap};
    if (shortcut.gap && std::ranges::all_of(parts, is_in_scope)) return shortcut;

    const Value start = select(sight.sees, sight.first, sight.own_first);
    const Value end = select(sight.sees, sight.limit, sight.own_limit);
    const Value starts_later = less(sight.own_first, start);
    const Value is_any_shorter = over_all(Combiner::max, starts_later | less(end, sight.own_limit));
    shortcut.is_shorter = is_any_shorter & dimension(DType::boolean, select(mask.shape[2] >= least_rows, 1, 0));
    shortcut.first = cast(DType::i64, start);
    shortcut.limit = cast(DType::i64, end);
    shortcut.gap = select(shortcut.is_shorter, sight.gap, scalar(DType::f32, 0));
    return shortcut;
  }

  /// Between the bases of two keys, for the lower one to get no weight. Not finite if a hidden key would spoil its row.
  Value least_gap(const std::vector<Value>& operands, const Mask& mask, const Value& is_wanted) {
    const auto peaks = [&](const Value& x) {
      const Value columns = emit(Magnitudes{}, {reshape(x, joined({Shape(4 - x.rank(), 1), x.shape()})), is_wanted});
      return columns.shape()[1].same_as(mask.shape[1]) ? columns : reduce(Combiner::max, columns, {1});
    };
    const auto largest = [&](const Value& x) {
      return product(x.shape()).is(1) ? abs(x) : reduce(Combiner::max, peaks(x), {3});
    };
    const Value asked = peaks(operands[queries]);
    // Twice the bound, since rounding beside a large base may double a difference.
    Value stray = reduce(Combiner::sum, asked * peaks(operands[keys]), {3}) * 2;
    for (const auto& [step, formula] : mask.strays) {
      const Value operand = masks_.emit(formula, mask);
      const Value size = step == Op::divide ? over_all(Combiner::min, abs(operand)) : largest(operand);
      stray = isomorph::apply(step, {stray, step == Op::add ? size * 2 : size});
    }
    constexpr double beyond_exp = 256;
    const Value spoilt = largest(operands[values]) * 0;
    return stray * 2 + beyond_exp + spoilt;
  }

  Masks masks_{[](const Value& x) { return Builder::current().producer(x); }};
  std::unordered_map<Term, Shortcut> shortcuts_;  ///< By what their sight `sees`.
};

}  // namespace

Term skip_hidden_keys(const Term& module) {
  const auto attends = [](const Call& call) { return call.op() == op_of<Attention>(); };
  return any_call(module, attends) ? rewrite(module, KeySkipper()) : module;
}

}  // namespace isomorph
