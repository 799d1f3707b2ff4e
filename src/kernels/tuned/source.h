#pragma once

#include <optional>
#include <vector>

#include "kernels/tuned/lookahead.h"
#include "kernels/tuned/problem.h"

namespace isomorph {

/// One axis of a reduction, and how far one step along it moves in the source. Channels step a word at a time.
struct ReductionAxis {
  Axis axis;
  Expr stride;
  bool is_channel = false;
};

/// The left operand of a product. It is read in place if it can be. Otherwise each band is first staged in scratch,
/// which is where padding, fused producers and depthwise convolutions come in.
class Source {
 public:
  /// With `depthwise`, its results stand for the problem's input.
  Source(KernelBuilder& kernel, const Problem& problem, const Problem* depthwise);

  bool has_adjacent_channels() const { return is_staged_ ? !is_planar_ : channel_stride_.is(1); }
  bool is_staged() const { return is_staged_; }
  std::string_view method() const;
  /// Makes room for the largest band. Call it before what follows.
  void reserve(const Bands& bands);
  /// Outermost first.
  std::vector<ReductionAxis> reduction() const;

  /// Stages `band` of the image at `outer`, if `is_new`, and asks `ahead` for what `next` will need.
  void prepare(const Index& outer, const Band& band, const Expr& is_new, const Band& next, Lookahead& ahead) const;
  Buffer buffer() const { return is_staged_ ? staged_ : Buffer{problem_.input.payload(), problem_.input.dtype()}; }
  /// Of the first tap and channel for a pixel of `band`.
  Expr offset(const Problem& part, const Band& band, const Expr& row, const Expr& position) const;

 private:
  void stage(const Problem& part, const Band& band) const;
  /// Copies the pixels [first, limit) of a staged row from `input(position, channel)`.
  void fill(const Expr& row, const Expr& first, const Expr& limit,
            const std::function<Expr(const Expr&, const Expr&)>& input) const;
  void stage_depthwise(Problem part, const Band& band) const;

  KernelBuilder& kernel_;
  const Problem& problem_;
  std::optional<Problem> depthwise_;
  bool is_staged_ = true;
  bool is_planar_ = false;  ///< Staged as [word][row][position], which suits an image that arrives that way.
  Buffer staged_;
  Expr y_stride_;
  Expr x_stride_;
  Expr channel_stride_;
};

}  // namespace isomorph
