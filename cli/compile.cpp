#include <fmt/core.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "report.h"
#include "session.h"

namespace isomorph::cli {

int compile(const Arguments& arguments) {
  const std::string path = arguments.outputs.empty()
                               ? std::filesystem::path(arguments.model).filename().replace_extension(".iso").string()
                               : arguments.outputs.front();
  refuse_to_replace_model(arguments, "--output", path);
  std::int64_t bytes = 0;
  const double seconds = seconds_of([&] {
    const Model model = Model::compile(ModelSource::open(arguments.model), options_of(arguments));
    for (const std::string& warning : model.signature().warnings) print_note("warning: " + warning);
    bytes = model.save(path);
  });
  if (arguments.json) {
    print_json({{"file", path}, {"bytes", bytes}, {"compile_ms", seconds * 1e3}});
  } else {
    print_line(fmt::format("wrote {} ({:.1f} MB) for {} in {}", path, static_cast<double>(bytes) / 1e6,
                           arguments.target, duration_text(seconds)));
  }
  return 0;
}

}  // namespace isomorph::cli
