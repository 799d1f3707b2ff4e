#include <fmt/core.h>

#include <algorithm>

#include "ir/encoding/encoder.h"
#include "ir/node_list.h"
#include "ir/op.h"
#include "ir/text/spelling.h"

namespace isomorph {
namespace {

template <class T>
constexpr std::uint32_t node_tag = tag_for(T::kind_name);

template <class... T>
consteval bool tags_differ(NodeList<T...> /*kinds*/) {
  std::array tags{node_tag<T>...,    tag_for("root"),    tag_for("unit"),    tag_for("capture"), tag_for("bind"),
                  tag_for("symbol"), tag_for("integer"), tag_for("unknown"), tag_for("formula"), tag_for("bool"),
                  tag_for("real"),   tag_for("string"),  tag_for("dtype"),   tag_for("list"),    tag_for("definition")};
  std::ranges::sort(tags);
  return std::ranges::adjacent_find(tags) == tags.end();
}
static_assert(tags_differ(AllNodes{}));

[[noreturn]] void refuse_key(std::string_view what) {
  fail({.code = ErrorCode::unsupported,
        .cause = fmt::format("a map in an attribute has {}, so its entries have no canonical order", what),
        .remedy = "use scalars, strings, global names or variables in scope as keys"});
}

}  // namespace

template <class T>
void Encoder::add(Place place, const T& field, Action action) {
  if constexpr (OneOf<T, Term, Expr, Attr, Clause>) {
    if (std::is_same_v<T, Expr>) action = action == Action::bind_term ? Action::bind_symbol : Action::expr;
    if (std::is_same_v<T, Attr>) action = Action::attr;
    if (std::is_same_v<T, Clause>) action = Action::clause;
    plan(action, &field, place);
    return;
  }
  describe(Sort::payload, place, static_cast<const void*>(&field));
  if constexpr (OneOf<T, std::vector<Term>, std::vector<Expr>, std::vector<Clause>, Attr::List>) {
    out().word(field.size());
    for (const auto& item : field) {
      ++place.index;
      add(place, item, action);
    }
  } else if constexpr (OneOf<T, Attrs, std::map<std::string, Term>>) {
    out().word(field.size());
    if (field.empty()) return;
    std::vector<const typename T::value_type*> entries;
    for (const auto& entry : field) entries.push_back(&entry);
    std::ranges::stable_sort(entries, [](const auto* a, const auto* b) { return a->first < b->first; });
    for (const auto* entry : entries) {
      out().text(entry->first);
      add({place.field, &entry->first}, entry->second);
    }
  } else if constexpr (std::is_same_v<T, Tensor>) {
    out().text(name_of(field.dtype()));
    out().word(field.shape().size());
    for (const std::int64_t extent : field.shape()) out().integer(extent);
    if (!options_.skip_tensor_content) out().word(tables_.intern(field));
  } else if constexpr (std::is_same_v<T, std::string>) {
    out().text(field);
  } else if constexpr (std::is_same_v<T, DType>) {
    out().text(name_of(field));
  } else if constexpr (std::is_same_v<T, const OpDef*>) {
    out().text(field->name);
  } else if constexpr (std::is_same_v<T, double>) {
    out().integer(canonical_bits(field));
  } else if constexpr (!OneOf<T, Term, Expr, Attr, Clause>) {
    out().integer(static_cast<std::int64_t>(field));
  }
}

template <class T>
void Encoder::add_fields(const T& node) {
  auto name = fields_of<T>.begin();
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the names are literals.
  for_each_field(node, [&](const auto& field) { add({name++->data()}, field); });
}

// The kinds that bind variables or have fields that do not count name all their fields, so that none can be forgotten.

template <>
void Encoder::add_fields(const Call& node) {
  const auto& [callee, args, attrs, type_args, origin] = node;
  add({"callee"}, callee);
  add({"args"}, args);
  add({"attrs"}, attrs);
  add({"type_args"}, type_args);
}

template <>
void Encoder::add_fields(const Constructor& node) {
  const auto& [name, fields, type_name] = node;
  add({"name"}, name);
  add({"type_name"}, type_name);
}

template <>
void Encoder::add_fields(const Function& node) {
  const auto& [params, body, result_type, type_params, attrs, symbols] = node;
  add({"type_params"}, type_params, Action::bind_term);
  add({"symbols"}, symbols, Action::bind_term);
  add({"params"}, params, Action::bind_term);
  add({"result_type"}, result_type);
  add({"body"}, body);
  add({"attrs"}, attrs);
}

template <>
void Encoder::add_fields(const FuncType& node) {
  const auto& [params, result, type_params, constraints, symbols] = node;
  add({"type_params"}, type_params, Action::bind_term);
  add({"symbols"}, symbols, Action::bind_term);
  add({"params"}, params);
  add({"result"}, result);
  add({"constraints"}, constraints);
}

template <>
void Encoder::add_fields(const TypeData& node) {
  const auto& [header, type_params, constructors] = node;
  add({"header"}, header);
  add({"type_params"}, type_params, Action::bind_term);
  add({"constructors"}, constructors, Action::constructor_definition);
}

template <>
void Encoder::add_fields(const Loop& node) {
  const auto& [initial, symbols, carried, body] = node;
  add({"initial"}, initial);
  add({"symbols"}, symbols, Action::bind_term);
  add({"carried"}, carried, Action::bind_term);
  add({"body"}, body);
}

template <>
void Encoder::add_fields(const Clause& node) {
  const auto& [pattern, body] = node;
  add({"pattern"}, pattern, Action::pattern);
  add({"body"}, body);
}

template <>
void Encoder::add_fields(const Binding& node) {
  add_binding(node, -1);
}

template <>
void Encoder::add_fields(const Dict& node) {
  const auto& [keys, values] = node;
  if (keys.size() != values.size()) refuse_key("not as many values as keys");
  std::vector<std::pair<std::string, std::int32_t>> order;
  bool has_unnumbered = false;
  for (const Attr& key : keys) order.emplace_back(order_of_key(key, has_unnumbered), order.size());
  std::ranges::sort(order);
  describe(Sort::payload, {"keys"}, &keys);
  out().word(keys.size());
  for (const auto& [bytes, index] : order) {
    add({.field = "keys", .index = index}, keys[index]);
    add({.field = "values", .index = index}, values[index]);
  }
}

void Encoder::add_binding(const Binding& binding, std::int32_t index) {
  const auto& [var, value, symbols, checked] = binding;
  const bool is_recursive = is<Function>(value);
  describe(Sort::payload, {.field = "value", .binding = index}, &value);
  out().word(is_recursive ? 1 : 0);
  describe(Sort::payload, {.field = "checked", .binding = index}, &var);
  out().word(checked || !symbols.empty() ? 1 : 0);
  if (!is_recursive) add({.field = "value", .binding = index}, value);
  add({.field = "symbols", .binding = index}, symbols, Action::bind_term);
  add({.field = "var", .binding = index}, var, Action::bind_term);
  if (is_recursive) add({.field = "value", .binding = index}, value);
}

void Encoder::open_binding(const Let& let, std::int32_t index) {
  open(node_tag<Let>, Closing::computation);
  add_binding(let.bindings[index], index);
  if (index + 1 < std::ssize(let.bindings)) {
    push(Action::binding, &let, index + 1);
  } else {
    add({"body"}, let.body);
  }
}

/// Growing by doubling would touch twice the memory, which is much of the cost of a long block.
void Encoder::make_room(std::size_t bindings) {
  constexpr std::size_t long_block = 4096;
  if (bindings < long_block) return;
  reserve_more(tasks_, bindings + long_block);
  reserve_more(open_, bindings + long_block);
  out().make_room(bindings);
}

void Encoder::open_node(const Term& term) {
  visit_node(term, [&]<class T>(const T& node) {
    if constexpr (std::is_same_v<T, Let>) {
      make_room(node.bindings.size());
      open_binding(node, 0);
    } else if constexpr (!OneOf<T, Var, TypeVar, IncompleteType>) {
      constexpr bool is_unit = OneOf<T, Function, FuncType, TypeData>;
      constexpr bool computes = OneOf<T, Call, If, Loop, Match, RefCreate, RefRead, RefWrite>;
      open(node_tag<T>, is_unit ? Closing::unit : (computes ? Closing::computation : Closing::value), &term);
      add_fields(node);
    }
  });
}

void Encoder::open_pattern(const Term& pattern) {
  open(visit_node(pattern, []<class T>(const T& /*node*/) { return node_tag<T>; }), Closing::pattern);
  if (const auto* variable = pattern.as<PatternVar>()) {
    add({"var"}, variable->var, Action::bind_term);
  } else if (const auto* tuple = pattern.as<PatternTuple>()) {
    add({"patterns"}, tuple->patterns, Action::pattern);
  } else {
    add({"constructor"}, pattern.as<PatternConstructor>()->constructor, Action::revisited_term);
    add({"patterns"}, pattern.as<PatternConstructor>()->patterns, Action::pattern);
  }
}

void Encoder::open_constructor(const Term& constructor) {
  open(tag_for("definition"), Closing::value);
  add_fields(*constructor.as<Constructor>());
  add({"fields"}, constructor.as<Constructor>()->fields, Action::revisited_term);
}

void Encoder::open_clause(const Clause& clause) {
  open(node_tag<Clause>, Closing::value);
  add_fields(clause);
}

void Encoder::open_attr(const Attr& attr) {
  const auto open_value = [&](std::uint32_t tag, const auto& value) {
    open(tag, Closing::value);
    add({}, value);
  };
  std::visit(
      [&]<class T>(const T& value) {
        if constexpr (std::is_same_v<T, std::monostate>) out().word(0);
        if constexpr (std::is_same_v<T, Term>) visit(&value, false);
        if constexpr (std::is_same_v<T, Expr>) write_expr(value);
        if constexpr (std::is_same_v<T, std::int64_t>) write_integer(value);
        if constexpr (std::is_same_v<T, bool>) open_value(tag_for("bool"), value);
        if constexpr (std::is_same_v<T, double>) open_value(tag_for("real"), value);
        if constexpr (std::is_same_v<T, std::string>) open_value(tag_for("string"), value);
        if constexpr (std::is_same_v<T, DType>) open_value(tag_for("dtype"), value);
        if constexpr (std::is_same_v<T, Attr::List>) open_value(tag_for("list"), value);
      },
      attr.value);
}

/// Bytes that sort the keys of a map. One variable that has no number yet can still be placed, but not two.
std::string Encoder::order_of_key(const Attr& key, bool& has_unnumbered) {
  if (const auto* text = std::get_if<std::string>(&key.value)) return "string " + *text;
  if (const auto* integer = std::get_if<std::int64_t>(&key.value)) return fmt::format("integer {}", *integer);
  if (const auto* flag = std::get_if<bool>(&key.value)) return fmt::format("bool {}", *flag);
  if (const auto* real = std::get_if<double>(&key.value)) return fmt::format("real {}", canonical_bits(*real));
  if (const auto* dtype = std::get_if<DType>(&key.value)) return fmt::format("dtype {}", name_of(*dtype));
  const auto* term = std::get_if<Term>(&key.value);
  if (term == nullptr || !*term) refuse_key("a key that is no scalar, name or variable");

  const std::string_view kind = term->node()->kind->name;
  if (const auto* global = term->as<GlobalVar>()) return fmt::format("{} {}", kind, global->name);
  if (const auto* global = term->as<GlobalTypeVar>()) return fmt::format("{} {}", kind, global->name);
  if (const auto* relation = term->as<EnvFunc>()) return fmt::format("{} {}", kind, relation->name);
  if (const auto* op = term->as<Operator>()) return fmt::format("{} {}", kind, op->def->name);
  if (const auto* made = term->as<Constructor>())
    return fmt::format("{} {} {}", kind, in_quotes(made->type_name), made->name);
  const Term& variable = is<VarId>(*term) ? term->as<VarId>()->var : *term;
  if (!is<Var, TypeVar, IncompleteType>(variable)) refuse_key(fmt::format("a {} as a key", kind));
  const Number number = unit_->occurrences.find(occurrence_key(variable));
  if (number == 0 && std::exchange(has_unnumbered, true))
    refuse_key("several keys that its function neither binds nor uses");
  return fmt::format("{} {}", kind, number);
}

}  // namespace isomorph
