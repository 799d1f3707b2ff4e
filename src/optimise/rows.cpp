#include "optimise/rows.h"

#include <algorithm>

#include "expr/analysis.h"
#include "ops/positions.h"
#include "ops/primitives/indexing.h"
#include "ops/primitives/quantized.h"
#include "ops/primitives/reduce.h"

namespace isomorph {
namespace {

std::optional<Unfolded> unfold_in_order(const Shape& shape, const Rows& rows, bool is_entry_outer) {
  Unfolded unfolded;
  std::vector<std::pair<Digit, std::int64_t*>> digits{{rows.position, &unfolded.position_axis}};
  if (rows.entry) digits.insert(is_entry_outer ? digits.begin() : digits.end(), {*rows.entry, &unfolded.entry_axis});
  for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const auto add = [&](const Expr& extent) {
      unfolded.shape.push_back(extent);
      unfolded.origins.push_back(axis);
    };
    Expr rest = shape[axis];
    bool has_digit = false;
    for (const auto& [digit, place] : digits) {
      if (digit.axis != axis) continue;
      const Expr outer = missing_extent({rest}, {digit.extent, digit.stride});
      if (!(outer * digit.extent * digit.stride).same_as(rest)) return std::nullopt;
      if (!outer.is(1)) add(outer);
      *place = std::ssize(unfolded.shape);
      add(digit.extent);
      rest = digit.stride;
      has_digit = true;
    }
    if (!has_digit || !rest.is(1)) add(rest);
  }
  return unfolded;
}

/// The digit of an index that is `counter`.
std::optional<Digit> digit_in(const Index& index, const Expr& counter) {
  for (std::int64_t axis = 0; axis < std::ssize(index); ++axis) {
    const Expr stride = coefficient_of(index[axis], counter).value_or(0);
    if (stride.is(0) || !stride.is_static() || !provably(stride >= 0)) continue;
    if ((index[axis] / stride % counter.extent()).same_as(counter)) return Digit{axis, stride, counter.extent()};
  }
  return std::nullopt;
}

/// Those whose only attribute with sizes, if any, is the result's shape.
bool can_be_resized(const OpDef* op) {
  const std::array resizable{op_of<Reshape>(), op_of<Transpose>(),  op_of<Slice>(),     op_of<BroadcastTo>(),
                             op_of<Concat>(),  op_of<Take>(),       op_of<TakeAlong>(), op_of<Reduce>(),
                             op_of<MatMul>(),  op_of<BlockMatMul>()};
  return op->access == Access::elementwise || std::ranges::count(resizable, op) > 0;
}

/// One row of a call's result, and the indices at which it reads each operand.
class Probe {
 public:
  Probe(const Call& call, const Shape& result, const Rows& rows, const Unfolded& unfolded)
      : result_(result), rows_(rows), at_(result.size(), 0), reads_(call.args.size()) {
    const Index parts = counters_over(unfolded.shape);
    for (std::size_t i = 0; i < parts.size(); ++i) {
      at_[unfolded.origins[i]] = at_[unfolded.origins[i]] * unfolded.shape[i] + parts[i];
    }
    counters_.push_back(parts[unfolded.position_axis]);
    if (rows.entry) counters_.push_back(parts[unfolded.entry_axis]);
    std::vector<View> operands;
    for (std::size_t i = 0; i < call.args.size(); ++i) {
      const TensorType type = Value(call.args[i]).tensor_type();
      operands.push_back({type, [this, i, type](const Index& index) {
                            reads_[i].push_back(index);
                            return load(type.dtype, static_cast<std::int64_t>(i), 0);
                          }});
    }
    formula_ = call.op()->element(call.attrs, at_, operands);
  }

  /// Whether the formula itself depends on which row it is.
  bool tells_rows_apart() const { return varies(formula_); }

  bool is_common(std::size_t operand) const {
    const auto is_fixed = [&](const Index& index) {
      return std::ranges::none_of(index, std::bind_front(&Probe::varies, this));
    };
    return std::ranges::all_of(reads_[operand], is_fixed);
  }

  std::optional<Rows> rows_of(std::size_t operand, const Shape& shape) const {
    std::optional<Rows> found;
    for (const Index& index : reads_[operand]) {
      const std::optional<Digit> position = digit_in(index, counters_.front());
      const std::optional<Digit> entry = rows_.entry ? digit_in(index, counters_.back()) : std::nullopt;
      if (!position || entry.has_value() != rows_.entry.has_value()) return std::nullopt;
      const Rows rows{*position, entry};
      if (found.value_or(rows) != rows || !unfold_rows(shape, rows)) return std::nullopt;
      found = rows;
    }
    return found;
  }

  /// Whether the axes with digits are the same in the operand as in the result, and no other follows the rows.
  bool keeps_axes(std::size_t operand, const Shape& shape, const Rows& rows) const {
    return std::ranges::all_of(reads_[operand], [&](Index index) {
      const auto is_kept = [&](const Digit& from, const Digit& to) {
        return index[from.axis].same_as(at_[to.axis]) && shape[from.axis].same_as(result_[to.axis]);
      };
      if (!is_kept(rows.position, rows_.position) || (rows.entry && !is_kept(*rows.entry, *rows_.entry))) return false;
      index[rows.position.axis] = index[rows.entry.value_or(rows.position).axis] = 0;
      return std::ranges::none_of(index, std::bind_front(&Probe::varies, this));
    });
  }

 private:
  bool varies(const Expr& x) const { return mentions(x, counters_.front()) || mentions(x, counters_.back()); }

  const Shape& result_;
  const Rows& rows_;
  Index at_;
  Index counters_;  ///< The position, and perhaps the entry.
  std::vector<std::vector<Index>> reads_;
  Expr formula_;
};

}  // namespace

Rows rows_along(const Shape& shape, std::int64_t position_axis, std::optional<std::int64_t> entry_axis) {
  Rows rows{{position_axis, 1, shape[position_axis]}};
  if (entry_axis && !shape[*entry_axis].is(1)) rows.entry = {*entry_axis, 1, shape[*entry_axis]};
  return rows;
}

Shape Unfolded::packed(const Expr& count) const {
  const Shape parts = with(shape, position_axis, count);
  return entry_axis >= 0 ? with(parts, entry_axis, 1) : parts;
}

Shape Unfolded::folded(const Shape& parts) const {
  Shape whole(origins.back() + 1, 1);
  for (std::size_t i = 0; i < parts.size(); ++i) whole[origins[i]] = whole[origins[i]] * parts[i];
  return whole;
}

std::optional<Unfolded> unfold_rows(const Shape& shape, const Rows& rows) {
  if (product(shape).is(0)) return std::nullopt;
  std::optional<Unfolded> unfolded = unfold_in_order(shape, rows, true);
  return unfolded ? unfolded : unfold_in_order(shape, rows, false);
}

Passage follow_rows(const Call& call, const Shape& result, const Rows& rows) {
  const std::size_t count = call.args.size();
  Passage passage{std::vector<std::optional<Rows>>(count), std::vector<bool>(count)};
  const OpDef* op = call.op();
  const auto is_text = [](const Term& arg) { return Value(arg).dtype() == DType::string; };
  if (op == nullptr || !op->element || !can_be_resized(op) || std::ranges::any_of(call.args, is_text)) return passage;
  const std::optional<Unfolded> unfolded = unfold_rows(result, rows);
  if (!unfolded) return passage;

  const Probe probe(call, result, rows, *unfolded);
  passage.is_row_by_row = !probe.tells_rows_apart();
  for (std::size_t i = 0; i < count; ++i) {
    const Shape shape = Value(call.args[i]).shape();
    passage.is_common[i] = probe.is_common(i);
    if (passage.is_common[i]) continue;
    const std::optional<Rows>& own = passage.operands[i] = probe.rows_of(i, shape);
    // The operand of an elementwise call can be broadcast to have the rows. Weights are better left as they are.
    const bool fits =
        op->access == Access::elementwise || (own && (op == op_of<Reshape>() || probe.keeps_axes(i, shape, *own)));
    passage.is_row_by_row = passage.is_row_by_row && fits && !(is_product(call) && i == 1);
  }
  return passage;
}

bool is_product(const Call& call) { return call.op() == op_of<MatMul>() || call.op() == op_of<BlockMatMul>(); }

}  // namespace isomorph
