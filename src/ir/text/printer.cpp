#include "ir/text/printer.h"

#include <fmt/core.h>

#include <algorithm>

#include "ir/dimensions.h"
#include "ir/node_list.h"
#include "ir/op.h"
#include "ir/reflect.h"
#include "ir/text/spelling.h"

namespace isomorph {
namespace {

bool has_bindings(const Term& term) { return is<Let>(term) && !term.as<Let>()->bindings.empty(); }

}  // namespace

std::string print(const Term& term, PrintOptions options) { return Printer(options).run(term).text; }

MarkedText Printer::run(const Term& root) {
  term(root, sort_of(root)).run();
  // An annotation may bring further free variables.
  for (std::size_t i = 0; i < now_.free_vars.size(); ++i) {  // NOLINT(modernize-loop-convert)
    const Term var = now_.free_vars[i];
    if (!var.as<Var>()->type) continue;
    page_ << "\nwhere " << name_of_variable(var) << ": ";
    term(var.as<Var>()->type, Sort::type).run();
  }
  return page_.finish();
}

Printer::Sort Printer::sort_of(const Term& term) {
  if (is<PatternWildcard, PatternVar, PatternConstructor, PatternTuple>(term)) return Sort::pattern;
  if (is<TensorType, IndexType, TupleType, SequenceType, OptionalType, MapType, ObjectType, RefType, TypeVar,
         IncompleteType, FuncType, TypeRelation, GlobalTypeVar, TypeCall>(term)) {
    return Sort::type;
  }
  return is<Dict, VarId, Boxed, EnvFunc>(term) ? Sort::attribute : Sort::expression;
}

Recursion<> Printer::module(const Module& module) {
  page_ << "isomorph " << std::to_string(text_version) << "\n";
  co_await with_attributes(module.attrs, "\n");
  if (!module.attrs.empty()) page_ << "\n";
  for (const auto* definitions : {&module.types, &module.functions}) {
    for (const auto& [name, definition] : *definitions) {
      Definition outer = std::exchange(now_, {});
      page_ << "\n";
      if (definitions == &module.functions && is<Function>(definition)) {
        const Page::Field field(page_, &definition);
        page_ << "def " << spell_name(name);
        co_await function(*definition.as<Function>());
      } else {
        co_await term(definition, Sort::expression);
      }
      page_ << "\n";
      now_ = std::move(outer);
    }
  }
}

Recursion<> Printer::term(const Term& term, Sort expected) {
  constexpr std::array wrappers{"$expr(", "$type(", "$pattern(", "$attr("};
  const Page::Field field(page_, &term);
  now_.occurrences.count_step();
  if (!term) {
    page_ << (expected == Sort::pattern ? "$expr(_)" : "_");
  } else if (const Sort sort = sort_of(term); sort != expected) {
    co_await enclosed(term, sort, wrappers[static_cast<std::size_t>(sort)], ")");
  } else if (sort == Sort::pattern) {
    co_await pattern(term);  // It binds anew each time, and its variables outlive it.
  } else if (leaf(term) || refer_back(term)) {
    co_return;
  } else if (is<Let>(term)) {
    co_await block(term);  // Its occurrence starts at its first statement.
  } else {
    const std::size_t scopes = now_.occurrences.open_scopes();
    const Occurrences::Number number = start_occurrence(term);
    co_await compound(term, sort);
    now_.printed[number - 1].size = page_.position() - now_.printed[number - 1].begin;
    now_.occurrences.close_scopes(scopes);
    now_.occurrences.leave(number);
  }
}

Recursion<> Printer::compound(const Term& term, Sort sort) {
  if (sort == Sort::expression) return expression(term);
  if (sort == Sort::type) return type(term);
  const auto* map = term.as<Dict>();
  return map != nullptr && map->keys.size() == map->values.size() ? dict(*map) : generic(term);
}

Recursion<> Printer::enclosed(const Term& inner, Sort expected, std::string_view open, std::string_view close) {
  page_ << open;
  co_await term(inner, expected);
  page_ << close;
}

Recursion<> Printer::terms(const std::vector<Term>& terms, Sort expected, std::string_view open,
                           std::string_view close) {
  page_ << open;
  for (const Term& item : terms) {
    if (&item != terms.data()) page_ << ", ";
    co_await term(item, expected);
  }
  page_ << close;
}

/// Any node at all, field by field.
Recursion<> Printer::generic(const Term& term) {
  const std::string_view kind = term.node()->kind->name;
  page_ << "$" << kind << "(";
  for (const std::string_view& name : field_names(kind)) {
    if (&name != field_names(kind).data()) page_ << ", ";
    const Attr field = get_field(term, name);
    co_await attribute(field);
  }
  page_ << ")";
}

bool Printer::leaf(const Term& term) {
  if (is<Var, TypeVar, IncompleteType>(term)) {
    use(term);
  } else if (const auto* op = term.as<Operator>()) {
    const std::string& name = op->def->name;
    page_ << (is_identifier(name) && !is_reserved(name) ? name : "$operator(" + in_quotes(name) + ")");
  } else if (const auto* global = term.as<GlobalVar>()) {
    page_ << "@" << spell_name(global->name);
  } else if (const auto* constructor = term.as<Constructor>()) {
    const std::string& type_name = constructor->type_name;
    page_ << (is_reserved(type_name) ? "%" + in_quotes(type_name) : spell_name(type_name)) << "."
          << spell_name(constructor->name);
  } else {
    return leaf_type(term);
  }
  return true;
}

/// Prints the label of an earlier occurrence, unless it is a short one whose sharing does not count.
bool Printer::refer_back(const Term& term) {
  constexpr std::size_t short_text = 60;
  const Occurrences::Number number = now_.occurrences.find(occurrence_key(term));
  if (number == 0) return false;
  Printed& first = now_.printed[number - 1];
  const bool sharing_counts = is<Call, Let, If, Loop, Match, RefCreate, RefRead, RefWrite>(term);
  if (first.size <= short_text && !sharing_counts) return false;
  if (first.label == 0) {
    first.label = ++now_.labels;
    page_.insert(first.begin, fmt::format("#{}{}", first.label, is<Let>(term) ? ": " : "="));
  }
  page_ << "#" << std::to_string(first.label);
  return true;
}

Occurrences::Number Printer::start_occurrence(const Term& term) {
  now_.occurrences.enter(occurrence_key(term));
  now_.printed.push_back({page_.position()});
  return now_.printed.size();
}

Recursion<> Printer::expression(const Term& term) {
  if (const auto* node = term.as<Call>()) return call(*node);
  if (const auto* node = term.as<Tuple>())
    return terms(node->fields, Sort::expression, "(", node->fields.size() == 1 ? ",)" : ")");
  if (const auto* node = term.as<If>()) return branches(*node);
  if (const auto* node = term.as<Loop>()) return loop(*node);
  if (const auto* node = term.as<Match>()) return match(*node);
  if (const auto* node = term.as<Closure>()) return closure(*node);
  if (const auto* node = term.as<RefCreate>()) return enclosed(node->value, Sort::expression, "ref(", ")");
  if (const auto* node = term.as<RefRead>()) return enclosed(node->ref, Sort::expression, "read(", ")");
  if (const auto* node = term.as<RefWrite>()) return write(*node);
  if (const auto* node = term.as<Module>()) return module(*node);
  if (const auto* node = term.as<TypeData>()) return type_data(*node);
  if (const auto* node = term.as<Binding>()) return binding(*node);
  if (const auto* node = term.as<Clause>()) return clause(*node);
  if (const auto* node = term.as<TupleGetItem>()) return field(*node);
  if (const auto* node = term.as<Constant>()) return constant(node->tensor);
  page_ << "fn";
  return function(*term.as<Function>());
}

/// Something that a call or a field follows.
Recursion<> Printer::operand(const Term& term) {
  const bool is_bare = is<Var, Operator, GlobalVar, Constructor>(term);
  return is_bare ? this->term(term, Sort::expression) : enclosed(term, Sort::expression, "(", ")");
}

Recursion<> Printer::field(const TupleGetItem& item) {
  co_await operand(item.tuple);
  page_ << "." << std::to_string(item.index);
}

Recursion<> Printer::call(const Call& call) {
  co_await operand(call.callee);
  if (!call.type_args.empty()) co_await terms(call.type_args, Sort::type, "[", "]");
  co_await terms(call.args, Sort::expression, "(", "");
  if (!call.attrs.empty()) co_await attributes(call.attrs, !call.args.empty());
  page_ << ")";
}

Recursion<> Printer::block(const Term& slot) {
  page_.open_brace();
  page_.new_line();
  co_await statements(slot);
  page_.close_brace();
}

/// A chain of Lets prints as one block.
Recursion<> Printer::statements(const Term& body) {
  const auto* let = body.as<Let>();
  if (let == nullptr || (has_bindings(body) && now_.occurrences.find(occurrence_key(body)) != 0)) {
    page_ << "return ";
    co_await term(body, Sort::expression);
    co_return;
  }
  const Page::Field field(page_, &body);
  const std::size_t scopes = now_.occurrences.open_scopes();
  const Occurrences::Number number = start_occurrence(body);
  for (const Binding& item : let->bindings) {
    co_await binding(item);
    if (const auto* call = item.value.as<Call>(); call != nullptr && !call->origin.empty())
      page_ << as_comment(call->origin);
    page_.new_line();
  }
  co_await statements(let->body);
  now_.occurrences.close_scopes(scopes);
  now_.occurrences.leave(has_bindings(body) ? number : 0);
}

Recursion<> Printer::binding(const Binding& binding) {
  const std::size_t scopes = now_.occurrences.open_scopes();
  if (binding.checked || !binding.symbols.empty()) {
    page_ << "checked";
    declare_symbols(binding.symbols);
    page_ << " ";
  }
  co_await declare(binding.var);
  page_ << " = ";
  const bool is_recursive = is<Function>(binding.value);
  if (!is_recursive) now_.occurrences.close_scopes(scopes);
  co_await term(binding.value, Sort::expression);
  if (is_recursive) co_return;
  bind_symbols(binding.symbols);
  if (is<Var>(binding.var)) now_.occurrences.bind(occurrence_key(binding.var), 1);
}

Recursion<> Printer::function(const Function& function) {
  if (!function.type_params.empty()) co_await declare_all(function.type_params, "[", "]");
  are_implied(function) ? bind_symbols(function.symbols) : declare_symbols(function.symbols);
  co_await declare_all(function.params, "(", ")");
  if (function.result_type) co_await enclosed(function.result_type, Sort::type, " -> ", "");
  co_await with_attributes(function.attrs, " ");
  page_ << " ";
  co_await block(function.body);
}

Recursion<> Printer::branches(const If& node) {
  co_await enclosed(node.condition, Sort::expression, "if ", " ");
  co_await block(node.then_branch);
  page_ << " else ";
  co_await block(node.else_branch);
}

Recursion<> Printer::loop(const Loop& loop) {
  co_await terms(loop.initial, Sort::expression, "loop (", ") as ");
  declare_symbols(loop.symbols);
  co_await declare_all(loop.carried, "(", ") ");
  co_await block(loop.body);
}

Recursion<> Printer::match(const Match& match) {
  if (!match.complete) page_ << "partial ";
  co_await enclosed(match.value, Sort::expression, "match ", " ");
  page_.open_brace();
  for (const Clause& item : match.clauses) {
    page_.new_line();
    co_await clause(item);
  }
  page_.close_brace();
}

Recursion<> Printer::clause(const Clause& clause) {
  const Page::Field field(page_, &clause);
  const std::size_t scopes = now_.occurrences.open_scopes();
  co_await term(clause.pattern, Sort::pattern);
  page_ << " => ";
  co_await block(clause.body);
  now_.occurrences.close_scopes(scopes);
}

Recursion<> Printer::closure(const Closure& closure) {
  co_await enclosed(closure.function, Sort::expression, "closure(", ", ");
  dimensions(closure.sizes);
  co_await terms(closure.captures, Sort::expression, closure.captures.empty() ? "" : ", ", ")");
}

Recursion<> Printer::write(const RefWrite& node) {
  co_await enclosed(node.ref, Sort::expression, "write(", ", ");
  co_await enclosed(node.value, Sort::expression, "", ")");
}

Recursion<> Printer::constant(const Tensor& tensor) {
  constexpr std::int64_t few = 32;
  constexpr std::int64_t readable = 1024;
  const bool is_scalar = tensor.shape().empty();
  page_ << (is_scalar ? std::string(name_of(tensor.dtype())) + "(" : to_string(type_of(tensor)) + "{");
  if (options_.elide_tensors && tensor.count() > few) {
    page_ << "digest " << in_quotes(tensor.digest().hex());
  } else if (tensor.count() > readable && tensor.dtype() != DType::string) {
    constexpr std::string_view digits = "0123456789abcdef";
    page_ << "bytes \"";
    for (const std::byte byte : tensor.bytes()) {
      page_ << digits.substr(std::to_integer<int>(byte) >> 4, 1) << digits.substr(std::to_integer<int>(byte) & 15, 1);
    }
    page_ << "\"";
  } else {
    for (std::int64_t i = 0; i < tensor.count(); ++i) page_ << (i > 0 ? ", " : "") << spell_element(tensor, i);
  }
  page_ << (is_scalar ? ")" : "}");
  co_return;
}

}  // namespace isomorph
