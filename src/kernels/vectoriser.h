#pragma once

#include <functional>
#include <map>
#include <set>
#include <unordered_map>
#include <vector>

#include "kernels/launch.h"
#include "support/target.h"

namespace isomorph {

class Constants;

/// Turns Exprs into instructions of the loop IR, each once in its scope. Only KernelBuilder uses it.
class Vectoriser {
 public:
  using Id = std::int32_t;
  using Body = std::function<void()>;
  using LoopBody = std::function<void(const Expr&)>;

  Vectoriser(const Machine& machine, const Constants& constants);

  Id add(Instruction instruction);
  const Instruction& at(Id id) const { return launch_.kernel.code[id]; }
  /// The instruction that gives `expr`, splat if `lanes` asks for more.
  Id emit(const Expr& expr, int lanes = 1);
  /// A variable that stands for an instruction until its scope closes.
  Expr pin(Id id, Interval bounds = {});
  void bind(const Expr& variable, Id id) { remember(variable, id, false); }
  Id pointer(std::int64_t buffer);
  void store(std::int64_t buffer, const Expr& offset, const Expr& value);
  Id shuffle(Id a, Id b, const std::vector<std::int32_t>& pattern);
  Id declare(DType dtype, int lanes);
  Id read(Id source);
  void write(Id target, Id value);
  /// Among the lanes that are not masked off.
  Id any(Id condition);

  Expr lane(int lanes);
  int lanes_of(const Expr& expr) { return spread_of(expr).lanes; }
  void scoped(const Body& body);
  void loop(const Expr& counter, const Expr& first, const Expr& limit, const Body& body);
  void branch(Id condition, const Body& then, const Body& otherwise = {}, bool unlikely = false);
  void for_vectors(const Expr& extent, int lanes, const Expr& first, const Expr& limit, const LoopBody& body);
  void hoist_folds(const Expr& value, std::span<const Expr> later);

  Launch finish();

 private:
  static constexpr Id none = -1;

  struct Known {
    Expr expr;
    Id id;
    bool reads_scratch;
  };
  /// How an expression varies across lanes.
  struct Spread {
    Expr expr;
    int lanes = 1;
    Expr lane;
  };

  Id value_of(const Expr& expr);
  Id emit_node(const Expr& expr);
  Id emit_compute(const Expr& expr);
  bool converts(DType from, DType to) const;
  Id emit_load(const Expr& expr);
  bool reads_table(const Expr& load) const;
  Id emit_nearby_loads(const Expr& expr);
  Id mask_of_sources(const std::vector<std::int64_t>& sources, int width);
  Id emit_when(const Expr& expr);
  Id emit_require(const Expr& expr);
  Id emit_fold(const Expr& expr);
  Id emit_fold_across_lanes(const Expr& expr);
  Id emit_offset(const Expr& offset);
  Id argument(Launch::Argument value, Step step, DType dtype);

  const Spread& spread_of(const Expr& expr);
  Id widen(Id id, int lanes);
  Id compute(Op op, DType dtype, std::vector<Id> operands);
  void accumulate(Id total, const Expr& fold, const Expr& term);
  void accumulate_over(Id total, const Expr& fold, const Expr& variable, const Expr& term);
  void remember(const Expr& expr, Id id, bool reads_scratch);
  void masked(Id mask, const Body& body);

  Machine machine_;
  const Constants& constants_;
  Launch launch_;
  std::unordered_map<const ExprNode*, Known> known_;
  std::vector<const ExprNode*> learned_;  ///< The keys of `known_`, oldest first.
  std::vector<const ExprNode*> perishable_;
  std::unordered_map<const ExprNode*, Spread> spreads_;
  std::map<std::int64_t, Id> pointers_;
  std::set<std::int64_t> written_;  ///< Buffers that the kernel has stored to, which it then reads as it does scratch.
  std::unordered_map<const ExprNode*, Id> scalars_;
  Id mask_ = none;
  int depth_ = 0;
  bool read_scratch_ = false;
};

/// Whether the loads of a fold's body that follow its counter all step by one element.
bool folds_along_memory(const Expr& fold);

}  // namespace isomorph
