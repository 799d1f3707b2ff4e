#include "ir/occurrences.h"

#include <bit>
#include <utility>

#include "support/error.h"

namespace isomorph {

Occurrences::Key occurrence_key(const Expr& expr) {
  return expr.op() == Op::variable ? (1ULL << 62) | expr.payload()
                                   : (1ULL << 63) | std::bit_cast<std::uint64_t>(expr.node());
}

Occurrences::Number Occurrences::find(Key key) {
  const Id item = newest(latest(key));
  if (item == none || items_[item].state != State::live) return 0;
  use(item);
  return items_[item].number;
}

void Occurrences::bind(Key variable, Number number) {
  const Id binding = add(variable, number, State::live);
  scopes_.push_back({binding, static_cast<std::uint32_t>(hidden_.size())});
  if (items_[binding].previous != none) mark_users(items_[binding].previous, State::hidden);
}

void Occurrences::capture(Key variable, Number number) { use(add(variable, number, State::live)); }

void Occurrences::close_scopes(std::size_t remaining) {
  for (; scopes_.size() > remaining; scopes_.pop_back()) {
    const Scope scope = scopes_.back();
    items_[scope.binding].state = State::ended;
    if (items_[scope.binding].first_use != none) mark_users(scope.binding, State::ended);
    for (; hidden_.size() > scope.hidden_before; hidden_.pop_back()) items_[hidden_.back()].state = State::live;
  }
}

void Occurrences::enter(Key object) { open_.push_back(add(object, 0, State::open)); }

void Occurrences::leave(Number number) {
  const Id item = open_.back();
  open_.pop_back();
  items_[item].number = number;
  items_[item].state = State::live;
  use(item);
}

void Occurrences::count_repeated_step() {
  constexpr std::uint64_t repeats_per_step = 64;
  constexpr std::uint64_t allowance = 1 << 20;
  if (++repeated_steps_ > (repeats_per_step * first_steps_) + allowance) {
    fail({.code = ErrorCode::limit,
          .cause = "shared expressions are reached under too many different bindings of the same variables",
          .remedy = "give each binding a variable of its own"});
  }
}

std::size_t Occurrences::page_start(Key number) {
  const auto [entry, is_new] = page_starts_.try_emplace(number, latest_.size());
  if (is_new) latest_.resize(latest_.size() + page_size, unseen);
  return entry->second;
}

Occurrences::Id& Occurrences::latest(Key key) {
  const Key number = key / page_size;
  Page& page = recent_pages_[number % recent_pages_.size()];
  if (page.number != number) page = {number, page_start(number)};
  return latest_[page.start + (key % page_size)];
}

Occurrences::Id Occurrences::newest(Id& latest) {
  if (latest == unseen) return none;
  while (latest != none && items_[latest].state == State::ended) latest = items_[latest].previous;
  return latest;
}

Occurrences::Id Occurrences::add(Key key, Number number, State state) {
  Id& slot = latest(key);
  Item& item = items_.emplace_back();
  item.number = number;
  item.is_repeat = slot != unseen;
  item.previous = newest(slot);
  item.state = state;
  return slot = static_cast<Id>(items_.size() - 1);
}

void Occurrences::use(Id item) {
  if (open_.empty()) return;
  uses_.push_back({open_.back(), items_[item].first_use});
  items_[item].first_use = static_cast<Id>(uses_.size() - 1);
}

Occurrences::Id Occurrences::survivor(Id item) {
  Id last = item;
  while (last != none && items_[last].state == State::ended) last = items_[last].heir;
  while (item != last) item = std::exchange(items_[item].heir, last);
  return last;
}

void Occurrences::mark_users(Id binding, State state) {
  for (std::vector<Id> pending{binding}; !pending.empty();) {
    const Id used = pending.back();
    pending.pop_back();
    for (Id link = items_[used].first_use; link != none; link = uses_[link].next) {
      if (state == State::hidden) ++repeated_steps_;
      const Id user = survivor(uses_[link].user);
      if (user == none || items_[user].state != State::live) continue;
      items_[user].state = state;
      items_[user].heir = open_.empty() ? none : open_.back();
      if (state == State::hidden) hidden_.push_back(user);
      pending.push_back(user);
    }
  }
}

}  // namespace isomorph
