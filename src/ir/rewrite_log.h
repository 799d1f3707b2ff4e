#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

// Each optimisation asks `may_rewrite<"its-name">()` just before it fires. A fuzzer can thus count what it has reached,
// and a wrong result can be traced to one firing, by refusing all after the Nth.

namespace isomorph {

struct Firing {
  std::string_view rewrite;
  std::string node;  ///< Such as `Conv "stem/conv"`; empty if it is unknown.
};

/// What the compiles of one model did, in order. Several threads may use it.
class RewriteLog {
 public:
  /// Once `limit` firings are logged, every rewrite is refused.
  explicit RewriteLog(std::optional<std::size_t> limit = std::nullopt) : limit_(limit) {}

  /// Logs the firing, unless it is refused.
  bool admit(std::string_view rewrite, std::string_view node, bool can_be_refused);
  std::vector<Firing> firings() const;

 private:
  std::optional<std::size_t> limit_;
  mutable std::mutex mutex_;
  std::vector<Firing> firings_;
};

/// While it lives, this thread's rewrites go to `log`, which may be null.
class RewriteScope {
 public:
  explicit RewriteScope(RewriteLog* log);
  /// Keeps the log, and stands for the node of each rewrite that names none.
  explicit RewriteScope(std::string_view node);
  RewriteScope(const RewriteScope&) = delete;
  RewriteScope& operator=(const RewriteScope&) = delete;
  ~RewriteScope();

  static bool admit(std::string_view rewrite, std::string_view node, bool can_be_refused);

 private:
  const RewriteScope* outer_;
  RewriteLog* log_;
  std::string_view node_;
};

/// Of all rewrites, whether or not they have fired.
const std::set<std::string_view>& rewrite_names();

/// A string literal as a template argument, so that each name is known from the program's start.
template <std::size_t Size>
struct RewriteName {
  // NOLINTNEXTLINE(google-explicit-constructor, modernize-avoid-c-arrays)
  consteval RewriteName(const char (&literal)[Size]) { std::copy_n(literal, Size, text.begin()); }
  std::array<char, Size> text{};
};

std::string_view register_rewrite(std::string_view name);

template <RewriteName Name>
inline const std::string_view registered_rewrite = register_rewrite(Name.text.data());

/// If not, the caller must leave the program as it is, or take the plainer way.
template <RewriteName Name>
bool may_rewrite(std::string_view node = {}) {
  return RewriteScope::admit(registered_rewrite<Name>, node, true);
}

/// Logs a choice for which there is no plainer way.
template <RewriteName Name>
void note_choice() {
  RewriteScope::admit(registered_rewrite<Name>, {}, false);
}

}  // namespace isomorph
