"""Convolutions and pooling, in the patterns that the simplifier and each generator look for."""

import numpy as np

from ..builder import FLOATS, require
from .elementwise import activate, affine

WIDE_CHANNELS = (24, 30, 32)
# Each is a stride and the taps.
WIDE_FILTERS = (
    (2, [3, 3]),
    (2, [3, 3]),
    (1, [5, 5]),
    (1, [1, 7]),
    (1, [3, 2]),
    (1, [3]),
    (1, [5]),
    (1, [7]),
    (1, [11]),
)
WIDEST_FILTER = 11


def channels_first(g, x):
    return g.node("Transpose", x, perm=[0, x.rank - 1, *range(1, x.rank - 1)])


def image(g, channels=None, side=1):
    """A value with fixed channels and at least `side` pixels each way."""

    def fits(x):
        wide_enough = x.shape[1] in channels if channels else isinstance(x.shape[1], int) and x.shape[1] > 0
        return x.dtype in FLOATS and wide_enough and min(map(x.least, range(2, x.rank))) >= side

    ranks = [4] if side > 1 else g.pick([4], [4], [4], [3, 4, 5], [3])
    if any(x.rank in ranks and fits(x) for x in g.pool):
        return g.any(FLOATS, ranks, fits)
    batch, count = g.extent(g.pick(1, 1, 2)), g.stretched(g.pick(*channels or (1, 3, 8, 16, 20, 32)))
    space = [g.extent(side + g.between(0, 9), max(side, 2)) for _ in range(g.pick(*ranks) - 2)]
    if g.chance(0.5):
        return g.input([batch, count, *space])
    return channels_first(g, g.input([batch, *space, count]))


def window(g, x, most_taps):
    taps = [g.between(1, most_taps) for _ in x.shape[2:]]
    dilations = [g.pick(1, 1, 1, 2) for _ in taps]
    pads = [g.between(0, tap - 1) for tap in taps * 2]
    for axis, (tap, dilation) in enumerate(zip(taps, dilations, strict=True)):
        require(x.least(axis + 2) > (tap - 1) * dilation - pads[axis] - pads[axis + len(taps)])
    return taps, {"strides": [g.pick(1, 1, 2, 3) for _ in taps], "dilations": dilations, "pads": pads}


def conv(g, x, outputs, taps=None, **attributes):
    outputs = outputs if "group" in attributes else g.stretched(outputs)
    shape = [outputs, x.fixed(1) // attributes.get("group", 1), *(taps or [1] * (x.rank - 2))]
    is_fed = g.chance(0.04)
    weights = g.input(shape, x.dtype) if is_fed else g.weights(shape, x.dtype, np.prod(shape[1:]))
    return g.node("Conv", x, weights, *([g.weights([outputs], x.dtype)] if g.chance(0.6) else []), **attributes)


def finish(g, y):
    if g.chance(0.2):
        statistics = [g.constant(g.random.uniform(0.5, 1.5, y.fixed(1)), y.dtype) for _ in range(4)]
        y = g.node("BatchNormalization", y, *statistics)
    return activate(g, affine(g, y) if g.chance(0.3) else y)


def dense(g):
    x = image(g)
    taps, attributes = window(g, x, 4)
    groups = g.pick(1, 1, 1, *(n for n in (2, 3, 4) if x.fixed(1) % n == 0))
    return finish(g, conv(g, x, groups * g.pick(1, 2, 4, 5, 8, 16, 23), taps, group=groups, **attributes))


def pointwise(g):
    x = image(g)
    if g.chance(0.25):
        x = g.node("Mul", x, g.constant(g.pick(0.5, -1.3), x.dtype))
        x = g.node("Add", x, g.constant(0.7, x.dtype)) if g.chance(0.5) else x
    y = conv(g, x, g.pick(x.fixed(1), x.fixed(1), 4, 16, 37, 64))
    y = conv(g, y, g.pick(3, 8, x.fixed(1))) if g.chance(0.3) else finish(g, y)
    return g.node("Add", y, x) if y.shape == x.shape and g.chance(0.6) else y


def wide_window(g):
    """An image's extents, and the taps and attributes of a filter on it, for which Winograd's method tends to pay."""
    stride, taps = g.pick(*[(1, [3, 3])] * 4, *WIDE_FILTERS)
    sides = [g.between(WIDEST_FILTER, 16) * stride for _ in taps] if len(taps) > 1 else [g.between(60, 200)]
    attributes = {
        "strides": [stride] * len(taps),
        "pads": [g.pick(tap // 2, tap // 2, g.between(0, tap - 1)) for tap in taps * 2],
        "dilations": [g.pick(1, 1, 1, 2) if stride == 1 and tap <= 5 else 1 for tap in taps],
    }
    return [g.extent(side, WIDEST_FILTER) for side in sides], taps, attributes


def winograd(g):
    space, taps, attributes = wide_window(g)

    def fits(x):
        return x.shape[1] in WIDE_CHANNELS and min(map(x.least, range(2, x.rank))) >= WIDEST_FILTER

    if any(x.dtype in FLOATS and x.rank == len(taps) + 2 and fits(x) for x in g.pool):
        x = g.any(FLOATS, [len(taps) + 2], fits)
    elif g.chance(0.25):
        x = activate(g, conv(g, g.input([1, 3, *space]), g.pick(*WIDE_CHANNELS)))
    else:
        x = channels_first(g, g.input([g.pick(1, 1, 1, 2), *space, g.pick(*WIDE_CHANNELS)]))
    return finish(g, conv(g, x, g.pick(*WIDE_CHANNELS, 48), taps, **attributes))


def depthwise(g):
    x = image(g)
    taps, attributes = window(g, x, 5)
    return finish(g, conv(g, x, x.fixed(1), taps, group=x.fixed(1), **attributes))


def narrow_groups(g):
    x = image(g, (16, 32))
    taps, attributes = window(g, x, 3)
    groups = x.fixed(1) // g.pick(*(n for n in (1, 2, 4) if x.fixed(1) % n == 0))
    return finish(g, conv(g, x, groups * g.pick(1, 2, 4, 8), taps, group=groups, **attributes))


def dilated(g):
    """Its outer taps lie mostly in the padding, or wholly."""
    x = image(g, side=2)
    x = conv(g, x, g.pick(8, 16)) if g.chance(0.5) else x
    reach = [g.between(2, 12) for _ in x.shape[2:]]
    pads = [g.pick(each, each, each + 1) for each in reach * 2]
    strides = [g.pick(1, 1, 1, 2) for _ in reach]
    return finish(g, conv(g, x, g.pick(5, 16, 32), [3] * len(reach), dilations=reach, pads=pads, strides=strides))


def group_norm(g):
    """As PyTorch's exporters spell it."""
    x = conv(g, image(g), g.pick(8, 24, 32))
    require(min(map(x.least, range(x.rank))) > 0)
    groups = g.pick(*(n for n in (1, 2, 4, 8) if x.fixed(1) % n == 0))
    grouped = g.node("Reshape", x, g.integers(0, groups, -1))
    grouped = g.node("InstanceNormalization", grouped, *(g.weights([groups], x.dtype) for _ in range(2)), epsilon=0.01)
    return conv(g, activate(g, g.node("Reshape", grouped, g.node("Shape", x))), g.pick(4, 16))


def separable(g):
    taps, stride = g.pick(3, 3, 5), g.pick(1, 1, 2)
    x = image(g, (8, 16, 24, 32), 12 * stride)
    spread = conv(g, x, x.fixed(1), [taps] * 2, group=x.fixed(1), strides=[stride] * 2, pads=[taps // 2] * 4)
    return finish(g, conv(g, activate(g, spread), g.pick(8, 24, 32)))


def transposed(g):
    x = image(g)
    taps, attributes = window(g, x, 3)
    attributes = {"strides": taps} if g.chance(0.4) else attributes
    weights = g.weights([x.fixed(1), g.pick(1, 1, 4, 9, 16), *taps], x.dtype, x.fixed(1))
    y = g.node("ConvTranspose", x, weights, group=g.pick(1, 1, x.fixed(1)), **attributes)
    require(min(map(y.least, range(2, y.rank))) > 0)
    return activate(g, y)


def pool(g):
    x = image(g)
    taps, attributes = window(g, x, g.pick(3, 3, 7) if x.rank < 5 else 3)
    attributes |= {"kernel_shape": taps, "ceil_mode": g.pick(0, 0, 1), "dilations": None}
    if g.chance(0.5):
        return g.node("MaxPool", x, **attributes)
    return g.node("AveragePool", x, count_include_pad=g.pick(0, 1), **attributes)


def align_regions(g):
    x = image(g, (3, 8, 16, 20, 32), 2)
    require(x.dtype == np.float32 and x.least(0) > 0)
    count = g.between(1, 5)
    # Every engine finds exactly the same weights for quarters of a pixel, and counts that are powers of two.
    boxes = g.constant(np.sort(g.random.integers(-4, 40, (count, 2, 2)), 1).reshape(count, 4) / 4, np.float32)
    return g.node("RoiAlign", x, boxes, g.integers(*[0] * count), output_height=4, output_width=8, sampling_ratio=2)


def segment(g):
    scales = g.constant([1, 1, g.pick(1, 2), g.pick(1.5, 2, 4)], np.float32)
    enlarged = g.node("Resize", image(g, side=2), None, scales, mode="linear")
    return g.node(g.pick("ReduceMax", "ReduceSum"), enlarged, g.integers(1))


def gate(g):
    x = image(g)
    x = conv(g, x, g.pick(8, 16)) if g.chance(0.7) else x
    pooled = g.node(g.pick("GlobalAveragePool", "GlobalAveragePool", "GlobalMaxPool"), x)
    return g.node("Mul", x, g.node("Sigmoid", pooled)) if g.chance(0.7) else pooled


def pyramid(g):
    coarse = image(g, side=2)
    scales = g.constant([1, 1, 2, 2], np.float32)
    enlarged = g.node("Resize", coarse, None, scales, coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    fine = g.input([enlarged.shape[0], g.pick(4, 8), *enlarged.shape[2:]], coarse.dtype)
    fine = activate(g, enlarged) if g.chance(0.4) else fine
    return conv(g, g.node("Concat", *[enlarged, fine][:: g.pick(1, -1)], axis=1), g.pick(8, 16))


STEPS = [
    dense,
    dense,
    pointwise,
    pointwise,
    pointwise,
    winograd,
    winograd,
    depthwise,
    narrow_groups,
    dilated,
    group_norm,
    separable,
    transposed,
    pool,
    align_regions,
    segment,
    gate,
    pyramid,
]
