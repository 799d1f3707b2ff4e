#include "import/facts.h"

#include <fmt/core.h>

#include <algorithm>

#include "import/imported_model.h"
#include "ops/primitives/elementwise.h"
#include "support/bad_option.h"
#include "support/comma_list.h"

namespace isomorph {

std::string encode(const ImportFacts& facts) {
  const auto& [shapes, constants, outputs, seed, general, newer_opsets] = facts;
  std::string bytes = fmt::format("{} {} {}", general, newer_opsets, seed ? std::to_string(*seed) : "unseeded");
  const auto add = [&](char tag, std::string_view text) {
    bytes.append(fmt::format("{}{}:", tag, text.size())).append(text);
  };
  for (const auto& [name, shape] : shapes) {
    add('s', name);
    for (const Dimension& dimension : shape) {
      const auto* size = std::get_if<std::int64_t>(&dimension);
      add(size != nullptr ? 'i' : 'n', size != nullptr ? std::to_string(*size) : std::get<std::string>(dimension));
    }
  }
  for (const auto& [name, tensor] : constants) {
    add('c', name);
    add('t', describe(tensor.dtype(), tensor.shape()));
    if (tensor.dtype() == DType::string) {
      for (const std::string& text : tensor.elements<std::string>()) add('e', text);
    } else {
      add('e', {reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size()});
    }
  }
  for (const std::string& name : outputs) add('o', name);
  return bytes;
}

void expect_only_inputs(const ImportFacts& facts, std::span<const std::string_view> inputs) {
  const auto expect_input = [&](std::string_view option, const std::string& name) {
    if (std::ranges::count(inputs, name) > 0) return;
    const std::string names = comma_list(inputs, [](std::string_view input) { return fmt::format("\"{}\"", input); });
    bad_option(fmt::format("{} names \"{}\", which is no input of the model", option, name),
               names.empty() ? "leave it out: the model has no inputs" : "use one of " + names);
  };
  for (const auto& [name, shape] : facts.shapes) expect_input("shapes", name);
  for (const auto& [name, tensor] : facts.constants) expect_input("constants", name);
}

std::vector<Dimension> refined_shape(const Port& input, std::vector<Dimension> given) {
  const auto is_negative = [](const Dimension& size) { return size < Dimension(0); };
  bool fits = std::ranges::none_of(given, is_negative) && (!input.shape || input.shape->size() == given.size());
  for (std::size_t axis = 0; fits && input.shape && axis < given.size(); ++axis) {
    const Dimension& declared = (*input.shape)[axis];
    if (given[axis] == Dimension("")) given[axis] = declared;
    const bool both_fixed = declared.index() == 0 && given[axis].index() == 0;
    fits = !both_fixed || declared == given[axis] || declared == Dimension(0);
  }
  if (!fits) {
    bad_option(fmt::format("the input \"{}\" is given the shape {}, but has {}", input.name, to_string(given),
                           input.shape ? to_string(*input.shape) : "no negative size"),
               "give it the rank and the fixed sizes that the model declares");
  }
  return given;
}

Value fixed_input(const Port& input, Tensor given) {
  if (input.shape && input.shape->empty() && given.count() == 1) given = given.reshaped({});
  refined_shape(input, {given.shape().begin(), given.shape().end()});
  const DType dtype = *input.dtype;
  if (given.dtype() == dtype) return Value(given);
  if (given.dtype() != DType::string && dtype != DType::string) {
    Value converted = cast(dtype, Value(given));
    const Tensor* elements = converted.constant();
    bool is_exact = elements != nullptr;
    for (std::int64_t i = 0; is_exact && i < given.count(); ++i) is_exact = elements->real_at(i) == given.real_at(i);
    if (is_exact || is_float(dtype)) return converted;
  }
  bad_option(fmt::format("the constant for the input \"{}\" does not fit its type, {}", input.name, name_of(dtype)),
             "give it values of that type");
}

}  // namespace isomorph
