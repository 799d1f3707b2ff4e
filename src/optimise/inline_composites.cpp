#include <utility>

#include "language/blocks.h"
#include "optimise/passes.h"
#include "optimise/rewriter.h"

namespace isomorph {

Term inline_composites_except(const Term& module, const std::function<bool(const Call&)>& has_generator) {
  const auto is_composite = [](const Call& call) { return static_cast<bool>(call.op()->body); };
  bool may_have_more = true;
  const auto inlined = [&](const Call& call, const RewriteContext&) -> std::optional<Value> {
    if (!is_composite(call) || has_generator(call)) return std::nullopt;
    may_have_more = true;
    return call.op()->body(call.attrs, std::vector<Value>(call.args.begin(), call.args.end()));
  };
  Term result = module;
  while (std::exchange(may_have_more, false) && any_call(result, is_composite)) result = rewrite(result, inlined);
  return result;
}

Term inline_composites(const Term& module) {
  return inline_composites_except(module, [](const Call&) { return false; });
}

}  // namespace isomorph
