#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "expr/op_table.h"
#include "ir/node_list.h"
#include "ir/text/parser.h"
#include "ir/text/spelling.h"

namespace isomorph {
namespace {

struct Infix {
  std::string_view spelling;
  std::size_t level;
  Expr (*apply)(const Expr&, const Expr&);
};

constexpr std::size_t infix_levels = 3;
constexpr auto infixes = std::to_array<Infix>({{"==", 0, operator==},
                                               {"!=", 0, operator!=},
                                               {"<", 0, operator<},
                                               {"<=", 0, operator<=},
                                               {">", 0, operator>},
                                               {">=", 0, operator>=},
                                               {"+", 1, operator+},
                                               {"-", 1, operator-},
                                               {"*", 2, operator*},
                                               {"/", 2, operator/},
                                               {"%", 2, operator%}});

}  // namespace

Recursion<Term> Parser::type() {
  if (in_.accept("("))
    return parenthesised(&Parser::type, [](std::vector<Term> fields) -> Term { return TupleType{std::move(fields)}; });
  if (in_.accept("#")) return labelled(&Parser::type);
  if (in_.accept("$")) return escaped();
  if (in_.accept("fn")) return function_type();
  if (in_.peek().is("ref") || in_.peek().is("optional") || in_.peek().is("sequence")) return wrapper_type();
  return named_type();
}

Recursion<Term> Parser::named_type() {
  if (in_.accept("_")) co_return Term();
  if (in_.accept("?")) co_return incomplete_type();
  if (in_.accept("object")) co_return ObjectType{};
  if (in_.accept("map")) {
    MapType map;
    in_.expect("[");
    map.key = dtype();
    in_.expect(",");
    map.value = dtype();
    in_.expect("]");
    co_return map;
  }
  if (in_.accept("index")) {
    in_.expect("[");
    IndexType index{dimension()};
    in_.expect("]");
    co_return std::move(index);
  }
  if (in_.peek().kind == Token::Kind::word && dtype_named(in_.peek().text)) {
    TensorType tensor{dtype()};
    tensor.shape = dimensions();
    co_return std::move(tensor);
  }
  const bool is_global = in_.accept("@");
  const Token name = in_.take_name("a type");
  if (!is_global && in_.accept("(")) co_return co_await relation(name.text);
  const Meaning* variable = is_global ? nullptr : find(Space::type_var, name.text);
  TypeCall call{variable != nullptr ? variable->term : Term(GlobalTypeVar{name.text})};
  if (!in_.accept("[")) co_return call.callee;
  call.args = co_await list(&Parser::type, "]");
  co_return std::move(call);
}

Recursion<Term> Parser::wrapper_type() {
  const Token word = in_.take();
  in_.expect("[");
  DType element_type{};
  if (word.is("sequence")) {
    element_type = dtype();
    in_.expect(",");
  }
  const Type content = co_await type();
  in_.expect("]");
  if (word.is("ref")) co_return RefType{content};
  if (word.is("optional")) co_return OptionalType{content};
  co_return SequenceType{element_type, content};
}

Recursion<Term> Parser::function_type() {
  const std::size_t scopes = scopes_.size();
  FuncType function{.type_params = type_params(), .symbols = symbols()};
  std::vector<Expr>* const outer = std::exchange(implied_symbols_, nullptr);
  in_.expect("(");
  function.params = co_await list(&Parser::type, ")");
  if (in_.accept("where")) {
    in_.expect("[");
    function.constraints = co_await list(&Parser::type, "]");
  }
  in_.expect("->");
  function.result = co_await type();
  implied_symbols_ = outer;
  close_scopes(scopes);
  co_return std::move(function);
}

/// After `name(`: the inputs, then `->` and the outputs.
Recursion<Term> Parser::relation(std::string name) {
  TypeRelation relation{.relation = EnvFunc{std::move(name)}};
  while (!in_.peek().is("->") && !in_.peek().is(")")) {
    if (!relation.args.empty()) in_.expect(",");
    relation.args.push_back(co_await type());
  }
  relation.input_count = std::ssize(relation.args);
  in_.accept("->");
  const std::vector<Type> outputs = co_await list(&Parser::type, ")");
  relation.args.insert(relation.args.end(), outputs.begin(), outputs.end());
  co_return std::move(relation);
}

Term Parser::incomplete_type() {
  Type& known = incomplete_types_[in_.take_name("a name for the unknown type").text];
  const TypeKind its_kind = kind(TypeKind::type);
  return known ? known : known = IncompleteType{its_kind};
}

std::vector<Type> Parser::type_params() {
  std::vector<Type> params;
  if (!in_.accept("[")) return params;
  while (in_.more("]", params.empty())) {
    const std::string name = in_.take_name("a type parameter").text;
    bind(Space::type_var, name, {params.emplace_back(TypeVar{name, kind(TypeKind::type)})});
  }
  return params;
}

TypeKind Parser::kind(TypeKind usual) {
  if (!in_.accept(":")) return usual;
  const auto* found = std::ranges::find_if(type_kind_names, [&](std::string_view name) { return in_.peek().is(name); });
  if (found == type_kind_names.end()) in_.unexpected("a kind, such as shape_var");
  in_.take();
  return static_cast<TypeKind>(found - type_kind_names.begin());
}

std::vector<Expr> Parser::symbols() {
  const auto bound = [&] {
    if (in_.accept("inf")) return Interval::infinity;
    if (!in_.peek().is("-") || !in_.peek(1).is("inf")) return in_.take_integer();
    in_.take_literal();
    return -Interval::infinity;
  };
  std::vector<Expr> symbols;
  if (!in_.accept("<")) return symbols;
  while (in_.more(">", symbols.empty())) {
    const Token name = in_.take_name("a symbol");
    Interval bounds{.low = 0};
    if (in_.accept("in")) {
      in_.expect("[");
      bounds.low = bound();
      in_.expect(",");
      bounds.high = bound();
      in_.expect("]");
      if (bounds.low > bounds.high) in_.fail_at(name, "this symbol's range is empty", "give the lower bound first");
    }
    bind(Space::symbol, name.text, {.symbol = symbols.emplace_back(symbol(name.text, bounds))});
  }
  return symbols;
}

DType Parser::dtype() {
  const std::optional<DType> named = in_.peek().kind == Token::Kind::word ? dtype_named(in_.peek().text) : std::nullopt;
  if (!named) in_.unexpected("a data type, such as f32");
  in_.take();
  return *named;
}

std::vector<Expr> Parser::dimensions() {
  std::vector<Expr> dimensions;
  in_.expect("[");
  while (in_.more("]", dimensions.empty())) dimensions.push_back(dimension());
  return dimensions;
}

Expr Parser::dimension() {
  if (in_.accept("?")) return {};
  const Token start = in_.peek();
  try {
    return operation(0);
  } catch (const Error& error) {
    if (error.diagnostic().code == ErrorCode::syntax) throw;
    in_.fail_at(start, "this expression is not valid: " + error.diagnostic().cause);
  }
}

Expr Parser::operation(std::size_t level) {
  if (level == infix_levels) return factor();
  Expr left = operation(level + 1);
  while (true) {
    const auto* infix = std::ranges::find_if(
        infixes, [&](const Infix& known) { return known.level == level && in_.peek().is(known.spelling); });
    if (infix == infixes.end()) return left;
    in_.take();
    left = infix->apply(left, operation(level + 1));
  }
}

Expr Parser::factor() {
  if (in_.peek(in_.peek().is("-") ? 1 : 0).is_literal()) return literal();
  deepen();
  Expr result;
  if (in_.accept("-")) {
    result = -factor();
  } else if (in_.accept("(")) {
    result = operation(0);
    in_.expect(")");
  } else if (in_.accept("with")) {
    result = abbreviated();
  } else if (const Token name = in_.take_name("a dimension"); in_.accept("(")) {
    result = function_of_dimensions(name);
  } else if (const Meaning* meaning = find(Space::symbol, name.text)) {
    result = meaning->symbol;
  } else if (implied_symbols_ != nullptr) {
    result = implied_symbols_->emplace_back(symbol(name.text));
    bind(Space::symbol, name.text, {.symbol = result});
  } else {
    in_.fail_at(name, fmt::format("no symbol called {} is in scope", in_quotes(name.text)),
                "use it in a parameter's shape, or bind it as in `checked<n> y: f32[n] = x`");
  }
  --depth_;
  return result;
}

/// After `with`: names for parts of the expression that comes last.
Expr Parser::abbreviated() {
  const std::size_t scopes = scopes_.size();
  std::vector<Expr>* const outer = std::exchange(implied_symbols_, nullptr);
  in_.expect("(");
  while (in_.peek(1).is("=")) {
    const Token name = in_.take_name("a name");
    in_.take();
    bind(Space::symbol, name.text, {.symbol = operation(0)});
    in_.expect(",");
  }
  Expr result = operation(0);
  in_.expect(")");
  implied_symbols_ = outer;
  close_scopes(scopes);
  return result;
}

Expr Parser::literal() {
  const Token token = in_.take_literal();
  if (token.is("true") || token.is("false")) return boolean(token.is("true"));
  const bool is_integer = token.text.find_first_not_of("-0123456789") == std::string::npos;
  const auto bits = read_element(is_integer ? DType::i64 : DType::f64, token.text);
  if (!bits) in_.fail_at(token, "this is no number of 64 bits");
  return is_integer ? Expr(static_cast<std::int64_t>(*bits)) : Expr(std::bit_cast<double>(*bits));
}

Expr Parser::function_of_dimensions(const Token& name) {
  std::vector<Expr> operands;
  while (in_.more(")", operands.empty())) operands.push_back(operation(0));
  if (const auto target = dtype_named(name.text); target && *target != DType::string && operands.size() == 1) {
    return cast(*target, operands[0]);
  }
  const std::optional<Op> op = op_named(name.text);
  if (op && (is_elementwise(*op) || op == Op::when) && operands.size() == arity_of(*op)) {
    return apply(*op, std::move(operands));
  }
  in_.fail_at(name,
              fmt::format("dimensions have no function {} of {} operands", in_quotes(name.text), operands.size()));
}

void Parser::deepen() {
  constexpr int deepest = 256;
  if (++depth_ > deepest)
    in_.fail_at(in_.peek(), fmt::format("dimensions and attributes nest at most {} deep", deepest), "simplify it");
}

Recursion<Attr> Parser::attribute() {
  Attr attr;
  if (in_.accept("[")) {
    deepen();
    auto& items = attr.value.emplace<Attr::List>();
    while (in_.more("]", items.empty())) items.push_back(co_await attribute());
    --depth_;
  } else if (in_.accept("{")) {
    deepen();
    attr = co_await dict();
    --depth_;
  } else if (in_.peek().is("$") && in_.peek(1).is("dim")) {
    in_.take();
    in_.take();
    attr.value = factor();
  } else if (in_.accept("$")) {
    attr.value = co_await escaped();
  } else if (in_.accept("#")) {
    attr.value = co_await labelled(&Parser::attribute_term);
  } else if (in_.peek().kind == Token::Kind::string) {
    attr.value = in_.take().text;
  } else if (in_.peek().kind == Token::Kind::word && dtype_named(in_.peek().text) && !in_.peek(1).is("(")) {
    attr.value = dtype();
  } else if (!in_.accept("none")) {
    const Expr expr = dimension();
    attr.value = expr;
    if (expr.as_integer()) attr.value = expr.payload();
    if (expr.as_integer() && expr.dtype() == DType::boolean) attr.value = expr.is(1);
    if (expr.defined() && expr.as_real()) attr.value = *expr.as_real();
  }
  co_return std::move(attr);
}

Recursion<Term> Parser::attribute_term() {
  const Token start = in_.peek();
  const Attr attr = co_await attribute();
  if (!std::holds_alternative<Term>(attr.value)) in_.fail_at(start, "only a term can have a label");
  co_return std::get<Term>(attr.value);
}

Recursion<Attr> Parser::dict() {
  Dict dict;
  while (in_.more("}", dict.keys.empty())) {
    dict.keys.push_back(co_await attribute());
    in_.expect(":");
    dict.values.push_back(co_await attribute());
  }
  co_return Attr{Term(std::move(dict))};
}

Recursion<> Parser::named_attribute(Attrs& attrs) {
  const Token name = in_.take_name("an attribute's name");
  if (std::ranges::any_of(attrs, [&](const auto& entry) { return entry.first == name.text; })) {
    in_.fail_at(name, "this attribute is given twice", "remove one");
  }
  in_.expect("=");
  Attr value = co_await attribute();
  attrs.emplace_back(name.text, std::move(value));
}

Recursion<Attrs> Parser::with_attributes() {
  Attrs attrs;
  if (!in_.accept("with")) co_return std::move(attrs);
  in_.expect("(");
  while (in_.more(")", attrs.empty())) co_await named_attribute(attrs);
  co_return std::move(attrs);
}

}  // namespace isomorph
