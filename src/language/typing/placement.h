#pragma once

#include <cstdint>
#include <vector>

#include "ir/nodes.h"

namespace isomorph {

/// Collects bindings during one depth-first walk of a function, and then sorts them into blocks.
class Placement {
 public:
  /// An expression, or a block inside one.
  using Id = std::int32_t;

  /// Starts an expression or block within the present one.
  Id enter(bool is_block);
  void leave();
  /// The present expression or block also uses this earlier expression.
  void reuse(Id expression);

  /// Adds a binding to the present expression or block. Its value has a Let without bindings for each of `blocks`.
  void add(Binding binding, std::vector<Id> blocks = {});

  /// The value of the last binding, with its blocks filled.
  Term finish();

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
  Id common_block(Id a, Id b) const;

  std::vector<Place> places_;
  std::vector<Id> open_;
  std::vector<Id> finished_;
  std::vector<Statement> statements_;
};

}  // namespace isomorph
