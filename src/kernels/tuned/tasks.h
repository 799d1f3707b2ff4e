#pragma once

#include <functional>

#include "kernels/builder.h"

// Tasks that are fine enough for any number of threads, and cost one thread nothing. A kernel's work comes in bands
// that suit the cache. A task is one slice of a band, such as a tile's rows, for one panel of weights. A thread takes
// its neighbouring tasks as one: it prepares their slices once, and goes panel by panel. Each result must be computed
// alike, whichever others come with it.

namespace isomorph {

struct Span {
  Expr first;
  Expr limit;
};

/// Over a span of [0, extent).
void for_span(KernelBuilder& kernel, const Expr& extent, const Span& span, const KernelBuilder::LoopBody& body);

struct TaskGrid {
  Shape outer;
  Shape bands;  ///< How many there are in each direction, for each outer index.
  /// Of the band at a position, which has the outer axes and then those. The first band has the most.
  std::function<Expr(const Index& position)> slices;
  Expr panels = 1;
  /// The cycles that threads repeat if they share a band: to prepare it all, or else to fetch all the weights.
  double preparing = 0;
  double fetching = 0;

  Expr most_slices() const;
  Expr count() const;
};

/// What a thread has of one band.
struct BandShare {
  using PanelBody = std::function<void(const Expr& panel, const Span& slices)>;

  Index position;
  Expr number;  ///< Among all bands.
  Span slices;  ///< Those that any of its panels needs.
  std::function<void(const PanelBody& body)> for_panels;
};

using ShareBody = std::function<void(const BandShare&)>;

/// The kernel's outermost loop.
void share_bands(KernelBuilder& kernel, const TaskGrid& grid, const ShareBody& body);
/// What that does with the `tasks` of one call.
void for_shares(KernelBuilder& kernel, const TaskGrid& grid, const Span& tasks, const ShareBody& body);

/// For TaskGrid::fetching.
double cycles_to_fetch(double weight_bytes);

}  // namespace isomorph
