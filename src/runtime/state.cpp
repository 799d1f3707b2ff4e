#include "runtime/state.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "support/error.h"

namespace isomorph {
namespace {

[[noreturn]] void refuse(std::string cause, std::string remedy) {
  fail({.code = ErrorCode::bad_input, .cause = std::move(cause), .remedy = std::move(remedy)});
}

const ValueInfo& tensor_named(const std::vector<ValueInfo>& values, const std::string& name, std::string_view side) {
  const auto found = std::ranges::find(values, name, &ValueInfo::name);
  if (found == values.end()) {
    refuse(fmt::format("the model has no {} \"{}\"", side, name),
           "map each carried input's name to the name of the output that feeds it");
  }
  if (found->kind != Object::Kind::tensor || found->dtype == DType::string) {
    refuse(fmt::format("the {} \"{}\" is {}, but a state holds numbers", side, name, to_string(*found)),
           "pass it from call to call yourself");
  }
  return *found;
}

std::span<const Dimension> sizes_of(const ValueInfo& input) {
  return !input.needed_shape.empty() || !input.shape ? input.needed_shape : *input.shape;
}

Object without_corners(const Object& value) {
  if (is_corner(value)) return corner_of(value).gather();
  if (value.kind() != Object::Kind::sequence && value.kind() != Object::Kind::tuple) return value;
  std::vector<Object> fields;
  for (const Object& field : value.fields()) fields.push_back(without_corners(field));
  return {value.kind(), std::move(fields)};
}

}  // namespace

State::State(std::shared_ptr<const Engine> model, const std::map<std::string, std::string>& carried)
    : model_(std::move(model)) {
  const Signature& signature = model_->signature();
  for (const auto& [input_name, output_name] : carried) {
    const ValueInfo& input = tensor_named(signature.inputs, input_name, "input");
    const ValueInfo& output = tensor_named(signature.outputs, output_name, "output");
    if (input.dtype != output.dtype || (input.shape && output.shape && input.shape->size() != output.shape->size())) {
      refuse(fmt::format("the output \"{}\" is {}, but the input \"{}\" is {}", output.name, to_string(output),
                         input.name, to_string(input)),
             "feed each input from an output of its type and rank");
    }
    slots_.push_back({&input, static_cast<std::size_t>(&output - signature.outputs.data()), {}});
  }
  std::ranges::sort(slots_, {}, &Slot::input);
}

State::State(const State& other) : model_(other.model_) {
  const auto turn = other.take_turn_to_read();
  slots_ = other.slots_;
  for (Slot& slot : slots_) {
    if (!slot.value.whole) continue;
    Tensor whole = Tensor::allocate(slot.value.whole.dtype(), slot.value.whole.shape());
    slot.value.copy_to(whole);
    slot.value.whole = whole;
  }
}

std::unique_lock<TurnMutex> State::take_turn() const {
  if (mutex_.is_held_by_this_thread())
    refuse("this thread is in the middle of a call on the state",
           "use the state after that call, not in a signal handler");
  std::unique_lock turn(mutex_);
  overwritten_.undo();
  return turn;
}

std::unique_lock<TurnMutex> State::take_turn_to_read() const {
  return mutex_.is_held_by_this_thread() && overwritten_.empty() ? std::unique_lock<TurnMutex>() : take_turn();
}

State::Step State::begin_step(std::span<const Feed> feeds) {
  Step step(*this);
  const Feeds given(feeds, model_->signature());
  std::vector<Feed> all(feeds.begin(), feeds.end());
  for (const Slot& slot : slots_) {
    if (given.find(slot.input->name) != nullptr) continue;
    const Corner value = slot.value.whole ? slot.value : corner_of(zeros_for(*slot.input, given));
    all.push_back({slot.input->name, value.to_object()});
  }
  const UndoLog::Scope logging(overwritten_);
  std::vector<Object>& outputs = step.outputs_ = model_->run(all, {});

  std::unordered_set<const std::byte*> held;
  step.carried_.reserve(slots_.size());
  for (const Slot& slot : slots_) {
    Corner& value = step.carried_.emplace_back(corner_of(outputs[slot.output]));
    if (!held.insert(value.whole.bytes().data()).second) value = corner_of(value.gather());
  }
  for (const Slot& slot : slots_) outputs[slot.output] = {};
  for (Object& output : outputs) output = without_corners(output);
  return step;
}

void State::Step::commit() noexcept {
  const ForkBarrier barrier;
  for (std::size_t i = 0; i < carried_.size(); ++i) std::swap(state_->slots_[i].value, carried_[i]);
  state_->overwritten_.forget();
}

bool State::carries_output(std::size_t position) const {
  return std::ranges::find(slots_, position, &Slot::output) != slots_.end();
}

bool State::carries(const ValueInfo& input) const {
  return std::ranges::find(slots_, &input, &Slot::input) != slots_.end();
}

std::vector<std::string> State::names() const {
  std::vector<std::string> names;
  for (const Slot& slot : slots_) names.push_back(slot.input->name);
  return names;
}

Tensor State::get(std::string_view input) const {
  const auto turn = take_turn_to_read();
  const auto slot = std::ranges::find(slots_, input, [](const Slot& each) -> auto& { return each.input->name; });
  if (slot == slots_.end()) refuse(fmt::format("the state carries no input \"{}\"", input), "use an input's name");
  return slot->value.whole ? slot->value.gather() : zeros_for(*slot->input, Feeds({}, model_->signature()));
}

void State::reset() {
  const auto turn = take_turn();
  const ForkBarrier barrier;
  for (Slot& slot : slots_) slot.value = {};
}

void State::truncate(std::int64_t length) {
  if (length < 0) refuse(fmt::format("the length is {}", length), "give a length of 0 or more");
  const auto turn = take_turn();
  std::vector<std::size_t> axes;
  for (const Slot& slot : slots_) axes.push_back(growing_axis(slot));
  const ForkBarrier barrier;
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    Corner& value = slots_[i].value;
    if (value.whole) value.shape.at(axes[i]) = std::min(value.shape.at(axes[i]), length);
  }
}

std::pair<const ValueInfo*, std::size_t> State::source_of(const Dimension& size) const {
  for (const ValueInfo& input : model_->signature().inputs) {
    const auto sizes = sizes_of(input);
    const auto found = std::ranges::find(sizes, size);
    if (found != sizes.end() && size != Dimension("") && !carries(input)) return {&input, found - sizes.begin()};
  }
  return {};
}

Tensor State::zeros_for(const ValueInfo& input, const Feeds& feeds) const {
  if (!input.shape) {
    refuse(fmt::format("the input \"{}\" has no known rank", input.name), "feed it once, or give its shape in shapes");
  }
  Extents shape;
  for (const Dimension& size : sizes_of(input)) {
    const auto [source, axis] = source_of(size);
    if (const auto* fixed = std::get_if<std::int64_t>(&size)) {
      shape.push_back(*fixed);
    } else {
      const bool is_fed = source != nullptr && feeds.find(source->name) != nullptr;
      shape.push_back(is_fed ? feeds.argument_for(*source).tensor().shape()[axis] : 0);
    }
  }
  return Tensor::zeros(input.dtype, shape);
}

std::size_t State::growing_axis(const Slot& slot) const {
  std::vector<std::size_t> free;
  for (std::size_t axis = 0; const Dimension& size : sizes_of(*slot.input)) {
    if (std::holds_alternative<std::string>(size) && source_of(size).first == nullptr) free.push_back(axis);
    ++axis;
  }
  if (free.size() != 1) {
    refuse(fmt::format("the input \"{}\" is {}, with {} axes that may grow", slot.input->name, to_string(*slot.input),
                       free.size()),
           "keep a copy of the state to return to");
  }
  return free[0];
}

}  // namespace isomorph
