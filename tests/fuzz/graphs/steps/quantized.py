"""Quantised layers: as pairs of QuantizeLinear and DequantizeLinear, as integer operators, and in blocks."""

import ml_dtypes
import numpy as np
from onnx import TensorProto

from ..builder import F32, largest, require
from .elementwise import activate, partner
from .images import image, window
from .rows import rows

BYTES = (np.uint8, np.uint8, np.int8)


def parameters(g, dtype=None):
    """Few, so that neighbours often share them. A power of two makes exact ties."""
    dtype = dtype or g.pick(*BYTES)
    zero = g.pick(0, 0, 100, 128) if dtype == np.uint8 else g.pick(0, 0, -20)
    return g.constant(g.pick(1 / 32, 0.03, 0.047), np.float32), g.constant(zero, dtype)


def rounded(g, x, dtype=None):
    require(x.dtype in F32)
    scale_and_zero = parameters(g, dtype)
    return g.node("DequantizeLinear", g.node("QuantizeLinear", x, *scale_and_zero), *scale_and_zero)


def from_codes(g, x):
    is_already = any(node.op_type == "DequantizeLinear" and x.name in node.output for node in g.nodes)
    return x if is_already else rounded(g, x)


def weight_parts(g, shape, axis):
    dtype, each = g.pick(np.int8, np.int8, np.uint8), g.pick([], [shape[axis]])
    scale = g.random.uniform(0.5, 2, each) / 100 / np.sqrt(np.prod(shape) / shape[axis])
    zero = np.full(each, 128 * (dtype == np.uint8)) + (g.random.integers(-5, 5, each) if g.chance(0.3) else 0)
    return g.weights(shape, np.dtype(dtype)), g.constant(scale, np.float32), g.constant(zero, dtype)


def filters(g, x):
    """The shape of a dense, pointwise or depthwise layer's weights, and its attributes."""
    taps, attributes = window(g, x, 3)
    outputs = g.stretched(g.pick(4, 8, 16, 35))
    return g.pick(
        ([outputs, x.fixed(1), *taps], attributes),
        ([outputs, x.fixed(1), *[1] * len(taps)], {}),
        ([x.fixed(1), 1, *taps], attributes | {"group": x.fixed(1)}),
    )


def paired_conv(g):
    x = image(g)
    shape, attributes = filters(g, x)
    weights = g.node("DequantizeLinear", *weight_parts(g, shape, 0), axis=0)
    y = g.node("Conv", from_codes(g, x) if g.chance(0.85) else x, weights, g.weights(shape[:1], x.dtype), **attributes)
    return rounded(g, activate(g, y)) if g.chance(0.7) else y


def rows_for_codes(g, *ranks):
    """Sums of products with codes are scaled afterwards, as docs/numerics.md says, so they overflow sooner."""
    x = rows(g, F32, *ranks)
    require(max(map(largest, x.arrays)) < 1e30)
    return x


def paired_matmul(g):
    x = rows_for_codes(g)
    require(x.fixed(-1) > 0)
    shape, axis = [x.fixed(-1), g.stretched(g.pick(1, 8, 24, 70))], g.pick(1, 1, 0)
    weights = g.node("DequantizeLinear", *weight_parts(g, shape, axis), axis=axis)
    y = g.node("MatMul", from_codes(g, x) if g.chance(0.7) else x, weights)
    return rounded(g, y) if g.chance(0.5) else y


def between_codes(g):
    x = from_codes(g, g.any(F32, range(2, 6)))
    y = g.pick(
        lambda: g.node(g.pick("Sigmoid", "Tanh", "HardSwish", "Relu"), x),
        lambda: activate(g, x),
        lambda: g.node(g.pick("Add", "Mul", "Max", "Sub"), x, from_codes(g, partner(g, x))),
        lambda: g.node("Concat", x, rounded(g, g.node("Neg", x)), axis=g.axis(x)),
        lambda: g.node("Transpose", x),
        lambda: g.node("Pad", x, g.integers(1, 2), None, g.integers(g.axis(x))),
        lambda: g.node("MaxPool", x, kernel_shape=[3] * max(x.rank - 2, 1), pads=[1] * 2 * max(x.rank - 2, 1)),
    )()
    return rounded(g, y)


def integer_layer(g):
    is_conv = g.chance(0.5)
    x = image(g) if is_conv else rows(g, F32)
    require(x.dtype in F32 and x.shape[-1] != 0)
    shape, attributes = filters(g, x) if is_conv else ([x.fixed(-1), g.pick(1, 8, 37)], {})
    weights, weight_scale, weight_zero = weight_parts(g, shape, 0 if is_conv else 1)
    if x.is_finite() and g.chance(0.3):
        codes, scale, zero = g.node("DynamicQuantizeLinear", x, outputs=3)
    else:
        scale, zero = parameters(g)
        codes = g.node("QuantizeLinear", x, scale, zero)
    operator = "Conv" if is_conv else "MatMul"
    if g.chance(0.5):
        sums = g.node(f"{operator}Integer", codes, weights, zero, weight_zero, **attributes)
        return g.node("Mul", g.node("Cast", sums, to=TensorProto.FLOAT), g.constant(1e-4, np.float32))
    result = parameters(g, codes.dtype)
    y = g.node(f"QLinear{operator}", codes, scale, zero, weights, weight_scale, weight_zero, *result, **attributes)
    return g.node("DequantizeLinear", y, *result)


def in_blocks(g):
    x = rows_for_codes(g, [2, 3])
    depth, columns, block = x.fixed(-1), g.stretched(g.pick(1, 8, 32, 50)), g.pick(16, 16, 32)
    blocks = -(-depth // block)
    require(depth > 0)
    if g.chance(0.5):
        dtype = np.dtype(g.pick(ml_dtypes.int4, ml_dtypes.uint4, np.int8))
        scales = g.random.uniform(0.5, 2, [blocks, columns]) / 2 ** ml_dtypes.iinfo(dtype).bits
        operands = g.constant(g.numbers([depth, columns], dtype)), g.constant(scales, np.float32)
        return g.node("MatMul", x, g.node("DequantizeLinear", *operands, axis=0, block_size=block))
    bits = g.pick(4, 4, 8)
    codes = g.weights([columns, blocks, block * bits // 8], np.dtype(np.uint8))
    scales = g.constant(g.random.uniform(0.5, 2, [columns, blocks]) / 2**bits, np.float32)
    level = g.pick(0, 4) if x.is_finite() else 0
    attributes = {"K": depth, "N": columns, "bits": bits, "block_size": block, "accuracy_level": level}
    return activate(g, g.node("com.microsoft.MatMulNBits", x, codes, scales, **attributes))


STEPS = [paired_conv, paired_conv, paired_matmul, between_codes, between_codes, integer_layer, in_blocks]
