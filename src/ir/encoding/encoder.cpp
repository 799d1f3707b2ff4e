#include "ir/encoding/encoder.h"

#include <algorithm>
#include <tuple>

#include "expr/analysis.h"
#include "ir/node_list.h"
#include "ir/text/spelling.h"

namespace isomorph {
namespace {

Occurrences::Key key_of(const Variable& variable) {
  return variable.term ? occurrence_key(variable.term) : occurrence_key(variable.symbol);
}

bool is_variable(const Term& term) { return is<Var, TypeVar, IncompleteType>(term); }
bool is_shared(const Term& term) { return term.node()->references.load(std::memory_order_relaxed) > 1; }

/// Writes each distinct node of `expr` after its operands. Gives its position among them.
std::uint32_t write_nodes(const Expr& expr, std::unordered_map<const ExprNode*, std::uint32_t>& positions,
                          RecordWriter& out) {
  if (const auto found = positions.find(expr.node()); found != positions.end()) return found->second;
  Words operands;
  for (const Expr& operand : expr.operands()) operands.push_back(write_nodes(operand, positions, out));
  out.text(name_of(expr.op()));
  out.text(name_of(expr.dtype()));
  out.integer(expr.as_real() ? canonical_bits(*expr.as_real()) : expr.payload());
  out.word(operands.size());
  for (const std::uint32_t operand : operands) out.word(operand);
  return positions.emplace(expr.node(), positions.size()).first->second;
}

}  // namespace

Encoding encode(const Term& term, StructuralOptions options, EncodingTables& tables,
                std::map<std::uint32_t, CodeTrace>* traces) {
  if (!options.map_free_vars) return Encoder(options, tables, traces).run(term);

  // Free symbols are ranked by first use. If several are first used in one formula, a second walk is needed.
  const EncodingTables before = tables;
  Encoder first(options, tables, traces);
  Encoding encoding = first.run(term);
  if (!first.has_tied_symbols()) return encoding;
  tables = before;
  if (traces != nullptr) traces->clear();
  Encoder second(options, tables, traces);
  for (const Expr& symbol : order_by_role(first.mentions())) second.rank_of(symbol);
  return second.run(term);
}

Encoding Encoder::run(const Term& root) {
  push_unit();
  out().open(tag_for("root"));
  plan(Action::term, &root, {});
  drain();
  // An annotation may bring further captures.
  for (std::size_t i = 0; i < unit_->captures.size(); ++i) {  // NOLINT(modernize-loop-convert)
    if (const auto* var = unit_->captures[i].term.as<Var>()) {
      plan(Action::revisited_term, &var->type, {.field = "free_var_types", .key = &var->name});
      drain();
    }
  }
  out().close_fresh();
  FinishedUnit unit = pop_unit();
  return {unit.code, std::move(unit.captures)};
}

void Encoder::add_to_trace(Sort sort, Place place, const void* slot) {
  std::string label = place.binding >= 0 ? ".bindings[" + std::to_string(place.binding) + "]" : "";
  if (place.field != nullptr) label += std::string(".") + place.field;
  if (place.key != nullptr) label += "[" + in_quotes(*place.key) + "]";
  if (place.index >= 0) label += "[" + std::to_string(place.index) + "]";
  out().describe(sort, std::move(label), slot);
}

void Encoder::drain() {
  while (!tasks_.empty()) {
    const Task task = tasks_.back();
    tasks_.pop_back();
    if (task.action == Action::close) {
      close();
      continue;
    }
    unit_->occurrences.count_step();
    const auto planned = std::ssize(tasks_);
    const std::size_t open_before = open_.size();
    perform(task);
    if (open_.size() == open_before) continue;
    push(Action::close, nullptr, 0);
    std::reverse(tasks_.begin() + planned, tasks_.end());
  }
}

void Encoder::perform(Task task) {
  if (task.action == Action::binding) {
    describe(Sort::child, {}, nullptr);
    open_binding(*static_cast<const Let*>(task.slot), static_cast<std::int32_t>(task.detail));
    return;
  }
  if (traces_ != nullptr) add_to_trace(Sort::child, places_[task.detail], task.slot);
  const auto* term = static_cast<const Term*>(task.slot);
  switch (task.action) {
    case Action::bind_term: is_variable(*term) ? open_variable(*term) : visit(term, true); break;
    case Action::pattern:
      is<PatternVar, PatternConstructor, PatternTuple>(*term) ? open_pattern(*term) : visit(term, true);
      break;
    case Action::constructor_definition: is<Constructor>(*term) ? open_constructor(*term) : visit(term, true); break;
    case Action::expr: write_expr(*static_cast<const Expr*>(task.slot)); break;
    case Action::bind_symbol: bind_symbol(*static_cast<const Expr*>(task.slot)); break;
    case Action::clause: open_clause(*static_cast<const Clause*>(task.slot)); break;
    case Action::attr: open_attr(*static_cast<const Attr*>(task.slot)); break;
    default: visit(term, task.action == Action::revisited_term);
  }
}

void Encoder::open(std::uint32_t tag, Closing closing, const Term* term) {
  OpenRecord& record = open_.emplace_back();
  record.closing = closing;
  record.scopes = unit_->occurrences.open_scopes();
  record.ranks = earlier_ranks_.size();
  record.term = term;
  out().open(tag);
}

void Encoder::close() {
  const OpenRecord record = open_.back();
  open_.pop_back();
  const Number number = record.closing == Closing::value ? out().close_shared() : out().close_fresh();
  if (record.closing == Closing::variable) unit_->occurrences.bind(occurrence_key(*record.term), number);
  if (record.closing == Closing::variable || record.closing == Closing::pattern) return;

  for (; earlier_ranks_.size() > record.ranks; earlier_ranks_.pop_back()) {
    ranks_[earlier_ranks_.back().first] = earlier_ranks_.back().second;
  }
  if (record.closing == Closing::unit) {
    FinishedUnit unit = pop_unit();
    write_closure(finished_.insert_or_assign(*record.term, std::move(unit)).first->second);
    return;
  }
  unit_->occurrences.close_scopes(record.scopes);
  if (record.is_occurrence) unit_->occurrences.leave(number);
}

template <class T>
void Encoder::use(const T& variable) {
  if (traces_ != nullptr) out().last_part().sort = Sort::variable_use;
  if (const Number known = unit_->occurrences.find(occurrence_key(variable))) return out().word(known);
  Variable captured;
  std::get<T&>(std::tie(captured.term, captured.symbol)) = variable;
  capture(captured);
}

void Encoder::visit(const Term* term, bool revisited) {
  while (is<Let>(*term) && term->as<Let>()->bindings.empty()) {
    term = &term->as<Let>()->body;
    revisited = true;
    if (traces_ != nullptr) out().last_part().label += ".body";
  }
  if (!*term) return out().word(0);
  if (is_variable(*term)) return use(*term);
  if (is<Function, FuncType, TypeData>(*term)) return visit_unit(*term);

  // Only what can be reached again is remembered; the root cannot.
  Occurrences& occurrences = unit_->occurrences;
  const bool remembered = revisited || occurrences.is_inside() || (is_shared(*term) && !open_.empty());
  if (remembered) {
    if (const Number known = occurrences.find(occurrence_key(*term))) return out().word(known);
    occurrences.enter(occurrence_key(*term));
  }
  open_node(*term);
  open_.back().is_occurrence = remembered;
}

void Encoder::visit_unit(const Term& term) {
  const auto found = finished_.find(term);
  const auto rank = [&](const Expr& symbol) { return rank_of(symbol); };
  if (found != finished_.end() && std::ranges::is_sorted(found->second.ranked_symbols, {}, rank)) {
    return write_closure(found->second);
  }
  push_unit();
  open_node(term);
}

void Encoder::push_unit() {
  units_.push_back({RecordWriter(traces_ != nullptr)});
  unit_ = &units_.back();
}

Encoder::FinishedUnit Encoder::pop_unit() {
  FinishedUnit unit{tables_.intern(out().take_code()), std::move(unit_->captures)};
  if (traces_ != nullptr) traces_->try_emplace(unit.code, std::move(*out().trace()));
  units_.pop_back();
  unit_ = units_.empty() ? nullptr : &units_.back();
  for (const Variable& capture : unit.captures) {
    if (!capture.term) unit.ranked_symbols.push_back(capture.symbol);
  }
  std::ranges::sort(unit.ranked_symbols, {}, [&](const Expr& symbol) { return rank_of(symbol); });
  return unit;
}

void Encoder::write_closure(const FinishedUnit& unit) {
  out().open(tag_for("unit"));
  describe(Sort::code, {}, nullptr);
  out().word(unit.code);
  for (const Variable& captured : unit.captures) {
    describe(Sort::child, {}, nullptr);
    captured.term ? use(captured.term) : use(captured.symbol);
  }
  out().close_shared();
}

void Encoder::capture(const Variable& variable) {
  out().open(tag_for("capture"));
  variable.term ? write_sort(variable.term) : write_sort(variable.symbol);
  if (units_.size() == 1 && !options_.map_free_vars) out().integer(static_cast<std::int64_t>(key_of(variable)));
  const Number number = out().close_fresh();
  unit_->occurrences.capture(key_of(variable), number);
  unit_->captures.push_back(variable);
  if (traces_ != nullptr) out().trace()->captures.push_back(number);
  if (!variable.term) rank_of(variable.symbol);
}

void Encoder::open_variable(const Term& variable) {
  open(tag_for("bind"), Closing::variable, &variable);
  describe(Sort::payload, {}, nullptr);
  write_sort(variable);
  if (const auto* var = variable.as<Var>()) {
    plan(is<TensorType>(var->type) ? Action::term : Action::revisited_term, &var->type, {"type"});
  }
}

void Encoder::bind_symbol(const Expr& symbol) {
  if (!symbol.defined() || symbol.op() != Op::variable) return write_expr(symbol);
  out().open(tag_for("bind"));
  describe(Sort::payload, {}, nullptr);
  write_sort(symbol);
  unit_->occurrences.bind(occurrence_key(symbol), out().close_fresh());
  std::int64_t& rank = ranks_[symbol.node()];
  earlier_ranks_.emplace_back(symbol.node(), rank);
  rank = std::ssize(earlier_ranks_);
}

void Encoder::write_sort(const Term& variable) {
  if (is<Var>(variable)) return out().word(tag_for(Var::kind_name));
  const auto* type_var = variable.as<TypeVar>();
  out().word(type_var != nullptr ? tag_for(TypeVar::kind_name) : tag_for(IncompleteType::kind_name));
  out().word(static_cast<std::uint32_t>(type_var != nullptr ? type_var->kind : variable.as<IncompleteType>()->kind));
}

void Encoder::write_sort(const Expr& symbol) {
  out().word(tag_for("symbol"));
  out().text(name_of(symbol.dtype()));
  out().integer(symbol.bounds().low);
  out().integer(symbol.bounds().high);
}

std::int64_t Encoder::rank_of(const Expr& symbol) {
  std::int64_t& rank = ranks_[symbol.node()];
  if (rank == 0) rank = ++last_free_rank_;
  return rank;
}

void Encoder::note_mention(const Expr& dimension, std::span<const Expr> symbols) {
  if (!options_.map_free_vars) return;
  const auto bound = std::ranges::find_if(symbols, [&](const Expr& symbol) { return rank_of(symbol) > 0; });
  if (bound != symbols.begin()) mentions_.push_back({dimension, {symbols.begin(), bound}, {bound, symbols.end()}});
}

void Encoder::write_integer(std::int64_t value) {
  out().open(tag_for("integer"));
  describe(Sort::payload, {}, nullptr);
  out().integer(value);
  out().close_shared();
}

void Encoder::write_expr(const Expr& expr) {
  if (!expr.defined()) {
    out().open(tag_for("unknown"));
    out().close_shared();
  } else if (expr.op() == Op::variable) {
    use(expr);
    note_mention(expr, {&expr, 1});
  } else if (expr.op() == Op::constant && expr.dtype() == DType::index) {
    write_integer(expr.payload());
  } else if (const Number known = unit_->occurrences.find(occurrence_key(expr))) {
    out().word(known);
  } else {
    unit_->occurrences.enter(occurrence_key(expr));
    write_formula(expr);
    unit_->occurrences.leave(out().close_shared());
  }
}

/// Arithmetic orders operands by the age of their symbols, which renaming changes. So the symbols are replaced by
/// stand-ins whose ages follow the order of binding, and the arithmetic is redone.
void Encoder::write_formula(const Expr& expr) {
  std::vector<Expr> variables;
  visit_nodes(expr, [&](const Expr& node) {
    if (node.op() == Op::variable) variables.push_back(node);
    return true;
  });
  std::ranges::sort(variables, {}, &Expr::payload);
  const std::int64_t ranked_before = last_free_rank_;
  for (const Expr& variable : variables) rank_of(variable);
  has_tied_symbols_ = has_tied_symbols_ || last_free_rank_ > ranked_before + 1;
  std::ranges::sort(variables, {}, [&](const Expr& variable) { return rank_of(variable); });
  note_mention(expr, variables);

  out().open(tag_for("formula"));
  describe(Sort::payload, {}, nullptr);
  out().word(variables.size());
  Substitution stand_ins;
  std::unordered_map<const ExprNode*, std::uint32_t> positions;
  for (const Expr& variable : variables) {
    describe(Sort::child, {}, nullptr);
    use(variable);
    const bool replaced = variable.is_symbol() && variables.size() > 1;
    if (replaced) stand_ins.emplace_back(variable, symbol("", variable.bounds()));
    positions.emplace((replaced ? stand_ins.back().second : variable).node(), positions.size());
  }
  describe(Sort::payload, {}, nullptr);
  out().word(write_nodes(substitute(expr, stand_ins), positions, out()));
}

}  // namespace isomorph
