#include <algorithm>
#include <unordered_set>

#include "ir/node_list.h"
#include "ir/rewrite_log.h"
#include "language/blocks.h"
#include "ops/broadcast.h"
#include "ops/primitives/append.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/movement.h"
#include "optimise/passes.h"

namespace isomorph {
namespace {

class InPlaceAppender final : public BlockRebuilder {
 public:
  explicit InPlaceAppender(const Term& main)
      : parameters_(main.as<Function>()->params.begin(), main.as<Function>()->params.end()), uses_(main) {
    // Each with the other branch, if it is one.
    std::unordered_map<const Let*, Term> run_once{{main.as<Function>()->body.as<Let>(), {}}};
    for (const Let* block : blocks_in(main)) {
      for (const Binding& binding : block->bindings) {
        const Parts parts = parts_of(binding.value);
        const auto* call = binding.value.as<Call>();
        may_recurse_ = may_recurse_ || (call != nullptr && call->op() == nullptr);
        if (!run_once.contains(block)) continue;
        if (binding.var == block->body && is<Tuple>(binding.value))
          note_results(*block, parts.operands, run_once[block]);
        if (!is<If>(binding.value)) continue;
        for (const std::size_t side : {0U, 1U}) run_once.emplace(parts.blocks[side].as<Let>(), parts.blocks[1 - side]);
      }
    }
  }

  bool has_work() const { return !may_recurse_ && !results_.empty(); }

 private:
  void note_results(const Let& block, const std::vector<Term>& fields, const Term& other_branch) {
    const std::unordered_set<Term> returned(fields.begin(), fields.end());
    for (const Binding& binding : block.bindings) {
      const auto* call = binding.value.as<Call>();
      const bool adds_rows = match<Append>(call) || (match<Concat>(call) && call->args.size() == 2);
      if (adds_rows && returned.contains(binding.var)) results_.emplace(binding.var, other_branch);
    }
  }

  UseCounts& uses_in(const Term& block) {
    return branch_uses_.try_emplace(block, Function{.body = block}).first->second;
  }

  /// The parameter that `atom` is a corner of, if nothing else reads either but the `other_branch`, which then does not
  /// run. Empty otherwise.
  Value parameter_behind(Term atom, const Term& other_branch) {
    const auto is_sole = [&](const Term& used) {
      const std::int64_t excused = other_branch ? uses_in(other_branch)[used] : 0;
      return uses_[used] - excused == 1;
    };
    while (is_sole(atom) && !parameters_.contains(atom)) {
      const Call* call = Builder::current().producer(Value(atom));
      if (!is_corner_slice(call)) return {};
      atom = call->args[0];
    }
    return is_sole(atom) ? Value(atom) : Value();
  }

  std::optional<Value> simplify(Binding& binding) override {
    if (results_.contains(binding.var))
      return append(*binding.value.as<Call>(), Value(binding.var).shape(), results_[binding.var]);
    if (const auto* tuple = binding.value.as<Tuple>()) {
      std::vector<Term> fields = tuple->fields;
      for (Term& field : fields) {
        if (const auto whole = wholes_.find(field); whole != wholes_.end()) {
          field = emit(CutCorner{Value(field).shape()}, {whole->second}).term();
        }
      }
      binding.value = Tuple{fields};
    }
    return std::nullopt;
  }

  std::optional<Value> append(const Call& call, const Shape& shape, const Term& other_branch) {
    const Value parameter = parameter_behind(call.args[0], other_branch);
    const Shape past = Value(call.args[0]).shape();
    const auto concat = match<Concat>(&call);
    const std::int64_t axis = concat ? concat->axis : match<Append>(&call)->axis;
    // A tensor of fixed size does not grow from call to call.
    if (!parameter || parameter.dtype() == DType::string || past[axis].as_integer()) return std::nullopt;
    if (!may_rewrite<"append-in-place">(call.origin)) return std::nullopt;
    Builder::current().set_origin(call.origin);
    const Value room = concat ? emit(Reserve{axis, past, shape[axis]}, {parameter})
                              : emit(ReserveFrom{axis, past, shape[axis]}, {parameter, Value(call.args[2])});
    const Value starts = concat ? dimension(DType::i64, past[axis]) : Value(call.args[2]);
    const Value whole = emit(Append{axis, shape[axis], true}, {room, Value(call.args[1]), starts});
    const Value result = relabel(whole, shape);
    wholes_.emplace(result.term(), whole);
    return result;
  }

  std::unordered_set<Term> parameters_;
  UseCounts uses_;
  std::unordered_map<Term, UseCounts> branch_uses_;
  /// Calls that add rows, and that the block they are in gives; each with that block's other branch, if any.
  std::unordered_map<Term, Term> results_;
  std::unordered_map<Term, Value> wholes_;
  bool may_recurse_ = false;
};

}  // namespace

Term append_in_place(const Term& module) {
  Module result = as_module(module);
  const auto main = result.functions.find("main");
  if (main == result.functions.end()) return module;
  InPlaceAppender appender(main->second);
  if (appender.has_work()) main->second = appender.rebuild(main->second);
  return result;
}

}  // namespace isomorph
