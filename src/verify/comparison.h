#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "runtime/object.h"

namespace isomorph {

/// The coarsest rounding on the way to a value, from the finest on. It decides how far two right results may be apart.
enum class Rounding : std::uint8_t {
  f64,
  f32,
  f16,
  coarse,  ///< To bf16, to a narrower float, or to a quantised code.
};

Rounding rounding_of(DType dtype);

/// A float agrees if |actual - expected| <= absolute + relative * |expected|. docs/checking.md gives the defaults.
struct Tolerance {
  std::optional<double> relative;
  std::optional<double> absolute;
};

/// Of one value. Those of a sequence or a map cover all its parts.
struct Comparison {
  std::string name;
  std::string problem;  ///< Empty if the two agree.
  std::int64_t elements = 0;
  std::int64_t outliers = 0;  ///< Elements beyond the tolerance.
  double absolute_error = 0;  ///< The largest; infinite if a NaN, a string or a shape differs.
  double relative_error = 0;  ///< The largest, over the expected element's size plus a typical one's.
  double tolerance = 0;       ///< The relative one that applied.
  std::int64_t nans = 0;      ///< Elements that are NaN on both sides.

  bool agrees() const { return problem.empty(); }
  /// The two are alike, but that shows nothing, and does not count as agreeing.
  bool is_all_nan() const;
};

/// An expected tuple may stand for a sequence, a map or an empty optional, as files keep only their parts.
Comparison compare(std::string name, const Object& actual, const Object& expected, Rounding rounding,
                   const Tolerance& tolerance);

/// One line, such as `y: agrees, error 1.2e-06 (relative 4.0e-07, tolerance 0.001)`.
std::string to_string(const Comparison& comparison);

}  // namespace isomorph
