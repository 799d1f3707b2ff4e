#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "ir/builder.h"

// Branches and loops, whose results' types follow from their blocks.

namespace isomorph {

/// A closed block that gives a tuple.
struct Block {
  Term body;
  std::vector<Type> types;  ///< Dimensions that only the block knows are undefined.
};

Block make_block(const std::function<std::vector<Value>()>& emit_body);

/// The most exact type that has the values of both. Dimensions that differ are undefined, and tensors that differ in
/// rank are objects. Different data types are an Error.
Type common_type(const Type& a, const Type& b);

/// `x` as a `type`, which is checked at run time. Undefined dimensions become new symbols.
Value narrow(const Value& x, const Type& type);

/// `condition` has one element.
std::vector<Value> branch(const Value& condition, const Block& then_block, const Block& else_block);

/// What one trip through a loop gives.
struct Trip {
  std::vector<Value> carried;
  std::vector<Value> collected;
  Value again;  ///< Empty means true.
};

struct LoopForm {
  std::optional<Expr> most_trips;
  Value condition;  ///< Of the first trip. Empty means true.
  std::vector<Value> initial;
  std::size_t collected_count = 0;
  /// Gets the number of the trip. It is called again whenever the carried values turn out to need wider types.
  std::function<Trip(const Expr&, const std::vector<Value>&)> body;
};

struct LoopResults {
  std::vector<Value> carried;
  std::vector<Value> sequences;  ///< Of the collected values, gathered in linear time.
  Expr trips;
  std::vector<std::vector<Type>> item_types;  ///< Of each sequence's elements: one for each rank that they may have.

  /// The values collected in one place, along a new first axis. If they may have several ranks and there is no trip,
  /// they count as having `usual_rank`, or else the highest.
  Value stacked(std::size_t position, std::optional<std::int64_t> usual_rank = {}) const;
};

/// A carried value that may have several ranks has outcomes (see ops/outcomes.h), in the body and after the loop.
LoopResults loop(const LoopForm& form);

/// For a loop's body: element `position` along the first axis, which is known to exist.
Value row_of(const Value& x, const Expr& position);

}  // namespace isomorph
