#include "optimise/passes.h"
#include "optimise/rewriter.h"

namespace isomorph {

// Every rewrite folds on its way, so this is the one with no rule.
Term fold_constants(const Term& module) { return rewrite_with(module, {}); }

}  // namespace isomorph
