#include "support/rewrite_log.h"

#include <utility>

#include "support/bad_option.h"
#include "support/error.h"
#include "support/fork_barrier.h"

namespace isomorph {
namespace {

thread_local const RewriteScope* innermost = nullptr;

std::set<std::string_view>& names() {
  static std::set<std::string_view> all;
  return all;
}

}  // namespace

RewriteLog::RewriteLog(std::optional<std::size_t> limit, std::string faulty)
    : limit_(limit), faulty_(std::move(faulty)) {
  if (faulty_.empty() || names().contains(faulty_)) return;
  bad_option("there is no rewrite \"" + faulty_ + '"', "use a name from isomorph.testing.rewrite_names()");
}

bool RewriteLog::admit(std::string_view rewrite, std::string_view node, bool can_be_refused) {
  const ForkBarrier barrier;
  const std::scoped_lock lock(mutex_);
  if (can_be_refused && limit_ && firings_.size() >= *limit_) return false;
  firings_.push_back({rewrite, std::string(node)});
  if (rewrite == faulty_) spoiled_.emplace(node);
  return true;
}

std::vector<Firing> RewriteLog::firings() const {
  const ForkBarrier barrier;
  const std::scoped_lock lock(mutex_);
  return firings_;
}

bool RewriteLog::has_spoiled(const std::string& node) const {
  const ForkBarrier barrier;
  const std::scoped_lock lock(mutex_);
  return spoiled_.contains(node);
}

RewriteScope::RewriteScope(RewriteLog* log) : outer_(std::exchange(innermost, this)), log_(log) {}

RewriteScope::RewriteScope(std::string_view node)
    : outer_(std::exchange(innermost, this)), log_(outer_ != nullptr ? outer_->log_ : nullptr), node_(node) {}

RewriteScope::~RewriteScope() { innermost = outer_; }

bool RewriteScope::admit(std::string_view rewrite, std::string_view node, bool can_be_refused) {
  if (innermost == nullptr || innermost->log_ == nullptr) return true;
  return innermost->log_->admit(rewrite, node.empty() ? innermost->node_ : node, can_be_refused);
}

bool RewriteScope::is_spoiled(const std::string& node) {
  return innermost != nullptr && innermost->log_ != nullptr && innermost->log_->has_spoiled(node);
}

const std::set<std::string_view>& rewrite_names() { return names(); }

std::string_view register_rewrite(std::string_view name) { return *names().insert(name).first; }

}  // namespace isomorph
