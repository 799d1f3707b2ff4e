#include "ir/text/parser.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "ir/node_list.h"
#include "ir/op.h"
#include "ir/reflect.h"
#include "ir/text.h"
#include "ir/text/spelling.h"

namespace isomorph {
namespace {

/// A variable called `%"add"` leaves `add` to the operator.
std::string variable_key(const Token& name) {
  return name.kind == Token::Kind::quoted_name && find_op(name.text) != nullptr ? "%" + name.text : "_" + name.text;
}

}  // namespace

Term parse(std::string_view text, std::string_view source_name) { return Parser(text, source_name).module(); }

void Parser::bind(Space space, const std::string& name, Meaning meaning) {
  scopes_.push_back(&meanings_[static_cast<char>(space) + name]);
  scopes_.back()->push_back(std::move(meaning));
}

const Parser::Meaning* Parser::find(Space space, const std::string& name) const {
  const auto found = meanings_.find(static_cast<char>(space) + name);
  return found != meanings_.end() && !found->second.empty() ? &found->second.back() : nullptr;
}

void Parser::close_scopes(std::size_t remaining) {
  for (; scopes_.size() > remaining; scopes_.pop_back()) scopes_.back()->pop_back();
}

Term Parser::module() {
  const std::string version_line = fmt::format("isomorph {}", text_version);
  if (!in_.accept("isomorph"))
    in_.fail_at(in_.peek(), "the version line is missing", "begin with `" + version_line + "`");
  if (const Token version = in_.peek(); in_.take_integer() != text_version) {
    in_.fail_at(version, "this release reads only `" + version_line + "`",
                "use the release of isomorph that wrote the text");
  }
  Module module{.attrs = with_attributes().run()};
  while (in_.peek().kind != Token::Kind::end) {
    labels_.clear();
    incomplete_types_.clear();
    if (in_.accept("type")) {
      type_definition(module);
      continue;
    }
    if (!in_.accept("def")) in_.unexpected("`def` or `type`");
    const Token name = in_.take_name("the function's name");
    if (module.functions.contains(name.text)) in_.fail_at(name, "this function is defined twice", "rename one of them");
    module.functions.emplace(name.text, function().run());
  }
  return module;
}

void Parser::type_definition(Module& module) {
  const Token name = in_.take_name("the type's name");
  if (module.types.contains(name.text)) in_.fail_at(name, "this type is defined twice", "rename one of them");
  TypeData data{.header = GlobalTypeVar{name.text, kind(TypeKind::adt_handle)}, .type_params = type_params()};
  in_.expect("{");
  while (!in_.accept("}")) {
    Constructor constructor{.name = in_.take_name("a constructor or `}`").text, .type_name = name.text};
    if (in_.accept(".")) constructor.type_name = std::exchange(constructor.name, in_.take_name("a constructor").text);
    if (in_.accept("(")) constructor.fields = list(&Parser::type, ")").run();
    in_.accept(",");
    constructors_[constructor.name].push_back(data.constructors.emplace_back(constructor));
  }
  close_scopes(0);
  module.types.emplace(name.text, std::move(data));
}

Recursion<std::vector<Term>> Parser::list(Reader item, std::string_view close) {
  std::vector<Term> items;
  while (in_.more(close, items.empty())) items.push_back(co_await (this->*item)());
  co_return std::move(items);
}

/// `(a)` is `a`; `()`, `(a,)` and `(a, b)` are tuples.
Recursion<Term> Parser::parenthesised(Reader item, Term (*make_tuple)(std::vector<Term>)) {
  std::vector<Term> items;
  while (in_.more(")", items.empty())) {
    items.push_back(co_await (this->*item)());
    if (items.size() == 1 && in_.accept(")")) co_return std::move(items.front());
  }
  co_return make_tuple(std::move(items));
}

/// After `#`: a label's definition or its use.
Recursion<Term> Parser::labelled(Reader item) {
  const Token token = in_.peek();
  const std::int64_t label = in_.take_integer();
  // In `x: #1 = y` the sign belongs to the binding.
  if (in_.peek().begin == token.end && in_.accept("=")) {
    Term term = co_await (this->*item)();
    labels_[label] = std::move(term);
  } else if (!labels_.contains(label)) {
    in_.fail_at(token, "this label is not defined yet", "define it earlier in the function, as in `#1=exp(x)`");
  }
  co_return labels_[label];
}

/// After `$`: a term of another sort than its place expects, or any node by its fields.
Recursion<Term> Parser::escaped() {
  const Token kind = in_.take_name("a kind of node");
  in_.expect("(");
  if (kind.is("expr") || kind.is("type") || kind.is("pattern")) {
    const Reader item = kind.is("expr") ? &Parser::expression : (kind.is("type") ? &Parser::type : &Parser::pattern);
    Term term = co_await (this->*item)();
    in_.expect(")");
    co_return std::move(term);
  }
  Attr::List fields;
  while (in_.more(")", fields.empty())) fields.push_back(co_await attribute());
  if (kind.is("attr") && fields.size() == 1 && std::holds_alternative<Term>(fields[0].value)) {
    co_return std::get<Term>(fields[0].value);
  }
  try {
    co_return make_node(kind.text, fields);
  } catch (const Error& error) {
    in_.fail_at(kind, error.diagnostic().cause, error.diagnostic().remedy);
  }
}

Recursion<Term> Parser::expression() {
  if (in_.accept("#")) co_return co_await labelled(&Parser::expression);
  if (in_.accept("fn")) co_return co_await function();
  Term term;
  if (in_.peek().is_name() && (in_.peek().kind != Token::Kind::word || !is_reserved(in_.peek().text))) {
    term = name();
  } else if (in_.peek().kind == Token::Kind::word && dtype_named(in_.peek().text)) {
    term = constant();
  } else if (in_.accept("@")) {
    term = GlobalVar{in_.take_name("a function's name").text};
  } else if (!in_.accept("_")) {
    term = co_await primary();
  }
  while (in_.peek().is(".") || in_.peek().is("(") || in_.peek().is("[")) {
    if (in_.accept(".")) {
      term = TupleGetItem{term, in_.take_integer()};
    } else {
      term = co_await call(term);
    }
  }
  co_return std::move(term);
}

Recursion<Term> Parser::primary() {
  if (in_.accept("("))
    return parenthesised(&Parser::expression,
                         [](std::vector<Term> fields) -> Term { return Tuple{std::move(fields)}; });
  if (in_.accept("$")) return escaped();
  if (in_.accept("if")) return branches();
  if (in_.accept("loop")) return loop();
  if (in_.accept("closure")) return closure();
  if (in_.peek().is("{")) return block();
  if (in_.peek().is("match") || in_.peek().is("partial")) return match();
  if (in_.peek().is("ref") || in_.peek().is("read") || in_.peek().is("write")) return reference();
  if (in_.peek().kind == Token::Kind::number)
    in_.fail_at(in_.peek(), "a number needs its type", "write it as in f32(1.5) or i64(2)");
  in_.unexpected("an expression");
}

Term Parser::name() {
  const Token token = in_.take();
  const bool is_qualified = in_.peek().is(".") && in_.peek(1).is_name();
  if (const Meaning* meaning = find(Space::var, variable_key(token)); meaning != nullptr && !is_qualified)
    return meaning->term;
  if (const OpDef* op = find_op(token.text); op != nullptr && !is_qualified) return operator_term(op);
  if (is_qualified || constructors_.contains(token.text)) return constructor(token);
  in_.fail_at(token, fmt::format("no variable, operator or constructor called {} is in scope", in_quotes(token.text)),
              "bind it first; a function of the module is written with @");
}

/// `Type.Name`, or a name that one type defined earlier has.
Term Parser::constructor(const Token& first) {
  const bool is_qualified = in_.accept(".");
  const std::string name = is_qualified ? in_.take_name("a constructor").text : first.text;
  if (const auto found = constructors_.find(name); found != constructors_.end()) {
    for (const Term& known : found->second) {
      if (is_qualified ? known.as<Constructor>()->type_name == first.text : found->second.size() == 1) return known;
    }
  }
  if (!is_qualified)
    in_.fail_at(first, "it is not clear which type has this constructor", "write it as Type.Constructor");
  return Constructor{.name = name, .type_name = first.text};
}

Recursion<Term> Parser::call(Term callee) {
  Call call{.callee = std::move(callee)};
  if (in_.accept("[")) call.type_args = co_await list(&Parser::type, "]");
  in_.expect("(");
  while (in_.more(")", call.args.empty() && call.attrs.empty())) {
    if (in_.peek().is_name() && in_.peek(1).is("=")) {
      co_await named_attribute(call.attrs);
    } else {
      call.args.push_back(co_await expression());
    }
  }
  co_return std::move(call);
}

Recursion<Term> Parser::block() {
  in_.expect("{");
  Term block = co_await statements();
  in_.expect("}");
  co_return std::move(block);
}

Recursion<Term> Parser::statements() {
  const std::size_t scopes = scopes_.size();
  Let let;
  while (!in_.peek().is("return") && !in_.peek().is("#")) let.bindings.push_back(co_await binding());
  if (in_.accept("#")) {
    const std::int64_t label = in_.take_integer();
    in_.expect(":");
    let.body = co_await statements();
    labels_[label] = let.body;
  } else {
    in_.take();
    let.body = co_await expression();
  }
  close_scopes(scopes);
  co_return std::move(let);
}

Recursion<Binding> Parser::binding() {
  const std::size_t scopes = scopes_.size();
  Binding binding{.checked = in_.accept("checked")};
  if (binding.checked) binding.symbols = symbols();
  if (!in_.peek().is_name()) in_.unexpected("a binding or `return`");
  const std::string key = variable_key(in_.peek());
  binding.var = co_await declaration();
  in_.expect("=");
  const bool is_recursive = in_.peek().is("fn") || (in_.peek().is("#") && in_.peek(2).is("=") && in_.peek(3).is("fn"));
  if (!is_recursive) close_scopes(scopes);
  binding.value = co_await expression();
  if (!is_recursive) {
    for (const Expr& symbol : binding.symbols) bind(Space::symbol, symbol.name(), {.symbol = symbol});
    bind(Space::var, key, {binding.var});
  }
  co_return std::move(binding);
}

Recursion<Term> Parser::declaration() {
  if (in_.peek().kind == Token::Kind::word && is_reserved(in_.peek().text)) {
    in_.fail_at(in_.peek(), "a reserved word cannot name a variable",
                fmt::format("write it as %\"{}\"", in_.peek().text));
  }
  const Token name = in_.take_name("a variable");
  Var var{name.text};
  if (in_.accept(":")) var.type = co_await type();
  Term term = std::move(var);
  bind(Space::var, variable_key(name), {term});
  co_return std::move(term);
}

Recursion<Term> Parser::function() {
  const std::size_t scopes = scopes_.size();
  Function function{.type_params = type_params(), .symbols = symbols()};
  in_.expect("(");
  std::vector<Expr>* const outer =
      std::exchange(implied_symbols_, function.symbols.empty() ? &function.symbols : nullptr);
  function.params = co_await list(&Parser::declaration, ")");
  implied_symbols_ = nullptr;
  if (in_.accept("->")) function.result_type = co_await type();
  function.attrs = co_await with_attributes();
  function.body = co_await block();
  implied_symbols_ = outer;
  close_scopes(scopes);
  co_return std::move(function);
}

Recursion<Term> Parser::branches() {
  If node;
  node.condition = co_await expression();
  node.then_branch = co_await block();
  in_.expect("else");
  const Reader otherwise = in_.accept("if") ? &Parser::branches : &Parser::block;
  node.else_branch = co_await (this->*otherwise)();
  co_return std::move(node);
}

Recursion<Term> Parser::loop() {
  const std::size_t scopes = scopes_.size();
  Loop loop;
  in_.expect("(");
  loop.initial = co_await list(&Parser::expression, ")");
  in_.expect("as");
  loop.symbols = symbols();
  in_.expect("(");
  loop.carried = co_await list(&Parser::declaration, ")");
  loop.body = co_await block();
  close_scopes(scopes);
  co_return std::move(loop);
}

Recursion<Term> Parser::match() {
  const std::size_t scopes = scopes_.size();
  Match match{.complete = !in_.accept("partial")};
  in_.expect("match");
  match.value = co_await expression();
  in_.expect("{");
  while (!in_.accept("}")) {
    Clause& clause = match.clauses.emplace_back();
    clause.pattern = co_await pattern();
    in_.expect("=>");
    clause.body = co_await block();
    close_scopes(scopes);
  }
  co_return std::move(match);
}

Recursion<Term> Parser::pattern() {
  if (in_.accept("_")) co_return PatternWildcard{};
  if (in_.accept("$")) co_return co_await escaped();
  if (in_.accept("(")) {
    const auto make_tuple = +[](std::vector<Term> patterns) -> Term { return PatternTuple{std::move(patterns)}; };
    co_return co_await parenthesised(&Parser::pattern, make_tuple);
  }
  if (!in_.peek().is_name()) in_.unexpected("a pattern");
  if (in_.peek(1).is("(") || in_.peek(1).is(".")) {
    PatternConstructor made{constructor(in_.take())};
    in_.expect("(");
    made.patterns = co_await list(&Parser::pattern, ")");
    co_return std::move(made);
  }
  if (in_.peek().kind == Token::Kind::word && constructors_.contains(in_.peek().text) && in_.peek(1).is("=>")) {
    in_.fail_at(in_.peek(), "this would bind a variable, not match the constructor", "add parentheses after the name");
  }
  PatternVar variable;
  variable.var = co_await declaration();
  co_return std::move(variable);
}

Recursion<Term> Parser::closure() {
  Closure closure;
  in_.expect("(");
  closure.function = co_await expression();
  in_.expect(",");
  closure.sizes = dimensions();
  while (in_.more(")", false)) closure.captures.push_back(co_await expression());
  co_return std::move(closure);
}

Recursion<Term> Parser::reference() {
  const Token word = in_.take();
  in_.expect("(");
  const std::vector<Term> args = co_await list(&Parser::expression, ")");
  if (args.size() != (word.is("write") ? 2U : 1U)) {
    in_.fail_at(word, "wrong number of operands", "write ref(value), read(reference) or write(reference, value)");
  }
  if (word.is("ref")) co_return RefCreate{args[0]};
  if (word.is("read")) co_return RefRead{args[0]};
  co_return RefWrite{args[0], args[1]};
}

Term Parser::constant() {
  const Token start = in_.peek();
  const DType element_type = dtype();
  if (element_type == DType::index) in_.fail_at(start, "no tensor has the type index", "use i64");
  if (in_.accept("(")) return Constant{elements(element_type, {}, ")")};
  Extents shape;
  in_.expect("[");
  while (in_.more("]", shape.empty())) shape.push_back(in_.take_integer());
  in_.expect("{");
  return Constant{elements(element_type, std::move(shape), "}")};
}

Tensor Parser::elements(DType dtype, Extents shape, std::string_view close) {
  const Token start = in_.peek();
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) {
    if (extent < 0 || __builtin_mul_overflow(count, extent, &count)) in_.fail_at(start, "no tensor has this shape");
  }
  if (start.is("digest"))
    in_.fail_at(start, "this tensor's content was left out", "print the module without eliding tensors");
  if (dtype != DType::string && in_.accept("bytes")) {
    Tensor tensor = raw_bytes(dtype, std::move(shape), count);
    in_.expect(close);
    return tensor;
  }
  std::vector<Token> tokens;
  while (in_.more(close, tokens.empty())) {
    if (dtype == DType::string && in_.peek().kind != Token::Kind::string) in_.unexpected("a string");
    tokens.push_back(dtype == DType::string ? in_.take() : in_.take_literal());
  }
  if (std::ssize(tokens) != count) {
    in_.fail_at(start, fmt::format("the shape has {} elements, but {} are given", count, tokens.size()),
                "list every element, in row-major order");
  }
  Tensor tensor = Tensor::allocate(dtype, std::move(shape));
  for (std::int64_t i = 0; i < count; ++i) {
    if (dtype == DType::string) {
      tensor.mutable_elements<std::string>()[i] = tokens[i].text;
    } else if (const auto bits = read_element(dtype, tokens[i].text)) {
      std::memcpy(tensor.mutable_data() + (i * size_of(dtype)), &*bits, size_of(dtype));
    } else {
      in_.fail_at(tokens[i], fmt::format("{} cannot hold this value", name_of(dtype)), "change the value or the type");
    }
  }
  return tensor;
}

Tensor Parser::raw_bytes(DType dtype, Extents shape, std::int64_t count) {
  const Token digits = in_.take();
  const std::int64_t per_element = 2 * size_of(dtype);
  if (digits.kind != Token::Kind::string ||
      std::ssize(digits.text) != per_element * std::min(count, std::ssize(digits.text)) ||
      std::ssize(digits.text) < count || digits.text.find_first_not_of("0123456789abcdef") != std::string::npos) {
    in_.fail_at(digits,
                fmt::format("expected a string of {} hexadecimal digits for each of {} elements", per_element, count));
  }
  const auto value_of = [](char digit) { return digit <= '9' ? digit - '0' : digit - 'a' + 10; };
  Tensor tensor = Tensor::allocate(dtype, std::move(shape));
  std::byte* bytes = tensor.mutable_data();
  for (std::size_t i = 0; i < digits.text.size(); i += 2) {
    bytes[i / 2] = static_cast<std::byte>((value_of(digits.text[i]) << 4) | value_of(digits.text[i + 1]));
  }
  return tensor;
}

}  // namespace isomorph
