#include <numeric>
#include <unordered_map>

#include "ops/primitives/dims.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/movement.h"
#include "ops/primitives/quantized.h"
#include "optimise/quantization.h"

namespace isomorph {
namespace {

/// Repeats elementwise calls on all 256 codes, which the builder folds.
class Tabulator {
 public:
  explicit Tabulator(const RewriteContext& context) : context_(context) {}

  /// `x` for each code of the source; empty if something else decides it too.
  Value table_of(const Value& x, bool is_shared = false) {
    if (const auto found = tables_.find(x.term()); found != tables_.end()) return found->second;
    const Value table = derive(x, is_shared);
    return tables_[x.term()] = table.constant() != nullptr ? table : Value();
  }

  const Value& source() const { return source_; }
  /// Scales and clamps take about as long as a look-up.
  bool is_costly() const { return is_costly_; }

 private:
  static constexpr int most_calls = 24;

  Value derive(const Value& x, bool is_shared) {
    if (x.constant() != nullptr) return x.constant()->count() == 1 ? reshape(x, {}) : Value();
    const Call* producer = context_.producer(x);
    is_shared = is_shared || context_.uses(x) > 1;
    // Codes that others need are stored anyway.
    const bool continues = match<LookUp>(producer) && !is_shared;
    if (x.dtype() == DType::u8 && !continues) return every_code(x);
    if (producer == nullptr || producer->op() == nullptr || ++calls_ > most_calls) return {};
    const Call call = *producer;
    if (!call.op()->element || call.op()->access != Access::elementwise) return {};
    is_costly_ = is_costly_ || !is_cheap(call.op());
    std::vector<Value> operands;
    for (const Term& arg : call.args) {
      operands.push_back(continues && !operands.empty() ? Value(arg) : table_of(Value(arg), is_shared && !continues));
      if (!operands.back()) return {};
    }
    return Builder::current().call(call.op(), operands, call.attrs);
  }

  static bool is_cheap(const OpDef* op) {
    return op == op_of<Dequantize>() || op == elementwise_op(Op::min) || op == elementwise_op(Op::max);
  }

  Value every_code(const Value& codes) {
    if (source_) return {};
    source_ = codes;
    std::vector<std::int64_t> all(256);
    std::iota(all.begin(), all.end(), 0);
    return Value(integer_tensor(DType::u8, {256}, all));
  }

  const RewriteContext& context_;
  std::unordered_map<Term, Value> tables_;
  Value source_;
  int calls_ = 0;
  bool is_costly_ = false;
};

}  // namespace

Value tabulate(const Value& x, double scale, const Value& zero, const RewriteContext& context) {
  if (zero.dtype() != DType::u8) return {};
  Tabulator tabulator(context);
  const Value numbers = tabulator.table_of(x);
  if (!numbers || numbers.rank() != 1 || !tabulator.is_costly() || !same(tabulator.source().shape(), x.shape()))
    return {};
  if (!may_rewrite<"tabulate-codes">()) return {};
  return emit(LookUp{}, {tabulator.source(), quantize(DType::u8, numbers / scale, zero)});
}

}  // namespace isomorph
