#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "peer.h"
#include "report.h"
#include "verify/comparison.h"

namespace isomorph::cli {
namespace {

/// The seconds of each run.
using Times = std::vector<double>;

Json times_json(const Times& times) {
  return {{"runs", times.size()},
          {"median_ms", quantile(times, 0.5) * 1e3},
          {"min_ms", quantile(times, 0) * 1e3},
          {"p90_ms", quantile(times, 0.9) * 1e3}};
}

std::string times_text(const Times& times) {
  return fmt::format("median {}, min {}, p90 {} ({} runs)", duration_text(quantile(times, 0.5)),
                     duration_text(quantile(times, 0)), duration_text(quantile(times, 0.9)), times.size());
}

/// The peer takes turns with us, so that a slow spell of the machine touches both alike.
class Race {
 public:
  explicit Race(const Arguments& arguments) : peer_(arguments), counts_runs_(arguments.runs > 0) {}

  void start(const Session& session) {
    const std::vector<Object> ours = session.model.run(session.feeds);
    const std::vector<Object> theirs = peer_.start(session);
    ensure(ours.size() == theirs.size(), "ONNX Runtime gives another number of outputs");
    for (std::size_t i = 0; i < ours.size(); ++i) {
      const Comparison output =
          compare(session.model.signature().outputs[i].name, ours[i], theirs[i], Rounding::f32, {});
      if (i == 0 || output.relative_error > worst_.relative_error) worst_ = output;
    }
  }

  void add_our_run(double seconds) {
    constexpr double turn_seconds = 0.15;
    ++runs_owed_;
    seconds_owed_ += seconds;
    if (seconds_owed_ >= turn_seconds) give_turn();
  }

  void give_turn() {
    if (runs_owed_ == 0) return;
    const Times turn = peer_.time(runs_owed_, counts_runs_ ? HUGE_VAL : seconds_owed_);
    times_.insert(times_.end(), turn.begin(), turn.end());
    runs_owed_ = 0;
    seconds_owed_ = 0;
  }

  Json json(const Times& ours) const {
    Json report{{"name", peer_.title()}};
    report.update(times_json(times_));
    report.update({{"ratio", ratio(ours)},
                   {"output", worst_.name},
                   {"absolute_error", real_json(worst_.absolute_error)},
                   {"relative_error", real_json(worst_.relative_error)}});
    return report;
  }

  void print(const Times& ours) const {
    print_line(fmt::format("{}: {}", peer_.title(), times_text(times_)));
    print_line(fmt::format("ratio {:.2f}: ONNX Runtime's median over isomorph's", ratio(ours)));
    const bool has_no_figure = std::isinf(worst_.relative_error) || worst_.is_all_nan();
    const std::string error = fmt::format("{:.2g} (relative {:.2g})", worst_.absolute_error, worst_.relative_error);
    print_line(fmt::format("largest error, in the output \"{}\": {}", on_one_line(worst_.name),
                           has_no_figure ? worst_.problem : error));
  }

 private:
  double ratio(const Times& ours) const { return quantile(times_, 0.5) / quantile(ours, 0.5); }

  Peer peer_;
  bool counts_runs_;
  Comparison worst_;
  Times times_;
  std::size_t runs_owed_ = 0;
  double seconds_owed_ = 0;
};

}  // namespace

int bench(const Arguments& arguments) {
  std::optional<Race> race;
  if (!arguments.against.empty()) race.emplace(arguments);
  const Session session(arguments);
  if (race) race->start(session);
  Times times;
  session.repeat([&](bool warming_up) {
    const double seconds = seconds_of([&] { session.model.run(session.feeds); });
    if (warming_up) return;
    times.push_back(seconds);
    if (race) race->add_our_run(seconds);
  });
  if (race) race->give_turn();

  if (arguments.json) {
    Json report = session.report();
    report.update(times_json(times));
    if (race) report["against"] = race->json(times);
    print_json(report);
  } else {
    print_line(session.start_text());
    print_line(fmt::format("latency on {}: {}", session.threads_text(), times_text(times)));
    if (race) race->print(times);
  }
  return 0;
}

}  // namespace isomorph::cli
