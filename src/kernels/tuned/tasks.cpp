#include "kernels/tuned/tasks.h"

#include <algorithm>

#include "kernels/loop_nest.h"

namespace isomorph {
namespace {

/// Whether the threads in one band should take different slices rather than different panels.
bool should_divide_slices(const TaskGrid& grid) {
  constexpr double many_threads = 16;
  const auto repeats = [&](const Expr& count) { return std::min(estimate(count), many_threads) - 1; };
  return grid.preparing * repeats(grid.panels) > grid.fetching * repeats(grid.most_slices());
}

Shape extents_of(const TaskGrid& grid) {
  Shape extents = grid.outer;
  extents.insert(extents.end(), grid.bands.begin(), grid.bands.end());
  return extents;
}

Expr tasks_per_band(const TaskGrid& grid) { return max(grid.most_slices() * grid.panels, 1); }

/// The last band of each outer index has only the tasks that it needs, so that equal counts mean equal work.
Expr tasks_per_outer(const TaskGrid& grid) {
  Index last = extents_of(grid);
  for (Expr& at : last) at = at - 1;
  return max((product(grid.bands) - 1) * tasks_per_band(grid) + grid.slices(last) * grid.panels, 1);
}

/// A thread that has done its share takes pieces of others', which should repeat no work that would show.
Expr run_of(const TaskGrid& grid) {
  constexpr double little_work = 8000;
  if ((should_divide_slices(grid) || grid.panels.is(1)) && grid.fetching < little_work) return max(grid.panels, 1);
  return grid.preparing > 0 ? tasks_per_band(grid) : grid.most_slices();
}

/// A band's `tasks`, where all panels of a slice are neighbours.
BandShare slice_by_slice(KernelBuilder& kernel, const Expr& panels, const Span& tasks) {
  const auto slice_from = [=, &kernel](const Expr& task) { return kernel.let(ceil_div(task, panels)); };
  const auto for_panels = [=, &kernel](const BandShare::PanelBody& body) {
    kernel.loop(panels, [&](const Expr& panel) {
      const Span slices{slice_from(tasks.first - panel), slice_from(tasks.limit - panel)};
      kernel.branch(slices.first < slices.limit, [&] { body(panel, slices); });
    });
  };
  return {.slices = {kernel.let(tasks.first / panels), slice_from(tasks.limit)}, .for_panels = for_panels};
}

/// Likewise, where all slices of a panel are.
BandShare panel_by_panel(KernelBuilder& kernel, const Expr& panels, const Expr& slices, const Span& tasks) {
  if (panels.is(1)) return {.slices = tasks, .for_panels = [=](const BandShare::PanelBody& body) { body(0, tasks); }};
  const Span mine{kernel.let(tasks.first / slices), kernel.let(ceil_div(tasks.limit, slices))};
  const auto slices_of = [=, &kernel](const Expr& panel) {
    if (slices.is(1)) return Span{0, 1};
    return Span{kernel.let(max(tasks.first - panel * slices, 0)),
                kernel.let(min(tasks.limit - panel * slices, slices))};
  };
  const auto for_panels = [=, &kernel](const BandShare::PanelBody& body) {
    for_span(kernel, panels, mine, [&](const Expr& panel) { body(panel, slices_of(panel)); });
  };
  if (slices.is(1)) return {.slices = {0, 1}, .for_panels = for_panels};
  const Span first = slices_of(mine.first);
  return {.slices = {kernel.let(select(mine.limit - mine.first > 1, 0, first.first)), first.limit},
          .for_panels = for_panels};
}

}  // namespace

void for_span(KernelBuilder& kernel, const Expr& extent, const Span& span, const KernelBuilder::LoopBody& body) {
  if (extent.is(1)) return kernel.branch(span.first < span.limit, [&] { body(0); });
  const Expr index = counter("index", extent);
  kernel.loop(index, span.first, span.limit, [&] { body(index); });
}

Expr TaskGrid::most_slices() const { return max(slices(Index(outer.size() + bands.size(), 0)), 1); }

Expr TaskGrid::count() const { return product(outer) * tasks_per_outer(*this) * min(product(bands) * panels, 1); }

void share_bands(KernelBuilder& kernel, const TaskGrid& grid, const ShareBody& body) {
  kernel.task_range(grid.count(),
                    [&](const Expr& first, const Expr& limit) { for_shares(kernel, grid, {first, limit}, body); });
}

void for_shares(KernelBuilder& kernel, const TaskGrid& grid, const Span& tasks, const ShareBody& body) {
  kernel.set_run(run_of(grid));
  const Shape extents = extents_of(grid);
  const Expr bands = product(grid.bands);
  const Expr per_band = tasks_per_band(grid);
  const Expr per_outer = tasks_per_outer(grid);
  const auto band_of = [&](const Expr& task) {
    const Index place = split_position(kernel, kernel.let(task, grid.count()), Shape{product(grid.outer), per_outer});
    return kernel.let(place[0] * bands + place[1] / per_band);
  };
  const Span touched{band_of(tasks.first), band_of(tasks.limit - 1) + 1};
  for_span(kernel, product(extents), touched, [&](const Expr& band) {
    const Index position = split_position(kernel, band, extents);
    const Expr start = kernel.let(band * per_band - band / max(bands, 1) * (bands * per_band - per_outer));
    const Expr slices = kernel.let(grid.slices(position));
    const Expr all = slices * grid.panels;
    const Span here = all.is(1)
                          ? Span{0, 1}
                          : Span{kernel.let(max(tasks.first - start, 0)), kernel.let(min(tasks.limit - start, all))};
    kernel.branch(here.first < here.limit, [&] {
      BandShare share = should_divide_slices(grid) && !slices.is(1) ? slice_by_slice(kernel, grid.panels, here)
                                                                    : panel_by_panel(kernel, grid.panels, slices, here);
      share.position = position;
      share.number = band;
      body(share);
    });
  });
}

double cycles_to_fetch(double weight_bytes) {
  constexpr double bytes_per_cycle = 16;
  return weight_bytes / bytes_per_cycle;
}

}  // namespace isomorph
