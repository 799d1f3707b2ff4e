#include "eval/fold.h"

#include <algorithm>
#include <utility>

#include "eval/formula.h"
#include "eval/operators.h"
#include "eval/small_folds.h"
#include "ir/dimensions.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/quantized.h"
#include "support/error.h"
#include "support/limits.h"

namespace isomorph {
namespace {

/// A result of this many bytes is always worth keeping.
constexpr double small_result = 1 << 20;
/// About a second's work. Generated kernels do it a hundred times faster.
constexpr double most_reads = 1 << 28;

thread_local bool small_folds_only = false;

double bytes_of(const Type& type) {
  const TensorType* tensor = as_tensor(type);
  const auto extents = tensor != nullptr ? constant_extents(tensor->shape) : std::nullopt;
  if (!extents) return 0;
  double bytes = size_of(tensor->dtype);
  for (const std::int64_t extent : *extents) bytes *= static_cast<double>(extent);
  return bytes;
}

bool has_only_constants(const Call& call) {
  if (!std::ranges::all_of(call.args, [](const Term& arg) { return arg.as<Constant>() != nullptr; })) return false;
  std::vector<Expr> dimensions;
  collect_dimensions(call.attrs, dimensions);
  return constant_extents(dimensions).has_value();
}

/// The size of a result is judged by its count of strings, which holds only for short ones.
bool has_long_strings(const Term& constant) {
  constexpr std::size_t longest = 1 << 10;
  const Tensor& tensor = constant.as<Constant>()->tensor;
  const auto is_long = [](const std::string& text) { return text.size() > longest; };
  return tensor.dtype() == DType::string && std::ranges::any_of(tensor.elements<std::string>(), is_long);
}

bool is_worth_folding(const Call& call, const Type& type) {
  if (std::ranges::any_of(call.args, has_long_strings)) return false;
  if (type.as<TensorType>() == nullptr && type.as<TupleType>() == nullptr) return false;
  // The codes of weights are kept for the kernels that read them as they are.
  const bool dequantizes = call.op() == op_of<Dequantize>() || call.op() == op_of<DequantizeBlocks>();
  if (dequantizes && as_tensor(type)->shape.size() >= 2) return false;
  double operand_bytes = 0;
  std::vector<TensorType> operands;
  for (const Term& arg : call.args) {
    const Value operand(arg);
    operand_bytes += bytes_of(operand.type());
    operands.push_back(operand.tensor_type());
  }
  // Widening f16 or padding for a kernel stays within this; expanding or dequantising does not.
  if (bytes_of(type) > 2 * operand_bytes + small_result) return false;
  if (call.op()->access != Access::window || !call.op()->element) return true;
  return Formula(*type.as<TensorType>(), *call.op(), call.attrs, operands).cost() <= most_reads;
}

std::optional<Value> value_of(const Object& object) {
  if (object.kind() == Object::Kind::tensor) return Value(object.tensor());
  const auto is_tensor = [](const Object& field) { return field.kind() == Object::Kind::tensor; };
  if (object.kind() != Object::Kind::tuple || !std::ranges::all_of(object.fields(), is_tensor)) return std::nullopt;
  std::vector<Value> fields;
  for (const Object& field : object.fields()) fields.emplace_back(field.tensor());
  return Builder::current().tuple(fields);
}

std::optional<Value> fold_composite(const Call& call) {
  const Builder scratch(fold_call);
  const Value result = call.op()->body(call.attrs, std::vector<Value>(call.args.begin(), call.args.end()));
  return result.constant() != nullptr ? std::optional(result) : std::nullopt;
}

std::optional<Value> fold_primitive(const Call& call) {
  std::vector<Object> operands;
  for (const Term& arg : call.args) operands.emplace_back(arg.as<Constant>()->tensor);
  const Object result = run_primitive(*call.op(), call.attrs, operands);
  for (const Object& operand : operands) {
    if (static_cast<double>(operand.tensor().bytes().size()) > small_result) operand.tensor().release_pages();
  }
  return value_of(result);
}

}  // namespace

std::optional<Value> fold_call(const Call& call, const Type& type) {
  const OpDef* op = call.op();
  if (op == nullptr || op->has_effect) return std::nullopt;
  if (!has_only_constants(call)) {
    return op->element ? fold_to_dimensions(call, *as_tensor(type)) : std::nullopt;
  }
  if (!is_worth_folding(call, type)) return std::nullopt;
  try {
    return op->body ? fold_composite(call) : fold_primitive(call);
  } catch (const Error& error) {
    // The call may be in a branch that is never taken, so its error waits until it runs.
    const ErrorCode code = error.diagnostic().code;
    if (code == ErrorCode::internal || code == ErrorCode::interrupted) throw;
    return std::nullopt;
  }
}

std::optional<Value> BoundedFolder::operator()(const Call& call, const Type& type) {
  constexpr double least_counted = 1 << 12;
  if (call.op() == nullptr || call.op()->has_effect || !has_only_constants(call) || bytes_of(type) < least_counted) {
    return fold_call(call, type);
  }
  if (small_folds_only || !is_worth_folding(call, type)) return std::nullopt;
  for (const Term& arg : call.args) {
    if (results_.contains(arg.node()->serial)) continue;
    allowance_ += limits::folded_bytes_per_byte * std::ssize(arg.as<Constant>()->tensor.bytes());
  }
  const auto bytes = static_cast<std::int64_t>(bytes_of(type));
  total_ += bytes;
  limits::folded_tensor_bytes.check(bytes - allowance_);
  limits::folded_total_bytes.check(total_ - allowance_);
  std::optional<Value> result = fold_call(call, type);
  if (result) results_.insert(result->term().node()->serial);
  return result;
}

SmallFoldsOnly::SmallFoldsOnly() : previous_(std::exchange(small_folds_only, true)) {}

SmallFoldsOnly::~SmallFoldsOnly() { small_folds_only = previous_; }

}  // namespace isomorph
