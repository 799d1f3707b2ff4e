#pragma once

#include <functional>
#include <optional>

#include "ir/builder.h"

namespace isomorph {

/// What a rule may ask about the block that is being rebuilt.
class RewriteContext {
 public:
  virtual ~RewriteContext() = default;
  /// The call that gives `value` in the rebuilt block, or null.
  virtual const Call* producer(const Value& value) const = 0;
  /// How often the value that `value` replaces was used, results and nested blocks included.
  /// A value that a rule made on the way counts as used once.
  virtual std::int64_t uses(const Value& value) const = 0;
};

/// Sees one operator call whose operands are already rebuilt. It may emit a replacement of the same type.
using Rule = std::function<std::optional<Value>(const Call&, const RewriteContext&)>;

/// Rebuilds every block of a module in normal form, in order, folding constants on the way and dropping what is no
/// longer used. What a rule emits carries the call's origin and is not offered to the rule again.
Term rewrite(const Term& module, const Rule& rule);

}  // namespace isomorph
