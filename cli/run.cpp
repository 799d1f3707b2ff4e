#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "npy.h"
#include "output_files.h"
#include "report.h"
#include "session.h"
#include "support/bad_option.h"
#include "value_files.h"

namespace isomorph::cli {
namespace {

constexpr std::int64_t shown_elements = 8;

/// The parts of a sequence or a map become "name.0", "name.1" and so on.
void flatten(const std::string& name, const Object& value, NamedTensors& tensors) {
  if (value.kind() == Object::Kind::tensor) tensors.emplace_back(name, value.tensor());
  for (int position = 0; const Object& part : value.fields())
    flatten(fmt::format("{}.{}", name, position++), part, tensors);
}

void save(const Arguments& arguments, const std::string& flag, const NamedTensors& tensors) {
  if (has_suffix(flag, ".npz")) return write_npz(flag, tensors);
  std::vector<std::string> names;
  for (const auto& [known, tensor] : tensors) names.push_back(known);
  auto [name, path] = split_named_file(flag, names);
  if (names.size() == 1 && !name.empty() && name != names[0]) {
    print_note(fmt::format("note: \"{}\" is no output, so {} is taken as a file's name", name, flag));
    name = "";
    path = flag;
  }
  const auto chosen = name.empty() && tensors.size() == 1
                          ? tensors.begin()
                          : std::ranges::find(tensors, name, &NamedTensors::value_type::first);
  if (chosen == tensors.end()) {
    std::string listed;
    for (const std::string& known : names) listed += fmt::format(" \"{}\"", known);
    bad_option(fmt::format("--output {} names none of the outputs:{}", flag, listed),
               "write one as --output NAME=file.npy, or all as --output file.npz");
  }
  refuse_to_replace_model(arguments, "--output", path);
  write_file(path, encode_tensor_file(path, chosen->first, chosen->second));
}

Json element_json(const Tensor& tensor, std::int64_t position) {
  if (tensor.dtype() == DType::string) return tensor.elements<std::string>()[position];
  if (tensor.dtype() == DType::boolean) return tensor.integer_at(position) != 0;
  if (tensor.dtype() == DType::u64) return tensor.elements<std::uint64_t>()[position];
  return is_float(tensor.dtype()) ? real_json(tensor.real_at(position)) : Json(tensor.integer_at(position));
}

Json summarise(const std::string& name, const Tensor& tensor) {
  Json summary{
      {"name", name}, {"dtype", numpy_name_of(tensor.dtype())}, {"shape", tensor.shape()}, {"first", Json::array()}};
  for (std::int64_t i = 0; i < std::min(tensor.count(), shown_elements); ++i)
    summary["first"].push_back(element_json(tensor, i));
  if (tensor.dtype() == DType::string || tensor.count() == 0) return summary;
  double low = NAN;
  double high = NAN;
  double sum = 0;
  for (std::int64_t position = 0; position < tensor.count(); ++position) {
    const double value = tensor.real_at(position);
    low = std::fmin(low, value);
    high = std::fmax(high, value);
    sum += value;
  }
  summary.update({{"min", real_json(low)},
                  {"max", real_json(high)},
                  {"mean", real_json(sum / static_cast<double>(tensor.count()))}});
  return summary;
}

void print_output(const std::string& name, const Tensor& tensor) {
  const auto text = [](const Json& value) {
    if (value.is_string()) return value.get<std::string>();
    return value.is_number_float() ? fmt::format("{:.6g}", value.get<double>()) : json_text(value);
  };
  const Json summary = summarise(name, tensor);
  std::string elements;
  for (const Json& element : summary["first"]) elements += (elements.empty() ? "" : ", ") + text(element);
  const bool is_cut = tensor.count() > shown_elements;
  print_line(
      fmt::format("{}: {} = [{}{}]", name, describe(tensor.dtype(), tensor.shape()), elements, is_cut ? ", ..." : ""));
  if (is_cut && summary.contains("mean")) {
    print_line(
        fmt::format("  min {}, max {}, mean {}", text(summary["min"]), text(summary["max"]), text(summary["mean"])));
  }
}

}  // namespace

int run(const Arguments& arguments) {
  const Session session(arguments);
  std::vector<Object> outputs;
  double latency = seconds_of([&] { outputs = session.model.run(session.feeds); });
  // The first run also pays for its memory; a second is worth the wait if it is short.
  if (latency < 0.5) latency = seconds_of([&] { session.model.run(session.feeds); });

  NamedTensors tensors;
  for (std::size_t i = 0; i < outputs.size(); ++i)
    flatten(session.model.signature().outputs[i].name, outputs[i], tensors);
  for (const std::string& flag : arguments.outputs) save(arguments, flag, tensors);
  if (arguments.json) {
    Json report = session.report();
    report.update({{"latency_ms", latency * 1e3}, {"outputs", Json::array()}});
    for (const auto& [name, tensor] : tensors) report["outputs"].push_back(summarise(name, tensor));
    print_json(report);
  } else {
    for (const auto& [name, tensor] : tensors) print_output(name, tensor);
    print_line(
        fmt::format("{}; latency {} on {}", session.start_text(), duration_text(latency), session.threads_text()));
  }
  return 0;
}

}  // namespace isomorph::cli
