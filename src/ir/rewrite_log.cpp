#include "ir/rewrite_log.h"

#include <utility>

#include "os/fork_safe.h"

namespace isomorph {
namespace {

thread_local const RewriteScope* innermost = nullptr;

std::set<std::string_view>& names() {
  static std::set<std::string_view> all;
  return all;
}

}  // namespace

bool RewriteLog::admit(std::string_view rewrite, std::string_view node, bool can_be_refused) {
  const ForkBarrier barrier;
  const std::scoped_lock lock(mutex_);
  if (can_be_refused && limit_ && firings_.size() >= *limit_) return false;
  firings_.push_back({rewrite, std::string(node)});
  return true;
}

std::vector<Firing> RewriteLog::firings() const {
  const ForkBarrier barrier;
  const std::scoped_lock lock(mutex_);
  return firings_;
}

RewriteScope::RewriteScope(RewriteLog* log) : outer_(std::exchange(innermost, this)), log_(log) {}

RewriteScope::RewriteScope(std::string_view node)
    : outer_(std::exchange(innermost, this)), log_(outer_ != nullptr ? outer_->log_ : nullptr), node_(node) {}

RewriteScope::~RewriteScope() { innermost = outer_; }

bool RewriteScope::admit(std::string_view rewrite, std::string_view node, bool can_be_refused) {
  if (innermost == nullptr || innermost->log_ == nullptr) return true;
  return innermost->log_->admit(rewrite, node.empty() ? innermost->node_ : node, can_be_refused);
}

const std::set<std::string_view>& rewrite_names() { return names(); }

std::string_view register_rewrite(std::string_view name) { return *names().insert(name).first; }

}  // namespace isomorph
