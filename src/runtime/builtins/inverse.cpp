#include <array>

#include "runtime/builtins/arguments.h"
#include "runtime/builtins/context.h"

// The routine of `matrix_inverse`, in ops/primitives/accumulate.h.

namespace isomorph {
namespace {

/// Gauss-Jordan elimination in place, with partial pivoting. Steps are first taken within a panel of columns, and then
/// applied to the other columns together, which reads the matrix once for them all.
template <class T>
class Inverter {
 public:
  explicit Inverter(std::int64_t size)
      : size_(size), panels_((size + width - 1) / width), cells_((size + width) * panels_), origins_(size) {}

  void invert(std::span<const T> matrix, std::span<T> result) {
    for (std::int64_t row = 0; row < size_; ++row) {
      origins_[row] = row;
      panel(row, panels_ - 1) = Panel{};
      std::copy_n(&matrix[row * size_], size_, elements(row));
    }
    for (std::int64_t first = 0; first < size_; first += width) {
      for (std::int64_t step = first; step < std::min(first + width, size_); ++step) eliminate(step);
      if (panels_ > 1) update_others(first / width);
    }
    // Swapping rows of the matrix swaps columns of its inverse.
    for (std::int64_t row = 0; row < size_; ++row) {
      for (std::int64_t column = 0; column < size_; ++column)
        result[(row * size_) + origins_[column]] = elements(row)[column];
    }
  }

 private:
  static constexpr std::int64_t width = 8;
  using Panel [[gnu::vector_size(width * sizeof(T))]] = T;
  struct Cell {
    Panel numbers;
  };

  Panel& panel(std::int64_t row, std::int64_t number) { return cells_[(row * panels_) + number].numbers; }
  T* elements(std::int64_t row) { return reinterpret_cast<T*>(&cells_[row * panels_]); }

  void eliminate(std::int64_t step) {
    std::int64_t pivot = step;
    T largest = 0;
    for (std::int64_t row = step; row < size_; ++row) {
      const T size = std::abs(elements(row)[step]);
      if (size > largest) std::tie(pivot, largest) = std::pair(row, size);
    }
    if (pivot != step) {
      std::swap_ranges(&cells_[step * panels_], &cells_[(step + 1) * panels_], &cells_[pivot * panels_]);
      std::swap(origins_[step], origins_[pivot]);
    }

    // The step's column is spent, and makes room for that of the inverse.
    const std::int64_t number = step / width;
    Panel kept = Panel{} + 1;
    kept[step % width] = 0;
    const Panel scaled = (panel(step, number) * kept + (1 - kept)) / elements(step)[step];
    for (std::int64_t row = 0; row < size_; ++row)
      panel(row, number) = panel(row, number) * kept - scaled * elements(row)[step];
    panel(step, number) = scaled;
  }

  void update_others(std::int64_t number) {
    // The pivots' rows move below the matrix, as each row is about to gain multiples of them.
    for (std::int64_t k = 0; k < width; ++k) {
      const std::int64_t row = (number * width) + k;
      for (std::int64_t other = 0; other < panels_; ++other) {
        panel(size_ + k, other) = Panel{};
        if (row < size_ && other != number)
          std::swap(cells_[(row * panels_) + other], cells_[((size_ + k) * panels_) + other]);
      }
    }
    const std::int64_t stride = panels_ * width;
    const T* const pivot_rows = elements(size_);
    for (std::int64_t row = 0; row < size_; ++row) {
      std::array<T, width> factors{};
      std::copy_n(elements(row) + (number * width), width, factors.begin());
      add_multiples(elements(row), pivot_rows, stride, factors);
    }
  }

  static void add_multiples(T* __restrict row, const T* __restrict others, std::int64_t stride,
                            const std::array<T, width> factors) {
    for (std::int64_t column = 0; column < stride / width * width; ++column) {
      T sum = row[column];
#pragma GCC unroll 8
      for (std::int64_t k = 0; k < width; ++k) sum += factors[k] * others[(k * stride) + column];
      row[column] = sum;
    }
  }

  std::int64_t size_;
  std::int64_t panels_;
  std::vector<Cell> cells_;
  std::vector<std::int64_t> origins_;  ///< Where each row was at first.
};

template <class T>
Tensor invert_all(const Tensor& matrices) {
  constexpr std::int64_t most_tasks = 64;
  constexpr std::int64_t elements_per_task = 4096;
  Tensor result = Tensor::allocate(matrices.dtype(), matrices.shape());
  if (result.count() == 0) return result;
  const std::int64_t size = matrices.shape().back();
  const std::int64_t area = size * size;
  const std::int64_t count = result.count() / area;
  const std::int64_t tasks = std::min({count, most_tasks, (result.count() / elements_per_task) + 1});
  std::vector<Inverter<T>> inverters(tasks, Inverter<T>(size));
  const std::span<const T> given = matrices.elements<T>();
  const std::span<T> inverses = result.mutable_elements<T>();
  CallContext::in_parallel(tasks, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = count * begin / tasks; i < count * end / tasks; ++i)
      inverters[begin].invert(given.subspan(i * area, area), inverses.subspan(i * area, area));
  });
  return result;
}

Object matrix_inverse(Arguments arguments) {
  const Tensor& matrices = arguments[0].tensor();
  return matrices.dtype() == DType::f32 ? invert_all<float>(matrices) : invert_all<double>(matrices);
}

const bool registered = register_builtin("matrix_inverse", matrix_inverse);

}  // namespace
}  // namespace isomorph
