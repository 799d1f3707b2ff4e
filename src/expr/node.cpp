#include "expr/node.h"
#include "os/fork_safe.h"
#include "support/limits.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <mutex>
#include <unordered_set>

namespace isomorph {
namespace {

struct HashNode {
  std::size_t operator()(const ExprNode* node) const { return node->hash; }
};

struct SameFields {
  bool operator()(const ExprNode* a, const ExprNode* b) const {
    return a->op == b->op && a->dtype == b->dtype && a->payload == b->payload && same(a->operands, b->operands);
  }
};

struct Table {
  std::mutex mutex;
  std::unordered_set<const ExprNode*, HashNode, SameFields> nodes;
};

Table& table() {
  static auto* const instance = new Table;  // Never freed: static Exprs may outlive it.
  return *instance;
}

void forget(const ExprNode* node) {
  {
    const ForkBarrier barrier;
    const std::scoped_lock lock(table().mutex);
    const auto found = table().nodes.find(node);
    if (found != table().nodes.end() && *found == node) table().nodes.erase(found);
  }
  delete node;
}

std::uint64_t mix(std::uint64_t hash, std::uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return hash ^ (hash >> 29);
}

Expr make_variable(std::string name, DType dtype, Interval bounds, bool is_symbol, Expr extent) {
  static std::atomic<std::int64_t> serial{0};
  auto node = std::make_shared<ExprNode>();
  node->op = Op::variable;
  node->dtype = dtype;
  node->is_static = is_symbol;
  node->payload = serial++;
  node->bounds = bounds;
  node->hash = mix(1, node->payload);
  node->variables = std::uint64_t{1} << (node->payload % 64);
  node->name = std::move(name);
  node->extent = std::move(extent);
  return Expr(std::move(node));
}

}  // namespace

Expr intern(Op op, DType dtype, std::vector<Expr> operands, std::int64_t payload) {
  ExprNode fields;
  fields.op = op;
  fields.dtype = dtype;
  fields.payload = payload;
  fields.operands = std::move(operands);
  fields.is_static = op != Op::load && op != Op::require;
  fields.hash = mix(mix(static_cast<std::uint64_t>(op) << 8, static_cast<std::uint64_t>(dtype)), payload);
  for (const Expr& operand : fields.operands) {
    fields.hash = mix(fields.hash, operand.node()->hash);
    fields.variables |= operand.node()->variables;
    fields.is_static = fields.is_static && operand.is_static();
    fields.depth = std::max(fields.depth, operand.node()->depth + 1);
  }
  limits::expression_depth.check(fields.depth);
  if (op == Op::fold) fields.variables |= fields.operands[0].extent().node()->variables;

  const ForkBarrier barrier;
  const std::scoped_lock lock(table().mutex);
  if (const auto found = table().nodes.find(&fields); found != table().nodes.end()) {
    if (auto alive = (*found)->weak_from_this().lock()) return Expr(std::move(alive));
    table().nodes.erase(found);  // Another thread is freeing it.
  }
  fields.bounds = bounds_of(fields);
  std::shared_ptr<const ExprNode> node(new ExprNode(std::move(fields)), forget);
  table().nodes.insert(node.get());
  return Expr(std::move(node));
}

std::strong_ordering compare(const Expr& a, const Expr& b) {
  if (a.same_as(b)) return std::strong_ordering::equal;
  const auto head = [](const Expr& x) { return std::tuple(!x.is_static(), x.op(), x.payload(), x.dtype()); };
  std::strong_ordering order = head(a) <=> head(b);
  for (std::size_t i = 0; order == 0 && i < a.operands().size(); ++i) order = compare(a.operand(i), b.operand(i));
  return order;
}

Expr symbol(std::string name, Interval bounds) {
  return make_variable(std::move(name), DType::index, bounds, true, {});
}

Expr counter(std::string name, const Expr& extent) {
  const std::int64_t limit = extent.bounds().high;
  const Interval bounds{0, limit == Interval::infinity ? limit : std::max<std::int64_t>(limit - 1, 0)};
  return make_variable(std::move(name), DType::index, bounds, false, extent);
}

Expr variable(std::string name, DType dtype, Interval bounds) {
  return make_variable(std::move(name), dtype, bounds, false, {});
}

Expr Expr::literal(std::int64_t value) { return intern(Op::constant, DType::index, {}, value); }
Expr Expr::literal(double value) { return intern(Op::constant, DType::f64, {}, std::bit_cast<std::int64_t>(value)); }

Op Expr::op() const { return node_->op; }
DType Expr::dtype() const { return node_->dtype; }
std::span<const Expr> Expr::operands() const { return node_->operands; }
std::int64_t Expr::payload() const { return node_->payload; }
Interval Expr::bounds() const { return node_->bounds; }
bool Expr::is_symbol() const { return node_->op == Op::variable && node_->is_static; }
bool Expr::is_static() const { return node_->is_static; }
const std::string& Expr::name() const { return node_->name; }
const Expr& Expr::extent() const { return node_->extent; }

std::optional<std::int64_t> Expr::as_integer() const {
  if (!defined() || op() != Op::constant || is_float(dtype())) return std::nullopt;
  return payload();
}

std::optional<double> Expr::as_real() const {
  if (!defined() || op() != Op::constant || !is_float(dtype())) return std::nullopt;
  return std::bit_cast<double>(payload());
}

bool same(std::span<const Expr> a, std::span<const Expr> b) { return std::ranges::equal(a, b, &Expr::same_as); }

}  // namespace isomorph
