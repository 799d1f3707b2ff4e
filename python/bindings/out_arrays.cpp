#include "out_arrays.h"

#include <fmt/core.h>

#include <optional>

#include "support/error.h"

namespace isomorph {
namespace {

[[noreturn]] void refuse(std::string cause, std::string remedy) {
  fail({.code = ErrorCode::bad_input, .cause = std::move(cause), .remedy = std::move(remedy)});
}

std::string repr_of(nb::handle value) { return from_text(nb::repr(value)); }

std::string describe_value(nb::handle value) {
  if (!is_array(value)) return "a " + from_text(value.type().attr("__name__"));
  const nb::object dtype = value.attr("dtype");
  const nb::object shape = value.attr("shape");
  return from_text(nb::str(nb::handle(dtype))) + repr_of(nb::list(nb::handle(shape)));
}

}  // namespace

OutArrays::OutArrays(const nb::dict& out, const Signature& signature, const State* state)
    : signature_(signature),
      arrays_(signature.outputs.size()),
      destinations_{std::vector<Tensor>(signature.outputs.size()), most_array_axes} {
  const std::vector<ValueInfo>& outputs = signature.outputs;
  const auto is_returned = [&](std::size_t i) { return state == nullptr || !state->carries_output(i); };
  for (const auto [name, array] : out) {
    const std::optional text = nb::isinstance<nb::str>(name) ? std::optional(from_text(name)) : std::nullopt;
    bool is_known = false;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].name != text || !is_returned(i)) continue;
      is_known = true;
      arrays_[i] = nb::borrow(array);
      destinations_.tensors[i] = memory_of(array, outputs[i].dtype);
      may_be_written_ &= static_cast<bool>(destinations_.tensors[i]);
    }
    if (!is_known) {
      nb::list names;
      for (std::size_t i = 0; i < outputs.size(); ++i) {
        if (is_returned(i)) names.append(to_text(outputs[i].name));
      }
      refuse(fmt::format("out has {}, which is no output", repr_of(name)), "use names from " + repr_of(names));
    }
    if (is_read_only_array(array))
      refuse(fmt::format("out[{}] is read-only", repr_of(name)), "pass an array that may be written");
  }
  // The first use of a type can import a module, which can fail or be interrupted, and so must come before the call.
  for (const ValueInfo& output : outputs) {
    may_be_written_ &= output.kind == Object::Kind::tensor;
    if (may_be_written_) to_numpy(output.dtype);
  }
}

nb::object OutArrays::value_for(std::size_t position, const Object& result) {
  const nb::object& array = arrays_[position];
  Tensor& dense = destinations_.tensors[position];
  if (dense && can_fill(dense, result)) return array;
  nb::object value = to_python(result, true);
  if (!array.is_valid()) return value;
  if (!are_alike(array, value)) {
    refuse(fmt::format("out[{}] is {}, but that output is {}", repr_of(to_text(signature_.outputs[position].name)),
                       describe_value(array), describe_value(value)),
           "pass an array of the output's type and shape");
  }
  dense = {};
  others_.append(nb::make_tuple(array, value));
  return array;
}

void OutArrays::fill(const std::vector<Object>& results) const {
  fill_arrays(others_);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (destinations_.tensors[i]) isomorph::fill(destinations_.tensors[i], results[i].tensor());
  }
}

}  // namespace isomorph
