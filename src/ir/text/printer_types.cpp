#include <fmt/core.h>

#include <algorithm>

#include "expr/analysis.h"
#include "ir/node_list.h"
#include "ir/op.h"
#include "ir/text/printer.h"
#include "ir/text/spelling.h"

namespace isomorph {
namespace {

bool is_symbol(const Expr& expr) { return expr.defined() && expr.is_symbol(); }
bool has_usual_bounds(const Expr& symbol) {
  return symbol.bounds().low == 0 && symbol.bounds().high == Interval::infinity;
}

bool is_plain_name(const Type& type) {
  return is<TypeVar>(type) || (is<GlobalTypeVar>(type) && type.as<GlobalTypeVar>()->kind == TypeKind::adt_handle);
}

std::string spell_bound(std::int64_t bound) {
  if (bound == Interval::infinity) return "inf";
  return bound == -Interval::infinity ? "-inf" : std::to_string(bound);
}

std::string spell_kind(TypeKind kind, TypeKind usual) {
  return kind == usual ? "" : ": " + std::string(type_kind_names.at(static_cast<std::size_t>(kind)));
}

}  // namespace

std::string Printer::unique_name(const std::string& hint, std::string_view stem) {
  std::string name = hint;
  while (name.empty() || !now_.taken_names.insert(name).second) {
    std::int64_t& suffix = now_.next_suffixes[hint.empty() ? std::string(stem) : hint + "_"];
    name = hint.empty() ? fmt::format("{}{}", stem, suffix++) : fmt::format("{}_{}", hint, ++suffix);
  }
  return !hint.empty() && (is_reserved(name) || find_op(name) != nullptr) ? "%" + in_quotes(name) : spell_name(name);
}

const std::string& Printer::name_of_variable(const Term& variable) {
  std::string& name = now_.names[variable];
  if (!name.empty()) return name;
  if (const auto* var = variable.as<Var>()) return name = unique_name(var->name, "v");
  if (const auto* type_var = variable.as<TypeVar>()) return name = unique_name(type_var->name, "T");
  return name = "?" + unique_name("", "t");
}

/// A stand-in whose name is unique and ready to print.
const Expr& Printer::named(const Expr& symbol) {
  Expr& stand_in = now_.named_symbols[symbol.node()];
  if (!stand_in.defined()) stand_in = isomorph::symbol(unique_name(symbol.name(), "s"), symbol.bounds());
  return stand_in;
}

void Printer::use(const Term& variable) {
  page_ << name_of_variable(variable);
  if (const auto* incomplete = variable.as<IncompleteType>()) page_ << spell_kind(incomplete->kind, TypeKind::type);
  if (now_.occurrences.find(occurrence_key(variable)) != 0) return;
  now_.occurrences.capture(occurrence_key(variable), 1);
  if (is<Var>(variable)) now_.free_vars.push_back(variable);
}

Recursion<> Printer::declare(const Term& variable) {
  if (!is<Var, TypeVar, IncompleteType>(variable)) {
    co_await term(variable, Sort::attribute);
    co_return;
  }
  const Page::Field field(page_, &variable);
  page_ << name_of_variable(variable);
  if (const auto* type_var = variable.as<TypeVar>()) page_ << spell_kind(type_var->kind, TypeKind::type);
  if (const auto* var = variable.as<Var>(); var != nullptr && var->type) {
    page_ << ": ";
    co_await term(var->type, Sort::type);
  }
  now_.occurrences.bind(occurrence_key(variable), 1);
}

Recursion<> Printer::declare_all(const std::vector<Term>& variables, std::string_view open, std::string_view close) {
  page_ << open;
  for (const Term& variable : variables) {
    if (&variable != variables.data()) page_ << ", ";
    co_await declare(variable);
  }
  page_ << close;
}

void Printer::bind_symbols(const std::vector<Expr>& symbols) {
  for (const Expr& symbol : symbols) {
    if (is_symbol(symbol)) now_.occurrences.bind(occurrence_key(symbol), 1);
  }
}

void Printer::declare_symbols(const std::vector<Expr>& symbols) {
  bind_symbols(symbols);
  for (const Expr& symbol : symbols) {
    page_ << (&symbol == symbols.data() ? "<" : ", ");
    dimension(symbol);
    if (is_symbol(symbol) && !has_usual_bounds(symbol)) {
      page_ << " in [" << spell_bound(symbol.bounds().low) << ", " << spell_bound(symbol.bounds().high) << "]";
    }
  }
  if (!symbols.empty()) page_ << ">";
}

/// Whether the function's symbols are just the new names that its tensor parameters show, in that order.
bool Printer::are_implied(const Function& function) {
  auto next = function.symbols.begin();
  for (const Term& param : function.params) {
    if (next == function.symbols.end()) break;
    const auto* tensor = is<Var>(param) ? param.as<Var>()->type.as<TensorType>() : nullptr;
    if (tensor == nullptr) return false;
    for (const Expr& dimension : tensor->shape) {
      if (next != function.symbols.end() && dimension.same_as(*next)) {
        if (!is_symbol(*next) || !has_usual_bounds(*next) || now_.named_symbols.contains(next->node())) return false;
        ++next;
      }
      const auto is_mentioned = [&](const Expr& symbol) { return !is_symbol(symbol) || mentions(dimension, symbol); };
      if (std::any_of(next, function.symbols.end(), is_mentioned)) return false;
    }
  }
  return next == function.symbols.end();
}

Recursion<> Printer::pattern(const Term& pattern) {
  if (const auto* variable = pattern.as<PatternVar>()) {
    co_await declare(variable->var);
  } else if (const auto* tuple = pattern.as<PatternTuple>()) {
    const std::string_view close = tuple->patterns.size() == 1 ? ",)" : ")";
    co_await terms(tuple->patterns, Sort::pattern, "(", close);
  } else if (const auto* made = pattern.as<PatternConstructor>()) {
    co_await term(made->constructor, Sort::expression);
    co_await terms(made->patterns, Sort::pattern, "(", ")");
  } else {
    page_ << "_";
  }
}

Recursion<> Printer::type_data(const TypeData& data) {
  page_ << "type ";
  if (const auto* header = data.header.as<GlobalTypeVar>()) {
    const Page::Field field(page_, &data.header);
    page_ << spell_name(header->name) << spell_kind(header->kind, TypeKind::adt_handle);
  } else {
    co_await term(data.header, Sort::attribute);
  }
  if (!data.type_params.empty()) co_await declare_all(data.type_params, "[", "]");
  page_ << " ";
  page_.open_brace();
  for (const Term& item : data.constructors) {
    page_.new_line();
    const auto* constructor = item.as<Constructor>();
    if (constructor == nullptr) {
      co_await term(item, Sort::attribute);
      continue;
    }
    const Page::Field field(page_, &item);
    if (!is<GlobalTypeVar>(data.header) || data.header.as<GlobalTypeVar>()->name != constructor->type_name) {
      page_ << spell_name(constructor->type_name) << ".";
    }
    page_ << spell_name(constructor->name);
    if (!constructor->fields.empty()) co_await terms(constructor->fields, Sort::type, "(", ")");
  }
  page_.close_brace();
}

bool Printer::leaf_type(const Term& type) {
  if (const auto* tensor = type.as<TensorType>()) {
    page_ << name_of(tensor->dtype);
    dimensions(tensor->shape);
  } else if (const auto* index = type.as<IndexType>()) {
    page_ << "index[";
    dimension(index->value);
    page_ << "]";
  } else if (const auto* map = type.as<MapType>()) {
    page_ << "map[" << name_of(map->key) << ", " << name_of(map->value) << "]";
  } else if (const auto* global = type.as<GlobalTypeVar>(); global != nullptr && is_plain_name(type)) {
    page_ << (is_reserved(global->name) || now_.taken_names.contains(global->name) ? "@" : "")
          << spell_name(global->name);
  } else if (is<ObjectType>(type)) {
    page_ << "object";
  } else {
    return false;
  }
  return true;
}

Recursion<> Printer::type(const Term& type) {
  if (const auto* tuple = type.as<TupleType>())
    return terms(tuple->fields, Sort::type, "(", tuple->fields.size() == 1 ? ",)" : ")");
  if (const auto* node = type.as<FuncType>()) return function_type(*node);
  if (const auto* node = type.as<RefType>()) return enclosed(node->value, Sort::type, "ref[", "]");
  if (const auto* node = type.as<OptionalType>()) return enclosed(node->element, Sort::type, "optional[", "]");
  if (const auto* node = type.as<SequenceType>()) {
    page_ << "sequence[" << name_of(node->dtype);
    return enclosed(node->element, Sort::type, ", ", "]");
  }
  if (const auto* node = type.as<TypeCall>(); node != nullptr && is_plain_name(node->callee)) return type_call(*node);
  if (const auto* node = type.as<TypeRelation>(); node != nullptr && is<EnvFunc>(node->relation) &&
                                                  node->attrs.empty() && node->input_count >= 0 &&
                                                  node->input_count <= std::ssize(node->args)) {
    return relation(*node);
  }
  return generic(type);
}

Recursion<> Printer::type_call(const TypeCall& call) {
  co_await term(call.callee, Sort::type);
  co_await terms(call.args, Sort::type, "[", "]");
}

Recursion<> Printer::function_type(const FuncType& type) {
  page_ << "fn";
  if (!type.type_params.empty()) co_await declare_all(type.type_params, "[", "]");
  declare_symbols(type.symbols);
  co_await terms(type.params, Sort::type, "(", ")");
  if (!type.constraints.empty()) co_await terms(type.constraints, Sort::type, " where [", "]");
  co_await enclosed(type.result, Sort::type, " -> ", "");
}

Recursion<> Printer::relation(const TypeRelation& relation) {
  const std::string& name = relation.relation.as<EnvFunc>()->name;
  page_ << (is_reserved(name) ? "%" + in_quotes(name) : spell_name(name)) << "(";
  for (std::int64_t i = 0; i < std::ssize(relation.args); ++i) {
    page_ << (i == relation.input_count ? " -> " : (i > 0 ? ", " : ""));
    co_await term(relation.args[i], Sort::type);
  }
  page_ << ")";
}

void Printer::dimension(const Expr& dimension) {
  const Page::Field field(page_, &dimension);
  if (dimension.defined() && dimension.op() == Op::constant) {
    const bool is_plain = dimension.dtype() == DType::index || dimension.dtype() == DType::boolean;
    const std::string text = dimension.as_real() ? spell_real(*dimension.as_real()) : to_string(dimension);
    page_ << (is_plain ? text : fmt::format("{}({})", name_of(dimension.dtype()), text));
    return;
  }
  const auto use_symbol = [&](const Expr& symbol) {
    if (now_.occurrences.find(occurrence_key(symbol)) == 0) now_.occurrences.capture(occurrence_key(symbol), 1);
    return named(symbol);
  };
  if (!dimension.defined() || dimension.is_symbol()) {
    page_ << (dimension.defined() ? use_symbol(dimension).name() : "?");
  } else {
    page_ << spell_formula(dimension, use_symbol, [&] { return unique_name("", "d"); });
  }
}

void Printer::dimensions(const std::vector<Expr>& dimensions) {
  page_ << "[";
  for (const Expr& item : dimensions) {
    if (&item != dimensions.data()) page_ << ", ";
    dimension(item);
  }
  page_ << "]";
}

Recursion<> Printer::attribute(const Attr& attr) {
  const Page::Field field(page_, &attr);
  if (const auto* list = std::get_if<Attr::List>(&attr.value)) {
    page_ << "[";
    for (const Attr& item : *list) {
      if (&item != list->data()) page_ << ", ";
      co_await attribute(item);
    }
    page_ << "]";
  } else if (const auto* term = std::get_if<Term>(&attr.value); term != nullptr && *term) {
    co_await this->term(*term, Sort::attribute);
  } else if (const auto* expr = std::get_if<Expr>(&attr.value)) {
    const bool looks_like_scalar = expr->defined() && expr->op() == Op::constant && expr->dtype() != DType::index;
    page_ << (looks_like_scalar ? "$dim(" : "");
    dimension(*expr);
    page_ << (looks_like_scalar ? ")" : "");
  } else {
    page_ << std::visit(
        []<class T>(const T& value) -> std::string {
          if constexpr (std::is_same_v<T, double>) return spell_real(value);
          if constexpr (std::is_same_v<T, std::string>) return in_quotes(value);
          if constexpr (std::is_same_v<T, DType>) return std::string(name_of(value));
          if constexpr (OneOf<T, bool, std::int64_t>) return fmt::format("{}", value);
          return "none";
        },
        attr.value);
  }
}

Recursion<> Printer::attributes(const Attrs& attrs, bool follows_something) {
  for (const auto& [name, value] : attrs) {
    page_ << (std::exchange(follows_something, true) ? ", " : "") << spell_name(name) << "=";
    co_await attribute(value);
  }
}

Recursion<> Printer::with_attributes(const Attrs& attrs, std::string_view lead) {
  if (attrs.empty()) co_return;
  page_ << lead << "with (";
  co_await attributes(attrs, false);
  page_ << ")";
}

Recursion<> Printer::dict(const Dict& dict) {
  page_ << "{";
  for (std::size_t i = 0; i < dict.keys.size(); ++i) {
    if (i > 0) page_ << ", ";
    co_await attribute(dict.keys[i]);
    page_ << ": ";
    co_await attribute(dict.values[i]);
  }
  page_ << "}";
}

}  // namespace isomorph
