"""What real data and weights have, and normal noise has not. Each function changes an f64 array of such noise."""

import numpy as np

FILL_VALUES = (1e20, 9.96921e36, 65535, -9999)
PRESSURE = 101325


def box(g, shape):
    """A region that spans some axes wholly, as a hole in an image does its channels."""
    spans = []
    for size in shape:
        length = size if size < 2 or g.chance(0.45) else g.between(1, size - 1)
        start = g.between(0, size - length)
        spans.append(slice(start, start + length))
    return tuple(spans)


def along_some_axes(g, shape):
    """The shape of something that varies with the channel, the row or the pixel alone."""
    axes = [g.between(0, len(shape) - 1) for _ in range(g.pick(1, 1, 2))] if shape else []
    return [size if axis in axes else 1 for axis, size in enumerate(shape)]


def with_hole(g, x):
    x[box(g, x.shape)] = 0
    return x


def mask(g, x):
    return with_hole(g, np.ones_like(x)) if g.chance(0.7) else np.array(x > g.pick(0, 1.5), float)


def whole(g, x):
    return g.pick(np.round(x), np.round(x * 4), np.floor(np.abs(x) * 60))


def filled(g, x):
    x[box(g, x.shape)] = g.pick(*FILL_VALUES)
    return x


def with_outlier(g, x):
    x[tuple(slice(at := g.between(0, size), at + 1) for size in x.shape)] = g.pick(*FILL_VALUES, 300)
    return x


def offset(g, x):
    return x + g.pick(PRESSURE, 273.15, -40)


def of_mixed_scales(g, x):
    reach = g.pick(1, 2, 4)
    return x * 10 ** g.random.uniform(-reach, reach, along_some_axes(g, x.shape))


def faint_in_places(g, x):
    x[box(g, x.shape)] *= g.pick(1e-2, 1e-4, 1e-20, 1e-39)
    return x


def pruned(g, x):
    """Whole taps or channels are zero, as in a causal filter, or nearly so."""
    return np.where(g.random.random(along_some_axes(g, x.shape)) < 0.4, x * g.pick(0, 0, 1e-3, 1e-7), x)


def counting(g, x):
    return g.pick(np.ones_like(x), np.round(x), np.array(x > 1, float))


OF_DATA = (with_hole, mask, whole, filled, filled, with_outlier, offset, of_mixed_scales, faint_in_places)
# Those that keep clear of float16's limit.
OF_SMALL_DATA = (with_hole, mask, whole, faint_in_places)
OF_WEIGHTS = (pruned, pruned, counting, of_mixed_scales, faint_in_places)
