#include "harness.h"

#include <algorithm>
#include <functional>
#include <unordered_map>

#include "codegen/link.h"
#include "codegen/print.h"
#include "expr/op_table.h"
#include "kernels/expand.h"
#include "runtime/parse_target.h"
#include "support/error.h"

namespace isomorph {
namespace {

std::string symbol_of(std::size_t kernel) { return "kernel" + std::to_string(kernel); }

std::string linked(const std::vector<Kernel>& kernels, const Cpu& cpu) {
  std::vector<std::string> objects;
  objects.reserve(kernels.size());
  for (const Kernel& kernel : kernels) {
    objects.push_back(object_of(kernel, cpu, symbol_of(objects.size())));
  }
  return link_objects(objects);
}

}  // namespace

std::string object_of(const Kernel& kernel, const Cpu& cpu, const std::string& symbol) {
  return isomorph_back_end.compile(print_llvm_ir(kernel, cpu, symbol), cpu);
}

Assembler::Id Assembler::add(Instruction instruction) {
  kernel.code.push_back(std::move(instruction));
  return static_cast<Id>(kernel.code.size() - 1);
}

Assembler::Id Assembler::real(double value, int lanes) {
  return splat(add({.step = Step::constant, .dtype = DType::f32, .immediate = std::bit_cast<std::int64_t>(value)}),
               lanes);
}

Assembler::Id Assembler::splat(Id value, int lanes) {
  return add({.step = Step::splat, .dtype = kernel.code[value].dtype, .lanes = lanes, .operands = {value}});
}

Assembler::Id Assembler::compute(Op op, std::vector<Id> operands) {
  const Instruction& last = kernel.code[operands.back()];
  const DType dtype = is_comparison(op) ? DType::boolean : last.dtype;
  return add({.step = Step::compute, .op = op, .dtype = dtype, .lanes = last.lanes, .operands = std::move(operands)});
}

Assembler::Id Assembler::load(DType dtype, int lanes, std::vector<Id> operands) {
  return add({.step = Step::load, .dtype = dtype, .lanes = lanes, .immediate = 1, .operands = std::move(operands)});
}

Library::Library(const std::vector<Kernel>& kernels, const Cpu& cpu) : code_(linked(kernels, cpu)) {}

std::int32_t Library::run(std::size_t kernel, const std::vector<std::int64_t>& arguments, std::int64_t tasks) const {
  return code_.kernel(symbol_of(kernel))(arguments.data(), 0, tasks, nullptr);
}

Tensor run_compiled(Op op, DType result, const std::vector<Tensor>& operands, const std::string& target, int lanes) {
  std::vector<Expr> inputs;
  std::vector<std::int64_t> arguments;
  for (const Tensor& operand : operands) {
    inputs.push_back(load(carrier_of(operand.dtype()), std::ssize(inputs), 0));
    arguments.push_back(address_of(operand.bytes().data()));
  }
  const Expr formula = expand(op, result, operands.back().dtype(), inputs);

  Assembler k;
  const Assembler::Id task = k.statement(Step::loop, {k.statement(Step::begin), k.statement(Step::end)});
  const Assembler::Id offset = k.compute(Op::multiply, {task, k.index(lanes)});
  std::unordered_map<const ExprNode*, Assembler::Id> known;
  const std::function<Assembler::Id(const Expr&)> emit = [&](const Expr& x) {
    if (const auto found = known.find(x.node()); found != known.end()) return found->second;
    if (x.op() == Op::load) return k.load(x.dtype(), lanes, {k.pointer(static_cast<int>(x.payload())), offset});
    if (x.op() == Op::constant)
      return k.splat(k.add({.step = Step::constant, .dtype = x.dtype(), .immediate = x.payload()}), lanes);
    ensure(is_native(x.op(), x.dtype(), x.operands().back().dtype()), "an expansion is not native");
    const Op native = x.op() == Op::when ? Op::select : x.op();  // No side of an expansion loads or faults.
    Instruction instruction{.step = Step::compute, .op = native, .dtype = x.dtype(), .lanes = lanes};
    for (const Expr& operand : x.operands()) instruction.operands.push_back(emit(operand));
    return known[x.node()] = k.add(std::move(instruction));
  };
  k.statement(Step::store, {k.pointer(static_cast<int>(inputs.size())), offset, emit(formula)});
  k.statement(Step::close);

  Tensor output = Tensor::allocate(result, operands.front().shape());
  arguments.push_back(address_of(output.mutable_data()));
  Library({k.kernel}, parse_target(target).cpu).run(0, arguments, output.count() / lanes);
  return output;
}

std::vector<std::string> runnable_targets() {
  const Cpu host = parse_target("host").cpu;
  std::vector<std::string> names{"x86-64", "x86-64-v3", "x86-64-v4"};
  std::erase_if(names, [&](const std::string& name) {
    return !std::ranges::includes(host.features, parse_target(name).cpu.features);
  });
  return names;
}

}  // namespace isomorph
