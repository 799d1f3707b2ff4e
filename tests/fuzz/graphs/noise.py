"""The liberties that docs/numerics.md gives the compiler, as random noise added to a graph."""

import itertools
from dataclasses import replace

import ml_dtypes
import numpy as np
import onnx
from onnx import TensorProto, helper

from .builder import FLOATS
from .case import bodies, reads, type_code, walk

NEVER_ROUND = set(
    """Abs Neg Floor Ceil Round Sign Relu Identity ThresholdedRelu Clip Max Min Where Cast Transpose Reshape Squeeze
    Unsqueeze Flatten Slice Split Concat Pad Gather GatherElements Tile Expand Trilu SpaceToDepth DepthToSpace
    ConstantOfShape Compress TopK MaxPool GlobalMaxPool If Loop Scan""".split()  # noqa: SIM905
)
ROUND_ONCE = {"Add", "Sub", "Mul", "Div", "Sqrt", "Reciprocal", "Mod", "LeakyRelu", "PRelu", "ScatterND"}
CONTRACTIONS = {"Conv", "ConvTranspose", "MatMul", "Gemm", "Einsum", "RNN", "GRU", "LSTM", "Attention"}
# These round their operand to codes, so noise counts only on the way in.
QUANTISERS = {"QuantizeLinear", "DynamicQuantizeLinear"}

# Several times the error of one step, Winograd's included.
NOISE = dict(zip(FLOATS, (4e-6, 1e-13, 2**-9, 2**-6), strict=True))


def inexact_values(case):
    inexact = set()
    for _ in range(4):  # Until what a loop carries has come round.
        for node in walk(case.nodes):
            touched = reads(node) + [port.name for body in bodies(node) for port in body.output]
            if inexact.intersection(touched) or rounds_freely(case, node):
                inexact.update(node.output, (port.name for body in bodies(node) for port in body.input))
    return inexact


def rounds_freely(case, node):
    dtype = case.dtypes[node.output[0]]
    if node.op_type in ("ConvInteger", "MatMulInteger"):  # Exact, but the scales that follow may be merged.
        return True
    if node.op_type in NEVER_ROUND or dtype not in FLOATS:
        return False
    return node.op_type not in ROUND_ONCE or dtype.itemsize == 2


class Twin:
    """A copy of a graph in which the operands and results of inexact nodes are disturbed at random.

    A subclass says how, in `disturb_operand` and `disturb_result`, which take and give the name of an f64 value.
    """

    def __init__(self, case):
        self.case, self.inexact, self.names = case, inexact_values(case), itertools.count()
        self.constants, self.nodes = dict(case.constants), []

    def model(self):
        return replace(self.case, nodes=self.rewrite(self.case.nodes), constants=self.constants).model()

    def rewrite(self, nodes):
        outer, self.nodes = self.nodes, []
        for original in nodes:
            node = onnx.NodeProto()
            node.CopyFrom(original)
            for body in bodies(node):
                inner = self.rewrite(body.node)
                del body.node[:]
                body.node.extend(inner)
            if node.op_type in ("Loop", "Scan"):
                node.input[:] = list(map(self.on_entering_loop, node.input))
            if node.op_type in NEVER_ROUND or node.output[0] not in self.inexact:
                self.nodes.append(node)
            else:
                self.add_disturbed(original, node)
        rewritten, self.nodes = self.nodes, outer
        return rewritten

    def add_disturbed(self, original, node):
        for place, name in enumerate(original.input):
            is_setting = place > 0 and node.op_type in ("Resize", "Pow")
            if name and not is_setting and (dtype := self.case.dtypes[name]) in FLOATS:
                disturbed = self.disturb_operand(original, place, self.widen(name))
                node.input[place] = self.emit("Cast", disturbed, to=type_code(dtype))
        self.nodes.append(node)
        for place, name in enumerate(original.output):
            if (dtype := self.case.dtypes[name]) in FLOATS:
                node.output[place] = f"clean{next(self.names)}"
                disturbed = self.disturb_result(original, dtype, self.widen(node.output[place]))
                self.nodes.append(helper.make_node("Cast", [disturbed], [name], to=type_code(dtype)))

    def on_entering_loop(self, name):
        return name

    def widen(self, name):
        return self.emit("Cast", name, to=TensorProto.DOUBLE)

    def uniform(self, like, reach=1.0):
        return self.emit("RandomUniformLike", like, low=-reach, high=reach)

    def emit(self, operator, *operands, **attributes):
        """An operand is a name, or a number that becomes an f64."""
        self.constants |= {str(x): np.array(x, float) for x in operands if not isinstance(x, str)}
        self.nodes.append(helper.make_node(operator, map(str, operands), [f"noise{next(self.names)}"], **attributes))
        return self.nodes[-1].output[0]


class NoisyTwin(Twin):
    """Shows how far rounding can move each element."""

    def __init__(self, case, narrows_factors):
        super().__init__(case)
        self.narrows_factors = narrows_factors

    def disturb_operand(self, node, place, wide):
        dtype = self.case.dtypes[node.input[place]]
        if self.narrows_factors and node.op_type in CONTRACTIONS:
            # A shift may be moved past the rounding, so even a small element has a large one's error.
            return self.shake(wide, dtype, NOISE[np.dtype(ml_dtypes.bfloat16)] / 2, 2**-9 * (place == 0))
        is_free = rounds_freely(self.case, node) or node.op_type in QUANTISERS
        return self.shake(wide, dtype, NOISE[dtype] / 2, 0) if is_free else wide

    def disturb_result(self, node, dtype, wide):
        if node.op_type == "Gelu":  # Its 1 + erf(x) cancels, which leaves an error in proportion to x.
            error = self.emit("Mul", self.widen(node.input[0]), NOISE[dtype] / 8)
            wide = self.emit("Add", wide, self.emit("Mul", self.emit("Clip", error, -1, 1), self.uniform(wide)))
        is_relative = node.op_type in ROUND_ONCE | {"DequantizeLinear"}
        return self.shake(wide, dtype, NOISE[dtype] / 2, 0 if is_relative else NOISE[dtype])

    def on_entering_loop(self, name):
        """A 16-bit float is rounded here, while its other readers may see it in f32."""
        if name not in self.inexact or (dtype := self.case.dtypes[name]) not in FLOATS or dtype.itemsize != 2:
            return name
        return self.emit("Cast", self.shake(self.widen(name), dtype, NOISE[dtype] / 2, 0), to=type_code(dtype))

    def shake(self, wide, dtype, of_each, of_largest):
        """Adds noise in proportion to each element and to the largest finite one."""
        sizes = self.emit("Abs", wide)
        sizes = self.emit("Where", self.emit("Less", sizes, np.inf), sizes, 0)
        # The least noise covers a flushed denormal, and a zero's lost sign.
        least = ml_dtypes.finfo(dtype).smallest_subnormal if dtype == np.float16 else ml_dtypes.finfo(dtype).tiny
        floor = self.emit("Mul", self.emit("ReduceMax", sizes, keepdims=0), of_largest)
        bound = self.emit("Sum", self.emit("Mul", sizes, of_each), floor, 4 * float(least))
        # Mild noise comes nearer to a pole than strong noise does.
        strength = self.emit("Min", self.emit("Abs", self.uniform(0, 2.0)), 1)
        # A scale that has been rounded moves all elements the same way, so part of the noise is common to them.
        common = self.uniform(0)
        own = self.emit("Mul", self.emit("Sub", 1, self.emit("Abs", common)), self.uniform(wide))
        noise = self.emit("Add", self.emit("Mul", common, self.emit("Sign", wide)), own)
        return self.emit("Add", wide, self.emit("Mul", self.emit("Mul", bound, strength), noise))


class OverflowTwin(Twin):
    """Shows which elements depend on an infinity that the compiler need not form, or on a denormal that it
    may flush, as an infinity or a division magnifies that. Those may be anything.
    """

    def disturb_operand(self, node, place, wide):
        is_denormal = self.emit("Less", self.emit("Abs", wide), float(np.finfo(np.float32).tiny))
        is_flushed = self.emit("And", is_denormal, self.emit("Less", self.uniform(0), 0))
        return self.emit("Where", is_flushed, self.emit("Mul", wide, 0), wide)

    def disturb_result(self, node, dtype, wide):
        if self.is_pointwise(node) and node.input[0] in self.inexact:
            wide = self.uncancelled(wide, node.input[0])
        return self.unsaturated(wide) if dtype == np.float16 else wide

    def is_pointwise(self, node):
        if node.op_type == "ConvTranspose":  # A pointwise layer, and then an overlap-add.
            return True
        return node.op_type == "Conv" and set(self.constants.get(node.input[1], np.zeros(0)).shape[2:]) == {1}

    def uncancelled(self, result, operand):
        """Two layers that are joined into one have nothing between them that could cancel to NaN."""
        infinities = self.emit("ReduceSum", self.widen(self.emit("IsInf", operand)), keepdims=0)
        is_open = self.emit("And", self.emit("Greater", infinities, 0), self.emit("IsNaN", result))
        lean = self.uniform(0)
        infinity = self.emit("Mul", self.emit("Add", lean, self.uniform(result)), np.inf)
        instead = self.emit("Where", self.emit("Less", self.emit("Abs", lean), 0.2), 0, infinity)
        return self.emit("Where", is_open, instead, result)

    def unsaturated(self, result):
        """Computed in f32, a result may stay finite where float16 would have overflowed."""
        limit = self.emit("Where", self.emit("Less", self.uniform(0), 0), 65504, np.inf)
        return self.emit("Min", self.emit("Max", result, self.emit("Neg", limit)), limit)
