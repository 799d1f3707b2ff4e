#include <nanobind/stl/optional.h>

#include <algorithm>

#include "bindings.h"
#include "output_files.h"
#include "verify/diff.h"

namespace isomorph {
namespace {

using namespace nb::literals;

std::vector<ValueInfo> feedable_in(const Signature& signature) {
  std::vector<ValueInfo> ports = signature.inputs;
  ports.insert(ports.end(), signature.overridable.begin(), signature.overridable.end());
  return ports;
}

/// A trial with the inputs that were not given made up.
struct Request {
  Request(const ModelSource& source, const nb::dict& feeds, const CompileOptions& options,
          std::optional<double> relative, std::optional<double> absolute)
      : signature(without_gil([&] { return read_signature(source, options); })),
        trial{source, to_named_values(feeds, feedable_in(signature)), options, {relative, absolute}},
        random_inputs(add_random_inputs(signature, options.seed.value_or(0), trial.inputs)) {}

  Signature signature;
  Trial trial;
  std::vector<std::string> random_inputs;
};

nb::tuple comparison_fields(const Comparison& comparison) {
  const auto& [name, problem, elements, outliers, absolute_error, relative_error, tolerance, nans] = comparison;
  return nb::make_tuple(to_text(name), to_text(problem), elements, outliers, absolute_error, relative_error, tolerance,
                        to_text(to_string(comparison)));
}

nb::list run_check(const Request& request, const std::optional<nb::dict>& given) {
  const auto expected = given ? std::optional(to_named_values(*given, request.signature.outputs)) : std::nullopt;
  return list_of(without_gil([&] { return check(request.trial, expected); }), comparison_fields);
}

nb::object reproducer_fields(const Reproducer& reproducer) {
  const auto model = reproducer.trial.source.read().bytes;
  nb::dict feeds;
  for (const auto& [name, value] : reproducer.trial.inputs)
    feeds[to_text(name)] = to_array(value.tensor().copy(), true);
  return nb::make_tuple(nb::bytes(model.data(), model.size()), feeds, list_of(reproducer.nodes, to_text));
}

nb::object run_diff(const Request& request) {
  const Diff found = without_gil([&] { return diff(request.trial); });
  if (all_agree(found.outputs)) return nb::none();
  return nb::make_tuple(list_of(found.outputs, comparison_fields), to_text(found.node),
                        found.value ? nb::object(comparison_fields(*found.value)) : nb::none(), to_text(found.rewrite),
                        found.reproducer ? reproducer_fields(*found.reproducer) : nb::none(),
                        to_text(to_string(found)));
}

void save_reproducer(const nb::bytes& path, const nb::bytes& model, const nb::dict& feeds) {
  cli::NamedTensors inputs;
  for (const auto [name, array] : feeds) inputs.emplace_back(from_text(name), to_tensor(array));
  cli::write_reproducer(from_text(path), {model.c_str(), model.size()}, inputs, true);
}

}  // namespace

void bind_check(nb::module_& module) {
  module.def("save_reproducer", save_reproducer);
  nb::class_<Request>(module, "Trial")
      .def(nb::init<const ModelSource&, const nb::dict&, const CompileOptions&, std::optional<double>,
                    std::optional<double>>(),
           "source"_a, "feeds"_a, "options"_a, "rtol"_a.none(), "atol"_a.none())
      .def("random_inputs", [](const Request& request) { return list_of(request.random_inputs, to_text); })
      .def("check", run_check, "expected"_a.none())
      .def("diff", run_diff);
}

}  // namespace isomorph
