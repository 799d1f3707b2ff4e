#include "value_files.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <filesystem>

#include "import/front_end.h"
#include "npy.h"
#include "report.h"
#include "support/bad_option.h"

namespace isomorph::cli {
namespace {

using Ports = std::vector<ValueInfo>;

/// What numpy.savez calls an array that it was given without a name.
constexpr std::string_view unnamed_array = "arr_0";

bool exists(const std::string& path) {
  std::error_code absent;
  return std::filesystem::exists(path, absent);
}

/// A .npy file has only the bits of a type that NumPy lacks.
Tensor as_type(DType dtype, const Tensor& tensor) {
  if (numpy_has(dtype) || !is_unsigned(tensor.dtype()) || size_of(dtype) != size_of(tensor.dtype())) return tensor;
  return Tensor::borrow(dtype, tensor.shape(), tensor.bytes().data(), std::make_shared<Tensor>(tensor));
}

Tensor rounded_to_f32(const std::string& name, const Tensor& wide) {
  Tensor narrow = Tensor::allocate(DType::f32, wide.shape());
  float* next = narrow.mutable_elements<float>().data();
  for (const double element : wide.elements<double>()) {
    const float rounded = *next++ = static_cast<float>(element);
    if (std::isfinite(rounded) || !std::isfinite(element)) continue;
    fail({.code = ErrorCode::bad_input,
          .cause = fmt::format("the float64 array holds {}, which is too large for float32", element),
          .remedy = "check the array, or convert it yourself",
          .where = fmt::format("input \"{}\"", name)});
  }
  print_note(fmt::format("note: the input \"{}\" is rounded from float64 to float32", name));
  return narrow;
}

/// A file holds a sequence, a map or an optional in parts: "name.0", "name.1" and so on.
bool may_be_in_parts(const ValueInfo& port) { return port.kind != Object::Kind::tensor || port.optional; }

bool is_for(const Ports& ports, const std::string& name) {
  return std::ranges::any_of(ports, [&](const ValueInfo& port) {
    return name == port.name || (may_be_in_parts(port) && name.starts_with(port.name + '.'));
  });
}

/// The arrays that nothing is named for are left without content.
NamedTensors read_archive(const std::string& path, const Ports& ports, const Ports& also) {
  const auto is_named = [&](const std::string& name) { return is_for(ports, name) || is_for(also, name); };
  NamedTensors arrays = read_npz(
      path, [&](const std::string& name) { return is_named(name) || (ports.size() == 1 && name == unnamed_array); });
  for (auto& [name, tensor] : arrays) {
    if (is_named(name)) continue;
    if (tensor && arrays.size() == 1) return {{ports[0].name, tensor}};
    tensor = {};
  }
  return arrays;
}

/// The port that a file is for, where the command line does not say.
std::string port_for(std::string_view flag, const std::string& path, const std::string& own_name, const Ports& ports) {
  if (is_for(ports, own_name)) return own_name;
  const std::string_view side = flag == "--input" ? "input" : "output";
  // ONNX's test data numbers its files.
  std::size_t position = 0;
  const bool is_numbered = RE2::PartialMatch(path, fmt::format(R"((?:^|/){}_(\d+)\.pb$)", side), &position);
  if ((is_numbered || ports.size() == 1) && position < ports.size()) return ports[position].name;
  bad_option(fmt::format("{} {} gives no name, but the model has {} {}s", flag, path, ports.size(), side),
             fmt::format("name the {}, as in {} {}={}", side, flag, ports.empty() ? "x" : ports[0].name, path));
}

/// A text is a file's name, equals signs and all, if that file exists and the one after the NAME= of a port does not.
NamedTensors read_named_file(std::string_view flag, const std::string& text, const Ports& ports, const Ports& also) {
  if (has_suffix(text, ".npz")) return read_archive(text, ports, also);
  std::vector<std::string> names;
  for (const Ports* list : {&ports, &also}) {
    for (const ValueInfo& port : *list) names.push_back(port.name);
  }
  auto [name, path] = split_named_file(text, names);
  if (exists(text) && (std::ranges::count(names, name) == 0 || !exists(path))) {
    name = "";
    path = text;
  }
  const auto [own_name, tensor] = read_tensor_file(path);
  if (name.empty()) name = is_for(also, own_name) ? own_name : port_for(flag, path, own_name, ports);
  return {{name, tensor}};
}

}  // namespace

bool has_suffix(const std::string& path, const char* suffix) {
  const std::size_t dot = path.rfind('.');
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  return dot != std::string::npos && std::ranges::equal(path.substr(dot), std::string_view(suffix), {}, lower);
}

bool names_tensor_file(const std::string& path) { return has_suffix(path, ".npy") || has_suffix(path, ".pb"); }

std::pair<std::string, Tensor> read_tensor_file(const std::string& path) {
  if (!has_suffix(path, ".pb")) return {"", read_npy(path)};
  try {
    return front_end_named("ONNX").tensors.decode(ModelSource::open(path).read());
  } catch (const Error& error) {
    throw error.at(path);
  }
}

std::string encode_tensor_file(const std::string& path, const std::string& name, const Tensor& tensor) {
  return has_suffix(path, ".pb") ? front_end_named("ONNX").tensors.encode(name, tensor) : encode_npy(tensor);
}

std::pair<std::string, std::string> split_assignment(const std::string& text) {
  std::size_t sign = text.find('=');
  if (sign == std::string::npos) return {"", text};
  const auto is_file = [](const std::string& path) { return names_tensor_file(path) && exists(path); };
  while (sign != text.rfind('=') && !is_file(text.substr(sign + 1))) sign = text.find('=', sign + 1);
  return {text.substr(0, sign), text.substr(sign + 1)};
}

std::pair<std::string, std::string> split_named_file(const std::string& text, const std::vector<std::string>& names) {
  std::string longest;
  for (const std::string& name : names) {
    if (name.size() > longest.size() && text.starts_with(name + "=")) longest = name;
  }
  if (!longest.empty()) return {longest, text.substr(longest.size() + 1)};
  if (exists(text.substr(0, text.rfind('/') + 1))) return {"", text};
  return split_assignment(text);
}

NamedValues read_values(std::string_view flag, const std::vector<std::string>& files, const Ports& ports,
                        const Ports& also) {
  NamedValues values;
  std::vector<std::string> spare;
  for (const std::string& text : files) {
    for (const auto& [name, tensor] : read_named_file(flag, text, ports, also)) {
      if (tensor) {
        values[name] = tensor;
      } else {
        spare.push_back(name);
      }
    }
  }
  bool is_complete = true;
  for (const ValueInfo& port : ports) {
    if (const auto given = values.find(port.name); given != values.end()) {
      given->second = as_type(port.dtype, given->second.tensor());
    } else if (!may_be_in_parts(port)) {
      is_complete = false;
    }
  }
  if (!is_complete) {
    for (const std::string& name : spare) values[name] = {};
  } else if (!spare.empty()) {
    print_note(fmt::format("note: {} ignores the arrays \"{}\"", flag, fmt::join(spare, "\", \"")));
  }
  return values;
}

std::vector<std::string> read_or_make_inputs(const Arguments& arguments, const CompileOptions& options,
                                             const Signature& signature, NamedValues& values) {
  values = read_values("--input", arguments.inputs, signature.inputs, signature.overridable);
  for (const auto& [name, tensor] : options.constants) values.erase(name);
  for (const Ports* ports : {&signature.inputs, &signature.overridable}) {
    for (const ValueInfo& port : *ports) {
      const auto given = values.find(port.name);
      if (given != values.end() && port.dtype == DType::f32 && given->second.tensor().dtype() == DType::f64)
        given->second = rounded_to_f32(port.name, given->second.tensor());
    }
  }
  std::vector<std::string> names = add_random_inputs(signature, arguments.seed.value_or(0), values);
  for (const std::string& name : names) {
    const Tensor& tensor = values[name].tensor();
    print_note(fmt::format("note: the input \"{}\" is random, {}", name, describe(tensor.dtype(), tensor.shape())));
  }
  return names;
}

}  // namespace isomorph::cli
