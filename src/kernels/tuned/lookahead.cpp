#include "kernels/tuned/lookahead.h"

namespace isomorph {

void Lookahead::add(const Expr& formula, const Axis& y, const Axis& x, const Axis& channel, const Expr& first,
                    std::int64_t count, const Band& band) {
  // A small image is still in the cache from the layer before.
  const double bytes = size_of(formula.dtype()) * estimate(y.extent * x.extent * channel.extent);
  if (x.at.is(0) || bytes < 0.25 * static_cast<double>(kernel_.machine().l2_bytes)) return;
  std::vector<Expr> loads;
  visit_nodes(formula, [&](const Expr& node) {
    if (node.op() != Op::load) return node.op() != Op::when;
    const Expr& offset = node.operand(0);
    const Expr across = coefficient_of(offset, x.at).value_or(0);
    if (!across.is(0) && across.is_static() && coefficient_of(offset, channel.at).value_or(0).is(1)) {
      loads.push_back(substitute(node, {{channel.at, first}}));
    }
    return false;
  });
  if (!loads.empty()) areas_.push_back({std::move(loads), y.at, x.at, band, count, pixel_finder(kernel_, band)});
}

void Lookahead::add_input(const Problem& problem, const Axis& channel, const Band& band) {
  if (!channel.extent.as_integer()) return;
  const Slide& y = problem.y;
  const Slide& x = problem.x;
  if (y.stride > y.taps() || x.stride > x.taps()) return;
  // The rows that it shares with the band above were read just now.
  const Band source{band.y * y.stride - y.pad + y.reach(1) - y.stride, band.x * x.stride - x.pad, band.rows * y.stride,
                    x.reach(band.width)};
  add(problem.input, y.source, x.source, channel, 0, channel.extent.payload(), source);
}

void Lookahead::add_output(const Problem& problem, const Band& band, const Expr& first, std::int64_t count) {
  if (problem.value.dtype() != problem.target.dtype) return;
  const Expr touched = select(variable("either", DType::boolean), problem.target[problem.offset], problem.value);
  add(touched, problem.y.result, problem.x.result, problem.column, first, count, band);
}

void Lookahead::plan(const Expr& shares) {
  for (Area& area : areas_) area.pixels_per_share = kernel_.let(ceil_div(area.band.rows * area.band.width, shares));
}

void Lookahead::fetch(const Expr& share) const {
  for (const Area& area : areas_) {
    const Expr first = share * area.pixels_per_share;
    kernel_.loop(min(area.pixels_per_share, area.band.rows * area.band.width - first), [&](const Expr& pixel) {
      const auto [row, position] = area.find(first + pixel);
      for (const Expr& load : area.loads) {
        const Expr offset =
            substitute(load.operand(0), {{area.y, area.band.y + row}, {area.x, area.band.x + position}});
        const Buffer start{load.payload(), load.dtype(), kernel_.let(offset)};
        const std::int64_t lines = ceil_div(area.channels * size_of(load.dtype()), cache_line);
        const std::int64_t at_once = lines <= 16 ? lines : 4;
        kernel_.loop(ceil_div(lines, at_once), [&](const Expr& trip) {
          for (std::int64_t i = 0; i < at_once; ++i) kernel_.prefetch(start, (trip * at_once + i) * cache_line, 2);
        });
      }
    });
  }
}

}  // namespace isomorph
