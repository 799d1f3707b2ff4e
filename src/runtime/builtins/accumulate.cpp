#include <algorithm>
#include <cmath>
#include <cstring>

#include "runtime/builtins/arguments.h"
#include "runtime/kernel_abi.h"

// The routines of ops/primitives/accumulate.h.

namespace isomorph {
namespace {

/// Along the middle of three axes.
Object running_total(Arguments arguments) {
  const Tensor& x = arguments[0].tensor();
  return with_number_type(x.dtype(), [&]<class T>(T) {
    return with_combiner<T>(only<std::string>(arguments[1]), [&](auto combine) {
      Tensor result = x.copy();
      const std::int64_t step = x.shape()[2];
      const std::int64_t length = x.shape()[1] * step;
      for (std::int64_t first = 0; first < x.count(); first += length) {
        const std::span<T> totals = result.mutable_elements<T>().subspan(first, length);
        if (step == 1) {
          T total = totals[0];
          for (T& element : totals.subspan(1)) element = total = combine(total, element);
        } else {
          for (std::int64_t i = step; i < length; ++i) totals[i] = combine(totals[i - step], totals[i]);
        }
      }
      return result;
    });
  });
}

/// Applies `update(row, replacement)` in order, to rows of elements of type T.
template <class T, class Update>
Tensor update_rows(Arguments arguments, const Update& update) {
  Tensor result = arguments[0].tensor().copy();
  const std::int64_t rows = result.shape()[0];
  const std::int64_t width = result.shape()[1] * size_of(result.dtype()) / sizeof(T);
  T* table = reinterpret_cast<T*>(result.mutable_data());
  const T* next = reinterpret_cast<const T*>(arguments[2].tensor().bytes().data());
  for (const std::int64_t row : arguments[1].tensor().elements<std::int64_t>()) {
    if (row < 0 || row >= rows) fail_with(Fault::outside_range, row, rows);
    update(std::span(table + (row * width), width), next);
    next += width;
  }
  return result;
}

Object replace_rows(Arguments arguments) {
  return update_rows<std::byte>(arguments, [](std::span<std::byte> row, const std::byte* replacement) {
    std::memcpy(row.data(), replacement, row.size());
  });
}

Object combine_rows(Arguments arguments) {
  return with_number_type(arguments[0].tensor().dtype(), [&]<class T>(T) {
    return with_combiner<T>(only<std::string>(arguments[3]), [&](auto combine) {
      return update_rows<T>(arguments, [&](std::span<T> row, const T* other) {
        std::transform(row.begin(), row.end(), other, row.begin(), combine);
      });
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
                        register_builtin("warping_path", warping_path) &&
                        register_builtin("replace_rows", replace_rows) &&
                        register_builtin("combine_rows", combine_rows) && register_builtin("determinant", determinant);

}  // namespace
}  // namespace isomorph
