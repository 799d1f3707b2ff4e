#include "bytecode/bytecode.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "bytecode/function_writer.h"
#include "eval/operators.h"
#include "expr/analysis.h"
#include "ir/adt.h"
#include "ir/dimensions.h"
#include "ir/functional.h"
#include "ops/primitives/movement.h"
#include "runtime/object.h"
#include "support/error.h"
#include "support/interrupt.h"

namespace isomorph {
namespace {

using vm::Opcode;
using Blocks = std::span<PlannedBlock>;
using Registers = std::vector<std::int32_t>;

/// The values of an attribute that is a dimension or a list of them, if any is symbolic.
std::optional<std::vector<Expr>> symbolic_values(const Attr& attr) {
  const auto* list = std::get_if<Attr::List>(&attr.value);
  const std::span<const Attr> items = list != nullptr ? std::span<const Attr>(*list) : std::span(&attr, 1);
  const auto is_symbolic = [](const Attr& item) {
    const auto* expr = std::get_if<Expr>(&item.value);
    return expr != nullptr && expr->op() != Op::constant;
  };
  if (std::ranges::none_of(items, is_symbolic)) return std::nullopt;
  std::vector<Expr> values;
  for (const Attr& item : items) values.push_back(detail::read_dimension(item, "a size"));
  return values;
}

/// Translates one function.
class Translator {
 public:
  Translator(const Module& module, std::span<const std::string_view> names, const BytecodeOptions& options,
             Assembler& assembler, FunctionWriter& writer)
      : module_(module), names_(names), options_(options), assembler_(assembler), writer_(writer) {}

  void function(const std::string& name, const Function& function, PlannedBlock& stages) {
    std::vector<Expectation> expectations;
    for (const Term& parameter : function.params) {
      const Var& variable = *parameter.as<Var>();
      expectations.push_back(
          {writer_.place(parameter), variable.type, fmt::format("parameter \"{}\" of {}", variable.name, name)});
    }
    writer_.expect(expectations, function.symbols, options_.parameters_are_assumed && name == "main");
    run_stages(stages);
    writer_.emit({Opcode::give, {}, {writer_.place(function.body.as<Let>()->body)}});
  }

 private:
  void run_stages(std::span<PlannedStage> stages) {
    for (PlannedStage& stage : stages) {
      check_interrupt();
      const auto* call = stage.binding.value.as<Call>();
      if (stage.schedule) {
        writer_.run(options_.emit(*std::exchange(stage.schedule, nullptr)));
      } else if (const auto check = match<Check>(call)) {
        writer_.check(*check, call->origin);
        if (!stage.last_uses.empty()) continue;
        make(writer_.place(stage.binding.var), Object::Kind::tuple, {});
      } else {
        bind(stage.binding, stage.blocks);
      }
      release(stage.last_uses);
    }
  }

  void release(const std::vector<Term>& variables) {
    if (!variables.empty()) writer_.emit({Opcode::release, writer_.places(variables)});
  }

  void block(const Term& term, PlannedBlock& stages, std::int32_t result) {
    const Let& let = *term.as<Let>();
    run_stages(stages);
    writer_.emit({Opcode::move, {result}, {writer_.place(let.body)}});
    if (std::ranges::count(let.bindings, let.body, &Binding::var) > 0) release({let.body});
  }

  void bind(const Binding& binding, Blocks blocks) {
    const std::int32_t result = writer_.place(binding.var);
    evaluate(binding.value, blocks, result);
    if (!binding.checked) return;
    const auto* call = binding.value.as<Call>();
    writer_.expect({{result, binding.var.as<Var>()->type, call != nullptr ? call->origin : ""}}, binding.symbols);
  }

  void evaluate(const Term& value, Blocks blocks, std::int32_t result) {
    if (const auto* node = value.as<Call>()) return call(*node, result);
    if (const auto* node = value.as<If>()) return branch(*node, blocks, result);
    if (const auto* node = value.as<Loop>()) return loop(*node, blocks[0], result);
    if (const auto* node = value.as<Match>()) return choose(*node, blocks, result);
    if (const auto* node = value.as<Closure>()) return closure(*node, result);
    if (const auto* node = value.as<Tuple>()) return make(result, Object::Kind::tuple, writer_.places(node->fields));
    if (const auto* node = value.as<RefCreate>())
      return make(result, Object::Kind::reference, {writer_.place(node->value)});
    if (const auto* item = value.as<TupleGetItem>()) {
      writer_.emit({Opcode::field, {result}, {writer_.place(item->tuple)}, static_cast<std::int32_t>(item->index)});
    } else if (const auto* read = value.as<RefRead>()) {
      writer_.emit({Opcode::field, {result}, {writer_.place(read->ref)}});
    } else if (const auto* write = value.as<RefWrite>()) {
      writer_.emit({Opcode::assign, {}, {writer_.place(write->ref), writer_.place(write->value)}});
      make(result, Object::Kind::tuple, {});
    } else {
      ensure(value.as<Var>() != nullptr || value.as<Constant>() != nullptr, "a module is not in lifted form");
      writer_.emit({Opcode::move, {result}, {writer_.place(value)}});
    }
  }

  void make(std::int32_t result, Object::Kind kind, std::vector<vm::Operand> fields, std::int64_t tag = 0) {
    writer_.emit(
        {Opcode::make, {result}, std::move(fields), static_cast<std::int32_t>(kind), static_cast<std::int32_t>(tag)});
  }

  std::int32_t number_of(const GlobalVar& global) const {
    const auto found = std::ranges::lower_bound(names_, global.name);
    ensure(found != names_.end() && *found == global.name, "a function that is called is missing");
    return static_cast<std::int32_t>(found - names_.begin());
  }

  void closure(const Closure& closure, std::int32_t result) {
    std::vector<vm::Operand> fields;
    for (const Expr& size : closure.sizes) fields.push_back(writer_.sizes({&size, 1}, 0));
    for (const Term& capture : closure.captures) fields.push_back(writer_.place(capture));
    make(result, Object::Kind::closure, std::move(fields), number_of(*closure.function.as<GlobalVar>()));
  }

  void call(const Call& call, std::int32_t result) {
    vm::Instruction instruction{Opcode::call, {result}, writer_.places(call.args)};
    if (!call.origin.empty()) instruction.origins = {call.origin};
    if (const auto* constructor = call.callee.as<Constructor>()) {
      return make(result, Object::Kind::data, instruction.operands, tag_of(module_, *constructor));
    }
    if (const auto* global = call.callee.as<GlobalVar>()) {
      instruction.index = number_of(*global);
    } else if (const auto reshape = match<Reshape>(&call)) {
      instruction.opcode = Opcode::reshape;
      instruction.index = writer_.calculation(reshape->shape);
    } else if (const OpDef* op = call.op()) {
      instruction.opcode = Opcode::builtin;
      instruction.index = assembler_.builtin(op->builtin);
      for (const std::string_view name : op->fields) {
        instruction.operands.push_back(attribute(detail::find_attribute(call.attrs, name)));
      }
    } else {
      instruction.opcode = Opcode::call_closure;
      instruction.operands.insert(instruction.operands.begin(), writer_.place(call.callee));
    }
    writer_.emit(std::move(instruction));
  }

  vm::Operand attribute(const Attr& attr) {
    const auto values = symbolic_values(attr);
    if (!values) return assembler_.constant(Constant{attribute_tensor(attr)});
    return writer_.sizes(*values, std::holds_alternative<Attr::List>(attr.value) ? 1 : 0);
  }

  void branch(const If& node, Blocks blocks, std::int32_t result) {
    const std::int32_t to_else = writer_.emit({Opcode::jump_unless, {}, {writer_.place(node.condition)}});
    block(node.then_branch, blocks[0], result);
    const std::int32_t to_end = writer_.emit({Opcode::jump});
    writer_.land(to_else);
    block(node.else_branch, blocks[1], result);
    writer_.land(to_end);
  }

  void loop(const Loop& node, PlannedBlock& stages, std::int32_t result) {
    const Registers carried = writer_.places(node.carried);
    writer_.emit({Opcode::move, carried, writer_.places(node.initial)});
    const std::int32_t head = writer_.here();
    std::vector<Expectation> expectations;
    for (const Term& variable : node.carried) {
      std::vector<Expr> dimensions;
      collect_dimensions(variable.as<Var>()->type, dimensions);
      const auto is_bound_here = [&](const Expr& dimension) {
        return std::ranges::any_of(node.symbols, [&](const Expr& symbol) { return mentions(dimension, symbol); });
      };
      if (std::ranges::none_of(dimensions, is_bound_here)) continue;
      expectations.push_back({writer_.place(variable), variable.as<Var>()->type, "a value that a loop carries"});
    }
    writer_.expect(expectations, node.symbols);
    const std::int32_t to_end = writer_.emit({Opcode::jump_unless, {}, {carried[0]}});
    trip(*node.body.as<Let>(), stages, carried);
    writer_.emit({.opcode = Opcode::jump, .index = head});
    writer_.land(to_end);
    make(result, Object::Kind::tuple, carried);
    release(node.carried);
  }

  /// A body that ends by making its tuple hands over the fields instead.
  void trip(const Let& body, PlannedBlock& stages, const Registers& carried) {
    const bool makes_result =
        !stages.empty() && stages.back().binding.var == body.body && !stages.back().binding.checked;
    if (const auto* tuple = makes_result ? stages.back().binding.value.as<Tuple>() : nullptr) {
      run_stages(std::span(stages).first(stages.size() - 1));
      writer_.emit({Opcode::move, carried, writer_.places(tuple->fields)});
      return release(stages.back().last_uses);
    }
    run_stages(stages);
    Registers fields;
    for (std::int64_t i = 0; i < std::ssize(carried); ++i) fields.push_back(writer_.field(writer_.place(body.body), i));
    writer_.emit({Opcode::move, carried, fields});
  }

  void choose(const Match& node, Blocks blocks, std::int32_t result) {
    std::vector<std::int32_t> to_end;
    for (auto stages = blocks.begin(); const Clause& clause : node.clauses) {
      std::vector<std::int32_t> to_next;
      test(clause.pattern, writer_.place(node.value), to_next);
      block(clause.body, *stages++, result);
      to_end.push_back(writer_.emit({Opcode::jump}));
      for (const std::int32_t jump : to_next) writer_.land(jump);
    }
    writer_.emit({Opcode::no_match});
    for (const std::int32_t jump : to_end) writer_.land(jump);
  }

  /// Binds the pattern's variables, or takes one of the jumps that it adds to `misses`.
  void test(const Term& pattern, vm::Operand value, std::vector<std::int32_t>& misses) {
    std::span<const Term> parts;
    if (const auto* variable = pattern.as<PatternVar>()) {
      writer_.emit({Opcode::move, {writer_.place(variable->var)}, {value}});
      // Algebraic values may come from outside, where nothing checks what they hold.
      const Var& bound = *variable->var.as<Var>();
      writer_.expect({{value, bound.type, fmt::format("the pattern variable \"{}\"", bound.name)}}, {});
    } else if (const auto* tuple = pattern.as<PatternTuple>()) {
      parts = tuple->patterns;
    } else if (const auto* data = pattern.as<PatternConstructor>()) {
      const auto tag = static_cast<std::int32_t>(tag_of(module_, *data->constructor.as<Constructor>()));
      misses.push_back(writer_.emit({Opcode::jump_unless_tag, {}, {value}, 0, tag}));
      parts = data->patterns;
    }
    for (std::int64_t index = 0; index < std::ssize(parts); ++index) {
      if (parts[index].as<PatternWildcard>() == nullptr) test(parts[index], writer_.field(value, index), misses);
    }
  }

  const Module& module_;
  std::span<const std::string_view> names_;  ///< Of its functions, in order.
  const BytecodeOptions& options_;
  Assembler& assembler_;
  FunctionWriter& writer_;
};

}  // namespace

Bytecode compile_bytecode(Plan plan, const BytecodeOptions& options) {
  const Module& module = as_module(plan.module);
  Assembler assembler;
  std::vector<std::string_view> names;
  for (const auto& [name, term] : module.functions) names.emplace_back(name);
  std::vector<vm::Function> functions;
  for (const auto& [name, term] : module.functions) {
    const Function& function = *term.as<Function>();
    FunctionWriter writer(assembler, name, function.params);
    Translator(module, names, options, assembler, writer).function(name, function, plan.functions.at(name));
    functions.push_back(writer.finish());
  }
  return assembler.finish(std::move(functions));
}

}  // namespace isomorph
