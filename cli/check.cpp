// The commands `check` and `diff`.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "flags.h"
#include "import/front_end.h"
#include "npy.h"
#include "output_files.h"
#include "report.h"
#include "support/bad_option.h"
#include "value_files.h"
#include "verify/diff.h"

namespace isomorph::cli {
namespace {

namespace fs = std::filesystem;

/// 1 is for an error, and 2 for a wrong command line.
int status_of(const std::vector<Comparison>& outputs) { return all_agree(outputs) ? 0 : 3; }

std::string verdict(const std::vector<Comparison>& outputs, std::string_view reference) {
  if (all_agree(outputs)) return fmt::format("the compiled model agrees with {}", reference);
  if (any_differs(outputs)) return fmt::format("the compiled model differs from {}", reference);
  return "the check needs inputs on which the model gives numbers";
}

/// The trial that the command line describes.
struct Request {
  explicit Request(const Arguments& arguments)
      : trial{.source = ModelSource::open(arguments.model).kept(),
              .options = options_of(arguments),
              .tolerance = {arguments.rtol, arguments.atol}} {
    names_saved_model(arguments);
    signature = read_signature(trial.source, trial.options);
    for (const std::string& warning : signature.warnings) print_note("warning: " + warning);
    random_inputs = read_or_make_inputs(arguments, trial.options, signature, trial.inputs);
  }

  Trial trial;
  Signature signature;
  std::vector<std::string> random_inputs;
};

/// Takes "name", or else "name.0", "name.1" and so on, out of `parts`: the reverse of what `run --output` does.
Object assembled(const std::string& name, NamedValues& parts) {
  if (auto whole = parts.extract(name)) return whole.mapped();
  std::vector<Object> fields;
  while (true) {
    const std::string next = fmt::format("{}.{}", name, fields.size());
    const auto deeper = parts.lower_bound(next + '.');
    if (!parts.contains(next) && (deeper == parts.end() || !deeper->first.starts_with(next + '.'))) break;
    fields.push_back(assembled(next, parts));
  }
  return {Object::Kind::tuple, std::move(fields)};
}

NamedValues read_expected(const Arguments& arguments, const std::vector<ValueInfo>& outputs) {
  NamedValues values = read_values("--expected", arguments.expected, outputs);
  for (const ValueInfo& output : outputs) {
    if (output.kind == Object::Kind::tensor && !output.optional) continue;
    Object whole = assembled(output.name, values);
    values[output.name] = std::move(whole);
  }
  return values;
}

Json comparison_json(const Comparison& comparison) {
  const auto& [name, problem, elements, outliers, absolute_error, relative_error, tolerance, nans] = comparison;
  return {{"name", name},
          {"agrees", comparison.agrees()},
          {"problem", problem},
          {"elements", elements},
          {"outliers", outliers},
          {"absolute_error", real_json(absolute_error)},
          {"relative_error", real_json(relative_error)},
          {"tolerance", tolerance}};
}

Json report_of(const Request& request, const std::vector<Comparison>& outputs) {
  Json report{{"agrees", all_agree(outputs)}, {"random_inputs", request.random_inputs}, {"outputs", Json::array()}};
  for (const Comparison& output : outputs) report["outputs"].push_back(comparison_json(output));
  return report;
}

/// As one word for a shell.
std::string shell_word(const std::string& text) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("_-+=.,/").find(static_cast<char>(letter)) != std::string::npos;
  };
  if (std::ranges::all_of(text, is_plain)) return text;
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? "'\\''" : std::string(1, letter);
  return word + "'";
}

/// Where a reproducer goes.
struct ReproducerFiles {
  ReproducerFiles(const Arguments& arguments, std::string_view suffix)
      : model(arguments.outputs.empty()
                  ? fs::path(arguments.model).filename().replace_extension(fmt::format(".diff{}", suffix))
                  : fs::path(arguments.outputs.front())),
        inputs(inputs_beside(model)) {
    std::vector<std::string> given = arguments.inputs;
    given.push_back(arguments.model);
    std::error_code absent;
    const auto is_replaced = [&](const std::string& path) {
      return fs::equivalent(path, model, absent) || fs::equivalent(path, inputs, absent);
    };
    if (model != inputs && std::ranges::none_of(given, is_replaced)) return;
    bad_option(fmt::format("writing {} and {} would replace a file that is needed", model, inputs),
               fmt::format("name another {} file with --output", suffix));
  }

  void write(const Reproducer& reproducer, const Readers& readers) const {
    NamedTensors tensors;
    for (const auto& [name, value] : reproducer.trial.inputs) tensors.emplace_back(name, value.tensor());
    const auto content = reproducer.trial.source.read().bytes;
    // They hold weights of the model, so they are no more readable than it is.
    const bool is_private = readers.audience_in(fs::absolute(model).parent_path()) != Audience::everyone;
    write_reproducer(model, {reinterpret_cast<const char*>(content.data()), content.size()}, tensors, is_private);
  }

  /// The command that fails on them.
  std::string command(const Arguments& arguments) const {
    std::string text = fmt::format("isomorph check {} --input {}", shell_word(model), shell_word(inputs));
    const auto add = [&](std::string_view flag, const auto& value) {
      text += fmt::format(" {} {}", flag, shell_word(fmt::format("{}", value)));
    };
    const Arguments usual;
    if (arguments.target != usual.target) add("--target", arguments.target);
    if (arguments.precision != usual.precision) add("--precision", arguments.precision);
    if (arguments.opt_level != usual.opt_level) add("--opt-level", arguments.opt_level);
    if (arguments.exact) text += " --exact";
    if (arguments.newer_opsets) text += " --newer-opsets";
    if (arguments.seed) add("--seed", *arguments.seed);
    if (arguments.rtol) add("--rtol", *arguments.rtol);
    if (arguments.atol) add("--atol", *arguments.atol);
    return text;
  }

  std::string model;
  std::string inputs;
};

}  // namespace

int check(const Arguments& arguments) {
  const Request request(arguments);
  const bool interprets = arguments.expected.empty();
  const std::vector<Comparison> outputs = isomorph::check(
      request.trial, interprets ? std::nullopt : std::optional(read_expected(arguments, request.signature.outputs)));
  if (arguments.json) {
    print_json(report_of(request, outputs));
  } else {
    for (const Comparison& output : outputs) print_line(to_string(output));
    const bool lacks_inputs = !interprets && !request.random_inputs.empty();
    print_line(verdict(outputs, interprets ? "the interpreter" : "the expected outputs") +
               (lacks_inputs && !all_agree(outputs) ? ", but on random inputs: give theirs with --input" : ""));
  }
  return status_of(outputs);
}

int diff(const Arguments& arguments) {
  const Request request(arguments);
  const ReproducerFiles files(arguments, request.trial.source.front_end().reproducer_suffix);
  const Diff found = isomorph::diff(request.trial);
  // The findings stand even if the files cannot be written.
  if (!arguments.json) print_line(to_string(found));
  if (found.reproducer) files.write(*found.reproducer, request.trial.source.readers());

  if (arguments.json) {
    const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
    Json report = report_of(request, found.outputs);
    report.update({{"node", or_null(found.node)},
                   {"value", found.value ? comparison_json(*found.value) : Json()},
                   {"rewrite", or_null(found.rewrite)},
                   {"reproducer", nullptr}});
    if (found.reproducer) {
      report["reproducer"] = {{"model", files.model},
                              {"inputs", files.inputs},
                              {"nodes", found.reproducer->nodes},
                              {"command", files.command(arguments)}};
    }
    print_json(report);
  } else if (found.reproducer) {
    const std::size_t count = found.reproducer->nodes.size();
    print_line(fmt::format("wrote a model of {} node{} that shows it:\n  {}", count, count == 1 ? "" : "s",
                           files.command(arguments)));
  } else {
    print_line(any_differs(found.outputs) ? "no piece of the model was found that shows it"
                                          : verdict(found.outputs, "the interpreter"));
  }
  return status_of(found.outputs);
}

}  // namespace isomorph::cli
