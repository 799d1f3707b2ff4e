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
  const Page::Field field(page_, &term);
  now_.occurrences.count_step();
  if (!term) {
    page_ << (expected == Sort::pattern ? "$expr(_)" : "_");
  } else if (const Sort sort = sort_of(term); sort != expected) {
    co_await wrapped(term);
  } else if (!leaf(term) && !refer_back(term)) {
    const std::size_t scopes = now_.occurrences.open_scopes();
    const Occurrences::Number number = start_occurrence(term);
    co_await compound(term, sort);
    if (sort != Sort::pattern) now_.occurrences.close_scopes(scopes);
    end_occurrence(number);
  }
}

Recursion<> Printer::compound(const Term& term, Sort sort) {
  if (sort == Sort::expression) return expression(term);
  if (sort == Sort::type) return type(term);
  if (sort == Sort::pattern) return pattern(term);
  const auto* map = term.as<Dict>();
  return map != nullptr && map->keys.size() == map->values.size() ? dict(*map) : generic(term);
}

Recursion<> Printer::wrapped(const Term& term) {
  constexpr std::array openings{"$expr(", "$type(", "$pattern(", "$attr("};
  const Sort sort = sort_of(term);
  page_ << openings[static_cast<std::size_t>(sort)];
  co_await this->term(term, sort);
  page_ << ")";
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
  if (sort_of(term) == Sort::pattern) return false;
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

/// Gives 0 for what is not remembered here: a pattern binds anew each time, and a block starts at its first statement.
Occurrences::Number Printer::start_occurrence(const Term& term) {
  if (is<Let>(term) || sort_of(term) == Sort::pattern) return 0;
  now_.occurrences.enter(occurrence_key(term));
  now_.printed.push_back({page_.position()});
  return now_.printed.size();
}

void Printer::end_occurrence(Occurrences::Number number) {
  if (number == 0) return;
  now_.printed[number - 1].size = page_.position() - now_.printed[number - 1].begin;
  now_.occurrences.leave(number);
}

Recursion<> Printer::expression(const Term& term) {
  if (const auto* node = term.as<Call>()) return call(*node);
  if (is<Let>(term)) return block(term);
  if (const auto* node = term.as<Tuple>())
    return terms(node->fields, Sort::expression, "(", node->fields.size() == 1 ? ",)" : ")");
  if (const auto* node = term.as<If>()) return branches(*node);
  if (const auto* node = term.as<Loop>()) return loop(*node);
  if (const auto* node = term.as<Match>()) return match(*node);
  if (const auto* node = term.as<Closure>()) return closure(*node);
  if (const auto* node = term.as<RefCreate>()) return keyword("ref", node->value);
  if (const auto* node = term.as<RefRead>()) return keyword("read", node->ref);
  if (const auto* node = term.as<RefWrite>()) return keyword("write", node->ref, &node->value);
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
  if (!is_bare) page_ << "(";
  co_await this->term(term, Sort::expression);
  if (!is_bare) page_ << ")";
}

Recursion<> Printer::field(const TupleGetItem& item) {
  co_await operand(item.tuple);
  page_ << "." << std::to_string(item.index);
}

Recursion<> Printer::call(const Call& call) {
  co_await operand(call.callee);
  if (!call.type_args.empty()) co_await terms(call.type_args, Sort::type, "[", "]");
  page_ << "(";
  for (const Term& arg : call.args) {
    if (&arg != call.args.data()) page_ << ", ";
    co_await term(arg, Sort::expression);
  }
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
  now_.occurrences.enter(occurrence_key(body));
  now_.printed.push_back({page_.position()});
  const Occurrences::Number number = has_bindings(body) ? now_.printed.size() : 0;
  for (const Binding& item : let->bindings) {
    co_await binding(item);
    if (const auto* call = item.value.as<Call>(); call != nullptr && !call->origin.empty())
      page_ << as_comment(call->origin);
    page_.new_line();
  }
  co_await statements(let->body);
  now_.occurrences.close_scopes(scopes);
  now_.occurrences.leave(number);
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
  if (function.result_type) {
    page_ << " -> ";
    co_await term(function.result_type, Sort::type);
  }
  co_await with_attributes(function.attrs, " ");
  page_ << " ";
  co_await block(function.body);
}

Recursion<> Printer::branches(const If& node) {
  page_ << "if ";
  co_await term(node.condition, Sort::expression);
  page_ << " ";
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
  page_ << (match.complete ? "match " : "partial match ");
  co_await term(match.value, Sort::expression);
  page_ << " ";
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
  page_ << "closure(";
  co_await term(closure.function, Sort::expression);
  page_ << ", ";
  dimensions(closure.sizes);
  co_await terms(closure.captures, Sort::expression, closure.captures.empty() ? "" : ", ", ")");
}

Recursion<> Printer::keyword(std::string_view word, const Term& first, const Term* second) {
  page_ << word << "(";
  co_await term(first, Sort::expression);
  if (second != nullptr) {
    page_ << ", ";
    co_await term(*second, Sort::expression);
  }
  page_ << ")";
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
