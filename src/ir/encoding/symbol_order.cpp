#include <algorithm>
#include <map>

#include "expr/analysis.h"
#include "ir/encoding/encoder.h"

namespace isomorph {
namespace {

/// The dimension's text, in which `subject` is told from the other free symbols but they are not told apart.
std::string role_in(const Mention& mention, const Expr& subject) {
  const Expr other = symbol("other", {});
  Substitution names{{subject, symbol("subject", subject.bounds())}};
  for (const Expr& free : mention.free) {
    if (!free.same_as(subject)) names.emplace_back(free, other);
  }
  for (int position = 0; const Expr& bound : mention.bound) {
    names.emplace_back(bound, symbol("bound" + std::to_string(position++), bound.bounds()));
  }
  return to_string(substitute(mention.dimension, names));
}

}  // namespace

std::vector<Expr> order_by_role(const std::vector<Mention>& mentions) {
  std::map<std::int64_t, std::vector<std::pair<std::size_t, std::string>>> roles;
  std::vector<Expr> symbols;
  for (std::size_t position = 0; position < mentions.size(); ++position) {
    for (const Expr& free : mentions[position].free) {
      if (!roles.contains(free.payload())) symbols.push_back(free);
      roles[free.payload()].emplace_back(position, role_in(mentions[position], free));
    }
  }
  // With one end for all, it makes no difference whether a shared dimension was met once or twice.
  for (auto& [age, list] : roles) list.emplace_back(mentions.size(), "");
  std::ranges::stable_sort(symbols,
                           [&](const Expr& a, const Expr& b) { return roles[a.payload()] < roles[b.payload()]; });
  return symbols;
}

}  // namespace isomorph
