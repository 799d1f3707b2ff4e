#include "report.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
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

std::string first_nodes_text(const std::vector<std::string>& nodes) {
  constexpr std::size_t shown = 2;
  std::string text;
  for (std::size_t i = 0; i < std::min(nodes.size(), shown); ++i) text += (i == 0 ? "" : ", ") + nodes[i];
  if (nodes.size() > shown) text += fmt::format(" and {} more", nodes.size() - shown);
  return on_one_line(text);
}

std::string duration_text(double seconds) {
  if (seconds >= 1) return fmt::format("{:.2f} s", seconds);
  return seconds >= 1e-3 ? fmt::format("{:.2f} ms", seconds * 1e3) : fmt::format("{:.1f} us", seconds * 1e6);
}

// These never throw: whether the output was written is checked once, at the end.

void print_line(std::string_view line) { std::puts(printable(line).c_str()); }

void print_json(const Json& report) { std::puts(json_text(report).c_str()); }

void print_note(std::string_view note) { std::fprintf(stderr, "%s\n", printable(note).c_str()); }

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

}  // namespace isomorph::cli
