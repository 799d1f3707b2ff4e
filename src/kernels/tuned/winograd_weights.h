#pragma once

#include "kernels/tuned/winograd_plan.h"

namespace isomorph {

/// The panels of a Winograd convolution, one for each point of the transform. They are made at compile time, unless
/// the taps fit 16 bits: transformed, they would take up to eighteen times the room, so each task then makes its own.
class WinogradWeights {
 public:
  WinogradWeights(KernelBuilder& kernel, const Problem& problem, const WinogradPlan& plan)
      : kernel_(kernel),
        problem_(problem),
        tile_(plan.tile),
        down_(plan.y),
        across_(plan.x),
        is_narrow_(plan.is_narrow) {}

  /// Packs the taps, and transforms them or makes room to. Call it before what follows.
  void lay_out();
  /// Call it before `at` for the points of row `y`. Narrow weights must be asked for point by point, from the first.
  void prepare_row(const Expr& panel, const Expr& y) const;
  Buffer at(const Expr& panel, const Expr& y, const Expr& x) const;
  /// What to fetch while `tiles` tiles pass over `present`, the panel of `point`.
  Stream upcoming(const Expr& panel, const Expr& point, const Buffer& present, std::int64_t tiles) const;
  /// The panel of a direct convolution.
  Buffer plain(const Expr& panel) const { return taps_.from(panel * tap_count() * size_); }

 private:
  bool are_made_by_tasks() const { return taps_.dtype != DType::f32; }
  std::int64_t tap_count() const { return problem_.y.taps() * problem_.x.taps(); }
  Tensor transform(const Tensor& taps) const;
  Buffer factors_of(const ToomCook& transform) const;
  /// to[i] = sum of factors[t] * from[t * count + i]
  void combine(const Buffer& to, const Buffer& from, const Buffer& factors, std::int64_t taps,
               std::int64_t count) const;

  KernelBuilder& kernel_;
  const Problem& problem_;
  Tile tile_;
  const ToomCook& down_;
  const ToomCook& across_;
  bool is_narrow_;
  std::int64_t size_ = problem_.channel.extent.payload() * tile_.columns;  ///< Of one panel.

  Buffer taps_;    ///< [panel][tap][the panel's own layout]
  Buffer points_;  ///< Likewise for each point or, if tasks make them, the one in use.
  Buffer row_;     ///< Transformed downward only.
};

}  // namespace isomorph
