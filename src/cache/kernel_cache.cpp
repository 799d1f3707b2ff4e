#include "cache/kernel_cache.h"

#include <fmt/core.h>

#include "cache/disk_cache.h"

namespace isomorph {
namespace {

// An entry is the key's encoding, the object's digest, and the object.

std::string entry_name(const StructuralKey& key) { return fmt::format("kernels/{:016x}", key.hash()); }

}  // namespace

std::string hex_digest(std::string_view text) { return digest_of(std::as_bytes(std::span(text))).hex(); }

std::optional<std::string> find_object(const StructuralKey& key, Audience audience) {
  const auto file = read_cache(entry_name(key), audience);
  if (!file) return std::nullopt;
  const std::string_view entry(reinterpret_cast<const char*>(file->bytes().data()), file->bytes().size());
  const std::size_t start = key.encoding().size() + Digest().hex().size();
  if (entry.size() <= start) return std::nullopt;
  const std::string_view object = entry.substr(start);
  if (!entry.starts_with(key.encoding() + hex_digest(object))) return std::nullopt;
  return std::string(object);
}

void store_object(const StructuralKey& key, Audience audience, const std::string& object) {
  const std::string entry = key.encoding() + hex_digest(object) + object;
  write_cache(entry_name(key), audience, [&](const ByteSink& write) { write(std::as_bytes(std::span(entry))); });
}

}  // namespace isomorph
