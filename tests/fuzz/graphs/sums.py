"""The terms of the operators that add: how many an element has, and how large they are."""

import math

import numpy as np

from .case import attributes_of, evaluate

CONTRACTIONS = {"Conv", "ConvTranspose", "MatMul", "Gemm", "Einsum"}
# Given the magnitudes of its operands, each of these gives the sum of those of its terms.
SUMS = CONTRACTIONS | {
    "ReduceSum",
    "ReduceMean",
    "ReduceL1",
    "CumSum",
    "AveragePool",
    "GlobalAveragePool",
    "Sum",
    "Mean",
}


def term_count(node, operands, result):
    """For one element, at most."""
    x, attributes = operands[0], attributes_of(node)
    match node.op_type:
        case "Conv":
            return math.prod(operands[1].shape[1:])
        case "ConvTranspose":
            return x.shape[1] * math.prod(operands[1].shape[2:])
        case "Softmax" | "LogSoftmax":
            return x.shape[attributes.get("axis", -1)]
        case "InstanceNormalization":
            return math.prod(x.shape[2:])
        case "MatMul" | "LayerNormalization" | "RMSNormalization":
            return x.shape[-1]
        case "Gemm" | "Einsum":
            return max(x.shape[-2:], default=1)
        case "CumSum":
            return x.shape[operands[1]]
        case "RoiAlign":
            return 4 * attributes["sampling_ratio"] ** 2
        case "AveragePool":
            return math.prod(attributes["kernel_shape"])
    return max(x.size // max(result.size, 1), len(operands))


def selects(node, weights):
    """Whether each element is one of the input, or its negative, plus a bias."""
    if node.op_type not in ("Conv", "MatMul") or weights.ndim < 2 or not np.isin(weights, (-1, 0, 1)).all():
        return False
    axes = tuple(range(1, weights.ndim)) if node.op_type == "Conv" else -2
    return bool((np.count_nonzero(weights, axes) <= 1).all())


def products(node, left, right):
    """A contraction without its bias."""
    return left @ right if node.op_type == "MatMul" else evaluate(node, [left, right])[0]


def bias(node, operands):
    """A contraction's, in a shape that broadcasts against the products."""
    if len(operands) < 3:
        return np.zeros((), operands[0].dtype)
    if node.op_type == "Gemm":
        return operands[2] * attributes_of(node)["beta"]
    return operands[2].reshape(-1, *[1] * (operands[0].ndim - 2))
