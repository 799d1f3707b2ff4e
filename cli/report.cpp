#include "report.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>

namespace isomorph::cli {

std::string printable(std::string_view text) {
  // Controls but the newline, other separators of lines, marks that reorder text, and what stands for bad UTF-8.
  static const RE2 unsafe(R"([^\n\P{Cc}]|[\x{2028}-\x{202e}\x{2066}-\x{2069}\x{fffd}])");
  std::string safe = Json::parse(json_text(text));
  RE2::GlobalReplace(&safe, unsafe, "?");
  return safe;
}

std::string on_one_line(std::string text) {
  std::ranges::replace(text, '\n', '?');
  return text;
}

std::string duration_text(double seconds) {
  if (seconds >= 1) return fmt::format("{:.2f} s", seconds);
  return seconds >= 1e-3 ? fmt::format("{:.2f} ms", seconds * 1e3) : fmt::format("{:.1f} us", seconds * 1e6);
}

void print_line(std::string_view line) { fmt::print("{}\n", printable(line)); }

void print_json(const Json& report) { fmt::print("{}\n", json_text(report)); }

void print_note(std::string_view note) { fmt::print(stderr, "{}\n", printable(note)); }

void print_error(const Error& error, bool as_json) {
  print_note(error.what());
  if (as_json) print_json({{"error", to_json(error.diagnostic())}});
}

Json to_json(const Diagnostic& diagnostic) {
  const auto& [code, cause, remedy, where] = diagnostic;
  return {{"code", name_of(code)}, {"where", where}, {"cause", cause}, {"remedy", remedy}};
}

Json real_json(double value) { return std::isfinite(value) ? Json(value) : Json(fmt::format("{}", value)); }

std::string json_text(const Json& value) { return value.dump(2, ' ', false, Json::error_handler_t::replace); }

void write_file(const std::string& path, std::string_view content) {
  std::ofstream file(path, std::ios::binary);
  if (file << content << std::flush) return;
  fail({.code = ErrorCode::io,
        .cause = fmt::format("the file cannot be written: {}", std::strerror(errno)),
        .remedy = "check the folder, its permissions and the free space",
        .where = path});
}

}  // namespace isomorph::cli
