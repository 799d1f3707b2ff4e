"""The makers for ai.onnx. A key names the operators that share one."""

import math
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto

from bench.layers.draw import Draw, Maker, Node, Shape, i64, replaced, vocabulary

RANDOM = math.inf
"""The tolerance for results that each engine draws in its own way."""
ROUNDED = 0.02
"""For those that pass through codes, a few of which round the other way."""


def unary(d: Draw, low: float = -4, high: float = 4, **options: Any) -> Node:
    return Node(d.uniform(low, high, *d.shape()), **options)


def binary(d: Draw, low: float = -4, high: float = 4, dtype: type = np.float32, **options: Any) -> Node:
    shape = d.shape()
    x, y = (d.uniform(low, high, *each) for each in (shape, d.broadcast(shape)))
    return Node(x.astype(dtype), y.astype(dtype), fed=2 if y.size > 1 else 1, **options)


def arithmetic(d: Draw) -> Node:
    dtype = np.float32 if d.setting == "network" else d.pick(*[np.float32] * 4, np.int32, np.int64)
    return binary(d, 1, 4 if dtype == np.float32 else 99, dtype)


def modulo(d: Draw) -> Node:
    dtype = d.pick(np.float32, np.int32, np.int64)
    return binary(d, 1, 999, dtype, fmod=int(dtype == np.float32))


def along_axis(d: Draw, **options: Any) -> Node:
    x = d.tensor()
    return Node(x, axis=d.pick(-1, d.axis(x.shape)), **options)


def reduction(d: Draw) -> Node:
    x = d.uniform(0.99, 1.01, *d.shape())
    axes = d.pick([d.axis(x.shape)], [d.axis(x.shape)], [-1], [-2, -1], [0, x.ndim - 1], range(x.ndim))
    return Node(x, i64(*axes), keepdims=1 if d.setting == "network" else d.flag())


def cumulative(d: Draw, **options: Any) -> Node:
    x = d.uniform(0.99, 1.01, *d.shape())
    return Node(x, np.int64(d.axis(x.shape)), exclusive=d.pick(0, 0, 1), reverse=d.pick(0, 0, 1), **options)


def top_k(d: Draw) -> Node:
    x = d.pick(d.tensor(), d.normal(1, d.size(999, 200_000)))
    axis = d.pick(x.ndim - 1, d.axis(x.shape))
    return Node(x, i64(min(d.pick(1, 5, 50, 1000), x.shape[axis])), axis=axis, largest=d.flag(), outputs=2)


# Movement


def transpose(d: Draw) -> Node:
    x = d.tensor()
    order = d.random.permutation(x.ndim).tolist()
    return Node(x, perm=order[::-1] if order == sorted(order) else order)


def concat(d: Draw) -> Node:
    axis = d.axis(shape := d.shape())
    pieces = [d.normal(*replaced(shape, axis, d.between(1, shape[axis]))) for _ in range(d.pick(1, 2, 4))]
    return Node(d.normal(*shape), *pieces, fed=9, axis=axis)


def split(d: Draw) -> Node:
    axis = d.axis((x := d.tensor()).shape)
    first = d.between(1, x.shape[axis] - 1)
    return Node(x, i64(first, x.shape[axis] - first), axis=axis, outputs=2)


def slicing(d: Draw, **options: Any) -> Node:
    axis = d.axis((x := d.tensor()).shape)
    start, end, step = d.pick((1, 9999, 1), (0, 9999, 2), (-1, -9999, -1), (0, x.shape[axis] // 2, 1))
    bounds = [i64(1), i64(9999), i64(axis)] if options else [i64(start), i64(end), i64(axis), i64(step)]
    return Node(x, *bounds, **options)


def pad(d: Draw, modes: tuple[str, ...] = ("constant", "reflect", "edge", "wrap")) -> Node:
    x = d.tensor()
    amounts = [min(d.between(1, 4), extent - 1) * (axis >= x.ndim - 2) for axis, extent in enumerate(x.shape)]
    return Node(x, i64(*amounts * 2), mode=d.pick(*modes))


def tile(d: Draw) -> Node:
    x = d.normal(*d.pick(d.shape(), (d.size(16, 8192), d.between(2, 12))))
    repeats = replaced((1,) * x.ndim, d.axis(x.shape), 2)
    return Node(x, i64(*repeats[:-1], d.pick(1, 2, 3) if x.shape[-1] > 12 else d.between(2, 40)))


def expand(d: Draw) -> Node:
    shape = d.shape()
    return Node(d.normal(*replaced(shape, d.axis(shape), 1)), i64(*shape))


def gather(d: Draw) -> Node:
    axis = d.axis((x := d.tensor()).shape)
    return Node(x, d.integers(0, x.shape[axis], d.between(1, x.shape[axis])), fed=2, axis=axis)


def gather_elements(d: Draw) -> Node:
    axis = d.axis((x := d.tensor()).shape)
    return Node(x, d.integers(0, x.shape[axis], *x.shape), fed=2, axis=axis)


def points(d: Draw, shape: Shape) -> Any:
    """Distinct coordinates in some leading axes."""
    leading = shape[: d.between(1, len(shape))]
    chosen = d.random.permutation(math.prod(leading))[: math.prod(leading) // 4 + 1]
    return np.stack(np.unravel_index(chosen, leading), -1)


def gather_nd(d: Draw) -> Node:
    return Node(x := d.tensor(), points(d, x.shape), fed=2)


def scatter_nd(d: Draw) -> Node:
    at = points(d, (x := d.tensor()).shape)
    return Node(x, at, d.normal(len(at), *x.shape[at.shape[1] :]), fed=3, reduction=d.pick("none", "add", "max"))


def scatter_elements(d: Draw, **options: Any) -> Node:
    axis = d.axis((x := d.tensor()).shape)
    shape = replaced(x.shape, axis, d.between(1, x.shape[axis]))
    options = options or {"reduction": d.pick("none", "add", "max")}
    return Node(x, d.integers(0, x.shape[axis], *shape), d.normal(*shape), fed=3, axis=axis, **options)


def tensor_scatter(d: Draw) -> Node:
    room, rows = d.size(32, 2048), d.pick(1, 8)
    return Node(d.normal(2, 8, room, 64), d.normal(2, 8, rows, 64), d.integers(0, room - rows, 2), fed=3, version=24)


def compress(d: Draw) -> Node:
    x = d.tensor()
    axis = d.pick(None, d.axis(x.shape))
    return Node(x, d.mask(x.size if axis is None else x.shape[axis]), fed=2, axis=axis)


def reverse_sequence(d: Draw) -> Node:
    x = d.normal(*d.rows())
    return Node(x, d.integers(1, x.shape[1] + 1, len(x)), fed=2, batch_axis=0, time_axis=1)


def where(d: Draw) -> Node:
    shape = d.shape()
    return Node(d.mask(*d.broadcast(shape)), d.normal(*shape), d.normal(*d.broadcast(shape)), fed=3)


# Images


def window(d: Draw, rank: int = 2) -> dict[str, Any]:
    taps = d.pick(2, 3, 3, 5, *([] if d.is_small or rank > 2 else [7, 9, 13]))
    padding = d.pick(0, taps // 2, taps // 2) if taps <= 5 else taps // 2
    return {"kernel_shape": [taps] * rank, "strides": [d.pick(1, 2)] * rank, "pads": [padding] * 2 * rank}


def space(d: Draw) -> Shape:
    """Mostly an image, but also a signal or a volume."""
    signal, volume = (1, d.size(16, 256, 8), d.size(64, 4000)), (1, d.size(8, 32, 8), *[d.size(10, 32)] * 3)
    return d.image() if d.setting == "network" else d.pick(d.image(), d.image(), d.image(), signal, volume)


def pool(d: Draw, **options: Any) -> Node:
    x = d.normal(*space(d))
    return Node(x, **window(d, x.ndim - 2), **options)


def max_unpool(d: Draw) -> Node:
    x = d.normal(*d.image())
    corners = np.arange(4 * x.size).reshape(*x.shape[:2], -1, 2 * x.shape[3])[..., ::2, ::2]
    return Node(x, corners + d.integers(0, 2, *x.shape), fed=2, kernel_shape=[2, 2], strides=[2, 2])


def convolution(d: Draw, is_transposed: bool = False, **options: Any) -> Node:
    shape = space(d)
    rank, channels, taps = len(shape) - 2, shape[1], d.pick(1, 3, 3, 5 if len(shape) < 5 else 3)
    groups = d.pick(1, 1, 1, 4, channels)
    filters = d.weights(channels, channels // groups, *[taps] * rank)
    dilation = 1 if is_transposed else d.pick(1, 1, 1, 2, 12)
    options |= {"strides": [d.pick(1, 2)] * rank, "pads": [taps // 2 * dilation] * 2 * rank}
    return Node(d.normal(*shape), filters, d.normal(channels), group=groups, dilations=[dilation] * rank, **options)


def quantised_convolution(d: Draw) -> Node:
    shape, taps = d.image(), d.pick(1, 3)
    groups = d.pick(1, 1, shape[1])
    filters = d.weight_codes(shape[1], shape[1] // groups, taps, taps)
    return Node(*d.codes(*shape), *filters, *d.coding(), group=groups, pads=[taps // 2] * 4, tolerance=ROUNDED)


def on_integers(node: Node) -> Node:
    """The same product, without its scales."""
    x, _, x_zero, weights, _, weights_zero, *_ = node.inputs
    return Node(x, weights, x_zero, weights_zero, **node.attributes)


def deform_conv(d: Draw) -> Node:
    channels, side = d.size(16, 128, 8), d.size(10, 56)
    x, offsets, mask = d.normal(1, channels, side, side), d.normal(1, 18, side, side), d.uniform(0, 1, 1, 9, side, side)
    filters = d.weights(channels, channels, 3, 3)
    return Node(x, filters, offsets, d.normal(channels), d.pick(None, mask), fed=(0, 2, 4), pads=[1] * 4)


def col2im(d: Draw) -> Node:
    channels, side, taps = d.size(8, 64), d.size(12, 64), d.pick(2, 3)
    return Node(d.normal(1, channels * taps**2, (side - taps + 1) ** 2), i64(side, side), i64(taps, taps))


def resize(d: Draw) -> Node:
    scale, mode = d.pick(0.5, 1.5, 2, 2), d.pick("nearest", "linear", "linear", "cubic")
    mapping = "asymmetric" if mode == "nearest" else d.pick("half_pixel", "align_corners")
    options = {"antialias": d.flag()} if scale < 1 and mode != "nearest" else {}
    scales = np.array([1, 1, scale, scale], np.float32)
    return Node(d.normal(*d.image(2)), None, scales, mode=mode, coordinate_transformation_mode=mapping, **options)


def upsample(d: Draw) -> Node:
    return Node(d.normal(*d.image()), np.array([1, 1, 2, 2], np.float32), mode=d.pick("nearest", "linear"), version=9)


def grid_sample(d: Draw, modes: tuple[str, ...] = ("linear", "linear", "nearest", "cubic")) -> Node:
    batch, channels, *sides = d.image()
    x = d.normal(batch, d.pick(3, channels), *sides)
    options: dict[str, Any] = {"mode": d.pick(*modes), "padding_mode": d.pick("zeros", "border", "reflection")}
    return Node(x, d.uniform(-1.05, 1.05, batch, *sides, 2), fed=2, align_corners=d.flag(), tolerance=0.01, **options)


def boxes(d: Draw, count: int, side: float) -> Any:
    corners = d.uniform(0, side * 0.6, count, 2)
    return np.concatenate([corners, corners + d.uniform(side * 0.05, side * 0.35, count, 2)], 1)


def regions(d: Draw) -> tuple[Any, Any]:
    side = d.size(16, 100)
    return d.normal(1, d.size(16, 256, 16), side, side), boxes(d, d.size(4, 100), side)


def roi_align(d: Draw) -> Node:
    (x, rois), bins = regions(d), d.pick(7, 7, 14)
    options: dict[str, Any] = {"sampling_ratio": d.pick(0, 2, 2), "mode": d.pick("avg", "avg", "avg", "max")}
    options |= {"output_height": bins, "output_width": bins}
    return Node(x, rois, np.zeros(len(rois), np.int64), fed=3, version=21, **options)


def max_roi_pool(d: Draw) -> Node:
    x, rois = regions(d)
    return Node(x, np.pad(rois, ((0, 0), (1, 0))), fed=2, pooled_shape=[7, 7], version=21)


def suppression(d: Draw) -> Node:
    count = d.size(100, 8400)
    scores = d.uniform(0, 1, 1, d.pick(1, 1, 20), count) ** d.pick(1, 30)
    limits = i64(d.pick(100, 2000)), d.uniform(0.4, 0.7, 1), np.array([d.pick(0, 0.25)], np.float32)
    return Node(boxes(d, count, 640)[None], scores, *limits, fed=2)


def per_channel(d: Draw, count: int, **options: Any) -> Node:
    x = d.normal(*space(d))
    return Node(x, *(d.uniform(0.5, 2, x.shape[1]) for _ in range(count)), **options)


def per_column(d: Draw, count: int, **options: Any) -> Node:
    x = d.tensor()
    return Node(x, *(d.normal(x.shape[-1]) for _ in range(count)), **options)


# Products and sequences of tokens


def matmul(d: Draw) -> Node:
    dtype, (batch, tokens, width) = d.pick(np.float32, np.float32, np.float32, np.float64), d.rows()
    left, right, fed = d.pick(
        ((batch, tokens, width), (width, d.size(64, 1024)), 1),
        ((1, width), (width, d.size(64, 4096)), 1),
        ((d.size(64, 4096), width), (width,), 2),
        ((batch, 8, tokens, 64), (batch, 8, 64, tokens), 2),
    )
    return Node(d.normal(*left).astype(dtype), d.weights(*right, terms=width).astype(dtype), fed=fed)


def gemm(d: Draw, **options: Any) -> Node:
    (_, tokens, width), columns, turns = d.rows(), d.size(64, 1024), d.flag()
    weights = d.weights(*(width, columns)[:: 1 - 2 * turns], terms=width)
    return Node(d.normal(d.pick(1, tokens), width), weights, d.normal(columns), transB=turns, **options)


def quantised_matmul(d: Draw) -> Node:
    _, tokens, width = d.rows()
    return Node(*d.codes(tokens, width), *d.weight_codes(width, d.size(64, 1024)), *d.coding(), tolerance=ROUNDED)


def einsum(d: Draw) -> Node:
    equation = d.pick("bhid,bhjd->bhij", "bij,bjd->bid", "bihd,bjhd->bhij", "bid,bid->bi", "bi,bj->bij", "bhij->bjh")
    sizes = {"b": 2, "h": d.size(4, 12), "i": d.size(8, 256), "j": d.size(8, 256), "d": d.size(16, 64)}
    operands = [d.normal(*map(sizes.__getitem__, axes)) for axes in equation.partition("-")[0].split(",")]
    return Node(*operands, fed=2, equation=equation)


def recurrent(d: Draw, gates: int) -> Node:
    width, hidden, ways = d.size(16, 256, 8), d.size(16, 256, 8), d.pick(1, 2)
    weights = (d.weights(ways, gates * hidden, depth, terms=4 * depth) for depth in (width, hidden))
    x, bias = d.normal(d.size(8, 100), d.pick(1, 1, 8), width), d.normal(ways, 2 * gates * hidden)
    return Node(x, *weights, bias, hidden_size=hidden, direction=["forward", "bidirectional"][ways - 1], version=21)


def attention(d: Draw) -> Node:
    keys, heads = d.size(16, 512), d.size(4, 12)
    rows = d.pick(1, keys, keys)
    operands = (d.normal(1, heads, length, 64) for length in (rows, keys, keys))
    return Node(*operands, fed=3, is_causal=d.flag() * (rows > 1))


def rotary_embedding(d: Draw) -> Node:
    tokens = d.size(4, 512)
    x, tables = d.normal(1, d.size(4, 32), tokens, 64), (d.normal(512, 32) for _ in "cs")
    return Node(x, *tables, np.arange(tokens)[None], fed=(0, 3), interleaved=d.flag())


def causal_convolution(d: Draw, **options: Any) -> Node:
    _, tokens, width = d.rows()
    x, past = d.normal(1, width, d.pick(1, tokens)), d.normal(1, width, 3)
    return Node(x, d.weights(width, 1, 4), d.normal(width), past, fed=(0, 3), outputs=2, activation="silu", **options)


def linear_attention(d: Draw, **options: Any) -> Node:
    tokens, heads = d.pick(1, d.size(4, 64)), d.size(2, 16)
    rows = (d.normal(1, tokens, heads * 64, scale=1 / 8) for _ in "qkv")
    gates = d.uniform(-1, 0, 1, tokens, heads), d.uniform(0, 1, 1, tokens, heads)
    options |= {"q_num_heads": heads, "kv_num_heads": heads}
    return Node(*rows, d.normal(1, heads, 64, 64), *gates, fed=6, outputs=2, **options)


def loss(d: Draw) -> Node:
    rows, classes = d.matrix()
    return Node(d.normal(rows, classes), d.integers(0, classes, rows), fed=2, reduction=d.pick("mean", "none"))


def quantize(d: Draw, **options: Any) -> Node:
    x = d.tensor()
    per_axis = [d.uniform(0.02, 0.05, x.shape[1]), np.full(x.shape[1], 128, np.uint8)]
    return Node(x, *d.pick(d.coding(), d.coding(), per_axis), axis=1, tolerance=ROUNDED, **options)


def dequantize(d: Draw) -> Node:
    x, *coding = quantize(d).inputs
    return Node(d.codes(*x.shape)[0], *coding, axis=1)


def stft(d: Draw) -> Node:
    size = d.pick(64, 64) if d.is_small else d.pick(400, 512, 1024)
    signal = d.normal(1, d.size(400, 48_000), 1)
    return Node(signal, np.int64(size // 4), np.hanning(size).astype(np.float32), np.int64(size), tolerance=0.01)


def tf_idf(d: Draw) -> Node:
    options: dict[str, Any] = {"min_gram_length": 1, "max_gram_length": 2, "max_skip_count": 0, "mode": "TF"}
    options |= {"ngram_counts": [0, 300], "ngram_indexes": range(450), "pool_int64s": [*range(300)] * 2}
    return Node(d.integers(0, 400, d.size(2, 200), d.size(20, 100)), **options)


# Control flow


def body(text: str) -> onnx.GraphProto:
    return onnx.parser.parse_graph(f"body {text}")


def sequence(d: Draw) -> list[Any]:
    return list(d.normal(d.size(4, 16), *d.rows()[1:]))


def branch(d: Draw) -> Node:
    arms = {f"{arm}_branch": body(f"() => (bool {arm}) {{ {arm} = Not(x0) }}") for arm in ("then", "else")}
    return Node(np.array(d.flag(), bool), **arms)


LOOP = "(int64 i, bool go, float[] x) => (bool on, float[] y, float[] z) { on = Identity(go) y = Tanh(x) z = Neg(y) }"
SCAN = "(float[] sum, float[] x) => (float[] next, float[] y) { next = Add(sum, x) y = Tanh(next) }"

MAKERS: dict[str, Maker] = {
    "Abs Asinh Atan Ceil Celu Cos Cosh Elu Erf Exp Floor HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu": unary,
    "Mish Neg Relu Round Selu Shape Shrink Sigmoid Sign Sin Sinh Size Softplus Softsign Tanh ThresholdedRelu": unary,
    "Dropout Flatten Squeeze": unary,
    "Acos Asin Atanh Tan": partial(unary, low=-0.99, high=0.99),
    "Acosh Log Reciprocal Sqrt": partial(unary, low=1, high=9),
    "Affine ParametricSoftplus ScaledTanh": partial(unary, alpha=0.5, beta=2.0, version=9),
    "Scale": partial(unary, scale=0.5, version=9),
    "Swish": partial(unary, version=24),
    "Gelu": lambda d: unary(d, approximate=d.pick("none", "tanh")),
    "Clip": lambda d: Node(d.tensor(), np.float32(-1), np.float32(1)),
    "Cast": lambda d: unary(
        d, 0, 99, to=d.pick(*map(TensorProto.DataType.Value, ["FLOAT16", "INT32", "INT64", "UINT8"]))
    ),
    "CastLike": lambda d: Node(d.tensor(), np.zeros(1, d.pick(np.float16, np.float64, np.int32))),
    "BitCast": partial(unary, to=TensorProto.INT32, version=26),
    "Add Div Max Min Mul Sub": arithmetic,
    "Equal Greater GreaterOrEqual Less LessOrEqual Mean PRelu Sum": binary,
    "Pow": lambda d: d.pick(binary(d, 0.5, 3), Node(d.uniform(0.5, 3, *d.shape()), np.float32(d.pick(2, 3, 0.5, 1.7)))),
    "Mod": modulo,
    "And Or Xor": lambda d: Node(d.mask(*(shape := d.shape())), d.mask(*d.broadcast(shape)), fed=2),
    "Not": lambda d: Node(d.mask(*d.shape())),
    "BitwiseAnd BitwiseOr BitwiseXor": lambda d: binary(d, 0, 255, d.pick(np.uint8, np.int32, np.int64)),
    "BitwiseNot": lambda d: Node(d.integers(0, 255, *d.shape(), dtype=d.pick(np.uint8, np.int32))),
    "BitShift": lambda d: binary(d, 0, 8, d.pick(np.uint8, np.uint32), direction=d.pick("LEFT", "RIGHT")),
    "Where": where,
    # Reductions and searches
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceSum": reduction,
    "ReduceSumSquare": reduction,
    "ReduceProd": lambda d: Node(x := d.uniform(0.99, 1.01, *d.shape()), i64(d.axis(x.shape))),
    "ArgMax ArgMin Hardmax LogSoftmax LpNormalization Softmax": along_axis,
    "CumSum": cumulative,
    "CumProd": partial(cumulative, version=26),
    "TopK": top_k,
    "NonZero": lambda d: Node(d.mask(*d.shape()).astype(d.pick(bool, np.float32))),
    "Unique": lambda d: Node(d.integers(0, d.pick(99, 9999), d.size(99, 99_999)), outputs=4, sorted=d.flag()),
    "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss": loss,
    # Movement
    "Transpose": transpose,
    "Concat": concat,
    "Split": split,
    "Slice": slicing,
    "DynamicSlice": partial(slicing, version=9),
    "Pad": pad,
    "Tile": tile,
    "Expand": expand,
    "Reshape": lambda d: Node(x := d.tensor(), i64(-1, x.shape[-1])),
    "Unsqueeze": lambda d: Node(d.tensor(), i64(1)),
    "Gather": gather,
    "GatherElements": gather_elements,
    "GatherND": gather_nd,
    "ScatterND": scatter_nd,
    "ScatterElements": scatter_elements,
    "Scatter": partial(scatter_elements, version=10),
    "TensorScatter": tensor_scatter,
    "Compress": compress,
    "ReverseSequence": reverse_sequence,
    "Trilu": lambda d: Node(d.tensor(), np.int64(d.pick(-1, 0, 1)), upper=d.flag()),
    "OneHot": lambda d: Node(d.integers(0, 10, d.size(8, 2048)), i64(d.size(20, 1000)), np.array([0, 1], np.float32)),
    "EyeLike": lambda d: Node(d.normal(*d.matrix())),
    "ConstantOfShape": lambda d: Node(i64(*d.shape())),
    "Range": lambda d: Node(*(np.array(x) for x in (0, d.size(64, 500_000), 1)), fed=3),
    # Images
    "Conv": convolution,
    "ConvTranspose": partial(convolution, is_transposed=True),
    "QLinearConv": quantised_convolution,
    "ConvInteger": lambda d: on_integers(quantised_convolution(d)),
    "DeformConv": deform_conv,
    "Col2Im": col2im,
    "MaxPool": lambda d: pool(d, ceil_mode=d.flag(), outputs=d.pick(1, 1, 1, 2)),
    "AveragePool": lambda d: pool(d, count_include_pad=d.flag()),
    "LpPool": lambda d: pool(d, p=d.pick(1, 2, 2, 3)),
    "GlobalAveragePool GlobalLpPool GlobalMaxPool": lambda d: Node(d.normal(*space(d)), version=21),
    "MeanVarianceNormalization": lambda d: Node(d.normal(*d.image())),
    "MaxUnpool": max_unpool,
    "Resize": resize,
    "Upsample": upsample,
    "DepthToSpace": lambda d: Node(d.normal(*d.image()), blocksize=d.pick(2, 4), mode=d.pick("DCR", "CRD")),
    "SpaceToDepth": lambda d: Node(d.normal(*d.image(4)), blocksize=d.pick(2, 4)),
    "Crop": lambda d: Node(d.normal(*d.image()), border=[1, 2, 2, 1], version=9),
    "CenterCropPad": lambda d: Node(d.normal(*d.image()), i64(*d.image()[2:]), axes=[2, 3]),
    "ImageScaler": lambda d: Node(x := d.normal(*d.image()), scale=0.5, bias=[0.1] * x.shape[1], version=9),
    "GridSample": grid_sample,
    "AffineGrid": lambda d: Node(
        d.normal(2, 2, 3), i64(2, 3, d.size(12, 400), d.size(12, 400)), align_corners=d.flag()
    ),
    "RoiAlign": roi_align,
    "MaxRoiPool": max_roi_pool,
    "NonMaxSuppression": suppression,
    "BatchNormalization": partial(per_channel, count=4),
    "InstanceNormalization": partial(per_channel, count=2),
    "GroupNormalization": partial(per_channel, count=2, num_groups=4),
    "LRN": lambda d: Node(d.normal(*d.image()), size=d.pick(3, 5)),
    # Products, and sequences of tokens or samples
    "MatMul": matmul,
    "Gemm": gemm,
    "Einsum": einsum,
    "QLinearMatMul": quantised_matmul,
    "MatMulInteger": lambda d: on_integers(quantised_matmul(d)),
    "QuantizeLinear": quantize,
    "DequantizeLinear": dequantize,
    "DynamicQuantizeLinear": partial(unary, outputs=3, tolerance=ROUNDED),
    "Det": lambda d: Node(d.weights(d.size(4, 1000), *[d.pick(2, 3, 8, 16)] * 2, terms=8)),
    "LayerNormalization": partial(per_column, count=2),
    "RMSNormalization SimplifiedLayerNormalization": partial(per_column, count=1),
    "RNN": partial(recurrent, gates=1),
    "GRU": partial(recurrent, gates=3),
    "LSTM": partial(recurrent, gates=4),
    "Attention": attention,
    "RotaryEmbedding": rotary_embedding,
    "CausalConvWithState": partial(causal_convolution, version=27),
    "LinearAttention": partial(linear_attention, version=27),
    "DFT": lambda d: Node(d.normal(d.size(2, 100), d.pick(64, 400, 512), d.pick(1, 2)), tolerance=0.01),
    "STFT": stft,
    "BlackmanWindow HammingWindow HannWindow": lambda d: Node(np.array(d.size(64, 4096))),
    "MelWeightMatrix": lambda d: Node(*map(np.array, (d.size(8, 80), 512, 16_000)), *map(np.float32, (0, 8000))),
    "Bernoulli RandomNormalLike RandomUniformLike": partial(unary, low=0, high=1, tolerance=RANDOM, version=21),
    "RandomNormal RandomUniform": lambda d: Node(shape=d.shape(), tolerance=RANDOM, version=21),
    "Multinomial": lambda d: Node(d.normal(d.size(2, 8), d.size(99, 32_000)), tolerance=RANDOM, version=21),
    # Strings
    "RegexFullMatch": lambda d: Node(d.words(d.size(8, 5000)), pattern=r"\w+[0-4]"),
    "StringConcat": lambda d: Node(x := d.words(d.size(8, 5000)), d.words(len(x)), fed=2),
    "StringSplit": lambda d: Node(d.words(d.size(8, 1000), length=9), outputs=2),
    "StringNormalizer": lambda d: Node(
        d.words(d.size(8, 5000)), case_change_action="LOWER", stopwords=vocabulary()[:20], locale="C.UTF-8"
    ),
    "TfIdfVectorizer": tf_idf,
    # Control flow and sequences
    "If": branch,
    "Loop": lambda d: Node(i64(d.size(4, 200)), np.array(True), d.normal(8, 64), fed=3, outputs=2, body=body(LOOP)),
    "Scan": lambda d: Node((x := d.normal(*d.matrix()))[0], x, fed=2, outputs=2, num_scan_inputs=1, body=body(SCAN)),
    "Optional OptionalGetElement OptionalHasElement": lambda d: Node(d.normal(*d.rows())),
    "SequenceEmpty": lambda d: Node(),
    "SequenceConstruct": lambda d: Node(*sequence(d), fed=99),
    "SequenceErase SequenceLength": lambda d: Node(sequence(d)),
    "SequenceAt": lambda d: Node(sequence(d), np.int64(1)),
    "SequenceInsert": lambda d: Node(items := sequence(d), items[0], fed=2),
    "SequenceMap": lambda d: Node(sequence(d), body=body("(float[] x) => (float[] y) { y = Tanh(x) }")),
    "ConcatFromSequence": lambda d: Node(sequence(d), axis=d.flag(), new_axis=d.flag()),
    "SplitToSequence": lambda d: Node(d.normal(*d.rows()), axis=1),
}
