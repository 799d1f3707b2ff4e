// The C++20 interface, which mirrors Python's. It is a header over the C one, so any compiler and standard library will
// do. Only `compile` and `save` need more than isomorph_runtime.

#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "compiler.h"

namespace isomorph::inline v1 {

class Error : public std::runtime_error {
 public:
  Error(isomorph_status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  isomorph_status status() const { return status_; }

 private:
  isomorph_status status_;
};

namespace detail {

inline void check(isomorph_status status) {
  if (status != ISOMORPH_OK) throw Error(status, isomorph_last_error());
}

/// What `function` gives through its last argument.
template <class T, class... Arguments>
std::shared_ptr<T> make(void (*release)(T*), auto function, Arguments... arguments) {
  T* handle = nullptr;
  check(function(arguments..., &handle));
  return {handle, release};
}

template <class T>
constexpr isomorph_dtype dtype_of() {
  if constexpr (std::same_as<T, bool>) return ISOMORPH_BOOL;
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8);
  constexpr bool is_signed = std::is_signed_v<T>;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? ISOMORPH_F32 : ISOMORPH_F64;
  if (sizeof(T) == 1) return is_signed ? ISOMORPH_I8 : ISOMORPH_U8;
  if (sizeof(T) == 2) return is_signed ? ISOMORPH_I16 : ISOMORPH_U16;
  if (sizeof(T) == 4) return is_signed ? ISOMORPH_I32 : ISOMORPH_U32;
  return is_signed ? ISOMORPH_I64 : ISOMORPH_U64;
}

}  // namespace detail

using Shape = std::vector<std::int64_t>;
using Port = isomorph_port;

/// A tensor, sequence or map. Copies share it.
class Value {
 public:
  /// Takes over a handle from the C interface, which makes the rarer kinds of value.
  explicit Value(isomorph_value* handle) : handle_(handle, isomorph_value_free) {}

  /// A tensor over `elements`, which must outlive it.
  template <std::ranges::contiguous_range Range>
    requires std::ranges::borrowed_range<Range>
  static Value wrap(Range&& elements, const Shape& shape) {
    using T = std::ranges::range_value_t<Range>;
    isomorph_value* handle = nullptr;
    detail::check(isomorph_tensor_wrap(detail::dtype_of<T>(), shape.size(), shape.data(),
                                       const_cast<T*>(std::ranges::data(elements)), &handle));
    Value tensor(handle);
    if (tensor.count() != std::ranges::size(elements)) {
      throw Error(ISOMORPH_BAD_ARGUMENT, "the shape does not match the number of elements");
    }
    return tensor;
  }

  /// Takes over a dense tensor on the CPU, unless it throws.
  static Value from_dlpack(DLManagedTensor* source) { return made(isomorph_tensor_from_dlpack, source); }
  static Value from_dlpack(DLManagedTensorVersioned* source) {
    return made(isomorph_tensor_from_dlpack_versioned, source);
  }

  /// These share the tensor's memory until the result's deleter is called.
  DLManagedTensor* to_dlpack() const {
    DLManagedTensor* shared = nullptr;
    detail::check(isomorph_tensor_to_dlpack(handle(), &shared));
    return shared;
  }
  DLManagedTensorVersioned* to_dlpack_versioned() const {
    DLManagedTensorVersioned* shared = nullptr;
    detail::check(isomorph_tensor_to_dlpack_versioned(handle(), &shared));
    return shared;
  }

  isomorph_value* handle() const { return handle_.get(); }
  bool is_read_only() const { return isomorph_tensor_is_read_only(handle()) != 0; }
  isomorph_kind kind() const { return isomorph_value_kind(handle()); }
  std::size_t count() const { return isomorph_value_count(handle()); }
  isomorph_dtype dtype() const { return isomorph_tensor_dtype(handle()); }
  std::span<const std::int64_t> shape() const {
    return {isomorph_tensor_shape(handle()), isomorph_tensor_rank(handle())};
  }

  template <class T>
  std::span<T> elements() const {
    if (kind() != ISOMORPH_TENSOR || dtype() != detail::dtype_of<std::remove_const_t<T>>()) {
      throw Error(ISOMORPH_BAD_ARGUMENT, "the value is no tensor of that type");
    }
    if (is_read_only() && !std::is_const_v<T>) {
      throw Error(ISOMORPH_BAD_ARGUMENT, "the tensor is read-only, so ask for const elements");
    }
    return {static_cast<T*>(isomorph_tensor_data(handle())), count()};
  }

  std::string_view string(std::size_t index) const {
    std::size_t length = 0;
    const char* text = isomorph_tensor_string(handle(), index, &length);
    if (text == nullptr) throw Error(ISOMORPH_BAD_ARGUMENT, "the value has no such string");
    return {text, length};
  }

  Value item(std::size_t index) const { return made(isomorph_value_item, handle(), index); }

 private:
  friend class Model;

  template <class Function, class... Arguments>
  static Value made(Function function, Arguments... arguments) {
    isomorph_value* handle = nullptr;
    detail::check(function(arguments..., &handle));
    return Value(handle);
  }

  std::shared_ptr<isomorph_value> handle_;
};

using Values = std::map<std::string, Value>;

/// Inputs that are fed from the outputs of the call before. Copies of the handle share it; `copy` makes another.
class State {
 public:
  State copy() const { return {detail::make(isomorph_state_free, isomorph_state_copy, handle()), model_}; }
  void reset() const { isomorph_state_reset(handle()); }
  void truncate(std::int64_t length) const { detail::check(isomorph_state_truncate(handle(), length)); }
  Value operator[](const std::string& input) const {
    isomorph_value* tensor = nullptr;
    detail::check(isomorph_state_get(handle(), input.c_str(), &tensor));
    return Value(tensor);
  }
  isomorph_state* handle() const { return handle_.get(); }

 private:
  friend class Model;
  State(std::shared_ptr<isomorph_state> handle, std::shared_ptr<isomorph_model> model)
      : handle_(std::move(handle)), model_(std::move(model)) {}

  std::shared_ptr<isomorph_state> handle_;
  std::shared_ptr<isomorph_model> model_;
};

/// Copies share it, and several threads may run it at once.
class Model {
 public:
  explicit Model(std::shared_ptr<isomorph_model> handle) : handle_(std::move(handle)) {}

  isomorph_model* handle() const { return handle_.get(); }
  std::vector<Port> inputs() const { return ports(isomorph_model_input); }
  std::vector<Port> outputs() const { return ports(isomorph_model_output); }
  std::optional<std::string> metadata(const std::string& key) const {
    const char* text = isomorph_model_metadata(handle(), key.c_str());
    return text != nullptr ? std::optional<std::string>(text) : std::nullopt;
  }

  /// The tensors in `out` are filled, and returned in place of new ones.
  Values run(const Values& feeds, const Values& out = {}) const {
    return call(isomorph_model_run, handle(), feeds, out);
  }
  Values run(const Values& feeds, const State& state, const Values& out = {}) const {
    if (state.model_ != handle_) throw Error(ISOMORPH_BAD_ARGUMENT, "the state is of another model");
    return call(isomorph_state_run, state.handle(), feeds, out);
  }

  /// `carried` names, for each input that the state feeds, the output that it comes from.
  State state(const std::map<std::string, std::string>& carried) const {
    std::vector<const char*> fed;
    std::vector<const char*> sources;
    for (const auto& [input, output] : carried) {
      fed.push_back(input.c_str());
      sources.push_back(output.c_str());
    }
    return {detail::make(isomorph_state_free, isomorph_state_new, handle(), fed.size(), fed.data(), sources.data()),
            handle_};
  }

  void save(const std::string& path) const { detail::check(isomorph_model_save(handle(), path.c_str())); }
  void trim() const { isomorph_model_trim(handle()); }

 private:
  std::vector<Port> ports(decltype(isomorph_model_input)* port_at) const {
    std::vector<Port> all;
    while (const Port* port = port_at(handle(), all.size())) all.push_back(*port);
    return all;
  }

  static std::vector<isomorph_value*> in_order(const Values& values, const std::vector<Port>& order) {
    Values left = values;
    std::vector<isomorph_value*> handles;
    for (const Port& port : order) {
      const auto entry = left.extract(port.name);
      handles.push_back(entry ? entry.mapped().handle() : nullptr);
    }
    if (!left.empty()) throw Error(ISOMORPH_BAD_INPUT, "the model has no \"" + left.begin()->first + '"');
    return handles;
  }

  template <class Function, class Subject>
  Values call(Function function, Subject* subject, const Values& feeds, Values out) const {
    const std::vector<Port> order = outputs();
    const auto given = in_order(feeds, inputs());
    auto results = in_order(out, order);
    // Nothing may throw once the call has succeeded, so the places for its results are made first.
    using Owner = std::unique_ptr<isomorph_value, void (*)(isomorph_value*)>;
    std::vector<std::pair<Values::iterator, std::shared_ptr<Owner>>> places(order.size());
    for (std::size_t i = 0; i < order.size(); ++i) {
      const auto [place, is_new] = out.try_emplace(order[i].name, nullptr);
      if (is_new) places[i] = {place, std::make_shared<Owner>(nullptr, isomorph_value_free)};
    }
    detail::check(function(subject, given.size(), given.data(), results.size(), results.data()));
    for (std::size_t i = 0; i < order.size(); ++i) {
      const auto& [place, owner] = places[i];
      if (!owner) continue;
      owner->reset(results[i]);
      place->second.handle_ = {owner, results[i]};
      if (results[i] == nullptr) out.erase(place);
    }
    return out;
  }

  std::shared_ptr<isomorph_model> handle_;
};

/// A size, or the name of one that stays symbolic.
using Dimension = std::variant<std::int64_t, std::string>;

struct Options {
  std::map<std::string, std::vector<Dimension>> shapes{};
  Values constants{};
  std::vector<std::string> outputs{};
  std::string target = "host";  ///< Or several, with commas between.
  std::string precision = "f32";
  int opt_level = 3;
  int threads = 0;
  std::optional<std::int64_t> seed{};
  bool cache = true;
  bool cache_weights = false;  ///< Python's cache="weights".
  bool exact = false;
  bool newer_opsets = false;
  std::string padding = "compute";  ///< Or "skip".
};

/// Opens a .iso file. 0 threads means one for each CPU. With `share` the file stays mapped, and must not be written
/// over.
inline Model load(const std::string& path, int threads = 0, bool share = false) {
  return Model(detail::make(isomorph_model_free, share ? isomorph_load_shared : isomorph_load, path.c_str(), threads));
}

/// Compiles an ONNX file, or one of IR text.
inline Model compile(const std::string& path, const Options& options = {}) {
  const auto owner = detail::make(isomorph_options_free, isomorph_options_new);
  isomorph_options* const settings = owner.get();
  for (const auto& [input, dimensions] : options.shapes) {
    Shape shape;
    std::vector<const char*> names;
    for (const Dimension& dimension : dimensions) {
      const auto* name = std::get_if<std::string>(&dimension);
      shape.push_back(name != nullptr ? -1 : std::get<std::int64_t>(dimension));
      names.push_back(name != nullptr ? name->c_str() : nullptr);
    }
    detail::check(isomorph_options_set_shape(settings, input.c_str(), shape.size(), shape.data(), names.data()));
  }
  for (const auto& [input, tensor] : options.constants) {
    detail::check(isomorph_options_set_constant(settings, input.c_str(), tensor.handle()));
  }
  for (const std::string& name : options.outputs) detail::check(isomorph_options_add_output(settings, name.c_str()));
  detail::check(isomorph_options_set_target(settings, options.target.c_str()));
  detail::check(isomorph_options_set_precision(settings, options.precision.c_str()));
  detail::check(isomorph_options_set_padding(settings, options.padding.c_str()));
  isomorph_options_set_opt_level(settings, options.opt_level);
  isomorph_options_set_threads(settings, options.threads);
  if (options.seed) isomorph_options_set_seed(settings, *options.seed);
  isomorph_options_set_cache(settings, options.cache ? 1 : 0);
  isomorph_options_set_cache_weights(settings, options.cache_weights ? 1 : 0);
  isomorph_options_set_exact(settings, options.exact ? 1 : 0);
  isomorph_options_set_newer_opsets(settings, options.newer_opsets ? 1 : 0);
  return Model(detail::make(isomorph_model_free, isomorph_compile, path.c_str(), settings));
}

}  // namespace isomorph::inline v1
