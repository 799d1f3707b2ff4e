#include "kernels/tuned/winograd_stages.h"

#include <cmath>

namespace isomorph {
namespace {

constexpr double cycles_at_two_barriers = 8000;
/// Fewer threads keep a band in the cache of one.
constexpr std::int64_t fewest_threads = 4;
constexpr std::int64_t most_threads = 64;
/// For each thread. More would pass through main memory, and cost several times the room of the image.
constexpr std::int64_t most_caches_shared = 4;

}  // namespace

WinogradStages::WinogradStages(KernelBuilder& kernel, const WinogradPlan& plan, TaskGrid grid, const Expr& patches,
                               const Expr& floats_per_band)
    : kernel_(kernel), grid_(std::move(grid)), points_(plan.points()), floats_per_band_(floats_per_band) {
  // In stages a thread no longer fetches a whole panel, but all together fetch the weights and pass the patches on.
  const double panels = estimate(grid_.panels);
  const std::int64_t spared = std::llround((plan.fetching / panels) - cycles_at_two_barriers);
  if (plan.is_narrow || spared <= 0 || provably(grid_.count() < fewest_threads)) return;
  const std::int64_t per_patch = std::llround(plan.passing - (plan.preparing * (panels - 1)));
  const Expr added = product(grid_.outer) * patches * per_patch + std::llround(plan.fetching);
  const Expr shared_floats = bands_ * floats_per_band_;
  const std::int64_t floats_per_thread = most_caches_shared * kernel_.machine().l2_bytes / size_of(DType::f32);
  const Expr least_threads = max(max(added / spared, shared_floats / floats_per_thread) + 1, fewest_threads);
  if (provably(least_threads > most_threads)) return;
  stage_tasks_ = {bands_ * patches_per_band_, grid_.panels * points_ * bands_, grid_.count()};
  shared_ = kernel_.set_stages(stage_tasks_, least_threads, shared_floats);
}

void WinogradStages::share(const std::function<void(const BandShare&, const Work&)>& body) const {
  if (stage_tasks_.empty()) {
    const auto all_points = [&](const Expr&) { return Span{0, points_}; };
    const auto own = [](const Buffer& buffer, const Expr&) { return buffer; };
    return share_bands(kernel_, grid_, [&](const BandShare& share) {
      body(share, {share.slices, boolean(true), boolean(true), all_points, own});
    });
  }
  const Expr count = grid_.count();
  const Expr start_of_products = count + stage_tasks_[0];
  const Expr start_of_outputs = start_of_products + stage_tasks_[1];
  kernel_.task_range(count, [&](const Expr& first, const Expr& limit) {
    const Expr is_unstaged = kernel_.let(first < count);
    const Expr makes_outputs = kernel_.let(is_unstaged || first >= start_of_outputs);
    const Expr shared = kernel_.let(select(is_unstaged, 0, shared_.start));
    // The first two stages look through all bands and panels for what is theirs.
    const Expr before = select(is_unstaged, 0, start_of_outputs);
    const Span tasks{kernel_.let(select(makes_outputs, first - before, 0)),
                     kernel_.let(select(makes_outputs, limit - before, count))};
    // Of `extent` things, whose tasks come at `start` and then every `step`.
    const auto mine = [&](const Span& unstaged, const Expr& start, const Expr& step, const Expr& extent) {
      const auto end = [&](const Expr& usual, const Expr& task) {
        return kernel_.let(select(is_unstaged, usual, min(ceil_div(max(task - start, 0), step), extent)));
      };
      return Span{end(unstaged.first, first), end(unstaged.limit, limit)};
    };
    for_shares(kernel_, grid_, tasks, [&](const BandShare& share) {
      const auto points = [&](const Expr& panel) {
        return mine({0, points_}, start_of_products + panel * points_ * bands_ + share.number, max(bands_, 1), points_);
      };
      const auto place = [&](const Buffer& own, const Expr& offset) {
        return Buffer{
            .start = kernel_.let(select(is_unstaged, own.start, shared + share.number * floats_per_band_ + offset))};
      };
      const Span inputs = mine(share.slices, count + share.number * patches_per_band_, 1, grid_.slices(share.position));
      body(share, {inputs, is_unstaged, makes_outputs, points, place});
    });
  });
}

}  // namespace isomorph
