#include <array>

#include "os/process.h"
#include "runtime/builtins/arguments.h"
#include "runtime/builtins/context.h"
#include "runtime/random_streams.h"
#include "support/digest.h"

namespace isomorph {
namespace {

Object key_of(std::span<const std::uint64_t> source) {
  return Tensor::of(DType::u64, {}, std::vector{digest_of(std::as_bytes(source)).low});
}

/// The next of the stream that the seed starts. Draws from other streams do not move it.
Object next_key(std::int64_t seed) {
  return key_of(
      std::array{static_cast<std::uint64_t>(seed), RandomStreams::Call::stretch(), CallContext::next_draw(seed)});
}

/// With a seed, the key depends on it and on how many were drawn before in this call, and on nothing else.
Object random_key(Arguments arguments) {
  const std::span<const std::int64_t> seed = arguments[0].tensor().elements<std::int64_t>();
  if (const auto stream = RandomStreams::Call::default_seed(); stream && seed.empty()) return next_key(*stream);
  std::vector<std::uint64_t> source(seed.begin(), seed.end());
  source.push_back(CallContext::next_draw());
  if (seed.empty()) source[0] = random_bits();
  return key_of(source);
}

Object stream_key(Arguments arguments) { return next_key(only<std::int64_t>(arguments[0])); }

const bool registered = register_builtin("random_key", random_key) && register_builtin("stream_key", stream_key);

}  // namespace
}  // namespace isomorph
