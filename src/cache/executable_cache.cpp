#include "cache/executable_cache.h"

#include "cache/disk_cache.h"
#include "runtime/executable_file.h"
#include "support/error.h"

// An entry's target line ends in its own name, so that a file under another's name is not taken for that model.

namespace isomorph {
namespace {

std::string entry_name(const std::string& key) {
  const std::string whole = std::string(build_digest()) + ' ' + key;
  return "models/" + digest_of(std::as_bytes(std::span(whole))).hex();
}

}  // namespace

std::optional<Executable> find_executable(const std::string& key, Audience audience, int threads) {
  const std::string entry = entry_name(key);
  const auto file = read_cache(entry, audience);
  if (!file) return std::nullopt;
  try {
    Executable found = std::move(read_executables(file, threads).front());
    if (!found.target.ends_with(entry)) return std::nullopt;
    found.target.resize(found.target.size() - entry.size());
    return found;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void store_executable(const std::string& key, Audience audience, Executable executable) {
  const std::string entry = entry_name(key);
  executable.target += entry;
  write_cache(entry, audience, [&](const ByteSink& write) { write_executables({&executable, 1}, write); });
}

}  // namespace isomorph
