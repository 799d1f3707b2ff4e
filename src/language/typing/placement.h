#pragma once

#include <cstdint>
#include <ranges>
#include <unordered_map>
#include <vector>

#include "language/blocks.h"

namespace isomorph {

/// Collects bindings during one depth-first walk of a function, and then sorts them into blocks.
class Placement {
 public:
  /// An expression, or a block inside one.
  using Id = std::int32_t;

  /// Starts an expression or block within the present one.
  Id enter(bool is_block) {
    const auto id = static_cast<Id>(places_.size());
    places_.push_back({is_block});
    if (!open_.empty()) reuse(id);
    return open_.emplace_back(id);
  }

  void leave() {
    finished_.push_back(open_.back());
    open_.pop_back();
  }

  /// The present expression or block also uses this earlier expression.
  void reuse(Id expression) { places_[expression].users.push_back(open_.back()); }

  /// Adds a binding to the present expression or block. Its value has a Let without bindings for each of `blocks`.
  void add(Binding binding, std::vector<Id> blocks = {}) {
    statements_.push_back({std::move(binding), open_.back(), std::move(blocks)});
  }

  /// The value of the last binding, with its blocks filled.
  Term finish() {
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

 private:
  static constexpr Id none = -1;
  struct Place {
    bool is_block;
    std::vector<Id> users;
    Id block = none;  ///< That holds it.
    std::int32_t depth = 0;
  };
  struct Statement {
    Binding binding;
    Id place;
    std::vector<Id> blocks;
  };

  Id block_for(Id place) const { return places_[place].is_block ? place : places_[place].block; }
  Id common_block(Id a, Id b) const {
    while (a != b) {
      Id& deeper = places_[a].depth > places_[b].depth ? a : b;
      deeper = places_[deeper].block;
    }
    return a;
  }

  std::vector<Place> places_;
  std::vector<Id> open_;
  std::vector<Id> finished_;
  std::vector<Statement> statements_;
};

}  // namespace isomorph
