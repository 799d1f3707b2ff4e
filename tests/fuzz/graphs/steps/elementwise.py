"""Elementwise operators, in every type, with broadcasting."""

import numpy as np

from ..builder import BOOLS, FLOATS, INTEGERS, NUMBERS, RESIZED, require
from ..case import attributes_of, bodies, type_code

FUNCTIONS = """Abs Neg Floor Ceil Round Sign Relu Sqrt Reciprocal Identity Exp Log Sin Cos Tan Atan Asin Acos Sinh Cosh
Asinh Acosh Atanh Tanh Erf Sigmoid Softplus Softsign HardSwish Mish Gelu Selu""".split()  # noqa: SIM905


def activate(g, x):
    kind = g.pick(None, "Relu", "Relu", "HardSwish", "Gelu", "Tanh", "Sigmoid")
    y = g.node(kind, x) if kind else x
    return g.node("Mul", x, y) if kind == "Sigmoid" else y


def broadcasts(x, y):
    pairs = (zip(a.shape[::-1], b.shape[::-1], strict=False) for a, b in zip(x.arrays, y.arrays, strict=True))
    return all(m == n or 1 in (m, n) for pair in pairs for m, n in pair)


def partner(g, x, dtype=None):
    """A shared value, a constant or a new input that broadcasts with `x`."""
    dtype = x.dtype if dtype is None else np.dtype(dtype)
    others = [y for y in g.pool if y is not x and y.dtype == dtype and broadcasts(x, y)]
    if others and g.chance(0.6):
        return g.pick(*others)
    shape = [g.pick(size, size, 1) for size in x.shape[g.pick(0, g.between(0, x.rank)) :]]
    if g.chance(0.5):
        return g.weights([size if isinstance(size, int) else 1 for size in shape], dtype)
    if shape and isinstance(shape[-1], tuple) and g.chance(0.3):
        # Breaks the compiler's guess that two symbols that meet are equal.
        shape[-1] = (*shape[-1][:RESIZED], 1, *shape[-1][RESIZED + 1 :])
    return g.input([g.pick(1, 1, 3) if size == 1 else size for size in shape], dtype)


def function(g):
    if g.chance(0.2):
        operator = g.pick("LeakyRelu", "Elu", "HardSigmoid", "ThresholdedRelu")
        return g.node(operator, g.any(FLOATS), alpha=g.pick(0.1, 0.25, 0.5))
    return g.node(g.pick(*FUNCTIONS), g.any(FLOATS))


def affine(g, x=None):
    x = x or g.any(FLOATS)
    kept = g.pick(None, 1, 1, x.rank - 1)
    shape = [size if axis == kept and isinstance(size, int) else 1 for axis, size in enumerate(x.shape)]
    numbers = g.random.uniform(0.5, 1.5, shape) * g.pick(1, 1, -1)
    # Identities that hold for real numbers but not for floats.
    numbers = np.full(shape, g.pick(0.0, -0.0, 1, -1, 2, np.inf)) if g.chance(0.15) else numbers
    operands = [x, g.constant(numbers, x.dtype)]
    return g.node(g.pick("Add", "Mul", "Sub", "Div"), *operands[:: g.pick(1, 1, 1, -1)])


def arithmetic(g):
    x = g.any(NUMBERS)
    operands = [x, x if g.chance(0.1) else partner(g, x)]
    return g.node(g.pick("Add", "Add", "Sub", "Mul", "Max", "Min"), *operands[:: g.pick(1, -1)])


def divide(g):
    x = g.any(NUMBERS)
    if x.dtype in FLOATS:
        return g.node("Mod", x, partner(g, x), fmod=1) if g.chance(0.3) else g.node("Div", x, partner(g, x))
    divisor = g.constant(g.pick(1, 2, 3, 7, -1, -4), x.dtype)
    divisor = g.node("BitwiseOr", partner(g, x), divisor) if g.chance(0.5) else divisor
    return g.node("Mod", x, divisor, fmod=g.pick(0, 1)) if g.chance(0.6) else g.node("Div", x, divisor)


def several(g):
    x = g.any(FLOATS)
    return g.pick(
        lambda: g.node(g.pick("Sum", "Mean", "Max"), x, partner(g, x), partner(g, x)),
        lambda: g.node("Pow", x, g.constant(g.pick(2, 3, 0.5, -1, 0, 1, 1.5), x.dtype)),
        lambda: g.node("PRelu", x, g.constant(0.25, x.dtype)),
        lambda: activate(g, affine(g, x)),
    )()


def clip(g):
    x = g.any(NUMBERS)
    low, high = (g.constant(g.pick(*bounds), x.dtype) if g.chance(0.8) else None for bounds in ((0, 1), (0, 1, 6)))
    return g.node("Clip", x, low, high)


def compare(g, x=None):
    x = x or g.any(NUMBERS)
    if x.dtype in FLOATS and g.chance(0.2):
        return g.node(g.pick("IsNaN", "IsInf"), x)
    return g.node(g.pick("Less", "Greater", "Equal", "LessOrEqual", "GreaterOrEqual"), x, partner(g, x))


def choose(g):
    x = g.any()
    condition = compare(g, x) if x.dtype in NUMBERS and g.chance(0.5) else partner(g, x, bool)
    return g.node("Where", condition, *[x, partner(g, x)][:: g.pick(1, -1)])


def bits(g):
    x = g.any(INTEGERS + BOOLS)
    if x.dtype.kind == "u" and g.chance(0.4):
        return g.node("BitShift", x, g.constant(g.between(0, 7), x.dtype), direction=g.pick("LEFT", "RIGHT"))
    prefix = "" if x.dtype in BOOLS else "Bitwise"
    if g.chance(0.25):
        return g.node(g.pick("Abs", "Neg", "Sign") if x.dtype.kind == "i" else f"{prefix}Not", x)
    return g.node(prefix + g.pick("And", "Or", "Xor"), x, partner(g, x))


def cast(g):
    x = g.any()
    y = g.node("Cast", x, to=type_code(g.pick(*NUMBERS, *BOOLS, *FLOATS, g.float, g.float)))
    return g.node("Cast", y, to=type_code(x.dtype)) if g.chance(0.4) else y


def known(g):
    """Later steps on this value are folded, and must give what they would have computed."""
    numbers = g.numbers(g.pick([], [5], [3, 4], [1, 3, 4, 6]), g.pick(g.float, g.float, *NUMBERS))
    g.spoil(numbers)
    return g.node("Identity", g.constant(numbers))


def echo(g):
    """Repeats a node with the same operands, swapped ones or look-alike weights, to tempt whatever shares work."""
    require(g.nodes)
    node = g.pick(*g.nodes[-4:])
    require(len(node.output) == 1 and not bodies(node) and all(node.input))
    operands = [g.values[name] for name in node.input]
    place = g.between(0, len(operands) - 1)
    if operands[place].name in g.constants and operands[place].dtype in FLOATS and operands[place].rank > 1:
        operands[place] = g.constant(g.look_alike(operands[place].arrays[0]))
    elif node.op_type in ("Add", "Sub", "Mul", "Max", "Less"):
        operands.reverse()
    return g.node(f"{node.domain}.{node.op_type}", *operands, **attributes_of(node))


STEPS = [
    *[function, affine, arithmetic] * 3,
    divide,
    several,
    clip,
    compare,
    choose,
    bits,
    cast,
    cast,
    known,
    echo,
    echo,
]
