#include "runtime/virtual_machine.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "os/fork_safe.h"
#include "runtime/builtins/check.h"
#include "runtime/builtins/context.h"
#include "runtime/corner.h"
#include "runtime/destinations.h"
#include "runtime/engine.h"
#include "runtime/host.h"
#include "runtime/schedule_runner.h"
#include "support/error.h"
#include "support/interrupt.h"
#include "support/limits.h"

namespace isomorph {
namespace {

using vm::Instruction;
using vm::Opcode;

[[noreturn]] void mismatch(const std::string& cause) {
  fail({.code = ErrorCode::type_mismatch, .cause = cause, .remedy = "check the values that are passed in"});
}

std::int64_t only_element(const Object& value) {
  const Tensor& tensor = value.tensor();
  if (tensor.count() != 1) {
    mismatch(fmt::format("one element was expected, but the value is {}", describe(tensor.dtype(), tensor.shape())));
  }
  return tensor.integer_at(0);
}

/// Copies each tensor that is also an input, a constant or another part of the result.
Object exclusive(Object value, int depth = 0) {
  const Object::Kind kind = value.kind();
  if (is_corner(value)) return value;  // It goes back to the state that it came from.
  if (kind == Object::Kind::tensor) return value.tensor().is_exclusive() ? std::move(value) : value.tensor().copy();
  const bool is_container = kind == Object::Kind::tuple || kind == Object::Kind::sequence || kind == Object::Kind::map;
  if (!is_container || depth > 100) return value;
  std::vector<Object> fields(value.fields().begin(), value.fields().end());
  value = {};
  for (Object& field : fields) field = exclusive(std::move(field), depth + 1);
  return {kind, std::move(fields)};
}

}  // namespace

/// The state of one call from outside. It is kept for the next, with its arena and its plans.
class VirtualMachine::Run {
 public:
  explicit Run(const VirtualMachine& machine)
      : machine_(machine),
        program_(machine.executable_.program),
        workspace_{.kernels = machine.kernels_, .code = machine.kernel_code_, .team = Team(machine.threads_)},
        runners_(program_.schedules.size()) {}

  Object call(const vm::Function& function, std::span<const Object> arguments, const CallOptions& options) {
    const CallContext context(&workspace_.team);
    Profile* const profile = workspace_.profile = options.profile;
    workspace_.team.imagine(profile != nullptr ? profile->cores : 0);
    workspace_.team.take_tally();
    destinations_ = options.destinations;
    vm::Observer* const observer = profile != nullptr ? profile->observer : nullptr;
    operands_.assign(arguments.begin(), arguments.end());
    if (observer != nullptr) observer->started(machine_.executable_, operands_);
    enter(function);
    try {
      while (true) {
        const Instruction& instruction = *next_++;
        const bool ends = instruction.opcode == Opcode::give && calls_.size() == 1;
        if (!ends) execute(instruction);
        if (observer != nullptr) observer->executed(instruction, frame_);
        if (ends) return hand_over(frame_[instruction.operands[0]]);
      }
    } catch (const Error& error) {
      const std::vector<std::string>& origins = std::prev(next_)->origins;
      throw origins.empty() ? error : error.at(origins.front());
    }
  }

  /// Drops all values and workers, also after an error.
  void reset() {
    drop_frames();
    unfinished_.used.clear();
    workspace_.team.disband();
  }

 private:
  struct Call {
    const vm::Function* function;
    const Instruction* resume;
  };

  void drop_frames() {
    calls_.clear();
    registers_.clear();
    sizes_.clear();
    operands_.clear();
  }

  Object hand_over(Object result) {
    drop_frames();
    if (!unfinished_.used.empty()) {
      std::vector<Object> outputs = outputs_of(std::exchange(result, {}));
      destinations_->are_written = unfinished_.redirect(outputs, *destinations_);
      result = {Object::Kind::tuple, std::move(outputs)};
      unfinished_.runner->finish(workspace_);
      unfinished_.used.clear();
      if (destinations_->are_written) return result;
    }
    return exclusive(std::move(result));
  }

  /// Whether the call ends with the instructions that come next, and those look at no tensor's elements.
  bool only_hands_over() const {
    if (calls_.size() != 1) return false;
    for (const Instruction* next = next_;; ++next) {
      while (next->opcode == Opcode::jump) next = &calls_.back().function->code[next->index];
      switch (next->opcode) {
        case Opcode::give: return true;
        case Opcode::move:
        case Opcode::release:
        case Opcode::check:
        case Opcode::sizes:
        case Opcode::reshape:
        case Opcode::read_shape:
        case Opcode::make:
        case Opcode::field: break;
        default: return false;
      }
    }
  }

  void execute(const Instruction& instruction) {
    const auto operand = [&](int position) -> const Object& { return frame_[instruction.operands[position]]; };
    const auto result = [&]() -> Object& { return frame_.registers[instruction.results[0]]; };
    switch (instruction.opcode) {
      case Opcode::move: return move(instruction);
      case Opcode::release:
        for (const std::int32_t number : instruction.results) frame_.registers[number] = {};
        return;
      case Opcode::run: return run_schedule(instruction.index);
      case Opcode::builtin: result() = call_builtin(instruction); return;
      case Opcode::check: calculate(instruction.index); return;
      case Opcode::sizes: {
        const Extents sizes = calculate(instruction.index);
        result() = Tensor::of(DType::i64, Extents(instruction.tag, std::ssize(sizes)), sizes);
        return;
      }
      case Opcode::reshape: result() = operand(0).tensor().reshaped(calculate(instruction.index)); return;
      case Opcode::read_shape: return read_shape(instruction, operand(0));
      case Opcode::read_index: frame_.sizes[instruction.results[0]] = only_element(operand(0)); return;
      case Opcode::make:
        gather(instruction.operands);
        result() = Object(static_cast<Object::Kind>(instruction.index), std::exchange(operands_, {}), instruction.tag);
        return;
      case Opcode::field:
        if (instruction.index >= std::ssize(operand(0).fields())) mismatch("a value lacks a field that its type has");
        result() = operand(0).fields()[instruction.index];
        return;
      case Opcode::assign: return operand(0).assign(operand(1));
      case Opcode::jump: check_interrupt(); return jump(instruction);
      case Opcode::jump_unless:
        if (only_element(operand(0)) == 0) jump(instruction);
        return;
      case Opcode::jump_unless_tag:
        if (operand(0).kind() != Object::Kind::data) mismatch("a value that is matched is of no algebraic type");
        if (operand(0).tag() != instruction.tag) jump(instruction);
        return;
      case Opcode::call:
        check_interrupt();
        gather(instruction.operands);
        return enter(program_.functions[instruction.index]);
      case Opcode::call_closure: check_interrupt(); return call_closure(instruction);
      case Opcode::give: return leave(operand(0));
      case Opcode::no_match:
        fail({.code = ErrorCode::bad_value,
              .cause = "no clause of a match fits the value",
              .remedy = "add a clause for it; unmatched_cases lists what is missing"});
    }
  }

  void jump(const Instruction& instruction) { next_ = &calls_.back().function->code[instruction.index]; }

  void gather(std::span<const vm::Operand> operands) {
    operands_.clear();
    operands_.reserve(operands.size());
    for (const vm::Operand operand : operands) operands_.push_back(frame_[operand]);
  }

  void move(const Instruction& instruction) {
    gather(instruction.operands);
    for (std::size_t i = 0; i < operands_.size(); ++i)
      frame_.registers[instruction.results[i]] = std::move(operands_[i]);
  }

  void run_schedule(std::int32_t number) {
    std::optional<vm::ScheduleRunner>& runner = runners_[number];
    if (!runner) runner.emplace(program_.schedules[number]);
    if (destinations_ == nullptr || !only_hands_over()) return runner->run(frame_, workspace_);
    unfinished_ = {&*runner, runner->begin(frame_, workspace_)};
  }

  Object call_builtin(const Instruction& instruction) {
    using Clock = std::chrono::steady_clock;
    const auto begun = workspace_.profile != nullptr ? Clock::now() : Clock::time_point();
    gather(instruction.operands);
    Object result = machine_.builtins_[instruction.index](operands_);
    operands_.clear();
    if (workspace_.profile != nullptr) {
      const Team::Tally tally = workspace_.team.take_tally();
      workspace_.profile->events.push_back({.site = &instruction,
                                            .method = &program_.builtins[instruction.index],
                                            .origins = &instruction.origins,
                                            .start = begun,
                                            .duration = Clock::now() - begun,
                                            .tasks = std::max<std::int64_t>(tally.tasks, 1),
                                            .threads = tally.threads,
                                            .saved = tally.saved,
                                            .is_builtin = true});
    }
    return result;
  }

  Extents calculate(std::int32_t number) {
    const vm::Calculation& calculation = program_.calculations[number];
    evaluate(calculation.scalars, frame_.sizes, values_);
    expect_assertions(calculation, values_);
    Extents results(calculation.results.size());
    std::ranges::transform(calculation.results, results.begin(), [&](vm::Scalar result) { return values_[result]; });
    return results;
  }

  void read_shape(const Instruction& instruction, const Object& value) const {
    const Corner corner = is_corner(value) ? corner_of(value) : Corner{};
    const Tensor& tensor = corner.whole ? corner.whole : value.tensor();
    const Extents& shape = corner.whole ? corner.shape : tensor.shape();
    const auto dtype = static_cast<DType>(instruction.tag);
    if (tensor.dtype() != dtype || shape.size() != instruction.results.size()) {
      mismatch(fmt::format("a tensor of {} with rank {} was expected, but the value is {}", name_of(dtype),
                           instruction.results.size(), describe(tensor.dtype(), shape)));
    }
    for (std::size_t axis = 0; axis < shape.size(); ++axis) frame_.sizes[instruction.results[axis]] = shape[axis];
  }

  void call_closure(const Instruction& instruction) {
    const Object& closure = frame_[instruction.operands[0]];
    if (closure.kind() != Object::Kind::closure || closure.tag() >= std::ssize(program_.functions)) {
      mismatch("a value that is called is no function");
    }
    gather(std::span(instruction.operands).subspan(1));
    operands_.insert(operands_.begin(), closure.fields().begin(), closure.fields().end());
    enter(program_.functions[closure.tag()]);
  }

  /// Opens a frame for the arguments in `operands_`.
  void enter(const vm::Function& function) {
    if (std::ssize(operands_) != function.arity) {
      mismatch(fmt::format("{} takes {} arguments, but got {}", function.name, function.arity, operands_.size()));
    }
    limits::call_depth.check(std::ssize(calls_) + 1, function.name);
    limits::live_values.check(std::ssize(registers_), function.name);
    calls_.push_back({&function, next_});
    registers_.resize(registers_.size() + function.registers);
    sizes_.resize(sizes_.size() + function.sizes);
    locate_frame();
    std::ranges::move(operands_, frame_.registers);
    operands_.clear();
    next_ = function.code.data();
  }

  void leave(Object value) {
    const auto [function, resume] = calls_.back();
    calls_.pop_back();
    registers_.resize(registers_.size() - function->registers);
    sizes_.resize(sizes_.size() - function->sizes);
    locate_frame();
    frame_.registers[std::prev(resume)->results[0]] = std::move(value);
    next_ = resume;
  }

  void locate_frame() {
    const vm::Function& function = *calls_.back().function;
    frame_ = {.registers = std::to_address(registers_.end() - function.registers),
              .sizes = std::to_address(sizes_.end() - function.sizes),
              .constants = machine_.constants_.data()};
  }

  const VirtualMachine& machine_;
  const vm::Program& program_;
  vm::Workspace workspace_;
  std::vector<std::optional<vm::ScheduleRunner>> runners_;
  Destinations* destinations_ = nullptr;
  vm::UnfinishedSchedule unfinished_;

  std::vector<Call> calls_;
  std::vector<Object> registers_;
  std::vector<std::int64_t> sizes_;
  vm::Frame frame_{};
  const Instruction* next_ = nullptr;

  std::vector<Object> operands_;
  std::vector<std::int64_t> values_;
};

VirtualMachine::VirtualMachine(Executable executable, int threads)
    : executable_(std::move(executable)),
      threads_(threads),
      runs_here_(host_runs(executable_.cpu)),
      code_(runs_here_ ? executable_.machine_code : ""),
      constants_(executable_.constants.begin(), executable_.constants.end()) {
  if (!runs_here_) return;
  for (const std::string& symbol : executable_.program.kernels) {
    kernels_.push_back(code_.kernel(symbol));
    kernel_code_.push_back(code_.code(symbol));
  }
  for (const std::string& name : executable_.program.builtins) {
    builtins_.push_back(find_builtin(name));
    ensure(builtins_.back() != nullptr, "there is no builtin " + name);
  }
}

VirtualMachine::~VirtualMachine() = default;

Object VirtualMachine::call(std::string_view function, std::span<const Object> arguments,
                            const CallOptions& options) const {
  if (!runs_here_) require_host(executable_.cpu);
  const auto& functions = executable_.program.functions;
  const auto callee = std::ranges::find(functions, function, &vm::Function::name);
  if (callee == functions.end()) {
    fail({.code = ErrorCode::bad_input,
          .cause = fmt::format("the module has no function \"{}\"", function),
          .remedy = "as_text() lists its functions"});
  }

  const auto retire = [this](Run* finished) {
    finished->reset();
    const std::scoped_lock lock(fork_safe_mutex<VirtualMachine>());
    idle_.emplace_back(finished);
  };
  std::unique_ptr<Run, decltype(retire)> run(nullptr, retire);
  if (const std::scoped_lock lock(fork_safe_mutex<VirtualMachine>()); !idle_.empty()) {
    run.reset(idle_.back().release());
    idle_.pop_back();
  }
  if (!run) run.reset(new Run(*this));
  return run->call(*callee, arguments, options);
}

void VirtualMachine::trim() const {
  std::unique_lock lock(fork_safe_mutex<VirtualMachine>());
  auto released = std::exchange(idle_, {});
  lock.unlock();
  released.clear();
  release_idle_pages();
  trim_heap();
}

}  // namespace isomorph
