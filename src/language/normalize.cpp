#include "language/normalize.h"

#include "ir/verify.h"
#include "language/typing/checker.h"
#include "language/typing/sequence.h"

namespace isomorph {

Term normalize(const Term& module) {
  const Sequenced sequenced = sequence(module);
  Term result = Checker(sequenced.module).elaborate();
  // Inference can carry a symbol out of its scope, as through a reference.
  verify(result, Form::normal);
  return result;
}

}  // namespace isomorph
