// What an ONNX file declares, beyond what a compiled model keeps.

#include <array>

#include "bindings.h"
#include "driver/model.h"
#include "frontends/onnx/proto.h"
#include "runtime/thread_pool.h"

namespace isomorph {
namespace {

nb::object declared_type(const TypeProto& type) {
  constexpr std::array kinds{"unknown", "tensor", "seq", "optional", "map"};
  return nb::make_tuple(kinds.at(static_cast<std::size_t>(type.kind)), type.data_type,
                        list_of(type.element, declared_type));
}

nb::tuple describe_file(const ModelSource& source) {
  const OnnxSource skeleton = source.read_skeleton();
  const ModelProto model = read_model(skeleton);
  nb::dict header;
  header["producer_name"] = to_text(model.producer);
  header["graph_name"] = to_text(model.graph.name);
  header["domain"] = to_text(model.domain);
  header["description"] = to_text(model.description);
  header["graph_description"] = to_text(model.graph.description);
  header["version"] = model.model_version;
  nb::dict types;
  for (const auto* values : {&model.graph.outputs, &model.graph.inputs}) {
    for (const auto& [name, type] : *values) {
      if (type.kind != TypeProto::Kind::unknown) types[to_text(name)] = declared_type(type);
    }
  }
  return nb::make_tuple(header, types);
}

int dtype_to_onnx(nb::handle descriptor) {
  const DType wanted = from_numpy(descriptor);
  int number = 1;
  constexpr int before_complex = 13;  // The two complex types have no DType.
  while (dtype_from_onnx(number) != wanted) number += number == before_complex ? 3 : 1;
  return number;
}

}  // namespace

void bind_description(nb::module_& module) {
  module.def("describe", describe_file);
  module.def("dtype_from_onnx", [](std::int64_t number) { return to_numpy(dtype_from_onnx(number)); });
  module.def("dtype_to_onnx", dtype_to_onnx);
  module.def("usable_threads", usable_threads);
  module.attr("max_threads") = max_threads;
}

}  // namespace isomorph
