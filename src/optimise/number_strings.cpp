#include <algorithm>

#include "language/blocks.h"
#include "ops/define.h"
#include "ops/primitives/indexing.h"
#include "optimise/passes.h"
#include "optimise/rewriter.h"

namespace isomorph {
namespace {

struct TabulateStrings {
  static constexpr std::string_view name = "tabulate_strings";

  Type infer(std::span<const TensorType> texts) const {
    Expr capacity = 1;
    for (const TensorType& text : texts) capacity = capacity + product(text.shape);
    TupleType result{{TensorType{DType::string, {capacity}}}};
    for (const TensorType& text : texts) result.fields.emplace_back(TensorType{DType::i64, text.shape});
    return result;
  }
};

struct LookUpStrings {
  static constexpr std::string_view name = "look_up_strings";

  TensorType infer(const TensorType& /*table*/, const TensorType& positions) const {
    return {DType::string, positions.shape};
  }
};

const bool registered = define_ops<TabulateStrings, LookUpStrings>();

bool holds_strings(const Value& x) { return as_tensor(x.type()) != nullptr && x.dtype() == DType::string; }

std::optional<Value> on_positions(const Call& call, const RewriteContext& context) {
  if (!call.op()->element) return std::nullopt;
  std::vector<Value> operands(call.args.begin(), call.args.end());
  std::vector<Value> texts;
  std::ranges::copy_if(operands, std::back_inserter(texts), holds_strings);
  if (texts.empty()) return std::nullopt;

  Builder& builder = Builder::current();
  if (texts.size() == 1 && holds_strings(operands.front())) {
    // Nothing is compared, so the operand is its own table, and a large one costs nothing.
    operands.front() = reshape(iota(DType::i64, product(texts[0].shape())), texts[0].shape());
    return emit(LookUpStrings{}, {texts[0], builder.call(call.op(), operands, call.attrs)});
  }
  const Value tabulated = emit(TabulateStrings{}, texts);
  const Value table = builder.field(tabulated, 0);
  for (std::int64_t field = 0; Value& operand : operands) {
    if (holds_strings(operand)) operand = builder.field(tabulated, ++field);
  }
  const Value result = builder.call(call.op(), operands, call.attrs);
  return holds_strings(Value(context.result())) ? emit(LookUpStrings{}, {table, result}) : result;
}

}  // namespace

Term number_strings(const Term& module) {
  const auto reads_strings = [](const Call& call) {
    return std::ranges::any_of(call.args, [](const Term& arg) { return holds_strings(Value(arg)); });
  };
  return any_call(module, reads_strings) ? rewrite(module, on_positions) : module;
}

}  // namespace isomorph
