"""Matrix products, reductions, normalisations, attention and recurrent cells."""

import ml_dtypes
import numpy as np

from ..builder import FLOATS, NUMBERS, RESIZED, is_moderate, require
from .elementwise import activate, affine, partner

MATRICES = range(2, 6)
PRODUCT_TYPES = FLOATS + tuple(map(np.dtype, (np.int32, np.int64, np.uint32)))


def rows(g, dtypes=FLOATS, ranks=MATRICES):
    return g.any(dtypes, ranks, lambda x: isinstance(x.shape[-1], int))


def turned(g, x):
    return g.node("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])


def project(g, x, columns):
    y = g.node("MatMul", x, g.weights([x.fixed(-1), columns], x.dtype, x.fixed(-1)))
    return g.node("Add", y, g.weights([columns], x.dtype)) if g.chance(0.5) else y


def linear(g):
    y = project(g, rows(g), g.stretched(g.pick(1, 5, 16, 33, 64, 100)))
    return activate(g, affine(g, y) if g.chance(0.4) else y)


def matmul(g):
    x = g.any(PRODUCT_TYPES, range(1, 6))
    batch, columns = [g.pick(size, 1) for size in x.shape[g.between(0, 2) : -2]], g.extent(g.pick(1, 7, 16, 40))
    if x.rank == 1 or g.chance(0.1):
        return g.node("MatMul", x, g.input([x.shape[-1], *g.pick([], [columns])], x.dtype))
    return g.pick(
        lambda: g.node("MatMul", x, turned(g, x)),
        lambda: g.node("MatMul", x, g.input([*batch, x.shape[-1], columns], x.dtype)),
        lambda: g.node("MatMul", x, turned(g, g.input([*batch, columns, x.shape[-1]], x.dtype))),
        lambda: g.node("MatMul", g.weights([g.pick(1, 6, 20), x.fixed(-2)], x.dtype, x.fixed(-2)), x),
        lambda: g.node("Einsum", x, x, equation=g.pick("...ik,...jk->...ij", "...ij,...ij->...j")),
    )()


def gemm(g):
    x, turns_left, turns_right, columns = g.any(FLOATS, [2]), g.pick(0, 0, 1), g.pick(0, 1), g.pick(3, 16, 35)
    depth = x.fixed(1 - turns_left)
    weights = g.weights([depth, columns][:: 1 - 2 * turns_right], x.dtype, depth)
    bias = g.weights(g.pick([], [columns], [1, columns]), x.dtype)
    scales = {"alpha": g.pick(1.0, 0.5), "beta": g.pick(1.0, -2.0)}
    return g.node("Gemm", x, weights, bias, transA=turns_left, transB=turns_right, **scales)


def reduce(g):
    x = g.any(NUMBERS if g.chance(0.3) else FLOATS, range(1, 7))
    axes = g.pick([-1], sorted({g.axis(x) % x.rank, g.axis(x) % x.rank}), list(range(x.rank)))
    kinds = ["Max", "Min"] if x.dtype.itemsize != 2 or x.dtype in FLOATS else []
    kinds += ["Sum", "Sum", "L1", "SumSquare"] if x.dtype in PRODUCT_TYPES else []
    # Whether a long or a large product overflows on the way depends on its order.
    is_small = np.prod(np.array(x.arrays[0].shape)[axes]) <= 8 and all(map(is_moderate, x.arrays))
    kinds += ["Prod"] if x.dtype in PRODUCT_TYPES and is_small else []
    kinds += ["Mean", "Mean", "L2", "LogSumExp"] if x.dtype in FLOATS else []
    require(kinds)
    keeps = g.pick(0, 1, 1)
    y = g.node(f"Reduce{g.pick(*kinds)}", x, g.integers(*axes), keepdims=keeps)
    return g.node(g.pick("Sub", "Mul", "Max"), x, y) if keeps and g.chance(0.5) else y


def reduce_columns(g):
    x = g.input([g.between(64, 90), g.between(384, 640)])
    return g.node(g.pick("ReduceSum", "ReduceMax"), x, g.integers(0))


def accumulate(g):
    x = g.any(PRODUCT_TYPES, range(1, 7))
    return g.node("CumSum", x, g.constant(g.axis(x)), exclusive=g.pick(0, 1), reverse=g.pick(0, 1))


def softmax(g):
    x = g.any(FLOATS, range(1, 7))
    return g.node(g.pick("Softmax", "Softmax", "LogSoftmax"), x, axis=g.pick(-1, g.axis(x)))


def normalise(g):
    x = rows(g)
    x = g.node("Add", x, partner(g, x)) if g.chance(0.3) else x
    if g.chance(0.3):
        axes = g.integers(g.pick(-1, -1, 1))
        centred = g.node("Sub", x, g.node("ReduceMean", x, axes))
        variance = g.node("ReduceMean", g.node("Mul", centred, centred), axes)
        return g.node("Div", centred, g.node("Sqrt", g.node("Add", variance, g.constant(0.01, x.dtype))))
    if x.rank > 2 and g.chance(0.3):
        return g.node("InstanceNormalization", x, *(g.weights([x.fixed(1)], x.dtype) for _ in range(2)), epsilon=0.01)
    operator = g.pick("LayerNormalization", "LayerNormalization", "RMSNormalization")
    return g.node(operator, x, g.weights([x.fixed(-1)], x.dtype), epsilon=0.01)


def heads(g):
    """Queries, keys and values as [batch, head, row, feature]."""
    count, width = g.pick(1, 2, 3), g.pick(3, 8, 16, 20)
    if g.chance(0.4):
        x = rows(g, ranks=[3])
        shape = g.integers(0, 0, count, width)
        split = [g.node("Reshape", project(g, x, count * width), shape) for _ in range(3)]
        return [g.node("Transpose", part, perm=[0, 2, 1, 3]) for part in split]
    if any(x.rank == 4 for x in g.pool) and g.chance(0.5):
        queries = rows(g, ranks=[4])
    else:
        queries = g.input([g.extent(g.pick(1, 2)), count, g.extent(g.pick(1, 2, 9, 17, 50)), width])
    leading = [*queries.shape[:2], g.extent(g.pick(2, 5, 16, 40, 97))]
    keys = g.input([*leading, queries.fixed(3)], queries.dtype)
    values = g.input([*leading, g.pick(width, 5)], make=lambda shape: g.data(shape, queries.dtype, g.pick(0, RESIZED)))
    return queries, keys, values


def lags(g, x):
    """Each row's position less each column's."""
    sizes, zero, one = g.node("Shape", x), g.constant(0), g.constant(1)
    row, key = (g.node("Range", zero, g.node("Gather", sizes, g.constant(axis)), one) for axis in (-2, -1))
    return g.node("Sub", g.node("Unsqueeze", row, g.integers(1)), key)


def relative_scores(g):
    """Products with the embedding of each pair's bucket of distance."""
    length, count = g.pick(2, 9, 70), g.pick(128, 131)
    x = g.input([g.extent(g.pick(1, 3)), (length, g.between(0, length - 1), length), g.pick(3, 16)])
    scores = g.node("MatMul", x, turned(g, x))
    lag = g.node(g.pick("Identity", "Neg", "Abs"), lags(g, scores))
    buckets = g.node("Clip", lag, g.constant(g.pick(0, -count)), g.constant(g.pick(3, count - 1)))
    products = g.node("MatMul", x, g.weights([x.fixed(-1), count], x.dtype, x.fixed(-1)))
    return g.node("GatherElements", products, g.node("Expand", buckets, g.node("Shape", scores)), axis=-1)


def nearby(g, scores):
    """A causal or windowed mask, as a formula of positions."""
    lag = lags(g, scores)
    distance = g.node("Abs", lag) if g.chance(0.5) else lag
    return g.node(g.pick("Less", "LessOrEqual", "GreaterOrEqual", "Equal"), distance, g.constant(g.pick(0, 1, 3, 20)))


def masked(g, scores, kept):
    lowest = float(ml_dtypes.finfo(scores.dtype).min)
    filler = g.constant(g.pick(-np.inf, -8, -10000, lowest, lowest), scores.dtype)
    if g.chance(0.5):
        return g.node("Where", kept, scores, filler)
    return g.node("Add", scores, g.node("Where", kept, g.constant(0, scores.dtype), filler))


def padded_layer(g):
    """Self-attention over a padded batch, of which few rows are read."""
    tokens, count, width = [g.extent(g.pick(1, 2, 3)), g.extent(g.pick(3, 9, 20, 40))], g.pick(1, 2), g.pick(3, 8)
    x = g.input([*tokens, count * width], make=lambda shape: g.numbers(shape, g.float))

    def runs(shape):
        first, limit = np.sort(g.random.integers(-3, shape[1] + 3, (2, shape[0], 1)), 0)
        return (first <= np.arange(shape[1])) & (np.arange(shape[1]) < limit) & (g.random.random(shape) < 0.9)

    real = g.input(tokens, bool, make=runs)
    split = [g.node("Reshape", project(g, x, count * width), g.integers(0, 0, count, width)) for _ in range(3)]
    require(all(part.is_finite() for part in split))
    queries, values = (g.node("Transpose", part, perm=[0, 2, 1, 3]) for part in split[::2])
    scores = g.node("MatMul", queries, g.node("Transpose", split[1], perm=[0, 2, 3, 1]))
    kept = g.node("Unsqueeze", real, g.integers(1, 2))
    scores = masked(g, scores, g.node("And", kept, nearby(g, scores)) if g.chance(0.2) else kept)
    mixed = g.node("Transpose", g.node("MatMul", g.node("Softmax", scores), values), perm=[0, 2, 1, 3])
    y = g.node("Add", x, g.node("Reshape", mixed, g.integers(0, 0, count * width)))
    if g.chance(0.3):
        return g.node("Where", g.node("Unsqueeze", real, g.integers(2)), y, g.constant(0, y.dtype))
    return g.node("Gather", y, g.constant(g.pick(0, -1)), axis=1)


def spelled_attention(g):
    queries, keys, values = heads(g)
    scale = g.constant(0.3, queries.dtype)
    scores = g.node("MatMul", g.node("Mul", queries, scale) if g.chance(0.4) else queries, turned(g, keys))
    scores = g.node(g.pick("Mul", "Div"), g.node("Tanh", scores) if g.chance(0.15) else scores, scale)
    # A padded token that is not computed cannot spoil the others.
    if g.chance(0.6) and (values.name in g.inputs or values.is_finite()):
        kept = g.input([g.pick(1, size, size) for size in scores.shape[:3]] + scores.shape[3:], bool)
        kept = g.node("Trilu", kept, upper=0) if g.chance(0.3) else kept
        scores = masked(g, scores, g.node("And", kept, nearby(g, scores)) if g.chance(0.3) else kept)
    weights = g.node("Softmax", scores)
    # docs/numerics.md leaves open whether a value that is not finite reaches a row that gives it no weight.
    if values.is_finite() and g.chance(0.3):
        weights = g.node("Where", g.node("IsNaN", weights), g.constant(0, scores.dtype), weights)
    return g.node("MatMul", weights, values)


def attention(g):
    queries, keys, values = heads(g)
    require(values.is_finite())
    mask = [g.input([queries.shape[2], keys.shape[2]], g.pick(bool, queries.dtype))] if g.chance(0.5) else []
    return g.node("Attention", queries, keys, values, *mask, is_causal=g.pick(0, 1), softcap=g.pick(0.0, 0.0, 2.0))


def recur(g):
    x = rows(g, ranks=[3])
    require(x.least(0) > 0 and x.least(1) > 0)
    (operator, gates), width = g.pick(("RNN", 1), ("GRU", 3), ("LSTM", 4)), g.pick(3, 16)
    direction, count = g.pick(("forward", 1), ("reverse", 1), ("bidirectional", 2))
    weights = [g.weights([count, gates * width, depth], x.dtype, depth) for depth in (x.fixed(2), width)]
    if g.chance(0.5):
        lengths = g.input(
            [x.shape[1]], np.int32, make=lambda shape: g.random.integers(1, x.least(0) + 1, shape, np.int32)
        )
        weights += [None, lengths]
    return g.pick(*g.node(operator, x, *weights, hidden_size=width, direction=direction, outputs=2))


STEPS = [
    *[linear, matmul, reduce, normalise, spelled_attention] * 2,
    gemm,
    reduce_columns,
    accumulate,
    softmax,
    attention,
    recur,
]
STEPS += [padded_layer, relative_scores]
