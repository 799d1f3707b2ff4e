"""Which values of a graph docs/numerics.md lets the compiler change, and by how much."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

from .builder import BF16, FLOATS, HALVES, largest
from .case import CONTROL, attributes_of, bodies, reads, walk
from .sums import CONTRACTIONS, selects, term_count

MOVES = set(
    """Identity Cast Transpose Reshape Squeeze Unsqueeze Flatten Slice Split Concat Expand Gather GatherElements Tile
    SpaceToDepth DepthToSpace Compress""".split()  # noqa: SIM905
)
NEVER_ROUND = MOVES | set(
    """Abs Neg Floor Ceil Round Sign Relu ThresholdedRelu Clip Max Min Where Pad Trilu ConstantOfShape TopK
    If Loop Scan""".split()  # noqa: SIM905
)
ROUND_ONCE = {"Add", "Sub", "Mul", "Div", "Sqrt", "Reciprocal", "Mod", "LeakyRelu", "PRelu", "ScatterND"}
# Which zero these give depends on the order.
EXTREMES = {"ReduceMax", "ReduceMin", "MaxPool", "GlobalMaxPool"}
COMPARISONS = {"Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"}
TO_WHOLE = {"Floor", "Ceil", "Round"}
# These only choose among their operands' elements.
SELECTIONS = {"Where", "Pad", "Trilu", "ConstantOfShape", "TopK"}
# These compare or round their operands.
THRESHOLDS = COMPARISONS | set(
    """Floor Ceil Round Mod Sign ArgMax ArgMin TopK Selu Elu Celu LeakyRelu PRelu ThresholdedRelu Shrink
    IsInf QuantizeLinear""".split()  # noqa: SIM905
)
LARGEST_MERGED_SHIFT = 256


@dataclass(frozen=True)
class Mode:
    rewrites: bool = False  # Transforms, folds and joins, and 16-bit floats kept in f32.
    narrows_factors: bool = False

    @staticmethod
    def of(options):
        rewrites = options.get("opt_level", 3) > 0 and not options.get("exact")
        return Mode(rewrites, rewrites and options.get("precision") == "bf16")


def is_whole(array):
    return bool((array == np.round(array))[np.isfinite(array)].all())


def is_below_normal(array):
    return np.abs(array.astype(float)) < np.finfo(np.float32).tiny


def has_both_zeros(array):
    return len(np.unique(np.signbit(array[array == 0].astype(float)))) == 2


def handed_to_bodies(node):
    """The number of a trip is exact, whatever the loop carries."""
    first = 1 if node.op_type == "Loop" else 0
    return [port.name for body in bodies(node) for port in body.input[first:]]


class Liberties:
    """For one call, whose `values` decide which sums are whole.

    The `rounded` values may differ from those. The `inexact` ones include those that depend on the sign of
    a zero or on a flushed denormal, and on nothing worse.
    """

    def __init__(self, case, values, mode):
        self.case, self.values, self.mode = case, case.constants | values, mode
        self.producers = {name: node for node in walk(case.nodes) for name in node.output}
        self.rounded = self.spread(self.rounds_freely)
        self.inexact = self.rounded | self.spread(self.may_lose_a_sign) | self.spread(self.may_lose_a_denormal)
        halves = {name for name in self.rounded if case.dtypes[name] in HALVES}
        self.may_stay_wide = halves - self.always_narrow() if mode.rewrites else set()
        self.likely_wide = self.without_picked(self.may_stay_wide)

    def converts(self, node):
        """A Cast to its operand's own type is an Identity."""
        return node.op_type == "Cast" and self.case.dtypes[node.input[0]] != self.case.dtypes[node.output[0]]

    def always_narrow(self):
        """The values that are rounded to their type, for all their readers."""
        names = set(self.case.outputs)
        for node in reversed(self.case.nodes):
            rounds = node.op_type in COMPARISONS | TO_WHOLE or self.converts(node)
            is_rounding = rounds and node.output[0] in self.case.needed
            if is_rounding or (node.op_type in MOVES and names.intersection(node.output)):
                names.update(node.input)
        return names

    def without_picked(self, wide):
        """Less those that are likely to be rounded as they meet narrow data. This only makes the search shorter."""
        wide = set(wide)
        needed = [node for node in walk(self.case.nodes) if self.case.needed.intersection(node.output)]
        for node in needed[::-1] * 3 if wide else []:
            repeats = node.op_type == "Resize" and attributes_of(node).get("mode", b"nearest") == b"nearest"
            is_move = repeats or node.op_type in MOVES
            joined = [*node.output, *(node.input if is_move else [])]
            meets_narrow = any(self.case.dtypes[name] in HALVES and name not in wide for name in joined if name)
            if node.op_type in CONTROL or (meets_narrow and (is_move or node.op_type in NEVER_ROUND | EXTREMES)):
                wide.difference_update(node.input, node.output, (p.name for body in bodies(node) for p in body.output))
            if node.op_type in THRESHOLDS or self.converts(node):
                wide.difference_update(node.input)
        return wide

    def spread(self, is_source):
        reached = set()
        flows = [
            (
                is_source(node),
                reads(node) + [port.name for body in bodies(node) for port in body.output],
                [*node.output, *handed_to_bodies(node)],
            )
            for node in walk(self.case.nodes)
        ]
        for _ in range(4):  # Until what a loop carries has come round.
            for starts, sources, results in flows:
                if starts or reached.intersection(sources):
                    reached.update(results)
        return reached

    def may_lose_a_sign(self, node):
        if self.case.dtypes[node.output[0]] not in FLOATS:
            return False
        if node.op_type in EXTREMES:
            return node.input[0] not in self.values or has_both_zeros(self.values[node.input[0]])
        return node.op_type in CONTRACTIONS

    def may_lose_a_denormal(self, node):
        result = self.values.get(node.output[0])
        return self.may_flush(node) and (result is None or (is_below_normal(result) & (result != 0)).any())

    def may_flush(self, node):
        """With that precision, denormals that are rounded to bfloat16 count as zero. Even a Min is done in f32."""
        gives_bf16 = self.case.dtypes[node.output[0]] == BF16
        computes = self.converts(node) or node.op_type not in MOVES | SELECTIONS | CONTROL
        return self.mode.narrows_factors and gives_bf16 and computes

    def rounds_freely(self, node):
        dtype = self.case.dtypes[node.output[0]]
        if node.op_type in ("ConvInteger", "MatMulInteger"):  # Exact, but the scales that follow may be merged.
            return True
        if node.op_type in NEVER_ROUND | EXTREMES or dtype not in FLOATS:
            return False
        if node.op_type in CONTRACTIONS:
            return not self.has_one_answer(node)
        return node.op_type not in ROUND_ONCE or (dtype in HALVES and self.mode.rewrites)

    def has_one_answer(self, node):
        """Whether a contraction gives the same in any order: its sums are whole, or its weights only select."""
        if self.mode.narrows_factors or not all(name in self.values for name in [*node.input, node.output[0]]):
            return False
        operands, result = [self.values[name] for name in node.input], self.values[node.output[0]]
        if result.dtype not in HALVES and node.input[1] in self.case.constants and selects(node, operands[1]):
            return True
        if not all(map(is_whole, operands)):
            return False
        left, right, *bias = map(largest, operands)
        bits = min(ml_dtypes.finfo(result.dtype).nmant + 1, 24)
        return left * right * term_count(node, operands, result) + 2 * sum(bias) < 2**bits / 2

    def may_transform(self, node):
        factors = [self.case.constants[name] for name in node.input[:2] if name in self.case.constants]
        return self.mode.rewrites and not any(map(is_whole, factors))

    def merged_shift(self, node):
        """The shift of a contraction's input that may go into its bias, and so counts among its expanded terms."""
        if not self.may_transform(node) or self.reaches_a_decision(node.output[0]):
            return 0
        shift, shifted = self.constant_step(node.input[0], ("Add", "Sub"))
        scale, _ = self.constant_step(shifted, ("Mul",))
        return shift if shift <= LARGEST_MERGED_SHIFT * (scale or 1) else 0

    def merged_underflows(self, node, shape):
        """Where a scale that may go into the weights takes a factor to zero, though its expanded terms are not."""
        scale, unscaled = self.constant_step(node.input[0], ("Mul", "Div"))
        if not (scale and self.may_transform(node) and unscaled in self.values):
            return False
        scaled = self.before_moves(node.input[0])
        if scaled not in self.values:  # It is inside a body.
            return False
        lost = is_below_normal(self.values[scaled]) & (self.values[unscaled] != 0)
        return lost if scaled == node.input[0] and lost.shape == shape else lost.any()

    def before_moves(self, name):
        while (node := self.producers.get(name)) and node.op_type in MOVES:
            name = node.input[0]
        return name

    def constant_step(self, name, operators):
        """The size of the constant, and the other operand, if one of the `operators` makes that value."""
        node = self.producers.get(self.before_moves(name))
        for constant, other in (node.input, node.input[::-1]) if node and node.op_type in operators else ():
            if constant in self.case.constants:
                return largest(self.case.constants[constant]), other
        return 0, None

    def reaches_a_decision(self, name):
        return any(
            node.op_type in {"Floor", *COMPARISONS}
            or (node.op_type == "Cast" and self.case.dtypes[node.output[0]] not in FLOATS)
            or (node.op_type in ROUND_ONCE - {"ScatterND"} and self.reaches_a_decision(node.output[0]))
            for node in walk(self.case.nodes)
            if self.case.cuts.get(name, name) in node.input and node.output[0] in self.case.needed
        )
