#include "session.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "value_files.h"

namespace isomorph::cli {

double seconds_in(std::chrono::nanoseconds duration) { return std::chrono::duration<double>(duration).count(); }

double seconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return seconds_in(std::chrono::steady_clock::now() - start);
}

double quantile(std::vector<double> values, double share) {
  const auto place = values.begin() + static_cast<std::ptrdiff_t>(share * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, place);
  return *place;
}

Session::Session(const Arguments& arguments)
    : options(options_of(arguments)),
      is_saved(names_saved_model(arguments)),
      model(open(arguments)),
      arguments_(arguments) {
  for (const std::string& warning : model.signature().warnings) print_note("warning: " + warning);
  random_inputs = read_or_make_inputs(arguments, options, model.signature(), values_);
  feeds = feeds_of(values_);
}

Model Session::open(const Arguments& arguments) {
  std::optional<Model> compiled;
  compile_seconds = seconds_of([&] {
    compiled = is_saved ? Model::load(arguments.model, options.threads, arguments.share)
                        : Model::compile(ModelSource::open(arguments.model), options);
  });
  return *compiled;
}

void Session::repeat(const std::function<void(bool)>& run) const {
  constexpr int least_runs = 3;
  constexpr int most_runs = 100'000;
  run(true);
  double spent = 0;
  const auto wants_more = [&](int done) {
    if (arguments_.runs > 0) return done < arguments_.runs;
    return done < least_runs || (spent < arguments_.seconds && done < most_runs);
  };
  for (int done = 0; wants_more(done); ++done) spent += seconds_of([&] { run(false); });
}

std::string Session::start_text() const {
  const char* loaded = is_saved ? "loaded" : "loaded from the cache";
  return fmt::format("{} in {}", model.compiles() > 0 ? "compiled" : loaded, duration_text(compile_seconds));
}

std::string Session::threads_text() const {
  return fmt::format("{} thread{}", model.threads(), model.threads() == 1 ? "" : "s");
}

Json Session::report() const {
  return {{"compile_ms", compile_seconds * 1e3},
          {"cached", model.compiles() == 0},
          {"threads", model.threads()},
          {"random_inputs", random_inputs}};
}

}  // namespace isomorph::cli
