#include "eval/lanes.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <string>
#include <type_traits>

#include "expr/op_table.h"
#include "support/error.h"
#include "support/narrow_float.h"

namespace isomorph {
namespace {

using Batch = std::array<Lane, batch_lanes>;

template <class T>
T unpack(Lane lane) {
  if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<float>(static_cast<std::uint32_t>(lane));
  } else {
    return std::bit_cast<T>(lane);
  }
}

template <class T>
Lane pack(T value) {
  if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<std::uint32_t>(value);
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<Lane>(value);
  } else {
    return static_cast<Lane>(value);
  }
}

/// Maps functions over operands that it reads as `T`.
template <class T>
struct Mapper {
  LaneOperands in;
  std::span<Lane> out;

  void one(auto function) const {
    for (const Lane* a = in[0]; Lane& lane : out) lane = pack(function(unpack<T>(*a++)));
  }
  void two(auto function) const {
    for (const Lane *a = in[0], *b = in[1]; Lane& lane : out) lane = pack(function(unpack<T>(*a++), unpack<T>(*b++)));
  }
  void multiply_add() const {
    for (std::size_t i = 0; i < out.size(); ++i) {
      out[i] = pack(unpack<T>(in[0][i]) * unpack<T>(in[1][i]) + unpack<T>(in[2][i]));
    }
  }
};

/// Keeps the low bits that `dtype` has, and extends them again.
void wrap(DType dtype, std::span<Lane> lanes) {
  const int spare = 64 - bits_of(dtype);
  if (spare == 0) return;
  if (is_signed(dtype)) {
    for (Lane& lane : lanes) lane = pack(unpack<std::int64_t>(lane << spare) >> spare);
  } else {
    for (Lane& lane : lanes) lane = lane << spare >> spare;
  }
}

template <class T>
void compute_order(Op op, const Mapper<T>& map) {
  // NOLINTBEGIN(misc-redundant-expression): only NaN differs from itself.
  switch (op) {
    case Op::equal: return map.two(std::equal_to{});
    case Op::less: return map.two(std::less{});
    case Op::less_equal: return map.two(std::less_equal{});
    case Op::min: return map.two([](T a, T b) { return b < a || b != b ? b : a; });
    case Op::max: return map.two([](T a, T b) { return b > a || b != b ? b : a; });
    default: internal_error("an operation on a type that lacks it");
  }
  // NOLINTEND(misc-redundant-expression)
}

template <class T>
T divide(T a, T b, bool round_down) {
  if (b == 0) return 0;
  if constexpr (std::is_signed_v<T>) {
    if (b == -1) return unpack<T>(0 - pack(a));
    if (round_down && a % b != 0 && (a < 0) != (b < 0)) return a / b - 1;
  }
  return a / b;
}

template <class T>
void compute_integers(Op op, DType dtype, const Mapper<T>& map) {
  const Mapper<Lane> wrapping{map.in, map.out};
  const auto bits = static_cast<Lane>(bits_of(dtype));
  const bool round_down = dtype == DType::index;
  switch (op) {
    case Op::add: return wrapping.two(std::plus{});
    case Op::subtract: return wrapping.two(std::minus{});
    case Op::multiply: return wrapping.two(std::multiplies{});
    case Op::fma: return wrapping.multiply_add();
    case Op::negate: return wrapping.one(std::negate{});
    case Op::bit_and: return wrapping.two(std::bit_and{});
    case Op::bit_or: return wrapping.two(std::bit_or{});
    case Op::bit_xor: return wrapping.two(std::bit_xor{});
    case Op::bit_not: return wrapping.one(std::bit_not{});
    case Op::shift_left: return wrapping.two([=](Lane a, Lane b) { return b < bits ? a << b : 0; });
    case Op::shift_right: return map.two([=](T a, T b) { return pack(b) < bits ? a >> b : a >> 63 >> 1; });
    case Op::abs: return map.one([](T a) { return a > 0 ? pack(a) : 0 - pack(a); });
    case Op::divide: return map.two([=](T a, T b) { return divide(a, b, round_down); });
    case Op::remainder:
      return map.two([](T a, T b) { return b == 0 ? 0 : pack(a) - pack(divide(a, b, false)) * pack(b); });
    default: return compute_order(op, map);
  }
}

double scale(double a, double b) {
  constexpr double beyond_every_exponent = 4096;
  if (std::isnan(b)) return b;
  return std::ldexp(a, static_cast<int>(std::floor(std::clamp(b, -beyond_every_exponent, beyond_every_exponent))));
}

using RealFunction = double (*)(double);

/// Computed in f64 for every type, so that they can judge the kernels' approximations. Null for other operations.
RealFunction real_function(Op op) {
  switch (op) {
    case Op::floor: return [](double x) { return std::floor(x); };
    case Op::ceil: return [](double x) { return std::ceil(x); };
    case Op::round: return [](double x) { return std::nearbyint(x); };
    case Op::trunc: return [](double x) { return std::trunc(x); };
    case Op::sqrt: return [](double x) { return std::sqrt(x); };
    case Op::fraction: return [](double x) { return std::isinf(x) ? 0 : x - std::floor(x); };
    case Op::exp: return [](double x) { return std::exp(x); };
    case Op::expm1: return [](double x) { return std::expm1(x); };
    case Op::log: return [](double x) { return std::log(x); };
    case Op::log1p: return [](double x) { return std::log1p(x); };
    case Op::erf: return [](double x) { return std::erf(x); };
    case Op::sigmoid: return [](double x) { return std::exp(std::min(x, 0.0)) / (1 + std::exp(-std::abs(x))); };
    case Op::sin: return [](double x) { return std::sin(x); };
    case Op::cos: return [](double x) { return std::cos(x); };
    case Op::tan: return [](double x) { return std::tan(x); };
    case Op::asin: return [](double x) { return std::asin(x); };
    case Op::acos: return [](double x) { return std::acos(x); };
    case Op::atan: return [](double x) { return std::atan(x); };
    case Op::sinh: return [](double x) { return std::sinh(x); };
    case Op::cosh: return [](double x) { return std::cosh(x); };
    case Op::tanh: return [](double x) { return std::tanh(x); };
    case Op::asinh: return [](double x) { return std::asinh(x); };
    case Op::acosh: return [](double x) { return std::acosh(x); };
    case Op::atanh: return [](double x) { return std::atanh(x); };
    default: return nullptr;
  }
}

template <class T>
void compute_floats(Op op, const Mapper<T>& map) {
  switch (op) {
    case Op::add: return map.two(std::plus{});
    case Op::subtract: return map.two(std::minus{});
    case Op::multiply: return map.two(std::multiplies{});
    case Op::divide: return map.two(std::divides{});
    case Op::fma: return map.multiply_add();
    case Op::negate: return map.one(std::negate{});
    case Op::abs: return map.one([](T a) { return std::abs(a); });
    case Op::remainder: return map.two([](T a, T b) { return std::fmod(a, b); });
    case Op::scale: return map.two([](double a, double b) { return static_cast<T>(scale(a, b)); });
    case Op::pow: return map.two([](double a, double b) { return static_cast<T>(std::pow(a, b)); });
    default: break;
  }
  const RealFunction function = real_function(op);
  if (function == nullptr) return compute_order(op, map);
  map.one([=](T x) { return static_cast<T>(function(x)); });
}

/// Toward zero, saturating.
void truncate(DType result, const auto& map) {
  const Lane largest = ~Lane{0} >> (64 - bits_of(result) + (is_signed(result) ? 1 : 0));
  const double limit = std::ldexp(1.0, std::bit_width(largest));
  const std::int64_t smallest = is_signed(result) ? unpack<std::int64_t>(~largest) : 0;
  map.one([=](double x) -> Lane {
    if (x >= limit) return largest;
    if (x >= 0) return static_cast<Lane>(x);
    if (x <= static_cast<double>(smallest)) return pack(smallest);
    return std::isnan(x) ? 0 : pack(static_cast<std::int64_t>(x));
  });
}

template <class T>
void convert(DType result, const Mapper<T>& map) {
  if (result == DType::boolean) return map.one([](T x) { return x != 0; });
  if (result == DType::f32) return map.one([](T x) { return static_cast<float>(x); });
  if (result == DType::f64) return map.one([](T x) { return static_cast<double>(x); });
  if (is_float(result)) return map.one([=](T x) { return encode_narrow(result, static_cast<double>(x)); });
  if constexpr (std::is_floating_point_v<T>) {
    truncate(result, map);
  } else {
    map.one(std::identity{});
    wrap(result, map.out);
  }
}

template <class T>
void compute_as(Op op, DType result, DType operand, const Mapper<T>& map) {
  if (op == Op::cast) return convert(result, map);
  if constexpr (std::is_floating_point_v<T>) {
    compute_floats(op, map);
  } else {
    compute_integers(op, operand, map);
    if (!is_comparison(op)) wrap(result, map.out);
  }
}

void compute_narrow(Op op, DType result, DType operand, const LaneOperands& in, std::span<Lane> out) {
  std::array<Batch, 3> widened;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  Mapper<float> map{{}, out};
  for (std::size_t k = 0; k < in.size() && in[k] != nullptr; ++k) {
    for (std::size_t i = 0; i < out.size(); ++i) {
      widened[k][i] = pack(decode_narrow(operand, static_cast<std::uint16_t>(in[k][i])));
    }
    map.in[k] = widened[k].data();
  }
  compute_as(op, result, DType::f32, map);
  if (op != Op::cast && !is_comparison(op)) convert(result, Mapper<float>{{out.data()}, out});
}

const std::string& string_at(Lane lane) {
  static const std::string empty;
  return lane == 0 ? empty : *unpack<const std::string*>(lane);
}

/// Calls `use` with the unsigned integer type that has the size of `dtype`.
void with_storage_type(DType dtype, const auto& use) {
  switch (size_of(dtype)) {
    case 1: return use(std::uint8_t{});
    case 2: return use(std::uint16_t{});
    case 4: return use(std::uint32_t{});
    default: return use(std::uint64_t{});
  }
}

}  // namespace

void compute_lanes(Op op, DType result, DType operand, const LaneOperands& in, std::span<Lane> out) {
  if (op == Op::bitcast) {
    std::copy_n(in[0], out.size(), out.data());
    return wrap(result, out);
  }
  if (operand == DType::f32) return compute_as(op, result, operand, Mapper<float>{in, out});
  if (operand == DType::f64) return compute_as(op, result, operand, Mapper<double>{in, out});
  if (is_signed(operand)) return compute_as(op, result, operand, Mapper<std::int64_t>{in, out});
  if (is_float(operand)) return compute_narrow(op, result, operand, in, out);
  if (operand != DType::string) return compute_as(op, result, operand, Mapper<Lane>{in, out});
  ensure(op == Op::equal, "strings can only be tested for equality");
  Mapper<Lane>{in, out}.two([](Lane a, Lane b) { return string_at(a) == string_at(b); });
}

Lane lane_of(const Expr& constant) {
  const auto payload = static_cast<Lane>(constant.payload());
  if (!is_float(constant.dtype())) return payload;
  Lane lane = 0;
  convert(constant.dtype(), Mapper<double>{{&payload}, {&lane, 1}});
  return lane;
}

void load_lanes(const Tensor& tensor, Lane base, const Lane* offsets, std::span<Lane> out) {
  const Mapper<Lane> map{{offsets}, out};
  const auto count = static_cast<Lane>(tensor.count());
  if (tensor.dtype() == DType::string) {
    const std::string* strings = tensor.elements<std::string>().data();
    return map.one(
        [=](Lane offset) { return base + offset < count ? std::bit_cast<Lane>(&strings[base + offset]) : 0; });
  }
  with_storage_type(tensor.dtype(), [&]<class T>(T) {
    const T* elements = tensor.elements<T>().data();
    map.one([=](Lane offset) { return base + offset < count ? elements[base + offset] : T{0}; });
  });
  if (is_integer(tensor.dtype())) wrap(tensor.dtype(), out);
}

void store_lanes(Tensor& tensor, std::int64_t position, std::span<const Lane> lanes) {
  if (tensor.dtype() == DType::string) {
    std::ranges::transform(lanes, tensor.mutable_elements<std::string>().data() + position, string_at);
    return;
  }
  const Lane mask = ~Lane{0} >> (64 - bits_of(tensor.dtype()));
  with_storage_type(tensor.dtype(), [&]<class T>(T) {
    std::ranges::transform(lanes, tensor.mutable_elements<T>().data() + position,
                           [=](Lane lane) { return static_cast<T>(lane & mask); });
  });
}

}  // namespace isomorph
