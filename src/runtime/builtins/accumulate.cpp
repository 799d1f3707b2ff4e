#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "runtime/builtins/arguments.h"
#include "runtime/kernel_abi.h"

// The routines of ops/primitives/accumulate.h.

namespace isomorph {
namespace {

template <class T>
struct VectorOf {
  using Type [[gnu::vector_size(16)]] = T;
};

/// As one lane of a vector, a float is chosen without a branch.
template <class T>
void combine_one(T& total, T term, const auto& combine) {
  if constexpr (std::is_floating_point_v<T>) {
    using Vector = VectorOf<T>::Type;
    total = combine(Vector{total}, Vector{term})[0];
  } else {
    total = combine(total, term);
  }
}

/// `to[i] = combine(a[i], b[i])`, with floats in vectors. `to` may be `a`.
template <class T>
void combine_runs(const T* a, const T* b, T* to, std::int64_t count, const auto& combine) {
  std::int64_t done = 0;
  if constexpr (std::is_floating_point_v<T>) {
    using Vector = VectorOf<T>::Type;
    constexpr std::int64_t lanes = sizeof(Vector) / sizeof(T);
    for (Vector left, right; done + lanes <= count; done += lanes) {
      std::memcpy(&left, a + done, sizeof left);
      std::memcpy(&right, b + done, sizeof right);
      left = combine(left, right);
      std::memcpy(to + done, &left, sizeof left);
    }
  }
  for (; done < count; ++done) to[done] = combine(a[done], b[done]);
}

/// Several loads go before their stores: one that follows a store to nearly the same place in another page waits for
/// it.
template <class T>
void total_row(const T* from, T* to, std::int64_t count, std::int64_t step, const auto& combine) {
  constexpr int block = 8;
  T total = *to = *from;
  std::int64_t done = 1;
  for (; done + block <= count; done += block) {
    std::array<T, block> totals;
#pragma GCC unroll 8
    for (int i = 0; i < block; ++i) totals[i] = total = combine(total, from[(done + i) * step]);
#pragma GCC unroll 8
    for (int i = 0; i < block; ++i) to[(done + i) * step] = totals[i];
  }
  for (; done < count; ++done) to[done * step] = total = combine(total, from[done * step]);
}

/// Along the middle of three axes. An `exclusive` total leaves out its own element, and begins with `neutral`.
template <class T>
Tensor totals_of(const Tensor& x, bool exclusive, bool backward, T neutral, const auto& combine) {
  Tensor result = Tensor::allocate(x.dtype(), x.shape());
  const std::int64_t size = x.count();
  if (size == 0) return result;
  const std::int64_t width = x.shape()[2];
  const std::int64_t pitch = x.shape()[1] * width;
  const std::int64_t step = backward ? -width : width;
  const std::int64_t count = x.shape()[1] - (exclusive ? 1 : 0);
  const T* from = x.elements<T>().data() + (backward ? pitch - width : 0);
  T* to = result.mutable_elements<T>().data() + (backward ? pitch - width : 0);
  const std::vector<T> neutrals(exclusive ? std::min<std::int64_t>(width, 1024) : 0, neutral);
  for (std::int64_t row = 0; row < size; row += pitch) {
    for (std::int64_t done = 0; exclusive && done < width; done += std::ssize(neutrals))
      std::copy_n(neutrals.begin(), std::min(std::ssize(neutrals), width - done), to + row + done);
    if (count == 0) continue;
    T* totals = to + row + (exclusive ? step : 0);
    if (width == 1) {
      total_row(from + row, totals, count, step, combine);
      continue;
    }
    std::copy_n(from + row, width, totals);
    for (std::int64_t at = step; at != count * step; at += step)
      combine_runs(totals + at - step, from + row + at, totals + at, width, combine);
  }
  return result;
}

/// (x, combiner), and perhaps (exclusive, backward).
Object running_total(Arguments arguments) {
  const Tensor& x = arguments[0].tensor();
  const auto& combiner = only<std::string>(arguments[1]);
  const auto flag = [&](std::size_t position) { return position < arguments.size() && flag_of(arguments[position]); };
  return with_number_type(x.dtype(), [&]<class T>(T) {
    return with_combiner<T>(
        combiner, [&](auto combine) { return totals_of<T>(x, flag(2), flag(3), combiner == "sum" ? 0 : 1, combine); });
  });
}

/// Applies `update(row, replacement, width)` in order, to rows of elements of type T. The arguments are the numbers of
/// the rows, and their updates.
template <class T, class Update>
Tensor update_rows(Tensor result, Arguments arguments, const Update& update) {
  const std::int64_t rows = result.shape()[0];
  const std::int64_t width = result.shape()[1] * size_of(result.dtype()) / sizeof(T);
  T* table = reinterpret_cast<T*>(result.mutable_data());
  const T* next = reinterpret_cast<const T*>(arguments[1].tensor().bytes().data());
  for (const std::int64_t row : arguments[0].tensor().elements<std::int64_t>()) {
    if (row < 0 || row >= rows) fail_with(Fault::outside_range, row, rows);
    update(table + (row * width), next, width);
    next += width;
  }
  return result;
}

Tensor copy_rows(const Tensor& table, Arguments arguments) {
  // Rows of a size that is known are copied without a call.
  const auto copy = [&]<std::size_t Size>() {
    return update_rows<std::byte>(table, arguments, [](std::byte* row, const std::byte* replacement, std::size_t size) {
      std::memcpy(row, replacement, Size > 0 ? Size : size);
    });
  };
  switch (table.shape()[1] * size_of(table.dtype())) {
    case 1: return copy.operator()<1>();
    case 2: return copy.operator()<2>();
    case 4: return copy.operator()<4>();
    case 8: return copy.operator()<8>();
    default: return copy.operator()<0>();
  }
}

Object replace_rows(Arguments arguments) { return copy_rows(arguments[0].tensor().copy(), arguments.subspan(1)); }

/// (rows, updates, count)
Object place_rows(Arguments arguments) {
  const Tensor& updates = arguments[1].tensor();
  return copy_rows(Tensor::zeros(updates.dtype(), {only<std::int64_t>(arguments[2]), updates.shape()[1]}), arguments);
}

Object combine_rows(Arguments arguments) {
  const Tensor table = arguments[0].tensor().copy();
  return with_number_type(table.dtype(), [&]<class T>(T) {
    return with_combiner<T>(only<std::string>(arguments[3]), [&](auto combine) {
      const auto one = [&](T* row, const T* other, std::int64_t) { combine_one(*row, *other, combine); };
      const auto many = [&](T* row, const T* other, std::int64_t width) {
        combine_runs(row, other, row, width, combine);
      };
      return table.shape()[1] == 1 ? update_rows<T>(table, arguments.subspan(1), one)
                                   : update_rows<T>(table, arguments.subspan(1), many);
    });
  });
}

/// Gaussian elimination with partial pivoting, in place.
double eliminate(std::span<double> matrix, std::int64_t size) {
  const auto row = [&](std::int64_t number) { return matrix.subspan(number * size, size); };
  double product = 1;
  for (std::int64_t step = 0; step < size; ++step) {
    std::int64_t pivot = step;
    for (std::int64_t i = step + 1; i < size; ++i) {
      if (std::abs(row(i)[step]) > std::abs(row(pivot)[step]) || std::isnan(row(i)[step])) pivot = i;
    }
    if (pivot != step) {
      std::ranges::swap_ranges(row(pivot), row(step));
      product = -product;
    }
    product *= row(step)[step];
    for (std::int64_t i = step + 1; i < size && row(step)[step] != 0; ++i) {
      const double factor = row(i)[step] / row(step)[step];
      for (std::int64_t column = step + 1; column < size; ++column) row(i)[column] -= factor * row(step)[column];
    }
  }
  return product;
}

Object determinant(Arguments arguments) {
  Tensor matrices = arguments[0].tensor().copy();
  const Extents& shape = matrices.shape();
  const std::int64_t size = shape.back();
  Tensor result = Tensor::allocate(DType::f64, {shape.begin(), shape.end() - 2});
  std::span<double> rest = matrices.mutable_elements<double>();
  for (double& value : result.mutable_elements<double>()) {
    value = eliminate(rest, size);
    rest = rest.subspan(size * size);
  }
  return result;
}

Object warping_path(Arguments arguments) {
  enum class Step : std::uint8_t { both, down, right };
  const Tensor& matrix = arguments[0].tensor();
  const std::span<const float> costs = matrix.elements<float>();
  const std::int64_t columns = matrix.shape()[1];
  std::vector<Step> steps(costs.size());
  // The cheapest way to each column: in this row so far, and from there on in the row above.
  std::vector<float> totals(costs.empty() ? 0 : columns, HUGE_VALF);
  for (std::int64_t first = 0; first < matrix.count(); first += columns) {
    float diagonal = first == 0 ? 0 : HUGE_VALF;
    float left = HUGE_VALF;
    for (std::int64_t column = 0; column < columns; ++column) {
      const float above = totals[column];
      // Any tie goes to the step right, as in Whisper.
      Step& step = steps[first + column] = Step::right;
      if (diagonal < above && diagonal < left) {
        step = Step::both;
        left = diagonal;
      } else if (above < diagonal && above < left) {
        step = Step::down;
        left = above;
      }
      totals[column] = left += costs[first + column];
      diagonal = above;
    }
  }
  std::vector<std::int64_t> path;
  std::vector<std::int64_t> path_rows;
  for (std::int64_t row = matrix.shape()[0] - 1, column = columns - 1; row >= 0 && column >= 0;) {
    path_rows.push_back(row);
    path.push_back(column);
    const Step step = steps[(row * columns) + column];
    if (step != Step::right) --row;
    if (step != Step::down) --column;
  }
  path.insert(path.end(), path_rows.begin(), path_rows.end());
  std::ranges::reverse(path);
  return Tensor::of(DType::i64, {2, std::ssize(path_rows)}, path);
}

const bool registered = register_builtin("running_total", running_total) &&
                        register_builtin("directed_total", running_total) &&
                        register_builtin("warping_path", warping_path) &&
                        register_builtin("replace_rows", replace_rows) && register_builtin("place_rows", place_rows) &&
                        register_builtin("combine_rows", combine_rows) && register_builtin("determinant", determinant);

}  // namespace
}  // namespace isomorph
