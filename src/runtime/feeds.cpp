#include "runtime/feeds.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "runtime/corner.h"
#include "support/comma_list.h"
#include "support/error.h"

namespace isomorph {
namespace {

[[noreturn]] void refuse(const ValueInfo& input, const std::string& problem, std::string remedy) {
  fail({.code = ErrorCode::bad_input,
        .cause = fmt::format("the model takes {}, but {}", to_string(input), problem),
        .remedy = std::move(remedy),
        .where = fmt::format("input \"{}\"", input.name)});
}

void check_type(const ValueInfo& input, const Object& value, DType dtype) {
  if (value.kind() != Object::Kind::tensor) refuse(input, "the value holds something else", "pass arrays");
  if (value.tensor().dtype() == dtype) return;
  refuse(input, fmt::format("the value has type {}", numpy_name_of(value.tensor().dtype())),
         fmt::format("convert it to {}", numpy_name_of(dtype)));
}

Object checked_tensor(const ValueInfo& input, const Object& value) {
  const Corner corner = is_corner(value) ? corner_of(value) : Corner{};
  const Object& memory = corner.whole ? value.fields().front() : value;
  check_type(input, memory, input.dtype);
  if (!input.shape) return value;
  const Tensor& tensor = memory.tensor();
  const Extents& shape = corner.whole ? corner.shape : tensor.shape();
  if (input.shape->empty() && shape.size() == 1 && shape[0] == 1) return value.tensor().reshaped({});
  if (shape.size() != input.shape->size()) {
    refuse(input, fmt::format("the value is {}, of rank {}", describe(tensor.dtype(), shape), shape.size()),
           fmt::format("give it rank {}{}", input.shape->size(),
                       shape.size() + 1 == input.shape->size() ? "; the batch axis may be missing" : ""));
  }
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const auto* size = std::get_if<std::int64_t>(&(*input.shape)[axis]);
    if (size == nullptr || *size == shape[axis]) continue;
    refuse(input,
           fmt::format("the value is {}: axis {} has size {}", describe(tensor.dtype(), shape), axis, shape[axis]),
           fmt::format("give axis {} size {}, or compile the model for another shape", axis, *size));
  }
  return value;
}

}  // namespace

Feeds::Feeds(std::span<const Feed> feeds, const Signature& signature) : sorted_(feeds.size()) {
  std::ranges::transform(feeds, sorted_.begin(), [](const Feed& feed) { return &feed; });
  std::ranges::sort(sorted_, {}, &Feed::name);
  const auto is_fed = [&](const ValueInfo& input) { return find(input.name) != nullptr; };
  const auto used =
      std::ranges::count_if(signature.inputs, is_fed) + std::ranges::count_if(signature.overridable, is_fed);
  if (used != std::ssize(feeds)) refuse_names(signature);
}

void Feeds::refuse_names(const Signature& signature) const {
  std::set<std::string_view> known;
  for (const ValueInfo& weight : signature.overridable) known.insert(weight.name);
  for (const ValueInfo& input : signature.inputs) known.insert(input.name);
  const std::string names = comma_list(signature.inputs, [](const ValueInfo& input) { return '"' + input.name + '"'; });
  for (const Feed* feed : sorted_) {
    if (known.contains(feed->name)) continue;
    fail({.code = ErrorCode::bad_input,
          .cause = fmt::format("the model has no input \"{}\"", feed->name),
          .remedy = names.empty() ? "it takes no inputs" : "its inputs are " + names});
  }
  fail({.code = ErrorCode::bad_input,
        .cause = "two feeds, or two of the model's inputs, have one name",
        .remedy = "give each input once, or call the function with its arguments in order"});
}

const Object* Feeds::find(std::string_view name) const {
  const auto found = std::ranges::lower_bound(sorted_, name, {}, &Feed::name);
  return found != sorted_.end() && (*found)->name == name ? &(*found)->value : nullptr;
}

Object Feeds::argument_for(const ValueInfo& input) const {
  const Object* value = find(input.name);
  if (value == nullptr || (value->kind() == Object::Kind::none && input.kind != Object::Kind::none)) {
    if (!input.optional) refuse(input, "the value is missing", "give a value for every input");
    return {};
  }
  if (input.kind == Object::Kind::tensor) return checked_tensor(input, *value);
  if (input.kind == Object::Kind::none) return *value;
  if (value->kind() != input.kind) {
    refuse(input, "the value is of another kind", input.kind == Object::Kind::map ? "pass a dict" : "pass a list");
  }
  if (input.kind == Object::Kind::map) {
    check_type(input, value->fields().front(), input.key);
    check_type(input, value->fields().back(), input.dtype);
  } else {
    for (const Object& item : value->fields())
      check_type(input, item.kind() == Object::Kind::map ? item.fields().back() : item, input.dtype);
  }
  return *value;
}

std::vector<Object> Feeds::arguments_for(std::span<const ValueInfo> inputs) const {
  std::vector<Object> arguments;
  arguments.reserve(inputs.size());
  for (const ValueInfo& input : inputs) arguments.push_back(argument_for(input));
  return arguments;
}

}  // namespace isomorph
