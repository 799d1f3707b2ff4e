#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "ir/term.h"
#include "support/digest.h"

namespace isomorph {

struct StructuralOptions {
  bool map_free_vars = false;
  bool skip_tensor_content = false;
};

/// The one notion of sameness. Hash and equality both come from one canonical encoding, so they cannot disagree,
/// and equality never trusts a digest.
class StructuralKey {
 public:
  explicit StructuralKey(const Term& term, StructuralOptions options = {});
  /// The key of something that is no term but has a canonical encoding of its own, such as a kernel.
  static StructuralKey of_encoding(std::string encoding);

  std::uint64_t hash() const;
  /// The digest of the whole encoding, which `force_hash_collisions` leaves alone: for names, never for sameness.
  const Digest& digest() const;
  bool operator==(const StructuralKey& other) const;
  /// The full encoding of a key that was made from one.
  const std::string& encoding() const;

 private:
  struct Body;
  explicit StructuralKey(std::shared_ptr<const Body> body);
  std::shared_ptr<const Body> body_;
};

/// Whether the keys of `a` and `b` are equal.
bool structural_equal(const Term& a, const Term& b, StructuralOptions options = {});

/// For tests: gives every later key one hash, which must change nothing but speed. Setting the environment variable
/// ISOMORPH_FORCE_HASH_COLLISIONS to 1 does so from the start.
void force_hash_collisions(bool forced);

}  // namespace isomorph

template <>
struct std::hash<isomorph::StructuralKey> {
  std::size_t operator()(const isomorph::StructuralKey& key) const { return key.hash(); }
};
