#include <sys/random.h>

#include "runtime/builtins/arguments.h"
#include "runtime/builtins/context.h"
#include "support/digest.h"

namespace isomorph {
namespace {

/// With a seed, the key depends on it and on how many were drawn before in this call, and on nothing else.
Object random_key(Arguments arguments) {
  const std::span<const std::int64_t> seed = arguments[0].tensor().elements<std::int64_t>();
  std::vector<std::uint64_t> source(seed.begin(), seed.end());
  source.push_back(CallContext::next_draw());
  if (seed.empty()) ensure(getentropy(source.data(), sizeof(source[0])) == 0, "the system gave no random bytes");
  return Tensor::of(DType::u64, {}, std::vector{digest_of(std::as_bytes(std::span(source))).low});
}

const bool registered = register_builtin("random_key", random_key);

}  // namespace
}  // namespace isomorph
