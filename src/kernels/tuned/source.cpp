#include "kernels/tuned/source.h"

#include "ir/rewrite_log.h"
#include "kernels/loop_nest.h"

namespace isomorph {

Staging::Staging(const Problem& problem, bool avoids_padding) {
  if (problem.producer) return;
  const Expr& input = problem.input;
  if (input.op() == Op::load && (avoids_padding || (!problem.y.is_padded() && !problem.x.is_padded()))) {
    const auto stride_of = [&](const Expr& at, bool matters) {
      const Expr stride = matters && !at.is(0) ? coefficient_of(input.operand(0), at).value_or(Expr()) : 0;
      return stride.defined() && stride.is_static() ? stride : Expr();
    };
    y_stride = stride_of(problem.y.source.at, problem.y.taps() > 1);
    x_stride = stride_of(problem.x.source.at, problem.x.taps() > 1);
    channel_stride = stride_of(problem.channel.at, true);
    // Channels far apart take a cache line each, which only a short reduction can afford.
    const bool is_compact =
        channel_stride.defined() && (channel_stride.is(1) || channel_stride.is(0) || estimate(problem.length()) <= 64);
    is_staged = !y_stride.defined() || !x_stride.defined() || !is_compact;
    if (problem.step.is_narrow() && !is_staged) {
      const bool has_words = channel_stride.is(1) && (problem.channel.extent % problem.step.per_word()).is(0);
      is_staged = !has_words || input.dtype() != problem.step.input;
    }
  }
  is_staged = is_staged || !may_rewrite<"product-direct">();
  if (is_staged) note_choice<"product-staged">();
  is_planar = is_staged && stride_along(input, problem.x.source.at) == 1 &&
              stride_along(input, problem.channel.at) > 1 && may_rewrite<"product-planar">();
}

Source::Source(KernelBuilder& kernel, const Problem& problem, Staging staging, const Bands& bands)
    : Staging(std::move(staging)), kernel_(kernel), problem_(problem) {
  if (!is_staged) return;
  const Expr rows = problem_.y.reach(bands.band_rows);
  const Expr width = problem_.x.reach(bands.band_width);
  const int per_word = problem_.step.per_word();
  staged_ = kernel_.scratch(rows * width * problem_.words() * per_word, problem_.step.input);
  channel_stride = is_planar ? rows * width : 1;
  x_stride = (is_planar ? 1 : problem_.words()) * per_word;
  y_stride = x_stride * width;
}

std::vector<ReductionAxis> Source::reduction() const {
  std::vector<ReductionAxis> axes{{problem_.y.tap, y_stride * problem_.y.dilation},
                                  {problem_.x.tap, x_stride * problem_.x.dilation}};
  axes.insert(is_planar ? axes.begin() : axes.end(),
              {Axis(problem_.words()), channel_stride * problem_.step.per_word(), true});
  return axes;
}

double Source::cycles_per_pixel() const {
  if (!is_staged) return 0;
  const auto& depthwise = problem_.producer;
  const double per_vector = depthwise
                                ? estimate(depthwise->length()) + cost_of(depthwise->value)
                                : cost_of(problem_.input) * static_cast<double>(problem_.y.stride * problem_.x.stride);
  return per_vector * estimate(problem_.channel.extent) / kernel_.machine().lanes;
}

void Source::prepare(const Index& outer, const Band& band, const Span& pixels, const Band& next,
                     Lookahead& ahead) const {
  if (!is_staged) return;
  const auto& depthwise = problem_.producer;
  const Problem part = (depthwise ? *depthwise : problem_).at(outer);
  depthwise ? stage_depthwise(part, band, pixels) : stage(part, band, bounds_of(kernel_, band, pixels));
  ahead.add_input(part, depthwise ? part.column : part.channel, next);
}

Expr Source::offset(const Problem& part, const Band& band, const Expr& row, const Expr& position) const {
  if (is_staged) return row * part.y.stride * y_stride + position * part.x.stride * x_stride;
  const Substitution corner{{part.y.source.at, (band.y + row) * part.y.stride - part.y.pad},
                            {part.x.source.at, (band.x + position) * part.x.stride - part.x.pad},
                            {part.channel.at, 0}};
  return substitute(part.input.operand(0), corner);
}

void Source::stage(const Problem& part, const Band& band, const Band& wanted) const {
  const Expr top = band.y * part.y.stride - part.y.pad;
  const Expr left = band.x * part.x.stride - part.x.pad;
  const Expr start = wanted.x * part.x.stride;
  const Expr end = kernel_.let(start + part.x.reach(wanted.width));
  const bool is_padded = part.x.is_padded();
  const Expr before = is_padded ? kernel_.let(clamp(-left, start, end)) : start;
  const Expr after = is_padded ? kernel_.let(clamp(part.x.source.extent - left, before, end)) : end;
  const Expr first_row = wanted.y * part.y.stride;
  for_span(kernel_, part.y.reach(band.rows), {first_row, first_row + part.y.reach(wanted.rows)}, [&](const Expr& row) {
    const auto input = [&](const Expr& x, const Expr& channel) { return part.input_at(top + row, left + x, channel); };
    const auto padding = [&](const Expr&, const Expr&) {
      return part.zero_point.defined() ? part.zero_point : constant(DType::f32, 0);
    };
    if (!is_padded && !part.y.is_padded()) return fill(row, start, end, input);
    // A row outside the image is all margin.
    const Expr is_inside = part.y.is_padded() ? part.y.covers(top + row) : boolean(true);
    if (!(before - start).is(0)) fill(row, start, before, padding);
    kernel_.branch(is_inside, [&] { fill(row, before, after, input); });
    fill(row, kernel_.let(select(is_inside, after, before)), end, padding);
  });
}

void Source::fill(const Expr& row, const Expr& first, const Expr& limit,
                  const std::function<Expr(const Expr&, const Expr&)>& input) const {
  const Axis x(limit - first);
  const Expr pixel = row * y_stride + (first + x.at) * x_stride;
  const Expr& channels = problem_.channel.extent;
  const auto element = [&](const Expr& channel) { return cast(staged_.dtype, input(first + x.at, channel)); };
  const int per_word = problem_.step.per_word();
  if (is_planar) {
    const Axis word(problem_.words());
    const Expr value = per_word == 1 ? element(word.at) : word_of(staged_.dtype, word.at, channels, element);
    return emit_loops(kernel_,
                      {{word.at, x.at}, staged_.as(value.dtype()), pixel / per_word + word.at * channel_stride, value});
  }
  emit_loops(kernel_,
             {{x.at, problem_.channel.at}, staged_, pixel + problem_.channel.at, element(problem_.channel.at)});
  if ((channels % per_word).is(0)) return;
  const Axis spare(x_stride - channels);
  emit_loops(kernel_, {{x.at, spare.at}, staged_, pixel + channels + spare.at, constant(staged_.dtype, 0)});
}

void Source::stage_depthwise(Problem part, const Band& band, const Span& pixels) const {
  part.target = staged_;
  part.value = cast(staged_.dtype, part.value);
  part.offset = (part.y.result.at - band.y) * y_stride + (part.x.result.at - band.x) * x_stride + part.column.at;
  emit_depthwise_band(kernel_, part, band, pixels);
}

}  // namespace isomorph
