#pragma once

#include <array>

#include "ir/builder.h"

// Tensors that grow from call to call, such as a decoder's keys and values.

namespace isomorph {

/// Along `axis`: the past up to `starts`, then the rows, then zeros up to `length`. The i64 starts are broadcast
/// against the axes before `axis`.
struct Append {
  static constexpr std::string_view name = "append";
  static constexpr std::array fields{"axis", "length", "in_place"};
  static constexpr Access access = Access::gather;
  std::int64_t axis;
  Expr length;
  /// Whether the past is the result of a Reserve, which nothing else uses. The result then has its shape and may be
  /// its memory; what lies beyond `length` is unspecified.
  bool in_place;

  TensorType infer(const TensorType& past, const TensorType& rows, const TensorType& starts) const;
  Expr element(const Index& at, const View& past, const View& rows, const View& starts) const;

  /// The start that serves an index, of which the first `axis` entries are enough.
  Expr start_at(const Index& at, const View& past, const View& starts) const;
  /// An element from that start on.
  Expr new_element(const Index& at, const View& rows, const Expr& start) const;
};

/// A tensor that begins with the operand's corner of extents `shape`, and has room for `length` along `axis`. It is the
/// operand's own memory if that is a state's, and has the room.
struct Reserve {
  static constexpr std::string_view name = "reserve";
  static constexpr std::array fields{"axis", "shape", "length"};
  std::int64_t axis;
  Shape shape;
  Expr length;

  TensorType infer(const TensorType& past) const;
};

/// Likewise, for an Append whose `starts` may lie within the past, so that a state can keep what it writes over.
struct ReserveFrom {
  static constexpr std::string_view name = "reserve_from";
  static constexpr std::array fields{"axis", "shape", "length"};
  std::int64_t axis;
  Shape shape;
  Expr length;

  TensorType infer(const TensorType& past, const TensorType& starts) const;
};

/// The operand's corner of extents `shape`, which shares its memory.
struct CutCorner {
  static constexpr std::string_view name = "cut_corner";
  static constexpr std::array fields{"shape"};
  Shape shape;

  TensorType infer(const TensorType& whole) const;
};

/// Whether `call`, which may be null, is a Slice from the first element in steps of 1, as sizes are relabelled by.
bool is_corner_slice(const Call* call);

}  // namespace isomorph
