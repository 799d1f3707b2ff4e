#include "language/typing/placement.h"

#include <ranges>
#include <unordered_map>

#include "language/blocks.h"

namespace isomorph {

Placement::Id Placement::enter(bool is_block) {
  const auto id = static_cast<Id>(places_.size());
  places_.push_back({is_block});
  if (!open_.empty()) reuse(id);
  return open_.emplace_back(id);
}

void Placement::leave() {
  finished_.push_back(open_.back());
  open_.pop_back();
}

void Placement::reuse(Id expression) { places_[expression].users.push_back(open_.back()); }

void Placement::add(Binding binding, std::vector<Id> blocks) {
  statements_.push_back({std::move(binding), open_.back(), std::move(blocks)});
}

Placement::Id Placement::common_block(Id a, Id b) const {
  while (a != b) {
    Id& deeper = places_[a].depth > places_[b].depth ? a : b;
    deeper = places_[deeper].block;
  }
  return a;
}

Term Placement::finish() {
  // Users finish after what they use, so in reverse each is placed first.
  for (const Id id : std::views::reverse(finished_)) {
    Place& place = places_[id];
    for (const Id user : place.users) {
      place.block = place.block == none ? block_for(user) : common_block(place.block, block_for(user));
    }
    if (place.block != none) place.depth = places_[place.block].depth + 1;
  }

  std::unordered_map<Id, std::vector<Binding>> contents;
  Term last;
  for (auto& [binding, place, blocks] : statements_) {
    if (!blocks.empty()) {
      Parts parts = parts_of(binding.value);
      for (std::size_t i = 0; i < blocks.size(); ++i) {
        parts.blocks[i] = Let{std::move(contents[blocks[i]]), parts.blocks[i].as<Let>()->body};
      }
      binding.value = with_parts(binding.value, parts);
    }
    last = contents[block_for(place)].emplace_back(std::move(binding)).value;
  }
  return last;
}

}  // namespace isomorph
