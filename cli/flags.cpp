#include "flags.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <sstream>

#include "driver/pipeline.h"
#include "ir/text.h"
#include "os/file.h"
#include "report.h"
#include "runtime/executable_file.h"
#include "support/bad_option.h"
#include "value_files.h"

namespace isomorph::cli {
namespace {

[[noreturn]] void bad_flag(std::string_view flag, const std::string& text, std::string remedy) {
  bad_option(fmt::format("{} {} cannot be read", flag, text), std::move(remedy));
}

/// The list may have brackets and spaces, as Python and `inspect` print it.
std::vector<std::string> split_list(std::string text) {
  static const RE2 brackets(R"(^ *(?:\[(.*)\]|\((.*)\)) *$)");
  static const RE2 spaces("^ +| +$| *(,) *");
  RE2::Replace(&text, brackets, R"(\1\2)");
  RE2::GlobalReplace(&text, spaces, R"(\1)");
  std::vector<std::string> items;
  std::istringstream stream(text);
  for (std::string item; std::getline(stream, item, ',');) items.push_back(item);
  return items;
}

template <class T>
std::optional<T> parse_number(std::string_view text) {
  T number{};
  const auto [end, problem] = std::from_chars(text.begin(), text.end(), number);
  return problem == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

/// One number has rank 0, unless it has a comma or brackets.
template <class T>
Tensor parse_numbers(DType dtype, const std::string& text) {
  std::vector<T> numbers;
  for (const std::string& item : split_list(text)) {
    const auto number = parse_number<T>(item == "true" ? "1" : (item == "false" ? "0" : item));
    if (!number) return {};
    numbers.push_back(*number);
  }
  const bool is_scalar = numbers.size() == 1 && text.find_first_of(",[") == std::string::npos;
  return Tensor::of(dtype, is_scalar ? Extents{} : Extents{std::ssize(numbers)}, numbers);
}

Tensor parse_constant(const std::string& text) {
  if (names_tensor_file(text)) return read_tensor_file(text).second;
  const Tensor integers = parse_numbers<std::int64_t>(DType::i64, text);
  return integers ? integers : parse_numbers<double>(DType::f64, text);
}

void add_dumps(CompileOptions& options, const Arguments& arguments) {
  const std::vector<std::string_view> known = pass_names();
  for (const std::string& name : arguments.dumps) {
    if (name == "all" || std::ranges::count(known, name) > 0) continue;
    bad_option(fmt::format("there is no pass \"{}\"", name),
               fmt::format("give --dump-after all, or one of {}", fmt::join(known, ", ")));
  }
  const auto is_wanted = [dumps = arguments.dumps](std::string_view pass) {
    return std::ranges::count(dumps, pass) + std::ranges::count(dumps, "all") > 0;
  };
  const auto dump = [json = arguments.json](std::string_view pass, std::string_view text) {
    // A report in JSON has standard output to itself.
    (json ? print_note : print_line)(fmt::format("// After {}\n{}", pass, text));
  };
  options.after_pass = [=](std::string_view pass, const Term& module) {
    if (is_wanted(pass)) dump(pass, print(module, {.elide_tensors = true}));
  };
  if (is_wanted("schedule")) options.after_schedule = [=](std::string_view plan) { dump("schedule", plan); };
  options.progress = {};
}

}  // namespace

std::string version_line() { return fmt::format("isomorph {}", version()); }

CompileOptions options_of(const Arguments& arguments) {
  CompileOptions options{.outputs = arguments.values,
                         .target = arguments.target,
                         .precision = arguments.precision,
                         .padding = arguments.padding,
                         .opt_level = arguments.opt_level,
                         .exact = arguments.exact,
                         .newer_opsets = arguments.newer_opsets,
                         .threads = arguments.threads,
                         .seed = arguments.seed,
                         .cache = !arguments.no_cache && !arguments.passes,
                         .cache_weights = arguments.cache == "weights",
                         .progress = terminal_progress()};
  if (!arguments.dumps.empty()) add_dumps(options, arguments);
  for (const std::string& flag : arguments.shapes) {
    const auto [name, sizes] = split_assignment(flag);
    std::vector<Dimension>& shape = options.shapes[name] = {};
    bool readable = !name.empty();
    for (const std::string& item : split_list(sizes)) {
      const auto size = parse_number<std::int64_t>(item);
      readable &= size ? *size >= 0 : RE2::PartialMatch(item, R"(^[^\d[(+.-])");
      shape.push_back(size ? Dimension(*size) : Dimension(item == "?" ? "" : item));
    }
    if (!readable) bad_flag("--shape", flag, "write it as x=1,3,640,640, or as x=1,3,height,width");
  }
  for (const std::string& flag : arguments.constants) {
    const auto [name, value] = split_assignment(flag);
    const Tensor& tensor = options.constants[name] = parse_constant(value);
    if (name.empty() || !tensor) bad_flag("--constant", flag, "write it as sr=16000, axes=0,2 or table=file.npy");
  }
  return options;
}

bool names_saved_model(const Arguments& arguments) {
  if (!is_executable_file(File(arguments.model))) return false;
  const Arguments usual;
  const auto compile_flags = [](const Arguments& flags) {
    return std::tie(flags.shapes, flags.constants, flags.values, flags.target, flags.precision, flags.padding,
                    flags.opt_level, flags.exact, flags.newer_opsets, flags.passes, flags.dumps);
  };
  if (compile_flags(arguments) == compile_flags(usual)) return true;
  fail({.code = ErrorCode::bad_option,
        .cause = "the file is compiled already, so flags that steer the compiler cannot apply",
        .remedy = "give them to `isomorph compile`, with the model that it came from; --input sets sizes",
        .where = arguments.model});
}

void refuse_to_replace_model(const Arguments& arguments, std::string_view flag, const std::string& path) {
  std::error_code absent;
  if (!std::filesystem::equivalent(path, arguments.model, absent)) return;
  fail({.code = ErrorCode::bad_option,
        .cause = "the result would replace the model itself",
        .remedy = fmt::format("name another file with {}", flag),
        .where = path});
}

}  // namespace isomorph::cli
