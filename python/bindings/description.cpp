// What a model's file declares, beyond what a compiled model keeps.

#include "bindings.h"
#include "import/front_end.h"
#include "runtime/thread_pool.h"

namespace isomorph {
namespace {

nb::object declared_type(const ModelDescription::DeclaredType& type) {
  return nb::make_tuple(to_text(type.kind), type.element_type, list_of(type.content, declared_type));
}

nb::tuple describe_file(const ModelSource& source) {
  const ModelDescription description = without_gil([&] { return describe_model(source); });
  nb::dict header;
  header["producer_name"] = to_text(description.producer);
  header["graph_name"] = to_text(description.graph_name);
  header["domain"] = to_text(description.domain);
  header["description"] = to_text(description.text);
  header["graph_description"] = to_text(description.graph_text);
  header["version"] = description.model_version;
  nb::dict types;
  for (const auto& [name, type] : description.port_types) types[to_text(name)] = declared_type(type);
  return nb::make_tuple(header, types);
}

nb::dict input_axes(const ModelSource& source) {
  const ModelDescription description = without_gil([&] { return describe_model(source); });
  nb::dict inputs;
  for (const auto& [input, axes] : description.input_axes) {
    inputs[to_text(input)] = list_of(axes, [](const ModelDescription::Axis& axis) {
      const auto* name = std::get_if<std::string>(&axis.size);
      return nb::make_tuple(name != nullptr ? to_text(*name) : nb::cast(std::get<std::int64_t>(axis.size)),
                            to_text(axis.meaning));
    });
  }
  return inputs;
}

}  // namespace

void bind_description(nb::module_& module) {
  module.def("describe", describe_file);
  module.def("input_axes", input_axes);
  module.def("dtype_numbered", [](nb::handle format, std::int64_t number) {
    return to_numpy(front_end_named(from_text(format)).tensors.dtype_numbered(number));
  });
  module.def("number_of_dtype", [](nb::handle format, nb::handle dtype) {
    return front_end_named(from_text(format)).tensors.number_of(from_numpy(dtype));
  });
  module.def("usable_threads", usable_threads);
  module.attr("max_threads") = max_threads;
}

}  // namespace isomorph
