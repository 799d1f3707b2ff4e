// Fusion in two sweeps. First each contraction takes the elementwise calls after it as its epilogue. Then, from the
// last call back, a call joins the kernel of its users if they share one and joining repeats little work.

#include "schedule/fusion.h"

#include <algorithm>
#include <set>

#include "ir/rewrite_log.h"
#include "ir/term_table.h"
#include "ops/primitives/blend.h"
#include "ops/primitives/chosen_blocks.h"
#include "ops/primitives/contraction.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/fused_attention.h"
#include "ops/primitives/indexing.h"
#include "ops/primitives/quantized.h"
#include "ops/primitives/reduce.h"
#include "ops/primitives/spread_rows.h"

namespace isomorph {
namespace {

/// Bounds the size of a kernel, and so the depth of its formula.
constexpr std::size_t most_calls = 48;
constexpr std::size_t most_views = 8;
/// Beyond this, choosing among the pieces in one formula is slower than copying each.
constexpr std::size_t most_gathered_pieces = 8;
/// A formula has a copy of whatever leads to each piece, so nested concatenations multiply its size.
constexpr std::size_t most_nested_pieces = 32;

/// How the kernel of a group reads one of its calls, from the best case to the worst.
enum class Reading : std::uint8_t {
  aligned,   ///< At the result's own index.
  per_row,   ///< Once for each row that the group's reductions run along.
  once,      ///< Each element about once, anywhere.
  repeated,  ///< Each element many times.
};

TensorType tensor_type_of(const Term& atom) { return Value(atom).tensor_type(); }

/// Such a call is cheap to repeat, and its operand is the better one to store.
bool widens(const FusedCall& call) {
  const OpDef* op = call.call->op();
  if (op != op_of<Dequantize>() && op != op_of<Cast>()) return false;
  const DType source = tensor_type_of(call.call->args[0]).dtype;
  return call.type.dtype == DType::f32 && size_of(source) <= 2 && source != DType::boolean;
}

/// Such a call needs no loop of its own, so a reduction can take each element as it is computed.
bool has_few_taps(const FusedCall& call) {
  return call.call->op() == op_of<Interpolate>() && is_unrolled(tensor_type_of(call.call->args[2]).shape[1]);
}

bool may_use_generator(const Call& call, ContractionKind kind) {
  if (kind == ContractionKind::depthwise) return may_rewrite<"depthwise">(call.origin);
  return multiplies_blocks(call.op()) ? may_rewrite<"blocks">(call.origin) : may_rewrite<"product">(call.origin);
}

class Fuser {
 public:
  explicit Fuser(std::vector<FusedCall>& calls) : calls_(calls), places_(calls.size()) {}

  void run() {
    for (std::size_t i = calls_.size(); i-- > 0;) {
      if (calls_[i].kind != ContractionKind::none) grow_epilogue(i);
    }
    for (std::size_t i = 0; i < calls_.size(); ++i) {
      chain_depthwise(i);
      places_[i].normaliser = normaliser_of(i);
      places_[i].is_costly = is_costly(i);
      places_[i].is_pattern = is_pattern(i);
    }
    for (std::size_t i = calls_.size(); i-- > 0;) place(i);
  }

 private:
  /// Where a call is computed.
  struct Place {
    std::optional<std::size_t> epilogue_end;
    std::optional<std::size_t> root;  ///< Unset for a view that several kernels read through.
    Reading reading = Reading::aligned;
    /// The nearest call after it that changes the index. Calls in one frame are read at one index.
    std::size_t frame = 0;
    std::size_t views = 0;   ///< In a row, from here on.
    std::size_t pieces = 1;  ///< The product, over the concatenations from here on.
    std::optional<std::size_t> normaliser;
    bool is_costly = false;
    bool is_pattern = false;
    bool is_reduced = false;  ///< Whether its kernel goes on to reduce it.
    // Of a root:
    std::size_t size = 1;
    std::optional<Axes> row_axes;
  };

  Access access(std::size_t i) const { return calls_[i].call->op()->access; }
  const std::string& node(std::size_t i) const { return calls_[i].call->origin; }
  bool same_shape(std::size_t a, std::size_t b) const { return same(calls_[a].type.shape, calls_[b].type.shape); }

  /// The epilogue is the longest run of users after which only one value is still needed.
  void grow_epilogue(std::size_t anchor) {
    std::vector<std::size_t> members{anchor};
    std::set<std::size_t> waiting(calls_[anchor].users.begin(), calls_[anchor].users.end());
    std::size_t length = 1;
    while (!waiting.empty() && members.size() < most_calls / 2 && !calls_[members.back()].is_result) {
      const std::size_t next = waiting.extract(waiting.begin()).value();
      if (access(next) != Access::elementwise || !same_shape(next, anchor) || places_[next].epilogue_end) break;
      members.push_back(next);
      if (waiting.empty() && (!widens(calls_[next]) || calls_[next].is_result)) {
        if (!may_rewrite<"fuse-epilogue">(node(next))) break;
        length = members.size();
      }
      waiting.insert(calls_[next].users.begin(), calls_[next].users.end());
    }
    members.resize(length);
    for (const std::size_t member : members) places_[member].epilogue_end = members.back();
    calls_[members.back()].anchor = anchor;
  }

  /// Lets the pointwise convolution after a depthwise one compute it in cache, if its pixels fill whole words.
  void chain_depthwise(std::size_t end) {
    constexpr double least_pixels = 128;  // Threads that divide fewer would each fetch all the weights.
    FusedCall& last = calls_[end];
    if (!last.anchor || calls_[*last.anchor].kind != ContractionKind::depthwise) return;
    if (last.is_result || last.users.size() != 1 || !(last.type.shape[1] * size_of(last.type.dtype) % 4).is(0)) return;
    const FusedCall& user = calls_[last.users[0]];
    last.feeds_pointwise = user.kind == ContractionKind::pointwise && user.operands[1] != end &&
                           estimate(product(std::span(last.type.shape).subspan(2))) >= least_pixels &&
                           may_rewrite<"fuse-depthwise-into-pointwise">(node(*last.anchor));
  }

  /// The reductions of its own rows that the call combines them with, or that one did from which it carries on.
  std::optional<std::size_t> normaliser_of(std::size_t i) const {
    if (access(i) != Access::elementwise || places_[i].epilogue_end) return std::nullopt;
    for (const auto& operand : calls_[i].operands) {
      if (!operand) continue;
      if (!same_shape(*operand, i)) {
        if (is_row_value(*operand, i) && follows_reduction(*operand)) return operand;
      } else if (places_[*operand].normaliser && calls_[*operand].users.back() == i) {
        return places_[*operand].normaliser;
      }
    }
    return std::nullopt;
  }

  /// Whether the call makes matrices out of values for their rows and for their columns, as the formula of a mask does.
  bool is_pattern(std::size_t i) const {
    const auto is_matrix = [](const Shape& shape) {
      return shape.size() >= 2 && !shape.back().is(1) && !shape.end()[-2].is(1);
    };
    const FusedCall& call = calls_[i];
    bool holds = access(i) == Access::elementwise && is_matrix(call.type.shape);
    for (std::size_t k = 0; holds && k < call.operands.size(); ++k) {
      holds = !is_matrix(tensor_type_of(call.call->args[k]).shape) ||
              (call.operands[k] && places_[*call.operands[k]].is_pattern);
    }
    return holds;
  }

  Reading reading_by(std::size_t user, std::size_t operand) const {
    const Place& place = places_[user];
    const FusedCall& call = calls_[user];
    // Attention may read little of a mask, which would take the square of its length to store.
    if (places_[operand].is_pattern && place.root && calls_[*place.root].call->op() == op_of<Attention>())
      return Reading::once;
    if (call.kind == ContractionKind::depthwise) return Reading::repeated;
    if (call.kind != ContractionKind::none) {
      const bool is_staged = call.operands[0] == operand || call.operands[1] == operand;
      return is_staged ? Reading::once : Reading::repeated;
    }
    const Reading moved = std::max(place.reading, Reading::once);
    switch (access(user)) {
      case Access::elementwise:
        if (same_shape(user, operand)) return place.reading;
        return place.reading == Reading::aligned && is_row_value(operand, user) ? Reading::per_row : Reading::repeated;
      case Access::view:
      case Access::gather: {
        const bool grows = estimate(product(call.type.shape)) > 1.5 * estimate(product(calls_[operand].type.shape));
        return grows && !call.is_concat() ? Reading::repeated : moved;
      }
      case Access::window: break;
    }
    if (call.call->op() == op_of<OverlapAdd>()) return moved;
    if (call.call->op() != op_of<Reduce>()) return Reading::repeated;
    return place.reading == Reading::per_row ? Reading::aligned : moved;
  }

  /// 0 stands for the index of the kernel's own result, and `i + 1` for that at which call `i` reads.
  std::size_t frame_of_operands(std::size_t user) const {
    if (places_[user].reading == Reading::per_row) return 0;
    if (access(user) != Access::elementwise) return user + 1;
    if (!calls_[user].is_stored && !places_[user].epilogue_end) return places_[user].frame;
    const std::size_t end = places_[user].epilogue_end.value_or(user);
    return calls_[end].feeds_pointwise ? end + 1 : 0;
  }

  /// Whether `operand` has the shape of `user` with some axes reduced.
  bool is_row_value(std::size_t operand, std::size_t user) const {
    return calls_[operand].type.shape.size() == calls_[user].type.shape.size();
  }

  /// Whether a reduction can be computed inside the kernel of `root`, which it is then recorded to be.
  bool admit_reduction(std::size_t i, std::size_t root, Reading reading) {
    const bool has_own_kernel = calls_[i].call->op() == op_of<Attention>() || !calls_[i].call->op()->element;
    if (calls_[root].anchor || reading > Reading::per_row || has_own_kernel) return false;
    // Each pass along a row would compute it again, and perhaps add in another order.
    if (reading == Reading::aligned) return same_shape(i, root) && !places_[root].row_axes;
    const auto reduce = match<Reduce>(calls_[i].call);
    if (!reduce || places_[root].row_axes.value_or(reduce->axes) != reduce->axes) return false;
    if (!same(tensor_type_of(calls_[i].call->args[0]).shape, calls_[root].type.shape)) return false;
    places_[root].row_axes = reduce->axes;
    return true;
  }

  /// Whether the value, perhaps through invertible views, comes from a kernel that could not be fused into a user.
  bool is_costly(std::size_t i) const {
    if (is_invertible(*calls_[i].call)) return has_costly_operand(calls_[i]);
    return calls_[i].anchor || access(i) == Access::window || places_[i].normaliser;
  }

  bool has_costly_operand(const FusedCall& call) const {
    return std::ranges::any_of(call.operands, [&](const auto& piece) { return piece && places_[*piece].is_costly; });
  }

  /// A shuffle that overlap-add does when its windows do not overlap is as cheap as any gather.
  bool is_plain_shuffle(std::size_t i) const {
    const auto add = match<OverlapAdd>(calls_[i].call);
    return add && add->taps == add->strides;
  }

  /// Whether the call turns an image's channels last for so many reads that vectors across them pay for a copy.
  bool is_blended_often(std::size_t i) const {
    constexpr double least_channels = 8;
    constexpr double many_taps = 16;
    const Shape& pixels = calls_[i].type.shape;
    if (calls_[i].call->op() != op_of<Transpose>() || pixels.empty() || estimate(pixels.back()) < least_channels)
      return false;
    return std::ranges::any_of(calls_[i].users, [&](std::size_t user) {
      const FusedCall& blend = calls_[user];
      if (blend.call->op() != op_of<BlendPixels>() || blend.operands[0] != i) return false;
      double taps = 1;
      for (std::size_t k = 2; k < blend.operands.size(); k += 2)
        taps *= estimate(tensor_type_of(blend.call->args[k]).shape[1]);
      const double growth = estimate(product(blend.type.shape)) / std::max(estimate(product(pixels)), 1.0);
      // With few taps the gain is small, and so the copy must be small beside the result.
      return taps >= many_taps ? growth * taps >= 1 : growth > 1.25;
    });
  }

  std::size_t own_pieces(std::size_t i) const { return calls_[i].is_concat() ? calls_[i].operands.size() : 1; }

  void place(std::size_t i) {
    FusedCall& call = calls_[i];
    Place& place = places_[i];
    place.root = i;
    if (place.epilogue_end && *place.epilogue_end != i)
      return join(i, places_[*place.epilogue_end].root, Reading::aligned);
    if (call.feeds_pointwise) return join(i, places_[call.users[0]].root, Reading::aligned);
    if (call.is_concat() && !call.is_assembled) {
      call.is_assembled = has_costly_operand(call) && may_rewrite<"assemble-concat">(node(i));
    }
    call.keeps_order = is_blended_often(i) && may_rewrite<"store-pixels-channels-last">(node(i));
    if (!call.anchor && !call.is_result && !call.is_assembled && !call.keeps_order && !call.users.empty())
      try_to_join(i);
    if (call.is_stored) place.pieces = call.is_assembled ? 1 : own_pieces(i);
    if (call.is_stored && is_invertible(*call.call)) {
      call.is_assembled = has_costly_operand(call) && may_rewrite<"assemble-view">(node(i));
    }
  }

  /// Leaves the call stored unless all its users read it in one kernel and at one index, or it is free to repeat.
  void try_to_join(std::size_t i) {
    const FusedCall& call = calls_[i];
    std::optional<std::size_t> root = places_[call.users[0]].root;
    Reading reading = Reading::aligned;
    std::size_t views = 0;
    std::size_t pieces = 1;
    places_[i].frame = frame_of_operands(call.users[0]);
    for (const std::size_t user : call.users) {
      // A piece of an assembled concatenation has a kernel of its own.
      if (places_[user].root != root || calls_[user].is_assembled) root.reset();
      if (frame_of_operands(user) != places_[i].frame) root.reset();
      reading = std::max(reading, reading_by(user, i));
      places_[i].is_reduced |=
          calls_[user].call->op() == op_of<Reduce>() || (!calls_[user].is_stored && places_[user].is_reduced);
      views = std::max(views, places_[user].views);
      pieces = std::max(pieces, places_[user].pieces);
    }
    pieces *= own_pieces(i);
    if (pieces > most_nested_pieces) return;
    places_[i].pieces = pieces;
    const OpDef* op = call.call->op();
    const bool is_free = access(i) == Access::view || op == op_of<Iota>() || op == op_of<SpreadRows>() || widens(call);
    if (is_free && views < most_views) {
      if (!may_rewrite<"fuse-view">(node(i))) return;
      places_[i].views = views + 1;
      return join(i, root, reading);
    }
    if (!root || places_[*root].size >= most_calls || reading == Reading::repeated) return;
    // Elsewhere than in a kernel of its own shape, its reductions could not follow it. They are better stored than
    // it is only if all that comes of it is another such reduction.
    if (const auto rows = places_[i].normaliser;
        rows && (calls_[*root].anchor || (reading != Reading::aligned && !same_shape(*rows, *root))))
      return;
    if (places_[i].is_reduced && reading == Reading::once && has_few_taps(call)) {
      if (!may_rewrite<"fuse-interpolation">(node(i))) return;
    } else if (access(i) == Access::window && !is_plain_shuffle(i)) {
      if (!admit_reduction(i, *root, reading) || !may_rewrite<"fuse-reduction">(node(i))) return;
    } else {
      const bool is_better_stored = reading == Reading::per_row && (calls_[*root].anchor || !follows_reduction(i));
      if (is_better_stored || (calls_[*root].anchor && finishes_window(i)) || !may_fuse(i, *root)) return;
    }
    join(i, root, reading);
  }

  /// Whether the call could share a kernel with a window, such as a pool, that would otherwise be stored instead.
  bool finishes_window(std::size_t i) const {
    return access(i) == Access::elementwise && std::ranges::any_of(calls_[i].operands, [&](const auto& operand) {
             if (!operand || access(*operand) != Access::window || !same_shape(*operand, i)) return false;
             const FusedCall& window = calls_[*operand];
             return window.users.size() == 1 && !window.is_result && !window.anchor &&
                    window.call->op() != op_of<Attention>();
           });
  }

  bool may_fuse(std::size_t i, std::size_t root) const {
    if (calls_[root].anchor) return may_rewrite<"fuse-into-contraction">(node(i));
    return access(i) == Access::elementwise ? may_rewrite<"fuse-elementwise">(node(i))
                                            : may_rewrite<"fuse-gather">(node(i));
  }

  /// Other values that are broadcast along rows are better stored than computed for each element.
  bool follows_reduction(std::size_t i, int depth = 6) const {
    if (calls_[i].call->op() == op_of<Reduce>()) return true;
    return depth > 0 && access(i) == Access::elementwise &&
           std::ranges::any_of(calls_[i].operands, [&](const auto& operand) {
             return operand && !calls_[*operand].anchor && follows_reduction(*operand, depth - 1);
           });
  }

  void join(std::size_t i, std::optional<std::size_t> root, Reading reading) {
    calls_[i].is_stored = false;
    places_[i].root = root;
    places_[i].reading = reading;
    if (root) ++places_[*root].size;
  }

  std::vector<FusedCall>& calls_;
  std::vector<Place> places_;
};

}  // namespace

bool is_invertible(const Call& call) { return call.op() == op_of<Reshape>() || call.op() == op_of<Transpose>(); }

std::vector<FusedCall> fuse(const Region& region, bool optimises) {
  std::vector<FusedCall> calls;
  TermMap<std::size_t> numbers;
  for (const Binding& binding : region.bindings) {
    FusedCall call{.call = binding.value.as<Call>(), .type = tensor_type_of(binding.var)};
    for (const Term& arg : call.call->args) {
      const auto found = numbers.find(arg);
      call.operands.push_back(found == numbers.end() ? std::nullopt : std::optional(found->second));
      if (found == numbers.end()) continue;
      std::vector<std::size_t>& users = calls[found->second].users;
      if (users.empty() || users.back() != calls.size()) users.push_back(calls.size());
    }
    if (optimises && call.call->args.size() >= 2 && call.call->op()->access == Access::window) {
      call.kind = classify(*call.call, tensor_type_of(call.call->args[0]), tensor_type_of(call.call->args[1]));
      if (call.kind != ContractionKind::none && !may_use_generator(*call.call, call.kind))
        call.kind = ContractionKind::none;
    }
    call.is_assembled = call.is_concat() && call.operands.size() > most_gathered_pieces;
    numbers.emplace(binding.var, calls.size());
    calls.push_back(std::move(call));
  }
  for (const Term& result : region.results) calls[numbers.at(result)].is_result = true;
  if (optimises) Fuser(calls).run();
  return calls;
}

std::vector<std::size_t> group_of(const std::vector<FusedCall>& calls, std::size_t root) {
  std::set<std::size_t> members{root};
  for (std::vector<std::size_t> pending{root}; !pending.empty();) {
    const FusedCall& call = calls[pending.back()];
    pending.pop_back();
    for (const auto& operand : call.operands) {
      if (operand && !calls[*operand].is_stored && members.insert(*operand).second) pending.push_back(*operand);
    }
  }
  return {members.begin(), members.end()};
}

}  // namespace isomorph
