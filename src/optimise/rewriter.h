#pragma once

#include <functional>
#include <optional>

#include "ir/builder.h"
#include "ir/rewrite_log.h"

namespace isomorph {

/// What a rule may ask about the block that is being rebuilt.
class RewriteContext {
 public:
  virtual ~RewriteContext() = default;
  /// The variable that the call in question gives, in the module that is being rewritten.
  virtual const Term& result() const = 0;
  /// The call that gives `value` in the rebuilt block, or null.
  virtual const Call* producer(const Value& value) const = 0;
  /// How often the value that `value` replaces was used, results and nested blocks included.
  /// A value that a rule made on the way counts as used once.
  virtual std::int64_t uses(const Value& value) const = 0;
};

/// The value of a constant with one element.
std::optional<double> number_in(const Value& x);
bool has_only_constants(const Call& call);

/// Sees one operator call whose operands are already rebuilt. It may emit a replacement of the same type.
using Rule = std::function<std::optional<Value>(const Call&, const RewriteContext&)>;

using RuleFunction = std::optional<Value> (*)(const Call&, const RewriteContext&);

/// `Replace` as an optimisation, which the rewrite log sees and may refuse.
template <RewriteName Name, RuleFunction Replace>
std::optional<Value> logged(const Call& call, const RewriteContext& context) {
  const std::optional<Value> replacement = Replace(call, context);
  return replacement && may_rewrite<Name>(call.origin) ? replacement : std::nullopt;
}

/// Rebuilds every block of a module in normal form, in order, folding constants on the way and dropping what is no
/// longer used. What a rule emits carries the call's origin and is not offered to the rule again.
Term rewrite(const Term& module, const Rule& rule);
/// What the first of `rules` that takes the call gives.
std::optional<Value> first_of(std::initializer_list<RuleFunction> rules, const Call& call,
                              const RewriteContext& context);
/// With the first of `rules` that takes each call.
Term rewrite_with(const Term& module, std::initializer_list<RuleFunction> rules);

}  // namespace isomorph
