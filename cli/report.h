#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "support/error.h"

namespace isomorph::cli {

using Json = nlohmann::ordered_json;

/// Names come from the model: a control character among them must not reach the terminal.
std::string printable(std::string_view text);
/// For a name in a row of a table or a list, which must not start another row.
std::string on_one_line(std::string text);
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

/// Has `fill` write a file that then takes the place of `path`, so that a failure leaves what was there. A device or a
/// pipe is written directly.
void write_file(const std::string& path, const std::function<void(const std::string& draft)>& fill);
void write_file(const std::string& path, std::string_view content);
/// An Error names `path`, for which the draft stands.
void fill_draft(const std::string& draft, std::string_view content, const std::string& path);

}  // namespace isomorph::cli
