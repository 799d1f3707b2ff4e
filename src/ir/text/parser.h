#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "ir/adt.h"
#include "ir/recursion.h"
#include "ir/text/lexer.h"

namespace isomorph {

/// Reads the text form. parser.cpp has modules and expressions; parser_types.cpp has types, dimensions and attributes.
class Parser {
 public:
  Parser(std::string_view text, std::string_view source_name) : in_(text, source_name) {}

  Term module();

 private:
  using Reader = Recursion<Term> (Parser::*)();

  /// Variables, type variables and symbols have separate names.
  enum class Space : char { var = 'v', type_var = 't', symbol = 's' };
  struct Meaning {
    Term term;
    Expr symbol;
  };
  void bind(Space space, const std::string& name, Meaning meaning);
  const Meaning* find(Space space, const std::string& name) const;
  void close_scopes(std::size_t remaining);

  void type_definition(Module& module);
  Recursion<std::vector<Term>> list(Reader item, std::string_view close);
  Recursion<Term> parenthesised(Reader item, Term (*make_tuple)(std::vector<Term>));
  Recursion<Term> labelled(Reader item);
  Recursion<Term> escaped();

  Recursion<Term> expression();
  Recursion<Term> primary();
  Term name();
  Term constructor(const Token& first);
  Recursion<Term> call(Term callee);
  Recursion<Term> block();
  Recursion<Term> statements();
  Recursion<Binding> binding();
  Recursion<Term> function();
  Recursion<Term> branches();
  Recursion<Term> loop();
  Recursion<Term> match();
  Recursion<Term> closure();
  Recursion<Term> reference();
  Recursion<Term> pattern();
  Recursion<Term> declaration();
  Term constant();
  Tensor elements(DType dtype, Extents shape, std::string_view close);
  Tensor raw_bytes(DType dtype, Extents shape, std::int64_t count);

  Recursion<Term> type();
  Recursion<Term> named_type();
  Recursion<Term> wrapper_type();
  Recursion<Term> function_type();
  Recursion<Term> relation(std::string name);
  Term incomplete_type();
  std::vector<Type> type_params();
  TypeKind kind(TypeKind usual);
  std::vector<Expr> symbols();
  DType dtype();

  std::vector<Expr> dimensions();
  Expr dimension();
  Expr operation(std::size_t level);
  Expr factor();
  Expr abbreviated();
  Expr literal();
  Expr function_of_dimensions(const Token& name);

  Recursion<Attr> attribute();
  Recursion<Term> attribute_term();
  Recursion<Attr> dict();
  Recursion<> named_attribute(Attrs& attrs);
  Recursion<Attrs> with_attributes();
  void deepen();

  Lexer in_;
  std::unordered_map<std::string, std::vector<Meaning>> meanings_;
  std::vector<std::vector<Meaning>*> scopes_;
  std::unordered_map<std::int64_t, Term> labels_;
  std::unordered_map<std::string, Type> incomplete_types_;
  std::unordered_map<std::string, std::vector<Term>> constructors_;
  /// While a function's parameters are read: where a new name in a dimension is added.
  std::vector<Expr>* implied_symbols_ = nullptr;
  /// Of dimensions and attributes, which other code walks recursively.
  int depth_ = 0;
};

}  // namespace isomorph
