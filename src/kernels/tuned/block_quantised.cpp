// Products with weights that are quantised in blocks. The weights stay packed, and a tile takes them apart in
// registers. It keeps two sets of sums: those of the present block, and the scaled totals. For many rows of
// floats, a task unpacks its panel once instead, and the sums come out the same.

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "kernels/loop_nest.h"
#include "kernels/tuned/panels.h"

namespace isomorph {
namespace {

constexpr int vectors = 2;
constexpr int word_bytes = 4;

/// What a record holds, in order.
enum class Part : std::uint8_t { codes, scales, zeros };

/// Where field `i` of a word goes, so that a shift and a mask leave four neighbours, one in each byte.
constexpr int planar_shift(int i, int bits) { return (i % word_bytes * 8) + (i / word_bytes * bits); }

template <int Bits>
std::uint32_t in_planes(std::uint32_t word) {
  std::uint32_t result = 0;
#pragma GCC unroll 16
  for (int i = 0; i < 32 / Bits; ++i) {
    result |= ((word >> (i * Bits)) & ((1U << Bits) - 1)) << planar_shift(i, Bits);
  }
  return result;
}

/// Here the weights are the unsigned factor.
template <Dot Kind>
Expr add_codes(KernelBuilder& kernel, const MultiplyStep::Words& inputs, const MultiplyStep::Words& codes,
               const Expr& sums) {
  return kernel.dot(Kind, sums, codes[0], inputs[0]);
}

/// Without an instruction for bytes, 32 products of small codes can be summed in 16 bits.
bool sums_in_halves(int bits, const Machine& machine) { return bits < 8 && !machine.has_byte_dots; }

MultiplyStep step_for(const Problem& problem, const Machine& machine) {
  if (problem.input.dtype() != DType::i8) return {};
  const bool is_halved = sums_in_halves(problem.quantised->bits, machine);
  return {.input = DType::i8,
          .weight = DType::u8,
          .sum = DType::i32,
          .formula = is_halved ? add_codes<Dot::small_bytes> : add_codes<Dot::bytes>,
          .cost = machine.has_byte_dots || is_halved ? 1.0 : 3.0};
}

class BlockQuantisedProduct {
 public:
  BlockQuantisedProduct(KernelBuilder& kernel, const Problem& problem) : kernel_(kernel), problem_(problem) {}

  void emit(int height) {
    pack();
    // A band of rows takes a third of the cache at most, unless it must be longer to repay unpacking.
    const std::int64_t row_bytes = blocks_ * block_ * size_of(problem_.input.dtype());
    const std::int64_t most_rows =
        std::clamp<std::int64_t>(kernel_.machine().l2_bytes / 3 / row_bytes / height, is_integral_ ? 1 : 16, 32) *
        height;
    const Expr all_rows = product(row_shape_);
    const Expr band_rows = min(all_rows, most_rows);
    staged_ = kernel_.scratch(band_rows * blocks_ * block_, problem_.input.dtype());
    row_scales_ = kernel_.scratch(band_rows * blocks_);
    row_sums_ = kernel_.scratch(band_rows * blocks_, DType::i32);
    const bool may_unpack = !is_integral_ && !provably(band_rows <= height);
    spill_ = kernel_.scratch((may_unpack ? tall_ : height) * width_);
    if (may_unpack) unpacked_ = kernel_.scratch(select(band_rows > height, blocks_ * block_ * width_, 0));

    constexpr double staging_cycles = 3;  // For each vector.
    const auto rows_in = [&](const Index& band) { return min(all_rows - band[0] * most_rows, most_rows); };
    const TaskGrid grid{.bands = {ceil_div(all_rows, most_rows)},
                        .slices = [&](const Index& band) { return ceil_div(rows_in(band), height); },
                        .panels = panels_,
                        .preparing = staging_cycles * estimate(band_rows * blocks_ * block_) / lanes_,
                        .fetching = cycles_to_fetch(static_cast<double>(blocks_ * block_ * columns_) *
                                                    (may_unpack ? sizeof(float) : bits_ / 8.0))};
    share_bands(kernel_, grid, [&](const BandShare& share) {
      const Expr top = share.position[0] * most_rows;
      const Expr rows = kernel_.let(rows_in(share.position));
      const auto rows_of = [&](const Span& slices) {
        return Span{slices.first * height, kernel_.let(min(slices.limit * height, rows))};
      };
      for_span(kernel_, rows, rows_of(share.slices), [&](const Expr& row) { stage(top, row); });
      share.for_panels([&](const Expr& panel, const Span& slices) {
        const Span mine = rows_of(slices);
        kernel_.branch(
            may_unpack ? mine.limit - mine.first > height : boolean(false),
            [&] { multiply_unpacked(top, mine, panel); }, [&] { multiply_packed(top, mine, height, panel); });
      });
    });
  }

 private:
  // Weights

  void pack() {
    std::vector<Tensor> parts{pack_codes(), pack_parameters(weights_.scales)};
    if (weights_.zeros.count() == 1) {
      shared_zero_ = constant(step_.sum, weights_.zeros.real_at(0));
    } else {
      parts.push_back(pack_parameters(weights_.zeros));
    }
    join_records(parts);
  }

  /// As [set][panel][block][word][column].
  Tensor pack_codes() const {
    const Tensor& codes = weights_.codes;
    const auto rearrange = bits_ == 2 ? in_planes<2> : (bits_ == 4 ? in_planes<4> : in_planes<8>);
    const std::int64_t depth = blocks_ * words_;
    const Tensor packed =
        pack_panels(DType::i32, {.columns = width_}, first_columns_, depth, columns_,
                    [&, from = codes.bytes().data()](std::int64_t first, std::int64_t at, std::int64_t column) {
                      std::uint32_t word = 0;
                      std::copy_n(from + ((((first + column) * depth) + at) * word_bytes), word_bytes,
                                  reinterpret_cast<std::byte*>(&word));
                      return rearrange(word);
                    });
    codes.release_pages();
    return packed;
  }

  /// Scales or zeros, as [set][panel][block][column].
  Tensor pack_parameters(const Tensor& given) const {
    const Extents& shape = given.shape();
    const std::int64_t per_column = shape.empty() ? 1 : shape.back();
    const std::int64_t column_stride = shape.size() == 2 && shape[0] > 1 ? per_column : 0;
    const Tensor packed = pack_panels(
        DType::f32, {.columns = width_}, first_columns_, blocks_, columns_,
        [&](std::int64_t first, std::int64_t block, std::int64_t column) {
          return static_cast<float>(given.real_at(((first + column) * column_stride) + (per_column > 1 ? block : 0)));
        });
    given.release_pages();
    return in_fewest_bits(packed, kernel_.machine());
  }

  /// Puts each block's codes, scales and zeros side by side, as one stream, which the CPU prefetches best unaided.
  void join_records(const std::vector<Tensor>& parts) {
    const std::int64_t records = std::ssize(first_columns_) * panels_ * blocks_;
    for (const Tensor& part : parts) record_bytes_ += std::ssize(part.bytes()) / records;
    Tensor joined = Tensor::allocate(DType::u8, {records, record_bytes_});
    std::byte* to = joined.mutable_data();
    for (std::int64_t record = 0; record < records; ++record) {
      for (const Tensor& part : parts) {
        const std::size_t size = part.bytes().size() / records;
        to = std::ranges::copy(part.bytes().subspan(record * size, size), to).out;
      }
    }
    Buffer next = kernel_.constants().add(joined).from(weights_.set * panels_ * blocks_ * record_bytes_);
    for (const Tensor& part : parts) {
      parts_.push_back(next.as(part.dtype()));
      next = next.from(std::ssize(part.bytes()) / records);
    }
  }

  // Rows

  void stage(const Expr& top, const Expr& row) {
    const Problem part = problem_.at(split_position(kernel_, top + row, row_shape_));
    const Axis& block = weights_.block;
    const Axis& element = problem_.channel;
    const Expr number = row * blocks_ + block.at;
    const Expr offset = number * block_ + element.at;
    emit_loops(kernel_, {{block.at, element.at}, staged_, offset, part.input});
    emit_loops(kernel_, {{block.at}, row_scales_, number, part.quantised->input_scale});
    if (!is_integral_) return;
    // The zeros multiply these.
    const Expr total = fold(Combiner::sum, element.at, cast(DType::i32, staged_[offset]));
    emit_loops(kernel_, {{block.at}, row_sums_, number, shared_zero_.defined() ? total * -shared_zero_ : total});
  }

  // Tiles

  Expr read_columns(Part part, const Expr& block, int vector, const Expr& word = 0) {
    const Buffer& source = parts_[static_cast<int>(part)];
    return source[block * (record_bytes_ / size_of(source.dtype)) + word * width_ + vector * lanes_ +
                  kernel_.lane(lanes_)];
  }

  void multiply_packed(const Expr& top, const Span& rows, int height, const Expr& panel) {
    const Expr count = rows.limit - rows.first;
    if (!provably(product(row_shape_) < height))
      kernel_.loop(count / height,
                   [&](const Expr& tile) { emit_tile(top, rows.first + tile * height, height, panel); });
    if (!(product(row_shape_) % height).is(0))
      kernel_.loop(count % height, [&](const Expr& row) { emit_tile(top, rows.limit - 1 - row, 1, panel); });
  }

  void emit_tile(const Expr& top, const Expr& first, int rows, const Expr& panel) {
    if (rows > 1) kernel_.evict();
    const Microkernel totals(kernel_, {}, rows, vectors, lanes_);
    kernel_.loop(blocks_,
                 [&](const Expr& block) { add_block(totals, first * blocks_ + block, panel * blocks_ + block); });
    for (int i = 0; i < rows * vectors; ++i) {
      kernel_.store(spill_, i * lanes_ + kernel_.lane(lanes_), kernel_.read(totals.sums()[i]));
    }
    finish(top + first, rows, panel);
  }

  /// Of the totals that were spilled.
  void finish(const Expr& first, const Expr& rows, const Expr& panel) {
    const Expr columns = kernel_.let(piece_of(columns_, width_, panel));
    kernel_.loop(rows, [&](const Expr& row) {
      const Problem part = problem_.at(split_position(kernel_, first + row, row_shape_));
      kernel_.for_vectors(columns, lanes_, [&](const Expr& lanes) {
        part.finish(kernel_, 0, 0, panel * width_ + lanes, spill_[row * width_ + lanes]);
      });
    });
  }

  /// `left` and `right` number the block among those of the band's rows and those of the panels.
  void add_block(const Microkernel& totals, const Expr& left, const Expr& right) {
    const int rows = totals.rows();
    const bool starts_corrected = is_integral_ && shared_zero_.defined();
    const Microkernel sums(kernel_, step_, rows, vectors, lanes_, [&](int row) {
      return starts_corrected ? row_sums_[left + row * blocks_] : constant(step_.sum, 0);
    });
    const std::int64_t run = is_integral_ ? std::gcd(words_, std::int64_t{bits_}) : 1;  // At most 32 products.
    kernel_.loop(words_ / run, [&](const Expr& trip) {
      const Expr word = trip * run;
      const Expr input = left * block_ + trip * run * (32 / bits_);
      is_integral_ ? add_integers(sums, input, right, word, static_cast<int>(run))
                   : add_floats(sums, input, right, word);
    });

    for (int vector = 0; vector < vectors; ++vector) {
      const Expr scale = kernel_.let(cast(DType::f32, read_columns(Part::scales, right, vector)));
      for (int row = 0; row < rows; ++row) {
        const Expr block = left + row * blocks_;
        const Register total = totals.sum(row, vector);
        Expr sum = cast(DType::f32, kernel_.read(sums.sum(row, vector)));
        if (is_integral_ && !starts_corrected)
          sum = fma(zeros_at(right, vector), -cast(DType::f32, row_sums_[block]), sum);
        kernel_.write(total, fma(sum, scale * row_scales_[block], kernel_.read(total)));
      }
    }
  }

  Expr zeros_at(const Expr& block, int vector) {
    return shared_zero_.defined() ? shared_zero_ : cast(DType::f32, read_columns(Part::zeros, block, vector));
  }

  std::vector<Expr> read_words(const Expr& block, const Expr& word) {
    return unrolled(vectors, [&](int vector) { return kernel_.let(read_columns(Part::codes, block, vector, word)); });
  }

  void add_integers(const Microkernel& sums, const Expr& input, const Expr& block, const Expr& first, int run) {
    const bool is_halved = sums_in_halves(bits_, kernel_.machine());
    const Microkernel parts = is_halved ? Microkernel(kernel_, step_, sums.rows(), vectors, lanes_) : sums;
    const int planes = 8 / bits_;
    const Expr mask = constant(DType::i32, std::int64_t{0x01010101} * ((1 << bits_) - 1));
    const Buffer quads = staged_.from(input).as(DType::i32);
    const auto add_word = [&](const Expr& word) {
      const std::vector<Expr> words = read_words(block, first + word);
      parts.add(
          0, planes,
          [&](int row, const Expr& plane) {
            return quads[row * blocks_ * block_ / word_bytes + word * planes + plane];
          },
          [&](int vector, const Expr& plane) { return (words[vector] >> (plane.payload() * bits_)) & mask; });
    };
    if (kernel_.machine().has_byte_dots) {
      for (int word = 0; word < run; ++word) add_word(word);
    } else {
      kernel_.loop(run, add_word);  // Unrolled, the plain additions would be regrouped until registers run out.
    }
    for (std::size_t i = 0; is_halved && i < sums.sums().size(); ++i) {
      const Expr halves = kernel_.read(parts.sums()[i]);
      const Register sum = sums.sums()[i];
      kernel_.write(sum, kernel_.dot(Dot::shorts, kernel_.read(sum), halves, constant(DType::i32, 0x10001)));
    }
  }

  /// The weights of one word less their zeros, by vector and field.
  Microkernel::Operand centred_weights(const Expr& block, const Expr& word) {
    const std::vector<Expr> words = read_words(block, word);
    const auto centres = unrolled(vectors, [&](int vector) { return kernel_.let(zeros_at(block, vector)); });
    return [words, centres, bits = bits_](int vector, const Expr& i) {
      const int shift = planar_shift(static_cast<int>(i.payload()), bits);
      return cast(DType::f32, (words[vector] >> shift) & ((1 << bits) - 1)) - centres[vector];
    };
  }

  void add_floats(const Microkernel& sums, const Expr& input, const Expr& block, const Expr& word) {
    sums.add(
        0, 32 / bits_, [&](int row, const Expr& i) { return staged_[input + row * blocks_ * block_ + i]; },
        centred_weights(block, word));
  }

  // Tiles on an unpacked panel

  Expr vector_at(const Expr& row, int vector) { return row * width_ + vector * lanes_ + kernel_.lane(lanes_); }

  void multiply_unpacked(const Expr& top, const Span& rows, const Expr& panel) {
    const int fields = 32 / bits_;
    kernel_.loop(blocks_, [&](const Expr& block) {
      kernel_.loop(words_, [&](const Expr& word) {
        const Microkernel::Operand weights = centred_weights(panel * blocks_ + block, word);
        for (int i = 0; i < fields * vectors; ++i) {
          const Expr at = vector_at(block * block_ + word * fields + i / vectors, i % vectors);
          kernel_.store(unpacked_, at, weights(i % vectors, i / vectors));
        }
      });
    });
    kernel_.loop(ceil_div(rows.limit - rows.first, tall_), [&](const Expr& tile) {
      const Expr first = rows.first + tile * tall_;
      // Rows past the end repeat the last.
      const auto starts =
          unrolled(tall_, [&](int row) { return kernel_.let(min(first + row, rows.limit - 1) * blocks_); });
      for (int i = 0; i < tall_ * vectors; ++i) kernel_.store(spill_, vector_at(0, i), constant(DType::f32, 0));
      kernel_.evict();
      kernel_.loop(blocks_, [&](const Expr& block) { add_unpacked_block(starts, block, panel); });
      finish(top + first, kernel_.let(min(rows.limit - first, tall_)), panel);
    });
  }

  /// The totals stay in memory, which leaves all registers to the block's sums.
  void add_unpacked_block(const Index& starts, const Expr& block, const Expr& panel) {
    const Microkernel sums(kernel_, step_, tall_, vectors, lanes_);
    sums.loop(
        block_, [&](int row, const Expr& i) { return staged_[(starts[row] + block) * block_ + i]; },
        [&](int vector, const Expr& i) { return unpacked_[vector_at(block * block_ + i, vector)]; }, 4);
    for (int vector = 0; vector < vectors; ++vector) {
      const Expr scale = kernel_.let(cast(DType::f32, read_columns(Part::scales, panel * blocks_ + block, vector)));
      for (int row = 0; row < tall_; ++row) {
        const Expr at = vector_at(row, vector);
        const Expr sum = kernel_.read(sums.sum(row, vector));
        kernel_.store(spill_, at, fma(sum, scale * row_scales_[starts[row] + block], spill_[at]));
      }
    }
  }

  KernelBuilder& kernel_;
  const Problem& problem_;
  MultiplyStep step_ = step_for(problem_, kernel_.machine());
  const BlockQuantised& weights_ = *problem_.quantised;
  int bits_ = weights_.bits;
  int lanes_ = kernel_.machine().lanes;
  int width_ = vectors * lanes_;                                         ///< Of a panel.
  int tall_ = std::min(8, (kernel_.machine().registers - 4) / vectors);  ///< Rows of a tile on an unpacked panel.
  std::int64_t columns_ = problem_.column.extent.payload();
  std::int64_t blocks_ = weights_.block.extent.payload();
  std::int64_t words_ = weights_.codes.shape()[2] / word_bytes;  ///< Of one column in one block.
  std::int64_t block_ = words_ * 32 / bits_;
  std::int64_t panels_ = ceil_div(columns_, width_);
  /// Of each set.
  std::vector<std::int64_t> first_columns_ = stepped({0}, weights_.codes.shape()[0] / columns_, columns_);
  bool is_integral_ = step_.is_narrow();
  Shape row_shape_ = problem_.outer_extents();

  std::vector<Buffer> parts_;  ///< Where each Part of the set's first record starts.
  std::int64_t record_bytes_ = 0;
  Expr shared_zero_;  ///< Stands for the zeros if it is defined.
  Buffer staged_;
  Buffer row_scales_;
  Buffer row_sums_;
  Buffer spill_;
  Buffer unpacked_;
};

}  // namespace

std::optional<Proposal> plan_block_quantised(const Problem& problem, const Machine& machine, const Constants&) {
  if (!problem.quantised) return std::nullopt;
  const int height = std::min(6, (machine.registers - 4) / (2 * vectors));  // Each row has two sets of sums.
  const MultiplyStep step = step_for(problem, machine);
  KernelPlan plan{fmt::format("{}-bit blocks {}x{} {}", problem.quantised->bits, height, vectors, name_of(step.sum)),
                  [=](KernelBuilder& kernel) { BlockQuantisedProduct(kernel, problem).emit(height); }};
  const Expr steps = ceil_div(problem.quantised->block.extent * problem.channel.extent, step.terms());
  const double work = step.cost * estimate(steps * ceil_div(problem.column.extent, machine.lanes));
  return Proposal{{"block-quantised", problem.cycles(work)}, [plan = std::move(plan)] { return plan; }};
}

}  // namespace isomorph
