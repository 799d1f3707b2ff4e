#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "support/error.h"

namespace isomorph::cli {

using Json = nlohmann::ordered_json;

/// Names come from the model: a control character among them must not reach the terminal.
std::string printable(std::string_view text);
/// For a name in a row of a table or a list, which must not start another row.
std::string on_one_line(std::string text);
/// The first few of a kernel's nodes, for a row of a table.
std::string first_nodes_text(const std::vector<std::string>& nodes);
/// Such as "12.3 ms".
std::string duration_text(double seconds);

void print_line(std::string_view line);
void print_json(const Json& report);
/// On standard error, so that reports stay clean.
void print_note(std::string_view note);
void print_error(const Error& error, bool as_json);

Json to_json(const Diagnostic& diagnostic);
/// JSON has no NaN or infinity, so those are text.
Json real_json(double value);
std::string json_text(const Json& value);

}  // namespace isomorph::cli
