#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ir/adt.h"
#include "ir/occurrences.h"
#include "ir/recursion.h"
#include "ir/text.h"
#include "ir/text/page.h"

namespace isomorph {

/// Writes the text form. printer.cpp has expressions and modules; printer_types.cpp has names, types and attributes.
class Printer {
 public:
  /// `marked_slots` are as for Page.
  explicit Printer(PrintOptions options, std::vector<const void*> marked_slots = {})
      : options_(options), page_(std::move(marked_slots)) {}

  MarkedText run(const Term& root);

 private:
  /// What the grammar expects at a place. A term of another sort is wrapped, as in `$type(...)`.
  enum class Sort : std::uint8_t { expression, type, pattern, attribute };
  static Sort sort_of(const Term& term);

  /// Where an occurrence was first printed. It gets a label if it turns up again.
  struct Printed {
    std::size_t begin;
    std::size_t size = 0;
    std::int64_t label = 0;
  };
  /// What one definition of a module has named and printed.
  struct Definition {
    Occurrences occurrences;
    std::vector<Printed> printed;
    std::int64_t labels = 0;
    std::unordered_map<Term, std::string> names;
    std::unordered_map<const ExprNode*, Expr> named_symbols;
    std::unordered_set<std::string> taken_names;
    std::unordered_map<std::string, std::int64_t> next_suffixes;
    std::vector<Term> free_vars;
  };

  Recursion<> module(const Module& module);
  Recursion<> type_data(const TypeData& data);
  Recursion<> term(const Term& term, Sort expected);
  Recursion<> compound(const Term& term, Sort sort);
  Recursion<> enclosed(const Term& inner, Sort expected, std::string_view open, std::string_view close);
  Recursion<> terms(const std::vector<Term>& terms, Sort expected, std::string_view open, std::string_view close);
  Recursion<> generic(const Term& term);
  bool leaf(const Term& term);
  bool refer_back(const Term& term);
  Occurrences::Number start_occurrence(const Term& term);

  Recursion<> expression(const Term& term);
  Recursion<> operand(const Term& term);
  Recursion<> call(const Call& call);
  Recursion<> block(const Term& slot);
  Recursion<> statements(const Term& body);
  Recursion<> binding(const Binding& binding);
  Recursion<> function(const Function& function);
  Recursion<> branches(const If& node);
  Recursion<> loop(const Loop& loop);
  Recursion<> match(const Match& match);
  Recursion<> clause(const Clause& clause);
  Recursion<> closure(const Closure& closure);
  Recursion<> write(const RefWrite& node);
  Recursion<> field(const TupleGetItem& item);
  Recursion<> constant(const Tensor& tensor);

  Recursion<> pattern(const Term& pattern);
  Recursion<> declare(const Term& variable);
  Recursion<> declare_all(const std::vector<Term>& variables, std::string_view open, std::string_view close);
  void declare_symbols(const std::vector<Expr>& symbols);
  void bind_symbols(const std::vector<Expr>& symbols);
  bool are_implied(const Function& function);
  std::string unique_name(const std::string& hint, std::string_view stem);
  const std::string& name_of_variable(const Term& variable);
  const Expr& named(const Expr& symbol);
  void use(const Term& variable);

  Recursion<> type(const Term& type);
  Recursion<> type_call(const TypeCall& call);
  Recursion<> function_type(const FuncType& type);
  Recursion<> relation(const TypeRelation& relation);
  bool leaf_type(const Term& type);
  void dimension(const Expr& dimension);
  void dimensions(const std::vector<Expr>& dimensions);
  Recursion<> attribute(const Attr& attr);
  Recursion<> attributes(const Attrs& attrs, bool follows_something);
  Recursion<> with_attributes(const Attrs& attrs, std::string_view lead);
  Recursion<> dict(const Dict& dict);

  PrintOptions options_;
  Page page_;
  Definition now_;
};

}  // namespace isomorph
