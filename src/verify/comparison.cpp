#include "verify/comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <ranges>
#include <utility>

namespace isomorph {
namespace {

constexpr std::string_view all_nan_problem = "it is all NaN on both sides, so no number was compared";

/// For each Rounding.
constexpr std::array usual_tolerances{1e-9, 1e-3, 1e-2, 5e-2};
/// For each Rounding. Below these sizes, denormals and the steps between codes leave too few digits to compare.
constexpr std::array least_sizes{1e-290, 1e-30, 1e-3, 1e-3};
/// In tolerances, or in codes: how far an element may be off, where the rest are right and the two agree on the whole.
constexpr double lone_drift = 4;
/// So many floats may be further off, up to that share of their size.
constexpr std::int64_t most_strays = 8;
constexpr double farthest_stray = 0.2;

/// Exact for all but floats.
std::string element_text(const Tensor& tensor, std::int64_t position) {
  if (tensor.dtype() == DType::string) return fmt::format("{:?}", tensor.elements<std::string>()[position]);
  if (tensor.dtype() == DType::u64) return std::to_string(tensor.elements<std::uint64_t>()[position]);
  if (!is_float(tensor.dtype())) return std::to_string(tensor.integer_at(position));
  return fmt::format("{:.{}g}", tensor.real_at(position), tensor.dtype() == DType::f64 ? 17 : 9);
}

Extents index_of(std::int64_t position, Extents shape) {
  for (std::int64_t& extent : std::views::reverse(shape)) {
    const std::int64_t outer = position / extent;
    extent = std::exchange(position, outer) % extent;
  }
  return shape;
}

/// Zero for two NaNs, and infinite for what no tolerance excuses.
double distance(const Tensor& a, const Tensor& b, std::int64_t at) {
  if (a.dtype() == DType::string) return a.elements<std::string>()[at] == b.elements<std::string>()[at] ? 0 : HUGE_VAL;
  const double x = a.real_at(at);
  const double y = b.real_at(at);
  // Large integers may differ and still be one double.
  if (!is_float(a.dtype())) return a.integer_at(at) == b.integer_at(at) ? 0 : std::max(1.0, std::abs(x - y));
  if (x == y || (std::isnan(x) && std::isnan(y))) return 0;
  return std::isfinite(x) && std::isfinite(y) ? std::abs(x - y) : HUGE_VAL;
}

/// Of the finite elements of a tensor.
struct Spread {
  Spread(const Tensor& tensor, double least_size) {
    std::vector<double> sizes;
    double count = 0;
    double mean = 0;
    for (std::int64_t at = 0; at < tensor.count() && tensor.dtype() != DType::string; ++at) {
      const double value = tensor.real_at(at);
      if (!std::isfinite(value)) continue;
      if (value != 0) sizes.push_back(std::abs(value));
      const double step = value - mean;
      mean += step / ++count;
      squares += step * (value - mean);
    }
    if (sizes.empty()) return;
    const auto quartile = sizes.begin() + (std::ssize(sizes) / 4);
    std::ranges::nth_element(sizes, quartile);
    typical = std::max(*quartile, std::clamp(std::ranges::max(sizes), least_size, 1.0));
  }

  /// An element near zero has the rounding errors of its larger terms. But a few huge ones, such as a mask's, must not
  /// excuse the rest. Zeros alone tell nothing of those terms, and get this guess.
  double typical = 1e-3;
  double squares = 0;  ///< Of the distances from the mean.
};

/// Of the elements of a tensor that differ from the expected ones.
struct Errors {
  /// `allowed` is the error that the element's tolerance permits.
  void add(double error, double size, double allowed, bool is_higher) {
    const double relative = error / size;
    ++count;
    lean += is_higher ? 1 : -1;
    squares += error * error;
    relative_squares += relative * relative;
    largest_relative = std::max(largest_relative, relative);
    capped_sum += error < allowed ? error / allowed : 1;
    if (error > allowed) outliers.push_back({error / allowed, relative});
  }

  /// One rounding that goes the other way moves later elements, though nothing is wrong. The errors are also held
  /// against each element's own size, so that the large elements of a tensor do not excuse the small ones.
  bool are_drift(double tolerance, const Spread& spread, double elements, DType dtype) const {
    const double allowed = tolerance * tolerance;
    if (squares > allowed * spread.squares || relative_squares > allowed * elements) return false;
    // Drift that moves some elements far moves many a little. No mean can excuse one that stands out from the rest.
    const double reach = (is_integer(dtype) && bits_of(dtype) < 8 ? 1 : lone_drift) * (1 + (4 * capped_sum / elements));
    std::int64_t strays = 0;
    for (const auto& [tolerances, relative] : outliers) {
      if (tolerances > reach && (!is_float(dtype) || relative > farthest_stray || ++strays > most_strays)) return false;
    }
    return true;
  }

  /// Roundings go either way, and a wrong zero point or a truncation only one.
  bool are_biased(double elements) const { return std::abs(lean) > (elements / 4) + std::sqrt(elements); }

  std::int64_t count = 0;
  double lean = 0;  ///< How many more are too high than too low.
  double squares = 0;
  double relative_squares = 0;
  double largest_relative = 0;
  double capped_sum = 0;  ///< Of the errors in tolerances, each at most 1.

  struct Outlier {
    double tolerances;
    double relative;
  };
  std::vector<Outlier> outliers;
};

class Comparer {
 public:
  Comparer(Comparison& result, Rounding rounding, const Tolerance& tolerance)
      : result_(result), rounding_(rounding), tolerance_(tolerance) {}

  /// A list may be too long to recurse over.
  void add(const std::string& name, const Object& actual, const Object& expected) {
    for (pending_ = {{name, actual, expected}}; !pending_.empty();) {
      const Pair next = std::move(pending_.back());
      pending_.pop_back();
      add_part(next.part, next.actual, next.expected);
    }
  }

 private:
  struct Pair {
    std::string part;
    Object actual;
    Object expected;
  };

  void add_part(const std::string& part, const Object& actual, const Object& expected) {
    const bool is_tensor = actual.kind() == Object::Kind::tensor;
    if (actual.kind() != expected.kind() && (is_tensor || expected.kind() != Object::Kind::tuple))
      return mismatch(part, "it is another kind of value than the expected one");
    if (is_tensor) return add_tensors(part, actual.tensor(), expected.tensor());
    // What a closure captures is the compiler's choice, and references may form a cycle.
    if (actual.kind() == Object::Kind::closure || actual.kind() == Object::Kind::reference) return;
    if (expected.kind() == Object::Kind::data && actual.tag() != expected.tag())
      return mismatch(part, "it has another constructor than the expected one");
    const std::size_t count = actual.fields().size();
    if (count != expected.fields().size())
      return mismatch(part, fmt::format("it has {} parts instead of {}", count, expected.fields().size()));
    if (actual.kind() == Object::Kind::map) return add_maps(part, actual, expected);
    const bool is_data = actual.kind() == Object::Kind::data;
    for (std::size_t i = count; i-- > 0;)
      pending_.push_back({is_data ? part : fmt::format("{}.{}", part, i), actual.fields()[i], expected.fields()[i]});
  }

  void complain(const std::string& part, const std::string& problem) {
    if (result_.agrees()) result_.problem = part == result_.name ? problem : fmt::format("in {}, {}", part, problem);
  }

  void mismatch(const std::string& part, const std::string& problem) {
    result_.absolute_error = result_.relative_error = HUGE_VAL;
    complain(part, problem);
  }

  /// The order of the keys means nothing. Nor does the width of the values, as those of a dict in Python have none.
  void add_maps(const std::string& part, const Object& actual, const Object& expected) {
    const auto by_key = [](const Object& map) {
      std::map<std::string, std::int64_t> positions;
      const Tensor& keys = map.fields()[0].tensor();
      for (std::int64_t at = 0; at < keys.count(); ++at) positions[element_text(keys, at)] = at;
      return positions;
    };
    const auto ours = by_key(actual);
    const auto theirs = by_key(expected);
    const Tensor& values = actual.fields()[1].tensor();
    const Tensor& wanted = expected.fields()[1].tensor();
    if (!std::ranges::equal(std::views::keys(ours), std::views::keys(theirs)) || wanted.count() != values.count())
      return mismatch(part, "its keys are not the expected ones");
    std::vector<std::int64_t> sources(values.count());
    for (const auto& [key, at] : ours) sources[at] = theirs.at(key);
    add_tensors(part, values, gathered(wanted, sources, values.dtype()));
  }

  static Tensor gathered(const Tensor& tensor, const std::vector<std::int64_t>& sources, DType float_type) {
    const bool narrows = tensor.dtype() == DType::f64 && float_type == DType::f32;
    Tensor result = Tensor::allocate(narrows ? DType::f32 : tensor.dtype(), {std::ssize(sources)});
    const std::size_t size = size_of(tensor.dtype());
    for (std::size_t i = 0; i < sources.size(); ++i) {
      if (narrows) {
        result.mutable_elements<float>()[i] = static_cast<float>(tensor.real_at(sources[i]));
      } else if (tensor.dtype() == DType::string) {
        result.mutable_elements<std::string>()[i] = tensor.elements<std::string>()[sources[i]];
      } else {
        std::copy_n(&tensor.bytes()[sources[i] * size], size, result.mutable_data() + (i * size));
      }
    }
    return result;
  }

  void add_tensors(const std::string& part, const Tensor& actual, const Tensor& expected) {
    const DType dtype = actual.dtype();
    if (dtype != expected.dtype() || actual.shape() != expected.shape()) {
      const std::string remedy =
          actual.shape() == expected.shape()
              ? fmt::format("; to compare the values, make the expected ones {}", numpy_name_of(dtype))
              : "";
      return mismatch(part, fmt::format("it is {} instead of {}{}", describe(dtype, actual.shape()),
                                        describe(expected.dtype(), expected.shape()), remedy));
    }
    const Rounding rounding = std::max(rounding_, rounding_of(dtype));
    const bool holds_codes = rounding == Rounding::coarse && is_integer(dtype) && bits_of(dtype) <= 16;
    const bool is_exact = !is_float(dtype) && !holds_codes;
    const double usual = usual_tolerances.at(static_cast<std::size_t>(rounding));
    const Spread spread(expected, least_sizes.at(static_cast<std::size_t>(rounding)));
    const double relative = is_exact ? 0 : tolerance_.relative.value_or(holds_codes ? 0 : usual);
    const double absolute = is_exact ? 0 : tolerance_.absolute.value_or(holds_codes ? 1 : relative * spread.typical);

    std::pair<double, std::int64_t> worst;  // The excess over the tolerance, and where it is.
    Errors errors;
    for (std::int64_t at = 0; at < actual.count(); ++at) {
      const double error = distance(actual, expected, at);
      if (error == 0 && is_float(dtype) && std::isnan(actual.real_at(at))) ++result_.nans;
      if (error == 0) continue;
      const double size = std::isinf(error) ? 0 : std::abs(expected.real_at(at));
      const double allowed = absolute + (relative * size);
      if (error - allowed > worst.first) worst = {error - allowed, at};
      errors.add(error, size + spread.typical, allowed, holds_codes && actual.integer_at(at) > expected.integer_at(at));
      result_.absolute_error = std::max(result_.absolute_error, error);
    }
    const std::int64_t outliers = std::ssize(errors.outliers);
    result_.relative_error = std::max(result_.relative_error, errors.largest_relative);
    result_.elements += actual.count();
    result_.outliers += outliers;
    result_.tolerance = std::max(result_.tolerance, relative);

    const auto elements = static_cast<double>(actual.count());
    const bool is_usual = !tolerance_.relative && !tolerance_.absolute;
    if (holds_codes && is_usual && errors.are_biased(elements))
      return complain(part, fmt::format("{} of {} codes are off, mostly the same way", errors.count, actual.count()));
    const bool may_drift = rounding >= Rounding::f16 && !is_exact && is_usual;
    if (outliers == 0 || (may_drift && errors.are_drift(usual, spread, elements, dtype))) return;
    const std::int64_t at = worst.second;
    const bool overflows = rounding == Rounding::f16 && is_float(dtype) && !std::isfinite(expected.real_at(at)) &&
                           std::isfinite(actual.real_at(at));
    complain(
        part,
        fmt::format("{} of {} elements are off; the worst, at [{}], is {} instead of {}{}", outliers, actual.count(),
                    fmt::join(index_of(at, actual.shape()), ", "), element_text(actual, at), element_text(expected, at),
                    overflows ? "; float16 may have overflowed on the way, where the compiled model keeps f32" : ""));
  }

  Comparison& result_;
  Rounding rounding_;
  const Tolerance& tolerance_;
  std::vector<Pair> pending_;
};

}  // namespace

Rounding rounding_of(DType dtype) {
  if (!is_float(dtype) || dtype == DType::f64) return Rounding::f64;
  if (dtype == DType::f32) return Rounding::f32;
  return dtype == DType::f16 ? Rounding::f16 : Rounding::coarse;
}

bool Comparison::is_all_nan() const { return problem == all_nan_problem; }

Comparison compare(std::string name, const Object& actual, const Object& expected, Rounding rounding,
                   const Tolerance& tolerance) {
  Comparison result{.name = std::move(name)};
  Comparer(result, rounding, tolerance).add(result.name, actual, expected);
  if (result.agrees() && result.nans > 0 && result.nans == result.elements) result.problem = all_nan_problem;
  return result;
}

std::string to_string(const Comparison& comparison) {
  const auto& [name, problem, elements, outliers, absolute, relative, tolerance, nans] = comparison;
  const std::string error =
      fmt::format("error {:.2g} (relative {:.2g}, tolerance {:g})", absolute, relative, tolerance);
  if (comparison.is_all_nan()) return fmt::format("{}: FAILS: {}", name, problem);
  if (!comparison.agrees())
    return fmt::format("{}: DIFFERS{}: {}", name, std::isinf(absolute) ? "" : ", " + error, problem);
  if (absolute == 0) return fmt::format("{}: agrees exactly", name);
  return fmt::format("{}: agrees{}, {}", name, outliers > 0 ? " on the whole" : "", error);
}

}  // namespace isomorph
