#include "projection.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <unordered_map>

namespace isomorph::cli {
namespace {

constexpr std::size_t shown_steps = 10;

/// The least seconds of each site. The null one stands for what lies between the events.
class LeastTimes {
 public:
  /// Gives the run's events.
  std::vector<ProfileEvent> add_run(const Session& session, int cores) {
    Profile run{.cores = cores};
    run.events.reserve(events_);
    const double latency = seconds_of([&] { session.model.run(session.feeds, run); });
    events_ = run.events.size();
    std::unordered_map<const void*, double> times{{nullptr, latency}};
    for (const ProfileEvent& event : run.events) {
      times[nullptr] -= seconds_in(event.duration);
      times[event.site] += seconds_in(event.duration - event.saved);
    }
    const auto note = [&](const void* site) {
      double& least = least_.try_emplace(site, times[site]).first->second;
      least = std::min(least, times[site]);
    };
    note(nullptr);
    for (const ProfileEvent& event : run.events) note(event.site);
    return std::move(run.events);
  }

  double of(const void* site) { return least_[site]; }

 private:
  std::unordered_map<const void*, double> least_;
  std::size_t events_ = 0;
};

}  // namespace

Projection::Projection(const Session& session, int cores) : cores_(cores) {
  LeastTimes alone;
  LeastTimes projected;
  std::vector<ProfileEvent> events;
  session.repeat([&](bool /*warming_up*/) {
    alone.add_run(session, 1);
    events = projected.add_run(session, cores);
  });

  steps_.push_back({.method = "between kernels", .alone = alone.of(nullptr), .projected = alone.of(nullptr)});
  std::unordered_map<const void*, std::size_t> positions;
  for (const ProfileEvent& event : events) {
    const auto [entry, is_new] = positions.emplace(event.site, steps_.size());
    if (is_new) steps_.push_back({*event.method, *event.origins, 0, 1, alone.of(event.site), projected.of(event.site)});
    Step& step = steps_[entry->second];
    step.tasks += event.tasks;
    step.threads = std::max(step.threads, event.threads);
  }
  for (Step& step : steps_) {
    // The same work was timed twice.
    if (step.threads == 1) step.alone = step.projected = std::min(step.alone, step.projected);
    whole_.alone += step.alone;
    whole_.projected += step.projected;
  }
  std::ranges::stable_sort(steps_, std::greater(), [&](const Step& step) { return lost(step); });
}

Json Projection::json() const {
  const auto times_of = [](const Step& step) {
    return Json{{"one_core_ms", step.alone * 1e3},
                {"projected_ms", step.projected * 1e3},
                {"speedup", step.alone / step.projected}};
  };
  Json report{{"cores", cores_}};
  report.update(times_of(whole_));
  for (const Step& step : steps_) {
    Json entry{{"method", step.method}, {"nodes", step.nodes}, {"tasks", step.tasks}, {"threads", step.threads}};
    entry.update(times_of(step));
    entry["lost_ms"] = lost(step) * 1e3;
    report["limits"].push_back(std::move(entry));
  }
  return report;
}

void Projection::print() const {
  print_line(fmt::format("\nprojection for {} core{}, from tasks timed on one: {} in place of {}, a speed-up of {:.1f}",
                         cores_, cores_ == 1 ? "" : "s", duration_text(whole_.projected), duration_text(whole_.alone),
                         whole_.alone / whole_.projected));
  print_line("cores that share memory or move data between caches will gain less; these limit it most:");
  const auto shown = std::span(steps_).first(std::min(shown_steps, steps_.size()));
  std::size_t width = 6;
  for (const Step& step : shown) width = std::max(width, step.method.size());
  print_line(fmt::format("{:>10} {:>10} {:>8} {:>7} {:>7}  {:<{}}  nodes", "us lost", "us on one", "speed-up", "tasks",
                         "threads", "method", width));
  for (const Step& step : shown) {
    print_line(fmt::format("{:>10.1f} {:>10.1f} {:>8.1f} {:>7} {:>7}  {:<{}}  {}", lost(step) * 1e6, step.alone * 1e6,
                           step.alone / step.projected, step.tasks, step.threads, step.method, width,
                           first_nodes_text(step.nodes)));
  }
}

}  // namespace isomorph::cli
