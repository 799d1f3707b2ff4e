#include "ops/primitives/hash.h"

#include "ops/axes.h"
#include "ops/define.h"

namespace isomorph {
namespace {

struct MurmurHash {
  static constexpr std::string_view name = "murmur_hash";
  static constexpr std::array fields{"seed"};
  std::int64_t seed;

  TensorType infer(const TensorType& x) const {
    if (x.dtype != DType::string && bits_of(x.dtype) != 32 && bits_of(x.dtype) != 64)
      bad_type("only strings and numbers of 32 or 64 bits can be hashed");
    return {DType::u32, x.shape};
  }
};

const bool registered = define_ops<MurmurHash>();

}  // namespace

Value murmur_hash(const Value& x, std::uint32_t seed) { return emit(MurmurHash{seed}, {x}); }

}  // namespace isomorph
