#include "language/blocks.h"
#include "optimise/passes.h"
#include "optimise/rewriter.h"

namespace isomorph {
namespace {

bool is_composite(const Call& call) { return static_cast<bool>(call.op()->body); }

std::optional<Value> inline_composite(const Call& call, const RewriteContext& /*context*/) {
  if (!is_composite(call)) return std::nullopt;
  return call.op()->body(call.attrs, std::vector<Value>(call.args.begin(), call.args.end()));
}

}  // namespace

Term inline_composites(const Term& module) {
  Term result = module;
  while (any_call(result, is_composite)) result = rewrite(result, inline_composite);
  return result;
}

}  // namespace isomorph
