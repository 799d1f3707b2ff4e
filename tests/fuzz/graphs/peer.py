"""Compares with ONNX Runtime. Where it differs, the specification's own reference code decides, node by node."""

import contextlib
import warnings

import numpy as np
import onnxruntime
from onnx.reference import ReferenceEvaluator

from isomorph.testing import interpret

from .builder import FLOATS, INTEGERS, is_moderate
from .case import alone, bodies, reads
from .noise import NOISE, RECURRENT, THROUGH_ONE, sizes, sum_type
from .rounding import distance
from .unrolling import Unrolling

onnxruntime.set_default_logger_severity(4)

# By the size of a float. Some of its f64 kernels are no better than f32.
SLACK = {2: 4, 4: 25, 8: 1e7}
# As an operand, this allows an error of some last bits of a 1.
LAST_BITS_OF_ONE = 0.01
QUANTISE = {"QuantizeLinear", "DynamicQuantizeLinear", "QLinearConv", "QLinearMatMul"}
# Operators whose text does not say how NaN is ordered, and those for which it does not say how infinities combine.
SILENT_ON_NAN = {"GlobalMaxPool", "ReduceMax", "ReduceMin", "ArgMax", "ArgMin", "TopK", "QuantizeLinear", "RoiAlign"}
SILENT_ON_INFINITY = {"Resize", "Softmax", "LogSoftmax", "ReduceLogSumExp", "ReduceProd", "MaxPool", "RoiAlign"}


def onnxruntime_runner(model):
    """Its function gives None if it cannot run the model, which is mostly for want of a kernel for some type."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = None
    with contextlib.suppress(Exception):  # Its errors have no base class of their own.
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)

    def run(feeds):
        with contextlib.suppress(Exception):
            return session and session.run(None, feeds)

    return run


def reference_outputs(model, feeds):
    try:
        with warnings.catch_warnings(action="ignore"):
            return ReferenceEvaluator(model).run(None, feeds)
    except Exception:
        return None


def closeness(array):
    denormal_step = float(np.finfo(sum_type(array.dtype)).smallest_subnormal)
    return NOISE[array.dtype] * (sizes(array) + sizes(array).sum() / max(array.size, 1)) + denormal_step


def agree(theirs, ours, operand=None, codes=0):
    """Loosely, as a peer has approximations of its own. A result that is small beside `operand` has lost digits."""

    def allowed(result):
        if result.dtype not in FLOATS:
            return codes
        lost = closeness(operand).max(initial=0) if operand is not None and operand.dtype == result.dtype else 0
        return SLACK[result.dtype.itemsize] * (closeness(result) + lost)

    return theirs is not None and all(
        np.shape(a) == b.shape and (distance(np.asarray(a), b) <= allowed(b)).all()
        for a, b in zip(theirs, ours, strict=True)
    )


def is_left_open(node, operands, results):
    """Whether the operator's text says nothing of such operands."""
    if node.op_type == "Cast" and operands[0].dtype in FLOATS and results[0].dtype in INTEGERS:
        whole, limits = np.trunc(operands[0].astype(float)), np.iinfo(results[0].dtype)
        return not ((whole >= limits.min) & (whole < float(limits.max + 1))).all()
    if node.op_type == "MatMulNBits":  # Its accuracy level is a least one.
        return any(attribute.name == "accuracy_level" and attribute.i == 4 for attribute in node.attribute)
    if node.op_type == "DynamicQuantizeLinear":  # A scale that underflows makes the zero point 0 / 0.
        return bool(operands[0].any() and np.ptp(np.append(operands[0], np.float32(0))) / np.float32(255) == 0)
    if node.op_type in SILENT_ON_INFINITY:
        return not all(np.isfinite(x).all() for x in operands)
    return node.op_type in SILENT_ON_NAN and any(np.isnan(x).any() for x in operands)


def with_unsigned_weights(case, node, values):
    """Without VNNI, its sums of signed weights saturate. The reference cannot scale each channel of one dimension."""
    moved = {name: (values[name].astype(int) + 128).astype(np.uint8) for name in (node.input[3], node.input[5])}
    model, feeds = alone(node, values | moved, {name: x for name, x in case.constants.items() if name not in moved})
    return onnxruntime_runner(model)(feeds) if values[node.input[3]].dtype == np.int8 else None


def but_for_nan(results, others):
    return [np.where(np.isnan(a), b, a) for a, b in zip(results, others, strict=True)]


def spoils_hidden_scores(operands, theirs, ours):
    queries, keys, _, *masks = operands
    if not (np.isfinite(queries).all() and np.isfinite(keys).all()):
        return True
    return not all((mask < np.inf).all() for mask in masks) and agree(but_for_nan(theirs, ours), ours, queries)


def agree_beside_one(theirs, ours):
    return agree(theirs, ours, np.full(1, LAST_BITS_OF_ONE, ours[0].dtype))


def skips_the_first_product(operands, theirs, ours):
    """A state of zeros times a recurrent weight that is not finite is NaN, which it does not compute."""
    return not np.isfinite(operands[2]).all() and agree_beside_one(theirs, but_for_nan(ours, theirs))


def is_chaotic(model, feeds, theirs, leeway):
    nudged = {name: np.nextafter(x, x * 2) if x.dtype in FLOATS else x for name, x in feeds.items()}
    again = onnxruntime_runner(model)(nudged)
    return again is not None and not agree(again, theirs, *leeway)


class Consultation(Unrolling):
    """Gives each node to ONNX Runtime alone, with our operands, so that no difference can grow over steps or trips."""

    def __init__(self, case, verdict):
        self.case, self.verdict, self.complaint = case, verdict, None

    def run(self, nodes, values):
        for node in nodes:
            if node.output[0] not in values:  # It is inside a body, which the interpreter has run whole.
                values |= interpret(*alone(node, values, self.case.constants))
            ours = [values[name] for name in node.output]
            if not bodies(node):
                self.judge(node, values, ours)
            elif not agree(self.unroll(node, values), ours):
                self.complaint = self.complaint or f"{node.output[0]} = {node.op_type} differs from its own steps"
        return values

    def judge(self, node, values, ours):
        operands = [values[name] for name in reads(node)]
        if not all(map(is_moderate, operands)):  # No operator's text says what overflow or cancellation does to it.
            return
        model, feeds = alone(node, values, self.case.constants)
        theirs = onnxruntime_runner(model)(feeds)
        leeway = operands[0], int(node.op_type in QUANTISE)
        if theirs is None or agree(theirs, ours, *leeway):
            return
        if agree(reference_outputs(model, feeds), ours, *leeway):
            self.verdict = f"differs from the specification's reference in {node.op_type}"
        elif node.op_type == "QLinearConv" and agree(with_unsigned_weights(self.case, node, values), ours, *leeway):
            self.verdict = "saturates in QLinearConv, and agrees when the weights are unsigned"
        elif is_left_open(node, operands, ours):
            self.verdict = f"differs where the specification leaves {node.op_type} open"
        elif node.op_type == "Attention" and spoils_hidden_scores(operands, theirs, ours):
            self.verdict = "lets a hidden score that is not finite spoil a row, which docs/numerics.md rules out"
        elif node.op_type in RECURRENT and is_chaotic(model, feeds, theirs, leeway):
            self.verdict = f"differs from itself in {node.op_type} when the input moves by its last bit"
        elif node.op_type in RECURRENT and skips_the_first_product(operands, theirs, ours):
            self.verdict = f"loses the NaN of a recurrent weight in {node.op_type}'s first step"
        elif node.op_type in THROUGH_ONE and agree_beside_one(theirs, ours):
            self.verdict = f"loses results of {node.op_type} that are small beside 1"
        elif not self.complaint:
            self.complaint = f"{node.output[0]} = {node.op_type} differs, and the reference does not side with us"


@np.errstate(all="ignore")
def consult(case, whole, values):
    """A verdict on the expected `values`, for the tally, and a complaint or None. `whole` is the peer's outputs."""
    if agree(whole, [values[name] for name in case.outputs]):
        return "agrees", None
    verdict = "differs by rounding, and agrees node by node" if whole else "agrees on the nodes that it can run"
    consultation = Consultation(case, verdict)
    consultation.run(case.nodes, case.constants | values)
    return consultation.verdict, consultation.complaint
