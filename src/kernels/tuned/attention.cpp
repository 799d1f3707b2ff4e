// Attention without a tensor of scores. A task takes a bundle of one head's queries through all the keys that they see.
//
// Vectors run along the queries. Keys and values are then read in place, one element at a time, and softmax needs no
// sum across lanes. Queries too few to fill a vector, as in decoding, go one by one with vectors along the width.

#include "kernels/tuned/attention.h"

#include <cmath>
#include <numeric>

#include "expr/analysis.h"
#include "ir/rewrite_log.h"
#include "kernels/loop_nest.h"
#include "kernels/maths/functions.h"
#include "kernels/tuned/shuffles.h"
#include "kernels/tuned/subtotals.h"
#include "kernels/tuned/tile.h"
#include "ops/axes.h"
#include "ops/broadcast.h"

namespace isomorph {
namespace {

using enum Attention::Operand;

/// A multiple of both heights of tile, whose weights stay in the first-level cache.
constexpr std::int64_t keys_at_once = 96;
constexpr MultiplyStep multiply_step;
constexpr float lowest = std::numeric_limits<float>::lowest();

Tile wide_tile(const Machine& machine) { return {.rows = 6, .vectors = machine.registers / 8}; }

/// Whether code is written out for each vector of a head. Others, such as a symbolic width, take loops.
bool is_unrolled_width(const Expr& width) {
  constexpr std::int64_t widest = 1024;
  return width.as_integer() && width.payload() <= widest;
}

/// The queries take a scale that shrinks, so that a product which it would bring back into range does not overflow.
std::vector<View> scaled_early(const AttentionProblem& problem) {
  std::vector<View> operands = problem.operands;
  const auto& steps = problem.op.steps;
  if (problem.is_exact || steps.empty() || steps[0] != Op::multiply || !product(operands[extras].shape()).is(1))
    return operands;
  const Expr scale = operands[extras](Index(operands[extras].shape().size(), 0));
  const Expr shrinks = apply(Op::abs, {scale}) <= 1;
  operands[queries].read = [=, plain = operands[queries]](const Index& at) {
    return plain(at) * select(shrinks, scale, 1);
  };
  operands[extras].read = [=](const Index&) { return select(shrinks, 1, scale); };
  return operands;
}

class AttentionKernel {
 public:
  AttentionKernel(KernelBuilder& kernel, const AttentionProblem& problem, const Destination& destination)
      : kernel_(kernel), problem_(problem), destination_(destination) {}

  void emit() {
    const Shape grid{operands_[queries].shape()[0], operands_[queries].shape()[1], ceil_div(row_count_, bundle_size_)};
    kernel_.tasks(product(grid), [&](const Expr& task, const Expr&) {
      const Index position = split_position(kernel_, task, grid);
      head_ = {position[0], position[1]};
      const Expr top = kernel_.let(position[2] * bundle_size_);
      const Expr end = kernel_.let(min(top + bundle_size_, row_count_));
      if (!has_ranges_by_row()) return attend_rows(top, kernel_.let(min(end, in_vectors(row_count_))), end);

      // Rows at either end that have no keys are left out of the vectors.
      const auto outermost = [&](Combiner combiner, int step, const Expr& otherwise) {
        return over_rows(combiner, top, end - top, [&](const Index& row) {
          const Expr has_keys = cast(DType::i32, bound(first, row)) < cast(DType::i32, bound(limit, row));
          return select(has_keys, cast(DType::i32, row[2] + step), cast(DType::i32, otherwise));
        });
      };
      const Expr low = outermost(Combiner::min, 0, end);
      const Expr high = outermost(Combiner::max, 1, low);
      attend_rows(low, kernel_.let(low + in_vectors(high - low)), high);
      const Expr row = counter("row", row_count_);
      kernel_.loop(row, top, low, [&] { attend_nothing(row_at(row)); });
      kernel_.loop(row, high, end, [&] { attend_nothing(row_at(row)); });
    });
  }

 private:
  /// Less the rows that would fill less than half of a vector.
  Expr in_vectors(const Expr& rows) const {
    const Expr spare = rows % lanes_;
    return rows - select(spare * 2 < lanes_, spare, 0);
  }

  /// Those before `middle` as a bundle, and the others one by one.
  void attend_rows(const Expr& top, const Expr& middle, const Expr& end) {
    const Register first_single = kernel_.declare(middle, 1);
    if (!in_vectors(row_count_).is(0)) {
      // A bundle sums its values before it normalises, which may overflow. Its rows are then done again.
      kernel_.branch(top < middle, [&] {
        const Expr is_finite = attend_bundle(top, middle - top);
        kernel_.write(first_single, select(is_finite, middle, top));
      });
    }
    const Expr row = counter("row", row_count_);
    kernel_.loop(row, kernel_.read(first_single), end, [&] { attend_row(row_at(row)); });
  }

  bool varies_by_row(Attention::Operand which) const {
    const Expr row = counter("row", row_count_);
    return mentions(bound(which, row_at(row)), row);
  }
  bool has_ranges_by_row() const { return varies_by_row(first) || varies_by_row(limit); }

  /// Combines a position of each of `count` rows from `top` on.
  Expr over_rows(Combiner combiner, const Expr& top, const Expr& count,
                 const std::function<Expr(const Index&)>& position) {
    const Expr row = counter("row", kernel_.let(count));
    return kernel_.let(cast(DType::index, fold(combiner, row, cast(DType::i32, position(row_at(top + row))))));
  }

  /// exp(x) for x up to 0, which needs no guard against overflow. Hidden keys would leave denormals, which some CPUs
  /// multiply many times slower.
  Expr weight_of(const Expr& x) const {
    constexpr double least = -87.3365;  // Just above the logarithm of the least normal float.
    return problem_.is_exact ? maths::quick_exp(x) : select(x < least, 0, maths::quick_exp(max(x, least)));
  }
  Index row_at(const Expr& row) const { return {head_[0], head_[1], row}; }
  Expr bound(Attention::Operand which, const Index& row) const { return Attention::bound(operands_, which, row); }
  Expr shared(Attention::Operand which, const Expr& key, const Expr& column) const {
    return Attention::shared(operands_, which, row_at(0), key, column);
  }
  void store_result(const Expr& row, const Expr& column, const Expr& value) {
    kernel_.store(destination_.buffer, destination_.offset({head_[0], row, head_[1], column}), value);
  }
  /// Another thread may have written it, and rows lie too far apart for the processor to foresee.
  void prefetch(Attention::Operand which, const Expr& ahead) {
    if (!is_unrolled_width(operands_[which].shape()[3])) return;
    // Finding a key may take a load, which must stay in bounds.
    const Expr key = kernel_.let(min(ahead, key_count_ - 1), key_count_);
    for (std::int64_t column = 0; column < operands_[which].shape()[3].payload(); column += floats_per_line) {
      const Expr element = shared(which, key, column);
      if (element.op() == Op::load) kernel_.prefetch({element.payload()}, element.operand(0) * sizeof(float), 2);
    }
  }
  /// The most lanes that cover `width` evenly.
  int lanes_across(const Expr& width) const {
    return static_cast<int>(std::gcd(width.as_integer().value_or(1), lanes_));
  }

  // One query

  void attend_nothing(const Index& row) {
    const Expr extra = Attention::sink_of(operands_, row);
    const Expr total = kernel_.let(weight_of(extra - max(extra, lowest)));
    kernel_.for_vectors(value_width_, lanes_,
                        [&](const Expr& columns) { store_mean(row, columns, constant(DType::f32, 0), total); });
  }

  /// A row that sees no key has no mean.
  void store_mean(const Index& row, const Expr& columns, const Expr& mean, const Expr& total) {
    store_result(row[2], columns, op_.unless_blind(select(total > 0, mean, NAN), total));
  }

  void attend_row(const Index& row) {
    const Buffer weights = kernel_.scratch(key_count_ + lanes_);
    const Expr start = kernel_.let(bound(first, row));
    const Expr count = kernel_.let(max(bound(limit, row) - start, 0));
    is_unrolled_width(key_width_) ? multiply_row(row, start, count, weights)
                                  : multiply_row_in_loop(row, start, count, weights);
    kernel_.for_vectors(count, lanes_, [&](const Expr& i) {
      kernel_.store(weights, i, op_.score(operands_, row, start + i, weights[i]));
    });

    const Expr each = counter("key", count);
    const Expr extra = Attention::sink_of(operands_, row);
    const Expr most = kernel_.let(max(max(fold(Combiner::max, each, weights[each]), extra), lowest));
    kernel_.for_vectors(count, lanes_, [&](const Expr& i) { kernel_.store(weights, i, weight_of(weights[i] - most)); });
    const Expr total = kernel_.let(fold(Combiner::sum, each, weights[each]) + weight_of(extra - most));
    const Expr share = kernel_.let(1.0 / total);
    kernel_.for_vectors(count, lanes_, [&](const Expr& i) { kernel_.store(weights, i, weights[i] * share); });

    kernel_.for_vectors(value_width_, (value_width_.as_integer() ? 8 : 4) * lanes_, [&](const Expr& columns) {
      const Register sum = kernel_.declare(constant(DType::f32, 0), kernel_.lanes_of(columns));
      const Expr key = counter("key", key_count_);
      Subtotals subtotals(kernel_, {sum}, key_count_);
      subtotals.loop(key, start, start + count, 1, [&] {
        const Expr value = shared(values, key, columns);
        kernel_.write(sum, fma(weights[key - start], value, kernel_.read(sum)));
      });
      subtotals.finish();
      store_mean(row, columns, kernel_.read(sum), total);
    });
  }

  void multiply_row(const Index& row, const Expr& start, const Expr& count, const Buffer& products) {
    const int lanes = lanes_across(key_width_);
    const Expr lane = kernel_.lane(lanes);
    const Vectors query = unrolled(key_width_.payload() / lanes, [&](int part) {
      return kernel_.let(operands_[queries](joined({row, {part * lanes + lane}})));
    });
    kernel_.loop(ceil_div(count, lanes), [&](const Expr& group) {
      const Vectors sums = unrolled(lanes, [&](int i) {
        const Expr key = kernel_.let(start + min(group * lanes + i, count - 1), key_count_);
        Expr sum = query[0] * shared(keys, key, lane);
        for (std::int64_t part = 1; part < std::ssize(query); ++part) {
          sum = fma(query[part], shared(keys, key, part * lanes + lane), sum);
        }
        return kernel_.let(sum);
      });
      kernel_.store(products, group * lanes + lane, lane_sums(kernel_, sums));
    });
  }

  void multiply_row_in_loop(const Index& row, const Expr& start, const Expr& count, const Buffer& products) {
    kernel_.loop(ceil_div(count, lanes_), [&](const Expr& group) {
      const Index chosen =
          unrolled(lanes_, [&](int i) { return kernel_.let(start + min(group * lanes_ + i, count - 1), key_count_); });
      const auto sums = unrolled(lanes_, [&](int) { return kernel_.declare(constant(DType::f32, 0), lanes_); });
      const Expr lane = kernel_.lane(lanes_);
      const Expr whole = key_width_ / lanes_;
      const auto add_vector = [&](const Expr& vector, const Expr& is_inside) {
        const Expr columns = vector * lanes_ + lane;
        const auto inside = [&](const Expr& x) { return when(is_inside, x, constant(DType::f32, 0)); };
        const Expr query = kernel_.let(inside(operands_[queries](joined({row, {columns}}))));
        for (int i = 0; i < lanes_; ++i) {
          const Expr key = kernel_.let(inside(shared(keys, chosen[i], columns)));
          kernel_.write(sums[i], fma(query, key, kernel_.read(sums[i])));
        }
      };
      const Expr vector = counter("vector", whole);
      Subtotals subtotals(kernel_, sums, whole);
      subtotals.loop(vector, 0, whole, 1, [&] { add_vector(vector, boolean(true)); });
      const Expr rest = key_width_ % lanes_;
      kernel_.branch(rest > 0, [&] { add_vector(whole, cast(DType::i32, lane) < cast(DType::i32, rest)); });
      subtotals.finish();
      const Vectors parts = unrolled(lanes_, [&](int i) { return kernel_.read(sums[i]); });
      kernel_.store(products, group * lanes_ + lane, lane_sums(kernel_, parts));
    });
  }

  // A bundle of queries. Each array holds rows of `bundle_size_` floats, one for each query.

  struct Bundle {
    Expr top;
    Expr rows;
    bool may_be_wide;
    bool may_be_narrow;
    Buffer queries;
    Buffer weights;
    Buffer sums;
    Buffer most;    ///< The largest score so far, which the weights are relative to.
    Buffer total;   ///< Of the weights so far.
    Buffer fading;  ///< What the last rise of `most` multiplies earlier weights by.
  };

  /// Some keys, as one vector of queries meets them.
  struct Run {
    Expr first_key;
    Expr count;
    Expr is_common;  ///< Whether they lie in the range of every row.
    std::vector<View> operands;
  };

  /// Returns whether all results are finite.
  Expr attend_bundle(const Expr& top, const Expr& rows) {
    const Expr vectors = ceil_div(in_vectors(row_count_), lanes_);
    const Bundle bundle{top,
                        kernel_.let(rows),
                        !provably(vectors < wide_.vectors),
                        has_ranges_by_row() || !provably(vectors % wide_.vectors == 0),
                        kernel_.scratch(key_width_ * bundle_size_),
                        kernel_.scratch(keys_at_once * bundle_size_),
                        kernel_.scratch(value_width_ * bundle_size_),
                        kernel_.scratch(bundle_size_),
                        kernel_.scratch(bundle_size_),
                        kernel_.scratch(bundle_size_)};
    begin_bundle(bundle);
    const auto outermost = [&](Combiner combiner, Attention::Operand which) {
      if (!varies_by_row(which)) return kernel_.let(bound(which, row_at(0)));
      return over_rows(combiner, top, bundle.rows, [&](const Index& row) { return bound(which, row); });
    };
    const Expr start = outermost(Combiner::min, first);
    const Expr end = outermost(Combiner::max, limit);
    const Expr common_start = outermost(Combiner::max, first);
    const Expr common_end = outermost(Combiner::min, limit);
    kernel_.loop(ceil_div(max(end - start, 0), keys_at_once), [&](const Expr& run) {
      const Expr first_key = kernel_.let(start + run * keys_at_once);
      const Expr count = kernel_.let(min(end - first_key, keys_at_once));
      for_tiles(bundle,
                [&](const Tile& tile, const Expr& left) { multiply_keys(bundle, tile, left, first_key, count); });
      const Expr is_common = has_ranges_by_row()
                                 ? kernel_.let(common_start <= first_key && first_key + count <= common_end)
                                 : boolean(true);
      kernel_.loop(ceil_div(bundle.rows, lanes_), [&](const Expr& vector) {
        Run keys_run{first_key, count, is_common, operands_};
        for (View& operand : std::span(keys_run.operands).subspan(extras)) {
          if (lies_along_keys(operand)) operand = turned(operand, bundle, vector * lanes_, keys_run);
        }
        kernel_.for_vectors(bundle.rows, lanes_, vector, vector + 1,
                            [&](const Expr& at) { weigh(bundle, at, keys_run); });
      });
      for_tiles(bundle, [&](const Tile& tile, const Expr& left) { add_values(bundle, tile, left, first_key, count); });
    });
    return finish_bundle(bundle);
  }

  void begin_bundle(const Bundle& bundle) {
    const int lanes = lanes_across(key_width_);
    const Expr lane = kernel_.lane(lanes);
    kernel_.loop(ceil_div(bundle.rows, lanes), [&](const Expr& down) {
      kernel_.loop(key_width_ / lanes, [&](const Expr& across) {
        const Vectors square = unrolled(lanes, [&](int i) {
          const Expr row = kernel_.let(bundle.top + min(down * lanes + i, bundle.rows - 1), row_count_);
          return kernel_.let(operands_[queries](joined({row_at(row), {across * lanes + lane}})));
        });
        for (int i = 0; const Expr& column : transposed(kernel_, square)) {
          kernel_.store(bundle.queries, (across * lanes + i++) * bundle_size_ + down * lanes + lane, column);
        }
      });
    });
    kernel_.for_vectors(bundle.rows, lanes_, [&](const Expr& at) {
      const Expr extra = Attention::sink_of(operands_, row_at(bundle.top + at));
      kernel_.store(bundle.most, at, max(extra, lowest));
      kernel_.store(bundle.total, at, weight_of(extra - max(extra, lowest)));
      kernel_.loop(value_width_, [&](const Expr& column) {
        kernel_.store(bundle.sums, column * bundle_size_ + at, constant(DType::f32, 0));
      });
    });
  }

  /// Covers the bundle's queries with one wide tile or with narrow ones. `body` learns the first query of each.
  void for_tiles(const Bundle& bundle, const std::function<void(const Tile&, const Expr&)>& body) {
    const auto narrow = [&] {
      kernel_.loop(ceil_div(bundle.rows, lanes_), [&](const Expr& vector) { body({.rows = 8}, vector * lanes_); });
    };
    const bool may_be_both = bundle.may_be_wide && bundle.may_be_narrow;
    kernel_.branch(
        may_be_both ? bundle.rows > bundle_size_ - lanes_ : boolean(bundle.may_be_wide), [&] { body(wide_, 0); },
        narrow);
  }

  /// For each of `rows`, the sum of factor(row, i) * panel[i] over `length` terms.
  Vectors multiply(int rows, const Expr& queries, const Expr& length, const Buffer& panel,
                   const Microkernel::Operand& factor) {
    if (kernel_.lanes_of(queries) > lanes_) kernel_.evict();
    const Microkernel sums(kernel_, multiply_step, rows, 1, kernel_.lanes_of(queries));
    const Expr step = counter("index", length);
    Subtotals subtotals(kernel_, sums.sums(), length);
    subtotals.loop(step, 0, length, 1, [&] {
      sums.add(length.is(1) ? 0 : step, 1, factor,
               [&](int, const Expr& i) { return panel[i * bundle_size_ + queries]; });
    });
    subtotals.finish();
    return unrolled(rows, [&](int row) { return kernel_.read(sums.sum(row)); });
  }

  void multiply_keys(const Bundle& bundle, const Tile& tile, const Expr& left, const Expr& first_key,
                     const Expr& count) {
    kernel_.loop(ceil_div(count, tile.rows), [&](const Expr& group) {
      const Index chosen = unrolled(
          tile.rows, [&](int i) { return kernel_.let(first_key + min(group * tile.rows + i, count - 1), key_count_); });
      kernel_.loop(tile.rows, [&](const Expr& i) {
        prefetch(keys, first_key + (group + 1) * tile.rows + i);
        prefetch(values, first_key + group * tile.rows + i);
      });
      const Expr at = left + kernel_.lane(tile.vectors * lanes_);
      const auto key = [&](int row, const Expr& column) { return shared(keys, chosen[row], column); };
      for (int i = 0; const Expr& products : multiply(tile.rows, at, key_width_, bundle.queries, key))
        kernel_.store(bundle.weights, (group * tile.rows + i++) * bundle_size_ + at, products);
    });
  }

  Expr element_of(const View& operand, const Expr& row, const Expr& key) const {
    return operand(broadcast_index(joined({row_at(row), {key}}), operand.shape()));
  }

  /// Whether a vector of queries would have to gather the mask or bias.
  bool lies_along_keys(const View& operand) const {
    const Index at{counter("row", row_count_), counter("key", key_count_)};
    const Expr element = element_of(operand, at[0], at[1]);
    return element.op() == Op::load && (operand.dtype() == DType::f32 || operand.dtype() == DType::boolean) &&
           mentions(element, at[0]) && coefficient_of(element.operand(0), at[1]).value_or(0).is(1);
  }

  /// Transposes the part of an operand that the vector of queries from `left` on needs, and gives a view of that.
  View turned(const View& operand, const Bundle& bundle, const Expr& left, const Run& run) {
    // A square that would reach beyond the last key starts earlier.
    const Buffer tile = kernel_.scratch((keys_at_once + lanes_) * lanes_).from(lanes_ * lanes_);
    const Expr lane = kernel_.lane(lanes_);
    const auto row_of = [&](const Expr& i) { return kernel_.let(bundle.top + min(i, bundle.rows - 1), row_count_); };
    const auto read = [&](const Expr& row, const Expr& key) { return cast(DType::f32, element_of(operand, row, key)); };
    const auto in_squares = [&] {
      kernel_.loop(ceil_div(run.count, lanes_), [&](const Expr& across) {
        const Expr start = kernel_.let(min(run.first_key + across * lanes_, key_count_ - lanes_));
        const Vectors square = unrolled(lanes_, [&](int i) {
          const Expr row = row_of(left + i);
          const Expr later = element_of(operand, row, start + keys_at_once);
          if (later.op() == Op::load)
            kernel_.prefetch({later.payload(), later.dtype()}, later.operand(0) * size_of(later.dtype()), 2);
          return kernel_.let(read(row, start + lane));
        });
        for (int i = 0; const Expr& column : transposed(kernel_, square))
          kernel_.store(tile, (start - run.first_key + i++) * lanes_ + lane, column);
      });
    };
    kernel_.branch(key_count_ >= lanes_, in_squares, [&] {
      kernel_.loop(lanes_, [&](const Expr& row) {
        kernel_.loop(run.count, [&](const Expr& i) {
          kernel_.store(tile, i * lanes_ + row, read(row_of(left + row), run.first_key + i));
        });
      });
    });
    return {operand.type,
            [tile, lanes = lanes_, dtype = operand.dtype(), top = bundle.top + left, first_key = run.first_key](
                const Index& at) { return cast(dtype, tile[(at.back() - first_key) * lanes + at.end()[-2] - top]); }};
  }

  /// Turns the products of one vector of queries into scores, and keeps the `largest`.
  void score(const Bundle& bundle, const Expr& at, const Run& run, bool tests_ranges, Register largest) {
    const Index row = row_at(bundle.top + at);
    const Expr start = kernel_.let(cast(DType::i32, bound(first, row)));
    const Expr end = kernel_.let(cast(DType::i32, bound(limit, row)));
    kernel_.loop(run.count, [&](const Expr& i) {
      const Expr key = kernel_.let(run.first_key + i, key_count_);
      Expr score = op_.score(run.operands, row, key, bundle.weights[i * bundle_size_ + at]);
      if (tests_ranges && varies_by_row(first)) score = select(start <= cast(DType::i32, key), score, -HUGE_VAL);
      if (tests_ranges && varies_by_row(limit)) score = select(cast(DType::i32, key) < end, score, -HUGE_VAL);
      score = kernel_.let(score);
      kernel_.store(bundle.weights, i * bundle_size_ + at, score);
      // A NaN is passed over here, and shows in the total.
      const Expr so_far = kernel_.read(largest);
      kernel_.write(largest, select(score > so_far, score, so_far));
    });
  }

  /// Turns them into weights.
  void weigh(const Bundle& bundle, const Expr& at, const Run& run) {
    const Expr before = kernel_.let(bundle.most[at]);
    const Register largest = kernel_.declare(before, kernel_.lanes_of(at));
    kernel_.branch(
        run.is_common, [&] { score(bundle, at, run, false, largest); }, [&] { score(bundle, at, run, true, largest); });

    const Expr most = kernel_.read(largest);
    const Register total = kernel_.declare(constant(DType::f32, 0), kernel_.lanes_of(at));
    kernel_.loop(run.count, [&](const Expr& i) {
      const Expr weight = kernel_.let(weight_of(bundle.weights[i * bundle_size_ + at] - most));
      kernel_.store(bundle.weights, i * bundle_size_ + at, weight);
      kernel_.write(total, kernel_.read(total) + weight);
    });
    const Expr fading = kernel_.let(weight_of(before - most));
    kernel_.store(bundle.most, at, most);
    kernel_.store(bundle.fading, at, fading);
    kernel_.store(bundle.total, at, fma(bundle.total[at], fading, kernel_.read(total)));
  }

  void add_values(const Bundle& bundle, const Tile& tile, const Expr& left, const Expr& first_key, const Expr& count) {
    const Expr at = left + kernel_.lane(tile.vectors * lanes_);
    const auto add_columns = [&](const Expr& column, int columns) {
      const Buffer sums = bundle.sums.from(column * bundle_size_);
      const auto value = [&](int i, const Expr& step) {
        return shared(values, kernel_.let(first_key + step, key_count_), column + i);
      };
      // Each run of keys starts from zero, so that a long sum does not drift.
      for (int i = 0; const Expr& run : multiply(columns, at, count, bundle.weights, value)) {
        const Expr place = i++ * bundle_size_ + at;
        kernel_.store(sums, place, fma(sums[place], bundle.fading[at], run));
      }
    };
    const Expr rest = value_width_ % tile.rows;
    kernel_.loop(value_width_ / tile.rows, [&](const Expr& group) { add_columns(group * tile.rows, tile.rows); });
    if (!rest.as_integer()) return kernel_.loop(rest, [&](const Expr& i) { add_columns(value_width_ - rest + i, 1); });
    if (!rest.is(0)) add_columns(value_width_ - rest, static_cast<int>(rest.payload()));
  }

  Expr finish_bundle(const Bundle& bundle) {
    const int lanes = lanes_across(value_width_);
    const Expr lane = kernel_.lane(lanes);
    const Register probe = kernel_.declare(constant(DType::f32, 0), lanes);
    kernel_.loop(ceil_div(bundle.rows, lanes), [&](const Expr& down) {
      const Expr at = down * lanes + lane;
      const Expr total = kernel_.let(bundle.total[at]);
      const Expr factor = kernel_.let(1.0 / total);
      kernel_.loop(value_width_ / lanes, [&](const Expr& across) {
        Vectors square = unrolled(lanes, [&](int i) {
          return kernel_.let(op_.unless_blind(bundle.sums[(across * lanes + i) * bundle_size_ + at] * factor, total));
        });
        // Lanes beyond the last row hold leftovers.
        const Expr all = std::accumulate(square.begin() + 1, square.end(), square.front());
        const Expr is_row = cast(DType::i32, at) < cast(DType::i32, bundle.rows);
        kernel_.write(probe, fma(select(is_row, all, 0), 0.0, kernel_.read(probe)));
        // Backward, so that the last row overwrites those beyond it.
        square = transposed(kernel_, square);
        for (int i = lanes - 1; i >= 0; --i) {
          const Expr row = kernel_.let(bundle.top + min(down * lanes + i, bundle.rows - 1), row_count_);
          store_result(row, across * lanes + lane, square[i]);
        }
      });
    });
    return !kernel_.any(kernel_.read(probe) != 0);
  }

  KernelBuilder& kernel_;
  const AttentionProblem& problem_;
  const Destination& destination_;
  const Attention& op_ = problem_.op;
  std::vector<View> operands_ = scaled_early(problem_);
  int lanes_ = kernel_.machine().lanes;
  Tile wide_ = wide_tile(kernel_.machine());
  int bundle_size_ = wide_.vectors * lanes_;
  Expr row_count_ = operands_[queries].shape()[2];
  Expr key_count_ = operands_[keys].shape()[2];
  Expr key_width_ = operands_[keys].shape()[3];
  Expr value_width_ = operands_[values].shape()[3];
  Index head_;  ///< The task's batch and head.
};

}  // namespace

std::optional<KernelPlan> plan_attention(const AttentionProblem& problem, const Machine& machine) {
  for (const Attention::Operand which : {queries, keys, values}) {
    if (product(problem.operands[which].shape()).is(0)) return std::nullopt;
  }
  if (!may_rewrite<"attention">()) return std::nullopt;
  const double steps = estimate(attention_flops(problem.operands)) / 2 / machine.lanes / multiply_step.terms();
  return KernelPlan{"attention " + wide_tile(machine).name(),
                    [problem, destination = problem.place_result()](KernelBuilder& kernel) {
                      AttentionKernel(kernel, problem, destination).emit();
                    },
                    {"attention", cycles_per_multiply_add * multiply_step.cost * steps}};
}

Expr attention_flops(Views operands) {
  const Shape& known = operands[keys].shape();
  return product(with(operands[queries].shape(), 3, known[2])) * (known[3] + operands[values].shape()[3]) * 2;
}

}  // namespace isomorph
