// The IR's text form, and the type inference that it meets next. What parses must print as the same module.

#include "ir/text.h"

#include "harness.h"
#include "ir/verify.h"
#include "language/passes.h"
#include "support/error.h"

namespace isomorph {

void read_file(std::string_view file) {
  const Term module = parse(file);
  const std::string printed = print(module);
  verify(module);
  // An unknown type, such as ?t, is free, and so is another one each time that it is parsed.
  const auto key_of = [](const Term& term) { return StructuralKey(term, {.map_free_vars = true}); };
  const StructuralKey key = key_of(module);
  expect_no_error([&] { ensure(key_of(parse(printed)) == key, "the printed module means something else"); });
  const Term normal = normalize(module);
  expect_no_error([&] { verify(normal, Form::normal); });
}

}  // namespace isomorph
