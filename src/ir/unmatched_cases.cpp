#include <fmt/core.h>

#include <algorithm>

#include "ir/node_list.h"
#include "ir/recursion.h"

namespace isomorph {
namespace {

/// The patterns that one value after another must fit; the next is at the back.
using Row = std::vector<Term>;

const std::vector<Term>* fields_in(const Term& pattern) {
  if (const auto* made = pattern.as<PatternConstructor>()) return &made->patterns;
  const auto* tuple = pattern.as<PatternTuple>();
  return tuple != nullptr ? &tuple->patterns : nullptr;
}

[[noreturn]] void refuse_pattern(std::string cause) {
  fail({.code = ErrorCode::type_mismatch,
        .cause = std::move(cause),
        .remedy = "give all clauses patterns of the matched value's type"});
}

const Constructor* constructor_in(const Term& pattern) {
  const auto* made = pattern.as<PatternConstructor>();
  if (made != nullptr && !is<Constructor>(made->constructor)) refuse_pattern("a pattern names no constructor");
  return made != nullptr ? made->constructor.as<Constructor>() : nullptr;
}

/// One way for a value to be built, as a pattern of wildcards.
std::vector<Term> forms_like(const Term& pattern, const Module& module) {
  const Term anything = PatternWildcard{};
  const Constructor* sample = constructor_in(pattern);
  if (sample == nullptr) return {PatternTuple{Row(fields_in(pattern)->size(), anything)}};
  std::vector<Term> forms;
  for (const Term& constructor : find_type_data(module, sample->type_name).constructors) {
    if (!is<Constructor>(constructor)) refuse_pattern("a data type lists something other than a constructor");
    forms.emplace_back(PatternConstructor{constructor, Row(constructor.as<Constructor>()->fields.size(), anything)});
  }
  return forms;
}

/// What remains to be matched of each row that fits a next value of that form.
std::vector<Row> rows_for(const Term& form, const std::vector<Row>& rows, const Module& module) {
  const Constructor* wanted = constructor_in(form);
  std::vector<Row> remaining;
  for (const Row& row : rows) {
    const Term& next = fields_in(row.back()) != nullptr ? row.back() : form;
    const Constructor* given = constructor_in(next);
    if ((given != nullptr) != (wanted != nullptr) || (given != nullptr && given->type_name != wanted->type_name)) {
      refuse_pattern("the clauses of a match have patterns of different types");
    }
    if (given != nullptr && tag_of(module, *given) != tag_of(module, *wanted)) continue;
    const Row& fields = *fields_in(next);
    if (fields.size() != fields_in(form)->size()) {
      refuse_pattern(
          fmt::format("a pattern has {} fields, but its value has {}", fields.size(), fields_in(form)->size()));
    }
    Row& rest = remaining.emplace_back(row.begin(), row.end() - 1);
    rest.insert(rest.end(), fields.rbegin(), fields.rend());
  }
  return remaining;
}

/// Rows of `width` patterns that cover the values which none of `rows` fits.
Recursion<std::vector<Row>> missing_rows(std::vector<Row> rows, std::size_t width, const Module& module) {
  const auto tests_value = [](const Term& pattern) { return fields_in(pattern) != nullptr; };
  std::vector<Row> missing;
  if (rows.empty()) missing.emplace_back(width, Term(PatternWildcard{}));
  if (rows.empty() ||
      std::ranges::any_of(rows, [&](const Row& row) { return std::ranges::none_of(row, tests_value); })) {
    co_return std::move(missing);
  }
  const auto sample = std::ranges::find_if(rows, [&](const Row& row) { return tests_value(row.back()); });
  if (sample == rows.end()) {
    for (Row& row : rows) row.pop_back();
    missing = co_await missing_rows(std::move(rows), width - 1, module);
    for (Row& row : missing) row.emplace_back(PatternWildcard{});
    co_return std::move(missing);
  }
  for (const Term& form : forms_like(sample->back(), module)) {
    const std::size_t arity = fields_in(form)->size();
    std::vector<Row> found = co_await missing_rows(rows_for(form, rows, module), width - 1 + arity, module);
    for (Row& row : found) {
      Row fields(row.rbegin(), row.rbegin() + static_cast<std::ptrdiff_t>(arity));
      row.resize(width - 1);
      const auto* made = form.as<PatternConstructor>();
      row.push_back(made != nullptr ? Term(PatternConstructor{made->constructor, fields}) : Term(PatternTuple{fields}));
      missing.push_back(std::move(row));
    }
  }
  co_return std::move(missing);
}

}  // namespace

std::vector<Term> unmatched_cases(const Match& match, const Module& module) {
  std::vector<Row> rows;
  for (const Clause& clause : match.clauses) rows.push_back({clause.pattern});
  std::vector<Term> cases;
  for (const Row& row : missing_rows(std::move(rows), 1, module).run()) cases.push_back(row.front());
  return cases;
}

}  // namespace isomorph
