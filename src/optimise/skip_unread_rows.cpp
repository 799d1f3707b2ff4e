// The rows that are read are put side by side, and products and the steps between them work on those alone. Attention
// sees them back in their batch, and leaves the other rows out. Which rows those are may be found as the model runs,
// and is all of them where a mask allows no less, so there is just one program.

#include <algorithm>
#include <map>
#include <ranges>

#include "eval/fold.h"
#include "ir/node_list.h"
#include "ir/rewrite_log.h"
#include "ops/layers.h"
#include "ops/primitives/check.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/fused_attention.h"
#include "ops/primitives/movement.h"
#include "optimise/needs.h"
#include "optimise/passes.h"
#include "support/interrupt.h"

namespace isomorph {
namespace {

/// Only a score that overflows could make up for a mask this deep.
constexpr double unbridgeable = 1e38;

bool is_heavy(const Call& call) { return is_product(call) || is_contraction(call) || call.op() == op_of<Attention>(); }

/// What a function's blocks share.
struct Context {
  Context(const Term& function, double gap) : uses(function), hiding_gap(gap) {
    for (const Let* block : blocks_in(function)) {
      for (const Binding& binding : block->bindings) producers.emplace(binding.var, binding.value.as<Call>());
    }
  }

  UseCounts uses;
  double hiding_gap;
  bool has_packed = false;
  TermMap<const Call*> producers;
  Masks masks{[this](const Value& x) {
    const auto found = producers.find(x.term());
    return found != producers.end() ? found->second : nullptr;
  }};
};

/// Emits a run of bindings, of which only the last may be late and bind sizes.
class Packer {
 public:
  Packer(std::span<const Binding> bindings, const std::unordered_set<Term>& late, Context& context)
      : bindings_(bindings),
        late_(late),
        context_(context),
        needs_(bindings, late, context.uses, context.masks, std::max(context.hiding_gap, 1.0)) {}

  void run() {
    const bool packs =
        std::ranges::any_of(needs_.selections(), &Selection::saves_work) && may_rewrite<"skip-unread-rows">();
    context_.has_packed = context_.has_packed || packs;
    const std::unordered_set<Term> leading = packs ? needed_first() : std::unordered_set<Term>();
    for (const Binding& binding : bindings_) {
      if (leading.contains(binding.var)) builder_.append(binding);
    }
    builder_.set_origin({});
    for (const Selection& selection : needs_.selections()) {
      if (packs && selection.saves_work)
        packings_.try_emplace(&selection, selection, context_.masks, context_.hiding_gap);
    }
    for (const Binding& binding : bindings_) {
      check_interrupt();
      if (leading.contains(binding.var)) continue;
      const Value value = packs ? replacement(binding) : Value();
      builder_.append(value ? Binding{binding.var, value.term()} : binding);
    }
  }

 private:
  struct Packed {
    Need need;
    Value value;
  };

  /// What the selections are made of, and the checks that this may rely on.
  std::unordered_set<Term> needed_first() const {
    std::unordered_set<Term> needed;
    for (const Selection& selection : needs_.selections()) {
      for (const Value& source : selection.sources) needed.insert(source.term());
    }
    for (const Binding& binding : std::views::reverse(bindings_)) {
      const bool checks = binding.checked || match<Check>(binding.value.as<Call>());
      if (late_.contains(binding.var) || (!checks && !needed.contains(binding.var))) continue;
      needed.insert(binding.var);
      for (const Term& operand : parts_of(binding.value).operands) needed.insert(operand);
    }
    return needed;
  }

  /// Empty if the binding stays as it is.
  Value replacement(const Binding& binding) {
    const auto* call = binding.value.as<Call>();
    if (call == nullptr || !late_.contains(binding.var)) return {};
    builder_.set_origin(call->origin);
    if (const auto mask = needs_.mask_of(binding.var)) {
      // A row that was left out need not be finite.
      const Value factor(call->args[*mask]);
      const Value is_hidden = equal(factor, 0);
      return factor * select(is_hidden, scalar(factor.dtype(), 0), Value(call->args[1 - *mask]));
    }
    const Need* need = needs_.of(binding.var);
    const Selection* keys = needs_.keys_of(binding.var);
    Value packed;
    if (call->op() == op_of<Attention>() && (need != nullptr || keys != nullptr)) {
      Value result = attend(*call, need != nullptr ? need->selection : nullptr, keys);
      if (need == nullptr) return result;
      packed = packings_.at(need->selection).pack(result, need->rows);
    } else if (need != nullptr) {
      packed = on_rows(*call, Value(binding.var).shape(), *need);
    }
    if (!packed) return {};
    made_packed_.insert(binding.var);
    packed_[binding.var].push_back({*need, packed});
    return packings_.at(need->selection).spread(packed, Value(binding.var).shape(), need->rows);
  }

  /// Rows are packed for a product, and stay so for as long as they can.
  Value on_rows(const Call& call, const Shape& shape, const Need& need) {
    const bool continues = std::ranges::any_of(call.args, [&](const Term& arg) { return made_packed_.contains(arg); });
    if (!continues && !is_product(call)) return {};
    const Passage passage = follow_rows(call, shape, need.rows);
    if (!passage.is_row_by_row) return {};
    std::vector<Value> operands(call.args.begin(), call.args.end());
    for (std::size_t i = 0; i < operands.size(); ++i) {
      if (passage.is_common[i]) continue;
      const std::optional<Rows>& own = passage.operands[i];
      operands[i] =
          own ? packed(operands[i], {need.selection, *own}) : packed(with_rows(operands[i], shape, need.rows), need);
    }
    const Shape smaller = packings_.at(need.selection).packed_shape(shape, need.rows);
    if (match<Reshape>(&call)) return emit(Reshape{smaller}, operands);
    if (match<BroadcastTo>(&call)) return emit(BroadcastTo{smaller}, operands);
    if (const auto slice = match<Slice>(&call)) return emit(Slice{slice->starts, slice->steps, smaller}, operands);
    return builder_.call(call.op(), operands, call.attrs);
  }

  /// An operand that is broadcast against `shape`, with the rows that this has.
  Value with_rows(const Value& x, const Shape& shape, const Rows& rows) {
    Shape wide = joined({Shape(shape.size() - x.rank(), 1), x.shape()});
    for (const Digit& digit : {rows.position, rows.entry.value_or(rows.position)}) wide[digit.axis] = shape[digit.axis];
    Value& known = widened_[x.term()];
    if (!known || !same(known.shape(), wide)) known = broadcast_to(x, wide);
    return known;
  }

  Value packed(const Value& x, const Need& need) {
    std::vector<Packed>& known = packed_[x.term()];
    for (const auto& [other, value] : known) {
      if (other.selection == need.selection && other.rows == need.rows) return value;
    }
    return known.emplace_back(need, packings_.at(need.selection).pack(x, need.rows)).value;
  }

  /// Either selection may be null, for all.
  Value attend(const Call& call, const Selection* rows, const Selection* keys) {
    std::vector<Value> operands(call.args.begin(), call.args.end());
    Value& first = operands[Attention::first];
    Value& limit = operands[Attention::limit];
    const auto [entry, is_new] = ranges_.try_emplace({rows, keys, first.term().node(), limit.term().node()});
    if (is_new) {
      if (keys != nullptr) {
        first = max(first, cast(DType::i64, packings_.at(keys).interior().first));
        limit = min(limit, cast(DType::i64, packings_.at(keys).interior().limit));
      }
      if (rows != nullptr) {
        const Value is_read = packings_.at(rows).interior().holds(rows->length);
        limit = select(is_read, limit, scalar(DType::i64, 0));
      }
      entry->second = {first, limit};
    }
    std::tie(first, limit) = entry->second;
    return builder_.call(call.op(), operands, call.attrs);
  }

  std::span<const Binding> bindings_;
  const std::unordered_set<Term>& late_;
  Context& context_;
  Builder& builder_ = Builder::current();
  Needs needs_;
  std::unordered_map<const Selection*, Packing> packings_;
  std::unordered_set<Term> made_packed_;
  std::unordered_map<Term, std::vector<Packed>> packed_;
  std::unordered_map<Term, Value> widened_;
  std::map<std::array<const void*, 4>, std::pair<Value, Value>> ranges_;
};

/// A binding is late if it is heavy or cannot move, or follows from one that is.
bool is_late(const Binding& binding, const std::unordered_set<Term>& late) {
  const auto* call = binding.value.as<Call>();
  if (match<Check>(call)) return false;
  const bool can_move = call != nullptr ? call->op() != nullptr && !call->op()->has_effect && !is_heavy(*call)
                                        : is<Var, Constant, TupleGetItem>(binding.value);
  return !can_move ||
         std::ranges::any_of(parts_of(binding.value).operands, [&](const Term& atom) { return late.contains(atom); });
}

Term pack_rows(const Term& value, Context& context) {
  Parts parts = parts_of(value);
  if (parts.blocks.empty()) return value;
  for (Term& block : parts.blocks) {
    Builder builder(fold_call);
    std::vector<Binding> run;
    std::unordered_set<Term> late;
    const auto finish_run = [&] {
      Packer(run, late, context).run();
      run.clear();
      late = {};
    };
    for (Binding binding : block.as<Let>()->bindings) {
      if (is_late(binding, late)) late.insert(binding.var);
      if (!is<Call>(binding.value)) binding.value = pack_rows(binding.value, context);
      run.push_back(binding);
      // Nothing that may use its sizes can move before it.
      if (late.contains(binding.var) && (binding.checked || !binding.symbols.empty())) finish_run();
    }
    finish_run();
    block = builder.finish(Value(block.as<Let>()->body));
  }
  return with_parts(value, parts);
}

Term skip_rows(const Term& module, double hiding_gap) {
  if (!any_call(module, [](const Call& call) { return is_product(call) || call.op() == op_of<Attention>(); }))
    return module;
  bool has_packed = false;
  const Term packed = map_functions(module, [&](const Term& function) {
    Context context(function, hiding_gap);
    Term result = pack_rows(function, context);
    has_packed = has_packed || context.has_packed;
    return result;
  });
  // That also drops each variable which now only names another.
  return has_packed ? fold_constants(packed) : module;
}

}  // namespace

Term skip_unread_rows(const Term& module) { return skip_rows(module, unbridgeable); }

Term skip_padding(const Term& module) { return skip_rows(zero_padding(module), 0); }

}  // namespace isomorph
