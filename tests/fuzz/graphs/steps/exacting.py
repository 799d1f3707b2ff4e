"""Patterns whose results are exact or nearly so, and which a careless transform, fold or join would spoil."""

import numpy as np

from .. import textures
from ..builder import F32, FLOATS, HALVES
from ..case import type_code
from .elementwise import partner
from .images import channels_first, conv, image, wide_window
from .rows import project


def fed(g, shape, dtype, *kinds):
    return g.input(shape, make=lambda sizes: g.textured(sizes, kinds).astype(dtype))


def layer(g, kinds, make_weights, bias=None, dtype=None):
    """A product or a convolution, of an input with one of those `kinds` of texture."""
    dtype, outputs = dtype or g.pick(g.float, *F32), g.pick(1, 8, 24, 32)
    if g.chance(0.35):
        x = fed(g, [g.extent(g.pick(1, 9, 60)), g.pick(3, 16, 70)], dtype, *kinds)
        y = g.node("MatMul", x, g.constant(make_weights([x.fixed(1), outputs]), dtype))
        return y if bias is None else g.node("Add", y, g.constant(bias, dtype))
    space, taps, attributes = wide_window(g)
    outputs, channels = (32, g.pick(24, 32)) if g.chance(0.65) else (outputs, g.pick(1, 3, 8))
    x = channels_first(g, fed(g, [1, *space, channels], dtype, *kinds))
    biases = [] if bias is None else [g.constant([bias] * outputs, dtype)]
    return g.node("Conv", x, g.constant(make_weights([outputs, channels, *taps]), dtype), *biases, **attributes)


def decide(g, y):
    """A step at which a last bit makes a difference of one."""
    return g.pick(
        lambda: g.node(g.pick("Floor", "Floor", "Ceil"), y),
        lambda: g.node("Cast", y, to=type_code(g.pick(np.int32, np.int64, bool))),
        lambda: g.node(g.pick("Equal", "Greater", "LessOrEqual"), y, g.constant(g.pick(0, 0, 1), y.dtype)),
    )()


def count(g):
    def make_weights(shape):
        return g.textured(shape, [textures.counting, textures.whole])

    y = layer(g, [textures.mask, textures.whole], make_weights, g.pick(None, None, 3))
    if g.chance(0.6):
        operator, number = g.pick(("Div", 3), ("Div", 7), ("Div", 10), ("Mul", 0.1))
        y = g.node(operator, y, g.constant(number, y.dtype))
    return decide(g, y) if g.chance(0.8) else y


def silence(g):
    """A sum of zeros, and the tiny number that keeps a logarithm of it finite."""
    epsilon = g.pick(None, 1e-38, 1e-38, 1e-42, 1e-30)
    y = layer(g, [textures.with_hole, textures.mask], lambda shape: g.random.random(shape) / 8, epsilon)
    return g.node("Log", g.node("Abs", y) if g.chance(0.3) else y) if g.chance(0.6) else decide(g, y)


def swamp(g):
    """Large values lie beside a window, or inside it where a weight is tiny."""

    def make_weights(shape):
        weights = g.random.standard_normal(shape) / 16
        weights.flat[g.random.integers(weights.size, size=g.pick(0, 0, 3, 100))] *= g.pick(0, 1e-3, 1e-6)
        return weights

    kinds = [textures.filled, textures.with_outlier, textures.of_mixed_scales, textures.faint_in_places]
    y = layer(g, kinds, make_weights, dtype=F32[0])
    return g.node("Clip", y, g.constant(-100, y.dtype), g.constant(100, y.dtype))


def centre(g):
    """An offset is taken off exactly, before a layer that it would swamp."""
    channels, offset = g.pick(3, 8, 16), g.pick(textures.PRESSURE, textures.PRESSURE, 1000, 128)
    spread = g.pick(0, 1, 1, 1)
    shape = [1, channels, g.extent(5, 2), g.extent(9, 2)]
    x = g.input(shape, make=lambda sizes: np.float32(g.random.standard_normal(sizes) * spread + offset))
    if g.chance(0.6):
        chosen = g.random.permutation(np.eye(channels))[..., None, None]
        x = g.node("Conv", x, g.constant(chosen, x.dtype), g.constant([-offset] * channels, x.dtype))
    else:
        scale = g.pick(0.5, 2, 0.3)
        x = g.node("Add", g.node("Mul", x, g.constant(scale, x.dtype)), g.constant(-offset * scale, x.dtype))
    y = conv(g, x, g.pick(4, 16))
    return decide(g, y) if g.chance(0.2) else y


def threshold(g):
    y = conv(g, image(g), g.pick(3, 16)) if g.chance(0.5) else project(g, g.any(FLOATS, [2, 3]), g.pick(5, 16))
    return decide(g, g.node(g.pick("Mul", "Div", "Add"), y, g.constant(g.pick(0.3, 7), y.dtype)))


def meet_own_cast(g):
    """Both sides are one number, however wide the compiler keeps it."""
    x = g.any(HALVES, range(1, 5))
    y = g.pick(
        lambda: g.node(g.pick("Mul", "Add"), x, partner(g, x)),
        lambda: g.node("Tanh", x),
        lambda: project(g, x, 16),
    )()
    back = g.pick(
        lambda: g.node("Cast", y, to=type_code(np.float32)),
        lambda: g.node("ReduceMax", g.node("Cast", y, to=type_code(np.float32)), g.integers(-1)),
        lambda: g.node("Slice", g.node("Concat", y, x, axis=0), g.integers(0), g.node("Shape", y, end=1)),
    )()
    return g.node(g.pick("Equal", "Less", "Sub"), y, g.node("Cast", back, to=type_code(y.dtype)))


STEPS = [count, count, silence, swamp, swamp, centre, threshold, meet_own_cast]
