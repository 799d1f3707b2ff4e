#include <fmt/core.h>

#include <optional>

#include "handles.h"
#include "runtime/destinations.h"
#include "runtime/saved_model.h"
#include "runtime/state.h"
#include "support/error.h"

using namespace isomorph;
using namespace isomorph::api;

struct isomorph_state {
  State held;
};

namespace {

void check_count(std::size_t given, const std::vector<ValueInfo>& ports, std::string_view side) {
  if (given == ports.size()) return;
  bad_option(fmt::format("the model has {} {}, but the array has {}", ports.size(), side, given),
             "give a place for each, with NULL in those that are not used");
}

/// A carried output is left alone.
Destinations destinations_in(std::span<isomorph_value*> outputs, const Signature& signature, const State* state) {
  Destinations destinations{std::vector<Tensor>(outputs.size())};
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] == nullptr || (state != nullptr && state->carries_output(i))) continue;
    destinations.tensors[i] = tensor_in(outputs[i]);
    if (!outputs[i]->is_read_only) continue;
    bad_option(fmt::format("the tensor for the output \"{}\" is read-only", signature.outputs[i].name),
               "pass one that may be written, or NULL for a new value");
  }
  return destinations;
}

void check_fit(const Tensor& given, const Object& result, const ValueInfo& port) {
  if (can_fill(given, result)) return;
  const bool is_tensor = result.kind() == Object::Kind::tensor;
  fail({.code = ErrorCode::bad_option,
        .cause = fmt::format("the result is {}, which cannot fill {}",
                             is_tensor ? describe(result.tensor().dtype(), result.tensor().shape()) : "no tensor",
                             describe(given.dtype(), given.shape())),
        .remedy = "pass a numeric tensor of the result's type and shape, or NULL for a new value",
        .where = fmt::format("output \"{}\"", port.name)});
}

/// `state` may be null.
void run(const Engine& engine, State* state, std::span<const isomorph_value* const> inputs,
         std::span<isomorph_value*> outputs) {
  const Signature& signature = engine.signature();
  check_count(inputs.size(), signature.inputs, "inputs");
  check_count(outputs.size(), signature.outputs, "outputs");
  std::vector<Feed> feeds;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] != nullptr) feeds.push_back({signature.inputs[i].name, inputs[i]->object});
  }
  // All that can fail comes before the state or the first output is touched.
  Destinations destinations = destinations_in(outputs, signature, state);
  std::vector<std::unique_ptr<isomorph_value>> made(outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] == nullptr && (state == nullptr || !state->carries_output(i)))
      made[i] = std::make_unique<isomorph_value>();
  }
  const RandomStreams::Call call(engine.random_streams);
  auto step = state != nullptr ? std::optional(state->begin_step(feeds)) : std::nullopt;
  const std::vector<Object> results =
      step ? step->outputs()
           : engine.run(feeds, {.destinations = destinations.are_worthwhile() ? &destinations : nullptr});
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (destinations.tensors[i]) check_fit(destinations.tensors[i], results[i], signature.outputs[i]);
  }

  if (step) step->commit();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (destinations.tensors[i]) fill(destinations.tensors[i], results[i].tensor());
    if (!made[i]) continue;
    made[i]->object = results[i];
    outputs[i] = made[i].release();
  }
}

}  // namespace

isomorph_model::isomorph_model(std::shared_ptr<const Engine> held) : engine(std::move(held)) {
  for (const ValueInfo& input : engine->signature().inputs) inputs.push_back(port_of(input));
  for (const ValueInfo& output : engine->signature().outputs) outputs.push_back(port_of(output));
}

isomorph_port isomorph_model::port_of(const ValueInfo& value) {
  Extents& shape = shapes_.emplace_back();
  std::vector<const char*>& names = size_names_.emplace_back();
  for (const Dimension& dimension : value.shape ? std::span(*value.shape) : std::span<const Dimension>()) {
    const auto* name = std::get_if<std::string>(&dimension);
    shape.push_back(name != nullptr ? -1 : std::get<std::int64_t>(dimension));
    names.push_back(name != nullptr ? name->c_str() : "");
  }
  return {.name = value.name.c_str(),
          .kind = kind_of(value.kind),
          .dtype = static_cast<isomorph_dtype>(value.dtype),
          .optional = value.optional ? 1 : 0,
          .rank = value.shape ? static_cast<int>(shape.size()) : -1,
          .shape = shape.data(),
          .size_names = names.data()};
}

isomorph_status isomorph_load(const char* path, int threads, isomorph_model** model) {
  return give(model, [&] { return new isomorph_model(load_model(needed(path, "path"), threads, false)); });
}

isomorph_status isomorph_load_shared(const char* path, int threads, isomorph_model** model) {
  return give(model, [&] { return new isomorph_model(load_model(needed(path, "path"), threads, true)); });
}

isomorph_status isomorph_load_bytes(const void* bytes, size_t size, int threads, isomorph_model** model) {
  return give(model, [&] {
    return new isomorph_model(load_model(array_of(static_cast<const std::byte*>(bytes), size, "bytes"), threads));
  });
}

void isomorph_model_free(isomorph_model* model) { delete model; }

size_t isomorph_model_input_count(const isomorph_model* model) { return model->inputs.size(); }

size_t isomorph_model_output_count(const isomorph_model* model) { return model->outputs.size(); }

const isomorph_port* isomorph_model_input(const isomorph_model* model, size_t index) {
  return index < model->inputs.size() ? &model->inputs[index] : nullptr;
}

const isomorph_port* isomorph_model_output(const isomorph_model* model, size_t index) {
  return index < model->outputs.size() ? &model->outputs[index] : nullptr;
}

const char* isomorph_model_metadata(const isomorph_model* model, const char* key) {
  const auto& metadata = model->engine->signature().metadata;
  const auto entry = key != nullptr ? metadata.find(key) : metadata.end();
  return entry != metadata.end() ? entry->second.c_str() : nullptr;
}

void isomorph_model_trim(const isomorph_model* model) { model->engine->trim(); }

isomorph_status isomorph_model_run(const isomorph_model* model, size_t input_count, const isomorph_value* const* inputs,
                                   size_t output_count, isomorph_value** outputs) {
  return attempt([&] {
    run(*needed(model, "model")->engine, nullptr, array_of(inputs, input_count, "inputs"),
        array_of(outputs, output_count, "outputs"));
  });
}

isomorph_status isomorph_state_new(const isomorph_model* model, size_t count, const char* const* inputs,
                                   const char* const* outputs, isomorph_state** state) {
  return give(state, [&] {
    std::map<std::string, std::string> carried;
    for (std::size_t i = 0; i < count; ++i) {
      carried.emplace(needed(needed(inputs, "inputs")[i], "inputs[i]"),
                      needed(needed(outputs, "outputs")[i], "outputs[i]"));
    }
    return new isomorph_state{State(needed(model, "model")->engine, carried)};
  });
}

isomorph_status isomorph_state_copy(const isomorph_state* state, isomorph_state** copy) {
  return give(copy, [&] { return new isomorph_state(*needed(state, "state")); });
}

void isomorph_state_free(isomorph_state* state) { delete state; }

isomorph_status isomorph_state_run(isomorph_state* state, size_t input_count, const isomorph_value* const* inputs,
                                   size_t output_count, isomorph_value** outputs) {
  return attempt([&] {
    State& held = needed(state, "state")->held;
    run(held.model(), &held, array_of(inputs, input_count, "inputs"), array_of(outputs, output_count, "outputs"));
  });
}

isomorph_status isomorph_state_get(const isomorph_state* state, const char* input, isomorph_value** tensor) {
  return give(tensor, [&] { return new isomorph_value{needed(state, "state")->held.get(needed(input, "input"))}; });
}

isomorph_status isomorph_state_truncate(isomorph_state* state, int64_t length) {
  return attempt([&] { needed(state, "state")->held.truncate(length); });
}

void isomorph_state_reset(isomorph_state* state) { state->held.reset(); }
