#include "ir/structural.h"

#include <algorithm>
#include <cstdlib>

#include "ir/encoding/encoding.h"
#include "ir/traverse.h"

namespace isomorph {
namespace {

/// Changes whenever the encoding does, and every hash with it.
constexpr std::uint32_t encoding_version = 1;

std::atomic<bool>& collisions_forced() {
  static const char* const setting = std::getenv("ISOMORPH_FORCE_HASH_COLLISIONS");
  static std::atomic<bool> forced = setting != nullptr && std::string_view(setting) == "1";
  return forced;
}

template <class T, class Same>
std::uint32_t find_or_add(std::vector<T>& items, std::unordered_multimap<std::uint64_t, std::uint32_t>& positions,
                          std::uint64_t hash, T item, Same same) {
  for (auto [entry, end] = positions.equal_range(hash); entry != end; ++entry) {
    if (std::invoke(same, items[entry->second], item)) return entry->second;
  }
  items.push_back(std::move(item));
  return positions.emplace(hash, items.size() - 1)->second;
}

void append(Words& words, const Digest& digest) {
  for (const std::uint64_t half : {digest.low, digest.high}) {
    words.push_back(static_cast<std::uint32_t>(half));
    words.push_back(static_cast<std::uint32_t>(half >> 32));
  }
}

}  // namespace

void force_hash_collisions(bool forced) { collisions_forced() = forced; }

std::uint64_t table_hash(const Digest& digest) { return collisions_forced() ? 0 : digest.low; }

Digest digest_of(std::span<const std::uint32_t> words) { return digest_of(std::as_bytes(words)); }

std::uint32_t EncodingTables::intern(Words code) {
  const std::uint64_t hash = table_hash(digest_of(code));
  return find_or_add(codes, code_positions_, hash, std::move(code), std::equal_to{});
}

std::uint32_t EncodingTables::intern(const Tensor& tensor) {
  return find_or_add(tensors, tensor_positions_, table_hash(tensor.digest()), tensor, &Tensor::same_content);
}

struct StructuralKey::Body {
  Digest digest;
  std::uint64_t hash;
  std::string encoding;
  std::uint32_t options = 0;
  std::vector<Words> codes;
  std::vector<Tensor> tensors;
};

StructuralKey::StructuralKey(std::shared_ptr<const Body> body) : body_(std::move(body)) {}

StructuralKey::StructuralKey(const Term& term, StructuralOptions options) {
  EncodingTables tables;
  encode(term, options, tables);
  // An option that changed nothing for this term leaves its hash alone.
  Words summary{encoding_version, static_cast<std::uint32_t>(tables.codes.size())};
  for (const Words& code : tables.codes) append(summary, digest_of(code));
  for (const Tensor& tensor : tables.tensors) append(summary, tensor.digest());
  const Digest digest = digest_of(summary);
  body_ = std::make_shared<Body>(
      Body{.digest = digest,
           .hash = table_hash(digest),
           .options = (options.map_free_vars ? 1U : 0U) | (options.skip_tensor_content ? 2U : 0U),
           .codes = std::move(tables.codes),
           .tensors = std::move(tables.tensors)});
}

StructuralKey StructuralKey::of_encoding(std::string encoding) {
  const Digest digest = digest_of(std::as_bytes(std::span(encoding)));
  return StructuralKey(std::make_shared<const Body>(Body{digest, table_hash(digest), std::move(encoding)}));
}

std::uint64_t StructuralKey::hash() const { return body_->hash; }
const Digest& StructuralKey::digest() const { return body_->digest; }
const std::string& StructuralKey::encoding() const { return body_->encoding; }

bool StructuralKey::operator==(const StructuralKey& other) const {
  return body_->options == other.body_->options && body_->encoding == other.body_->encoding &&
         body_->codes == other.body_->codes &&
         std::ranges::equal(body_->tensors, other.body_->tensors, &Tensor::same_content);
}

bool structural_equal(const Term& a, const Term& b, StructuralOptions options) {
  return StructuralKey(a, options) == StructuralKey(b, options);
}

FreeVariables free_variables(const Term& term) {
  EncodingTables tables;
  FreeVariables free;
  for (Variable& variable : encode(term, {.skip_tensor_content = true}, tables).free_variables) {
    if (!variable.term) {
      free.symbols.push_back(std::move(variable.symbol));
    } else {
      (variable.term.as<Var>() != nullptr ? free.vars : free.type_vars).push_back(std::move(variable.term));
    }
  }
  return free;
}

}  // namespace isomorph
