"""Views, gathers, scatters and arithmetic on shapes: what layouts and the memory planner work on."""

import numpy as np
from onnx import TensorProto, numpy_helper

from ..builder import FLOATS, INTEGERS, NUMBERS, require
from ..case import type_code

TENSORS = range(1, 7)
FAR = 2**63 - 1


def transpose(g):
    x = g.any(ranks=range(2, 7))
    for _ in range(g.pick(1, 1, 2)):
        x = g.node("Transpose", x, perm=g.random.permutation(x.rank).tolist())
    return x


def reshape(g):
    x = g.any(ranks=TENSORS)
    axis = g.between(0, x.rank - 1)
    if axis + 1 < x.rank and g.chance(0.5):
        middle, rest = [-1], axis + 2
    else:
        factor = g.pick(*[n for n in (1, 2, 3, 4) if all(array.shape[axis] % n == 0 for array in x.arrays)])
        middle, rest = [factor, -1][:: g.pick(1, -1)], axis + 1
    if all(isinstance(size, int) and size for size in x.shape[rest:]):
        y = g.node("Reshape", x, g.integers(*[0] * axis, *middle, *x.shape[rest:]))
    else:
        target = g.node("Concat", g.integers(*[0] * axis, *middle), g.node("Shape", x, start=rest), axis=0)
        y = g.node("Reshape", x, target)
    return g.node("Reshape", y, g.node("Shape", x)) if g.chance(0.15) else y


def change_rank(g):
    x = g.any()
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    if ones and g.chance(0.5):
        return g.node("Squeeze", x, g.integers(g.pick(*ones)))
    if x.rank and g.chance(0.4):
        return g.node("Flatten", x, axis=g.axis(x))
    return g.node("Unsqueeze", x, g.integers(g.between(-x.rank - 1, x.rank)))


def cut(g):
    x = g.any(ranks=TENSORS)
    axis = g.axis(x)
    size = x.arrays[0].shape[axis]
    start, end, step = g.pick(
        (g.between(-size, size), FAR, 1),
        (0, g.between(-size, size), 1),
        (g.between(0, 1), size + 3, g.between(2, 3)),
        (g.between(-2, size), g.pick(-FAR, 0), g.pick(-1, -1, -2)),
    )
    y = g.node("Slice", x, *map(g.integers, (start, end, axis, step)))
    require(y.arrays[0].size or g.chance(0.2))
    return y


def concat(g):
    x = g.any(ranks=TENSORS)
    axis = g.pick(min(1, x.rank - 1), g.axis(x) % x.rank)
    pieces = [x]
    if x.least(axis) >= 2 and g.chance(0.4):
        pieces = g.node("Split", x, axis=axis, num_outputs=2, outputs=2)[:: g.pick(1, 1, -1)]
        g.pool += pieces
    fitting = [
        y
        for y in g.pool
        if (y.dtype, y.rank) == (x.dtype, x.rank)
        and y.shape[:axis] + y.shape[axis + 1 :] == x.shape[:axis] + x.shape[axis + 1 :]
    ]
    pieces += [g.pick(x, *fitting, *fitting[-2:]) for _ in range(g.pick(1, 1, 1, 2, 2, 9))]
    return g.node("Concat", *pieces[:: g.pick(1, 1, -1)], axis=g.pick(axis, axis - x.rank))


def extend_cache(g):
    """As a decoder does with its keys. The result is not read, so it is an output."""
    x = g.any(ranks=TENSORS)
    axis = g.between(0, x.rank - 1)
    past = g.input([*x.shape[:axis], (3, g.pick(0, 1, 17), 3), *x.shape[axis + 1 :]], x.dtype)
    g.node("Concat", past, x, axis=axis)
    return x


def pad(g):
    x = g.any(ranks=TENSORS)
    mode = g.pick("constant", "constant", "edge", "reflect", "wrap")
    axes = sorted({g.axis(x) % x.rank, g.axis(x) % x.rank})
    most = 3 if mode == "constant" else min(3, *(x.least(axis) - 1 for axis in axes))
    least = -1 if mode == "constant" and min(map(x.least, axes)) > 2 else 0
    filler = g.constant(g.pick(0, 1), x.dtype) if mode == "constant" and g.chance(0.5) else None
    amounts = g.integers(*(g.between(least, most) for _ in axes * 2))
    return g.node("Pad", x, amounts, filler, g.integers(*axes), mode=mode)


def positions(g, shape, size):
    require(size > 0)
    dtype = g.pick(np.int64, np.int64, np.int32)

    def make(sizes):
        return g.random.integers(-size, size, sizes, dtype)

    is_fixed = all(isinstance(extent, int) for extent in shape)
    return g.constant(make(shape)) if is_fixed and g.chance(0.5) else g.input(shape, make=make)


def gather(g):
    x = g.any(ranks=TENSORS)
    axis = g.axis(x)
    if g.chance(0.3):
        require(x.least(axis) > 0)
        computed = g.node("Cast", g.any(INTEGERS, range(4)), to=TensorProto.INT64)
        computed = g.node("ReduceMax", computed, g.integers(-1)) if computed.rank and g.chance(0.4) else computed
        return g.node("Gather", x, g.node("Mod", computed, g.constant(x.least(axis))), axis=axis)
    if g.chance(0.6):
        shape = g.pick([], [1], [g.extent(5)], [g.extent(2), 3])
        return g.node("Gather", x, positions(g, shape, x.least(axis)), axis=axis)
    shape = x.shape
    shape[axis] = g.extent(g.between(1, 5))
    return g.node("GatherElements", x, positions(g, shape, x.least(axis)), axis=axis)


def scatter(g):
    """Its operand stays in the pool, and must not be changed in place."""
    x = g.any(NUMBERS, TENSORS)
    rows = g.constant(g.random.permutation(x.least(0))[:3, None], np.int64)
    updates = g.input([rows.shape[0], *x.shape[1:]], x.dtype)
    return g.node("ScatterND", x, rows, updates, reduction=g.pick("none", "none", "add", "mul"))


def repeat(g):
    x = g.any(ranks=range(5))
    if x.rank and g.chance(0.4):
        return g.node("Tile", x, g.integers(*(g.pick(1, 1, 2) for _ in x.shape)))
    if g.chance(0.4):
        return g.node("Expand", x, g.node("Shape", g.any()))
    return g.node("Expand", x, g.integers(*g.pick([], [2]), *(g.pick(1, 4) if size == 1 else 1 for size in x.shape)))


def rearrange(g):
    if g.chance(0.5):
        return g.node("Trilu", g.any(ranks=range(2, 7)), g.constant(g.between(-2, 2)), upper=g.pick(0, 1))
    if g.chance(0.5):
        return g.node("SpaceToDepth", g.any(ranks=[4]), blocksize=2)
    return g.node("DepthToSpace", g.any(ranks=[4]), blocksize=2, mode=g.pick("DCR", "CRD"))


def resize(g):
    x = g.any(FLOATS, [4])
    scales = g.constant([1, 1, g.pick(0.5, 1, 2, 2, 3), g.pick(1, 1.5, 2, 2)], np.float32)
    require(min(x.least(2), x.least(3)) >= 2)
    coordinates = g.pick("half_pixel", "asymmetric")
    return g.node(
        "Resize", x, None, scales, mode=g.pick("nearest", "linear"), coordinate_transformation_mode=coordinates
    )


def use_size(g):
    """Integer arithmetic on an extent, which the importer turns into an expression."""
    x = g.any(NUMBERS, TENSORS)
    axis = g.axis(x)
    size = g.node("Gather", g.node("Shape", x), g.constant(axis))
    for _ in range(g.between(0, 3)):
        operator = g.pick("Add", "Sub", "Mul", "Div", "Mod", "Min", "Max")
        attributes = {"fmod": g.pick(0, 1)} if operator == "Mod" else {}
        size = g.node(operator, size, g.constant(g.pick(1, 2, 3, 5, -2, -3)), **attributes)
    require(max(map(abs, size.arrays)) < 200)
    filler = numpy_helper.from_array(np.ones(1, x.dtype))
    return g.pick(
        lambda: g.node("Add", x, g.node("Cast", size, to=type_code(x.dtype))),
        lambda: g.node("Range", g.constant(g.pick(0, 2)), size, g.constant(g.pick(1, 1, 2, -1))),
        lambda: g.node("Slice", x, g.integers(0), g.node("Unsqueeze", size, g.integers(0)), g.integers(axis)),
        lambda: g.node("Slice", x, g.node("Unsqueeze", size, g.integers(0)), g.integers(FAR), g.integers(axis)),
        lambda: g.node("ConstantOfShape", g.node("Unsqueeze", size, g.integers(0)), value=filler),
    )()


def sized_by_data(g):
    """The mask is fed, so that rounding cannot change a shape."""
    x = g.any(ranks=TENSORS)
    axis = g.axis(x)
    mask = g.input([x.shape[axis]], bool)
    if g.chance(0.5):
        return g.node("Compress", x, mask, axis=axis)
    return g.node("Gather", x, g.node("Squeeze", g.node("NonZero", mask), g.integers(0)), axis=axis)


def order(g):
    x = g.any(NUMBERS, TENSORS)
    axis = g.axis(x)
    if g.chance(0.5):
        require(x.least(axis) > 0)
        options = {"keepdims": g.pick(0, 1), "select_last_index": g.pick(0, 1)}
        return g.node(g.pick("ArgMax", "ArgMin"), x, axis=axis, **options)
    count = g.integers(g.between(1, min(x.least(axis), 4)))
    return g.node("TopK", x, count, axis=axis, largest=g.pick(0, 1), outputs=2)[0]


def through_text(g):
    x = g.any(INTEGERS, TENSORS)
    require(x.arrays[0].size < 500)
    text = g.node("Cast", x, to=TensorProto.STRING)
    moved = g.node("Slice", text, *map(g.integers, (-1, -FAR, g.axis(x), -1)))
    return g.node("Equal", text, moved) if g.chance(0.5) else g.node("Cast", moved, to=type_code(x.dtype))


STEPS = [
    *[transpose, reshape, concat] * 3,
    *[cut, gather, use_size] * 2,
    *[change_rank, extend_cache, pad, scatter, repeat, rearrange, resize, sized_by_data, order, through_text],
]
