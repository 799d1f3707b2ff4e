#include "kernels/tuned/subtotals.h"

#include <algorithm>
#include <numeric>

#include "expr/analysis.h"

namespace isomorph {
namespace {

/// So many roundings of 2^-24 each stay within 1e-4.
constexpr std::int64_t most_terms = 1536;

}  // namespace

Subtotals::Subtotals(KernelBuilder& kernel, std::vector<Register> sums, const Expr& terms)
    : kernel_(kernel), sums_(std::move(sums)), dtype_(kernel.read(sums_.front()).dtype()) {
  if (provably(terms <= most_terms) || !is_float(dtype_)) return;
  is_long_ = terms > most_terms;
  for (const Register sum : sums_) lanes_.push_back(kernel.lanes_of(kernel.read(sum)));
  totals_ = kernel.scratch(std::reduce(lanes_.begin(), lanes_.end()), DType::f64);
  for_each_sum([&](Register, const Expr& at) { kernel_.store(totals_, at, constant(DType::f64, 0)); });
}

void Subtotals::loop(const Expr& counter, const Expr& first, const Expr& limit, const Expr& terms_per_trip,
                     const KernelBuilder::Body& body) {
  const bool is_short = is_long_.is(0) || provably(counter.extent() * terms_per_trip <= most_terms);
  // If one trip may be too long, a loop inside it makes the chunks.
  if (is_short || !provably(terms_per_trip <= most_terms)) return kernel_.loop(counter, first, limit, body);
  const std::int64_t trips = most_terms / std::clamp<std::int64_t>(terms_per_trip.bounds().high, 1, most_terms);
  kernel_.loop(ceil_div(limit - first, trips), [&](const Expr& chunk) {
    const Expr start = first + chunk * trips;
    kernel_.loop(counter, start, trips == 1 ? start + 1 : min(start + trips, limit), body);
    for_each_sum([&](Register sum, const Expr& at) {
      kernel_.store(totals_, at, totals_[at] + cast(DType::f64, kernel_.read(sum)));
      kernel_.write(sum, constant(dtype_, 0));
    });
  });
}

void Subtotals::finish() {
  for_each_sum(
      [&](Register sum, const Expr& at) { kernel_.write(sum, kernel_.read(sum) + cast(dtype_, totals_[at])); });
}

void Subtotals::for_each_sum(const std::function<void(Register, const Expr&)>& visit) {
  const auto visit_all = [&] {
    for (int i = 0, first = 0; i < std::ssize(sums_); first += lanes_[i++])
      visit(sums_[i], first + kernel_.lane(lanes_[i]));
  };
  is_long_.as_integer() ? kernel_.branch(is_long_, visit_all) : kernel_.rarely(is_long_, visit_all);
}

}  // namespace isomorph
