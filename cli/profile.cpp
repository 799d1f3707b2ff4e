#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <unordered_map>

#include "methods.h"
#include "output_files.h"
#include "profile_page.h"
#include "projection.h"
#include "report.h"
#include "session.h"
#include "verify/peak.h"

namespace isomorph::cli {
namespace {

/// One place in the program, or all that share a method.
struct Row {
  std::string method;
  std::vector<std::string> nodes;
  std::int64_t calls = 0;
  double seconds = 0;
  double flops = 0;
  double bytes = 0;
  std::int64_t tasks = 0;
  int threads = 0;
  const void* site = nullptr;
  bool may_pass_peak = false;
  bool is_builtin = false;

  void add(const Row& other) {
    may_pass_peak |= other.may_pass_peak;
    calls += other.calls;
    seconds += other.seconds;
    flops += other.flops;
    bytes += other.bytes;
    tasks += other.tasks;
    threads = std::max(threads, other.threads);
  }
  double rate(double amount) const { return seconds > 0 ? amount / seconds : 0; }
};

struct Measurement {
  std::vector<Row> rows;  ///< In the order of the last run, with each one's median time.
  std::vector<ProfileEvent> last_run;
  double latency = 0;
};

/// `observer` may be null. It follows the run that warms up, whose time does not count.
Measurement measure(const Session& session, vm::Observer* observer) {
  Measurement result;
  std::vector<double> latencies;
  std::unordered_map<const void*, std::vector<double>> times;
  Profile run;
  session.repeat([&](bool warming_up) {
    run.events.clear();
    run.observer = warming_up ? observer : nullptr;
    const double latency = seconds_of([&] { session.model.run(session.feeds, run); });
    if (warming_up) return;
    latencies.push_back(latency);
    for (const ProfileEvent& event : run.events) {
      times[event.site].resize(latencies.size());
      times[event.site].back() += seconds_in(event.duration);
    }
  });
  result.last_run = std::move(run.events);
  result.latency = quantile(latencies, 0.5);

  std::unordered_map<const void*, std::size_t> positions;
  for (const ProfileEvent& event : result.last_run) {
    const auto [entry, is_new] = positions.emplace(event.site, result.rows.size());
    if (is_new) {
      result.rows.push_back({.method = *event.method,
                             .nodes = *event.origins,
                             .seconds = quantile(times[event.site], 0.5),
                             .site = event.site,
                             .may_pass_peak = !peak_note(*event.method).empty(),
                             .is_builtin = event.is_builtin});
    }
    result.rows[entry->second].add({.calls = 1,
                                    .flops = static_cast<double>(event.flops),
                                    .bytes = static_cast<double>(event.bytes),
                                    .tasks = event.tasks,
                                    .threads = event.threads});
  }
  return result;
}

/// By the first word of the method, the slowest first.
std::vector<Row> by_method(const std::vector<Row>& rows) {
  std::vector<Row> groups;
  for (const Row& row : rows) {
    const std::string method = row.method.substr(0, row.method.find(' '));
    const auto found = std::ranges::find(groups, method, &Row::method);
    (found != groups.end() ? *found : groups.emplace_back(Row{method})).add(row);
  }
  std::ranges::sort(groups, std::greater(), &Row::seconds);
  return groups;
}

void print_rows(const std::vector<Row>& rows, double latency, const Peak& peak) {
  std::size_t width = 6;
  for (const Row& row : rows) width = std::max(width, row.method.size());
  print_line(fmt::format("\n{:>10} {:>6} {:>8} {:>5}  {:>7} {:>6}  {:<{}}  nodes", "us", "share", "GFLOP/s", "peak",
                         "GB/s", "calls", "method", width));
  for (const Row& row : rows) {
    print_line(fmt::format("{:>10.1f} {:>5.1f}% {:>8.1f} {:>4.0f}%{} {:>7.1f} {:>6}  {:<{}}  {}", row.seconds * 1e6,
                           100 * row.seconds / latency, row.rate(row.flops) / 1e9,
                           100 * row.rate(row.flops) / peak.flops, row.may_pass_peak ? '*' : ' ',
                           row.rate(row.bytes) / 1e9, row.calls, row.method, width, first_nodes_text(row.nodes)));
  }
}

void print_table(const Session& session, const Measurement& measured, const Peak& peak) {
  print_rows(measured.rows, measured.latency, peak);
  std::vector<Row> groups = by_method(measured.rows);
  Row total{"all"};
  for (const Row& group : groups) total.add(group);
  groups.push_back(total);
  print_rows(groups, measured.latency, peak);
  std::set<std::string_view> notes;
  for (const Row& row : measured.rows) {
    if (row.may_pass_peak) notes.insert(peak_note(row.method));
  }
  if (!notes.empty()) print_line("");
  for (const std::string_view note : notes) print_line(fmt::format("* may pass 100%: {}", note));
  print_line(fmt::format("\nlatency {}; threads {}; measured peak {:.0f} GFLOP/s and {:.1f} GB/s from memory; {}",
                         duration_text(measured.latency), session.model.threads(), peak.flops / 1e9, peak.bytes / 1e9,
                         session.start_text()));
}

Json report_of(const Session& session, const Measurement& measured, const Peak& peak) {
  Json kernels = Json::array();
  for (const Row& row : measured.rows) {
    kernels.push_back({{"method", row.method},
                       {"nodes", row.nodes},
                       {"calls", row.calls},
                       {"tasks", row.tasks},
                       {"threads", row.threads},
                       {"ms", row.seconds * 1e3},
                       {"flops", row.flops},
                       {"bytes", row.bytes},
                       {"gflop_per_s", row.rate(row.flops) / 1e9},
                       {"gb_per_s", row.rate(row.bytes) / 1e9},
                       {"share_of_peak", row.rate(row.flops) / peak.flops}});
    if (row.may_pass_peak) kernels.back()["peak_note"] = peak_note(row.method);
  }
  return {{"latency_ms", measured.latency * 1e3},
          {"threads", session.model.threads()},
          {"random_inputs", session.random_inputs},
          {"peak", {{"gflop_per_s", peak.flops / 1e9}, {"gb_per_s", peak.bytes / 1e9}}},
          {"kernels", kernels}};
}

/// The page keeps the order of running, and also says what each method is.
void write_page(const Arguments& arguments, Json report, const Measurement& measured, const DataFlow& flow) {
  std::vector<const void*> sites;
  report["methods"] = Json::object();
  for (const Row& row : measured.rows) {
    sites.push_back(row.site);
    if (report["methods"].contains(row.method)) continue;
    report["methods"][row.method] = {{"kind", explain_kind(row.method, row.is_builtin)},
                                     {"choices", explain_choices(row.method)}};
  }
  write_profile_page(arguments.html, arguments.model, std::move(report), sites, flow);
}

/// In Chrome's trace event format.
Json trace_of(const std::vector<ProfileEvent>& run) {
  Json events = Json::array();
  for (const ProfileEvent& event : run) {
    events.push_back(
        {{"name", event.origins->empty() ? *event.method : event.origins->front()},
         {"cat", *event.method},
         {"ph", "X"},
         {"pid", 1},
         {"tid", 1},
         {"ts", seconds_in(event.start - run.front().start) * 1e6},
         {"dur", seconds_in(event.duration) * 1e6},
         {"args",
          {{"nodes", *event.origins}, {"flops", event.flops}, {"bytes", event.bytes}, {"threads", event.threads}}}});
  }
  return {{"traceEvents", events}};
}

}  // namespace

int profile(const Arguments& arguments) {
  refuse_to_replace_model(arguments, "--trace", arguments.trace);
  refuse_to_replace_model(arguments, "--html", arguments.html);
  const Session session(arguments);
  DataFlow flow;
  Measurement measured = measure(session, arguments.html.empty() ? nullptr : &flow);
  std::optional<Projection> projection;
  if (arguments.cores > 0) projection.emplace(session, arguments.cores);
  const Peak peak = measure_peak(session.options, session.model.threads());
  const std::vector<PassTime> passes = arguments.passes ? session.model.pass_times() : std::vector<PassTime>();
  if (!arguments.trace.empty()) write_file(arguments.trace, json_text(trace_of(measured.last_run)));
  if (!arguments.html.empty()) write_page(arguments, report_of(session, measured, peak), measured, flow);
  if (arguments.sort == "time") std::ranges::stable_sort(measured.rows, std::greater(), &Row::seconds);
  if (arguments.json) {
    Json report = report_of(session, measured, peak);
    for (const auto& [name, seconds] : passes) report["passes"].push_back({{"name", name}, {"ms", seconds * 1e3}});
    if (projection) report["projection"] = projection->json();
    print_json(report);
  } else {
    print_table(session, measured, peak);
    if (projection) projection->print();
    for (const auto& [name, seconds] : passes) print_line(fmt::format("{:>10}  {}", duration_text(seconds), name));
  }
  return 0;
}

}  // namespace isomorph::cli
