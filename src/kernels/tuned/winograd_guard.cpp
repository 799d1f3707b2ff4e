#include "kernels/tuned/winograd_guard.h"

#include <algorithm>
#include <cmath>

#include "kernels/tuned/shuffles.h"

namespace isomorph {
namespace {

/// The least Q of a pixel that is not all zeros. Smaller inputs would vanish when squared, so they fail the test.
constexpr double least_squares = 0x1p-90;

std::vector<float> largest_of_each(const std::vector<float>& values, std::size_t run) {
  std::vector<float> largest((values.size() + run - 1) / run);
  for (std::size_t i = 0; i < values.size(); ++i) largest[i / run] = std::max(largest[i / run], values[i]);
  return largest;
}

/// In one instruction, where NaN needs no care.
Expr lesser(const Expr& a, const Expr& b) { return select(a < b, a, b); }

Expr sum_of(std::int64_t count, const std::function<Expr(std::int64_t)>& term) {
  Expr sum = term(0);
  for (std::int64_t i = 1; i < count; ++i) sum = sum + term(i);
  return sum;
}

}  // namespace

WinogradGuard::WinogradGuard(KernelBuilder& kernel, const WinogradPlan& plan, const WinogradLimits& limits,
                             const Expr& widest)
    : kernel_(kernel),
      plan_(plan),
      sum_scales_(table_of(kernel, limits.sum_scales)),
      square_scales_(table_of(kernel, limits.square_scales)),
      least_scores_(table_of(kernel, largest_of_each(limits.least_scores, plan.tile.columns))),
      enough_spread_(table_of(kernel, {limits.enough_spread, limits.most_squares})),
      // Whole vectors run past a row's end.
      pitch_((ceil_div(widest, floats_per_line) + 1) * floats_per_line) {}

void WinogradGuard::measure(const Problem& part, const Expr& top, const Expr& left, const Expr& width,
                            const Expr& rows) const {
  const int lanes = kernel_.machine().lanes;
  kernel_.loop(plan_.y.inputs(), [&](const Expr& row) {
    const Expr y = kernel_.let(top + row * part.y.dilation);
    const auto clear = [&] {
      kernel_.loop(ceil_div(width, lanes), [&](const Expr& vector) {
        for (const Buffer& totals : {sums_, squares_})
          kernel_.store(totals, row * pitch_ + vector * lanes + kernel_.lane(lanes), constant(DType::f32, 0));
      });
    };
    kernel_.branch(
        part.y.covers(y) && part.x.source.extent > 0, [&] { measure_pixels(part, y, left, width, row * pitch_); },
        clear);
  });
  measure_windows(part, width, rows);
}

/// Half a vector of pixels at a time, whose S and Q fill one vector once their lanes are added.
void WinogradGuard::measure_pixels(const Problem& part, const Expr& y, const Expr& left, const Expr& width,
                                   const Expr& at) const {
  const int lanes = kernel_.machine().lanes;
  const int pixels = lanes / 2;
  const Expr last = part.x.source.extent - 1;
  kernel_.loop(ceil_div(width, pixels), [&](const Expr& group) {
    const Expr first = kernel_.let(left + group * pixels);
    Index positions;
    std::vector<Register> totals;
    for (int i = 0; i < pixels; ++i)
      positions.push_back(kernel_.let(max(min(first + i, last), 0), part.x.source.extent));
    for (int i = 0; i < lanes; ++i)
      totals.push_back(kernel_.declare(constant(DType::f32, 0) + (i < pixels ? 0 : least_squares), lanes));

    kernel_.for_vectors(part.channel.extent, lanes, [&](const Expr& channels) {
      // A narrow last vector is filled up with zeros.
      const int count = kernel_.lanes_of(channels);
      const auto filled = unrolled(lanes, [&](int lane) { return std::min(lane, count); });
      const auto whole = [&](const Expr& x) {
        return count == lanes ? kernel_.let(x) : kernel_.shuffle(x, constant(DType::f32, 0), filled);
      };
      const Expr sum_scale = whole(sum_scales_[channels]);
      const Expr square_scale = whole(square_scales_[channels]);
      for (int i = 0; i < pixels; ++i) {
        const Expr input = whole(part.input_at(y, positions[i], channels));
        const Expr scaled = input * square_scale;
        kernel_.write(totals[i], fma(apply(Op::abs, {input}), sum_scale, kernel_.read(totals[i])));
        kernel_.write(totals[pixels + i], fma(scaled, scaled, kernel_.read(totals[pixels + i])));
      }
    });

    const Expr both = lane_sums(kernel_, unrolled(lanes, [&](int i) { return kernel_.read(totals[i]); }));
    const auto half = [&](int start) {
      return kernel_.shuffle(both, both, unrolled(pixels, [&](int i) { return start + i; }));
    };
    const Expr lane = kernel_.lane(pixels);
    const Expr is_inside = cast(DType::u32, cast(DType::i32, first) + cast(DType::i32, lane)) <= cast(DType::u32, last);
    const Expr sums = half(0);
    const Expr squares = half(pixels);
    const Expr is_blank = sums == 0 && squares == least_squares * lanes;
    kernel_.store(sums_, at + group * pixels + lane, select(is_inside, sums, 0));
    kernel_.store(squares_, at + group * pixels + lane, select(is_inside && !is_blank, squares, 0));
  });
}

void WinogradGuard::measure_windows(const Problem& part, const Expr& width, const Expr& rows) const {
  const int lanes = kernel_.machine().lanes;
  kernel_.loop(ceil_div(width, lanes), [&](const Expr& vector) {
    const Expr at = vector * lanes + kernel_.lane(lanes);
    const auto across = [&](const Buffer& totals) {
      return unrolled(plan_.y.inputs(), [&](int row) {
        const auto tap = [&](std::int64_t x) { return totals[row * pitch_ + at + x * part.x.dilation]; };
        return kernel_.let(sum_of(part.x.taps(), tap));
      });
    };
    const Vectors sums = across(sums_);
    const Vectors squares = across(squares_);
    Expr least;
    for (int row = 0; row < plan_.y.outputs(); ++row) {
      const auto down = [&](const Vectors& each) {
        return sum_of(part.y.taps(), [&](std::int64_t y) { return each[(row * part.y.stride) + y]; });
      };
      const Expr sum = down(sums);
      const Expr here = sum * lesser(sum * sum / down(squares), enough_spread_[0]);
      least = row == 0 ? here : select(row < rows, lesser(here, least), least);
    }
    kernel_.store(least_, at, least);
    kernel_.store(column_squares_, at,
                  sum_of(plan_.y.inputs(), [&](std::int64_t row) { return squares_[row * pitch_ + at]; }));
  });
}

Expr WinogradGuard::score(const Problem& part, const Expr& position, const Expr& width) const {
  const Expr squares = kernel_.let(
      sum_of(plan_.x.inputs(), [&](std::int64_t x) { return column_squares_[position + x * part.x.dilation]; }));
  Expr least = least_[position];
  for (int x = 1; x < plan_.x.outputs(); ++x)
    least = select(x < width, lesser(least_[position + x * part.x.stride * part.x.dilation], least), least);
  // Inputs that are not finite fail the first test.
  return select(squares < most_squares_[0], select(squares == 0, HUGE_VAL, least / apply(Op::sqrt, {squares})), -1);
}

}  // namespace isomorph
