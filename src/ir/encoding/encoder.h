#pragma once

#include <deque>
#include <map>
#include <unordered_map>
#include <vector>

#include "ir/adt.h"
#include "ir/encoding/record_writer.h"
#include "ir/occurrences.h"

namespace isomorph {

/// A dimension that has free symbols, met during a walk.
struct Mention {
  Expr dimension;
  std::vector<Expr> free;
  std::vector<Expr> bound;  ///< In the order of their binding.
};

/// Orders free symbols by the parts that they play in `mentions`, and not by their age: of two, the first mention
/// that treats them differently decides. Only those that every mention treats alike stay in the order of their age.
std::vector<Expr> order_by_role(const std::vector<Mention>& mentions);

/// The walk behind `encode`. Opening a node writes its payload and plans a task for each child; a task leaves one
/// number in the open record. encoder.cpp runs tasks and keeps the scopes; encoder_nodes.cpp opens each kind of node.
class Encoder {
 public:
  Encoder(StructuralOptions options, EncodingTables& tables, std::map<std::uint32_t, CodeTrace>* traces)
      : options_(options), tables_(tables), traces_(traces) {}

  Encoding run(const Term& root);

  /// Symbols are ranked by binding, after the free ones, which are ranked as they are first asked for.
  std::int64_t rank_of(const Expr& symbol);
  /// Whether only their age decided the order of some free symbols.
  bool has_tied_symbols() const { return has_tied_symbols_; }
  /// Kept only with `map_free_vars`.
  const std::vector<Mention>& mentions() const { return mentions_; }

 private:
  using Number = RecordWriter::Number;
  using Sort = CodeTrace::Part::Sort;

  enum class Action : std::uint8_t {
    term,
    revisited_term,  ///< One that may be reached again though only one node holds it.
    bind_term,
    pattern,
    constructor_definition,
    expr,
    bind_symbol,
    attr,
    clause,
    binding,  ///< One binding of a Let, and all that follows it.
    close,
  };
  /// A step in a path: `.field`, `.field[index]` or `.field["key"]`.
  struct Place {
    const char* field = nullptr;
    const std::string* key = nullptr;
    std::int32_t index = -1;
    std::int32_t binding = -1;
  };
  struct Task {
    const void* slot;
    Action action;
    std::uint32_t detail;  ///< The number of a binding; for others, when tracing, a position in `places_`.
  };

  enum class Closing : std::uint8_t { value, computation, pattern, variable, unit };
  struct OpenRecord {
    Closing closing;
    bool is_occurrence;
    std::uint32_t scopes;
    std::uint32_t ranks;
    const Term* term;
  };
  struct Unit {
    RecordWriter writer;
    Occurrences occurrences;
    std::vector<Variable> captures;
  };
  struct FinishedUnit {
    std::uint32_t code;
    std::vector<Variable> captures;
    std::vector<Expr> ranked_symbols;  ///< The code holds wherever these captures are ranked in this order.
  };

  RecordWriter& out() { return unit_->writer; }
  void describe(Sort sort, const Place& place, const void* slot) {
    if (traces_ != nullptr) add_to_trace(sort, place, slot);
  }
  void plan(Action action, const void* slot, const Place& place) {
    if (traces_ != nullptr) places_.push_back(place);
    push(action, slot, places_.size() - 1);
  }
  void push(Action action, const void* slot, std::uint32_t detail) {
    Task& task = tasks_.emplace_back();  // Copying a task that was just put together would stall the CPU.
    task.slot = slot;
    task.action = action;
    task.detail = detail;
  }
  void add_to_trace(Sort sort, Place place, const void* slot);
  void drain();
  void perform(Task task);
  void open(std::uint32_t tag, Closing closing, const Term* term = nullptr);
  void close();

  void visit(const Term* term, bool revisited);
  void visit_unit(const Term& term);
  void push_unit();
  FinishedUnit pop_unit();
  void write_closure(const FinishedUnit& unit);

  template <class T>
  void use(const T& variable);
  void capture(const Variable& variable);
  void open_variable(const Term& variable);
  void bind_symbol(const Expr& symbol);
  void write_sort(const Term& variable);
  void write_sort(const Expr& symbol);
  void note_mention(const Expr& dimension, std::span<const Expr> symbols);
  void write_expr(const Expr& expr);
  void write_formula(const Expr& expr);
  void write_integer(std::int64_t value);

  void make_room(std::size_t bindings);
  void open_node(const Term& term);
  void open_pattern(const Term& pattern);
  void open_constructor(const Term& constructor);
  void open_clause(const Clause& clause);
  void open_binding(const Let& let, std::int32_t index);
  void open_attr(const Attr& attr);
  void add_binding(const Binding& binding, std::int32_t index);
  std::string order_of_key(const Attr& key, bool& has_unnumbered);
  template <class T>
  void add(Place place, const T& field, Action action = Action::term);
  template <class T>
  void add_fields(const T& node);

  StructuralOptions options_;
  EncodingTables& tables_;
  std::map<std::uint32_t, CodeTrace>* traces_;

  std::vector<Task> tasks_;
  std::vector<Place> places_;
  std::vector<OpenRecord> open_;
  std::deque<Unit> units_;
  Unit* unit_ = nullptr;
  std::unordered_map<Term, FinishedUnit> finished_;

  std::unordered_map<const ExprNode*, std::int64_t> ranks_;
  std::vector<std::pair<const ExprNode*, std::int64_t>> earlier_ranks_;
  std::int64_t last_free_rank_ = -Interval::infinity;
  bool has_tied_symbols_ = false;
  std::vector<Mention> mentions_;
};

}  // namespace isomorph
