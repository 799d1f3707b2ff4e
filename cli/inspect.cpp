#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "flags.h"
#include "import/decoded_weights.h"
#include "import/foresight.h"
#include "language/blocks.h"
#include "ops/arithmetic.h"
#include "optimise/passes.h"
#include "os/file.h"
#include "report.h"
#include "runtime/executable_file.h"
#include "runtime/host.h"

namespace isomorph::cli {
namespace {

/// The model's arithmetic at the sizes that `run` would make up.
struct Estimate {
  Arithmetic arithmetic;
  std::string sizes;  ///< Of the inputs that have symbolic ones.
};

std::optional<Estimate> estimate(const ModelSource& source, ImportFacts facts, const Signature& signature) {
  SizeChooser chooser;
  std::string sizes;
  for (const ValueInfo& input : signature.inputs) {
    if (input.kind != Object::Kind::tensor || !input.shape) continue;
    const Extents chosen = chooser.choose(input);
    const std::vector<Dimension> shape(chosen.begin(), chosen.end());
    if (shape == *input.shape) continue;
    facts.shapes[input.name] = shape;
    sizes += fmt::format("{}{} = {}", sizes.empty() ? "" : ", ", input.name, describe(input.dtype, chosen));
  }
  try {
    const Term module = try_import(source, facts).module;
    return module ? std::optional(Estimate{count_arithmetic(inline_composites(module)), sizes}) : std::nullopt;
  } catch (const Error& error) {
    if (error.diagnostic().code != ErrorCode::bad_option) throw;
    return std::nullopt;  // A program's types may rule those sizes out.
  }
}

/// The import, with the warnings and blockers that `compile` would add.
ImportedModel as_compile_finds_it(const ModelSource& source, const ImportFacts& facts) {
  ImportedModel model = try_import(source, facts);
  std::ranges::move(blockers_behind_structure(source, facts, model), std::back_inserter(model.blockers));
  if (const auto general = foresee_general(source, facts, model); general && !general->blockers.empty())
    model.warnings.push_back(warning_about_general(general->blockers.front()));
  try {
    if (model.module) limit_nesting(model.module);
  } catch (const Error& error) {
    if (error.diagnostic().code != ErrorCode::limit) throw;
    model.blockers.push_back({error.diagnostic()});
    model.module = {};
  }
  return model;
}

Json values_json(const std::vector<ValueInfo>& values) {
  Json list = Json::array();
  for (const ValueInfo& value : values) {
    Json shape = value.shape ? Json::array() : Json();
    for (const Dimension& dimension : value.shape.value_or(std::vector<Dimension>())) {
      shape.push_back(dimension == Dimension("") ? Json()
                                                 : std::visit([](const auto& size) { return Json(size); }, dimension));
    }
    list.push_back(
        {{"name", value.name}, {"type", to_string(value)}, {"dtype", numpy_name_of(value.dtype)}, {"shape", shape}});
  }
  return list;
}

Json report_of(const ModelDescription& file, const ImportedModel& model, const Signature& signature,
               const std::optional<Estimate>& work) {
  Json report{{"producer", file.producer},
              {"ir_version", file.format_version},
              {"opsets", file.opsets},
              {"inputs", values_json(signature.inputs)},
              {"outputs", values_json(signature.outputs)},
              {"operators", file.operator_counts},
              {"weights", {{"count", file.weight_count}, {"bytes", file.weight_bytes}}},
              {"arithmetic", nullptr},
              {"metadata", signature.metadata},
              {"specialised_on", Json::array()},
              {"warnings", model.warnings},
              {"blockers", Json::array()}};
  if (work)
    report["arithmetic"] = {
        {"flops", work->arithmetic.flops}, {"complete", work->arithmetic.complete}, {"at", work->sizes}};
  for (const StructuralInput& input : model.structural_inputs) {
    report["specialised_on"].push_back({{"name", input.name}, {"reason", input.reason}});
  }
  for (const auto& [problem, op] : model.blockers) {
    Json& blocker = report["blockers"].emplace_back(to_json(problem));
    blocker["node"] = op.empty() ? Json() : Json(problem.where);
    blocker["operator"] = op.empty() ? Json() : Json(op);
  }
  return report;
}

std::string scaled(double amount, std::string_view unit) {
  std::string_view prefix;
  for (const std::string_view next : {"k", "M", "G", "T"}) {
    if (amount < 1000) break;
    amount /= 1000;
    prefix = next;
  }
  return fmt::format("{:.4g} {}{}", amount, prefix, unit);
}

void print_ports(const Signature& signature) {
  for (const auto& [title, values] : {std::pair{"inputs:", &signature.inputs}, {"outputs:", &signature.outputs}}) {
    print_line(title);
    for (const ValueInfo& value : *values)
      print_line(on_one_line(fmt::format("  {}: {}", value.name, to_string(value))));
  }
}

void print_text(const ModelDescription& file, const ImportedModel& model, const Signature& signature,
                const std::optional<Estimate>& work) {
  print_line(fmt::format("producer: {} (IR version {})", file.producer.empty() ? "unknown" : file.producer,
                         file.format_version));
  if (!file.opsets.empty()) print_line("opsets:");
  for (const auto& [domain, opset] : file.opsets) print_line(fmt::format("  {} {}", domain, opset));
  print_ports(signature);
  print_line("operators:");
  for (const auto& [name, count] : file.operator_counts)
    print_line(fmt::format("  {:>6}  {}", count, on_one_line(name)));
  print_line(fmt::format("weights: {} in {}", file.weight_count, scaled(static_cast<double>(file.weight_bytes), "B")));
  if (work) {
    print_line(fmt::format("arithmetic: {}{} in convolutions and matrix products{}{}",
                           work->arithmetic.complete ? "" : "at least ", scaled(work->arithmetic.flops, "FLOP"),
                           work->sizes.empty() ? "" : ", at ", work->sizes));
  }
  for (const StructuralInput& input : model.structural_inputs) {
    print_line(fmt::format("specialised on \"{}\": {}", input.name, input.reason));
  }
  for (const std::string& warning : model.warnings) print_line("warning: " + warning);
  print_line(model.blockers.empty() ? "blockers: none" : fmt::format("blockers: {}", model.blockers.size()));
  for (const Diagnostic& message : messages_for(model.blockers)) print_line(Error(message).what());
  if (!model.blockers.empty()) {
    print_line("more may follow: of a node that depends on a blocked one, only the operator's name was checked");
  }
}

/// Needs no CPU that can run the file.
void inspect_saved(const Arguments& arguments) {
  std::vector<Executable> executables;
  try {
    executables = read_executables(File(arguments.model), 1);
  } catch (const Error& error) {
    throw error.at(arguments.model);
  }
  const Signature& signature = executables.front().signature;
  const auto repeats = std::ranges::unique(executables, {}, &Executable::target);
  const std::span targets(executables.begin(), repeats.begin());
  if (arguments.json) {
    Json report{{"inputs", values_json(signature.inputs)},
                {"outputs", values_json(signature.outputs)},
                {"metadata", signature.metadata}};
    for (const Executable& target : targets) {
      report["targets"].push_back(
          {{"triple", target.cpu.triple}, {"features", target.cpu.features}, {"runs_here", host_runs(target.cpu)}});
    }
    return print_json(report);
  }
  print_ports(signature);
  print_line("targets:");
  for (const Executable& target : targets) {
    print_line(fmt::format("  {}{}", target.target, host_runs(target.cpu) ? "" : " (not for this CPU)"));
  }
}

}  // namespace

int inspect(const Arguments& arguments) {
  if (names_saved_model(arguments)) {
    inspect_saved(arguments);
    return 0;
  }
  const ImportFacts facts = facts_of(options_of(arguments));
  const ModelSource source = ModelSource::open(arguments.model).kept();
  const DecodedWeights decoded(source);
  const ImportedModel model = as_compile_finds_it(source, facts);
  const Signature signature = signature_of(model);
  const ModelDescription file = describe_model(source);
  const auto work = model.module && !model.outputs.empty() ? estimate(source, facts, signature) : std::nullopt;
  if (arguments.json) {
    print_json(report_of(file, model, signature, work));
  } else {
    print_text(file, model, signature, work);
  }
  return model.blockers.empty() ? 0 : 1;
}

}  // namespace isomorph::cli
