"""Seeded random layers for each generator, compiled and compared with the interpreter's formulas.

A script, because the guard pages that `test_kernels.py` asks for are set for a whole process:
kernel_cases.py LANES FIRST_SEED COUNT. It prints each program, with the methods of its kernels.
"""

import sys

import numpy as np
from ml_dtypes import bfloat16

import isomorph
import isomorph.testing
from graphs import build


class Graph:
    """Builds a model's text. Sizes are symbolic in about half of the models."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.is_symbolic = self.chance(0.5)
        self.dtype, self.type_name = np.float32, "float"
        self.inputs, self.lines, self.weights, self.feeds = [], [], {}, {}

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def between(self, low, high):
        return int(self.random.integers(low, high + 1))

    def chance(self, probability):
        return self.random.random() < probability

    def values(self, shape):
        return self.random.standard_normal(shape).astype(self.dtype)

    def input(self, shape, symbols=(), integers=None):
        name = f"x{len(self.feeds)}"
        self.feeds[name] = self.values(shape) if integers is None else integers
        names = dict(symbols) if self.is_symbolic else {}
        sizes = ",".join(str(names.get(axis, size)) for axis, size in enumerate(shape))
        self.inputs.append(f"{self.type_name if integers is None else 'int32'}[{sizes}] {name}")
        return name

    def filters(self, shape):
        """Some are exact in 16 bits, and so are stored that way."""
        weights = self.values(shape) / np.float32(np.sqrt(np.prod(shape[1:])))
        return self.constant(weights.astype(self.pick(np.float32, np.float32, np.float16, bfloat16)).astype(self.dtype))

    def constant(self, array):
        name = f"w{len(self.weights)}"
        self.weights[name] = np.asarray(array)
        return name

    def node(self, operator, *operands, **attributes):
        name = f"v{len(self.lines)}"
        settings = ", ".join(f"{key} = {value!r}".replace("'", '"') for key, value in attributes.items())
        self.lines.append(f"{name} = {operator} {f'<{settings}>' if settings else ''} ({', '.join(operands)})")
        return name

    def image(self, channels, space, channels_last):
        """An image as a model's caller gives it, or as it lies between layers."""
        batch, names = self.pick(1, 1, 2), ["depth", "height", "width"][-len(space) :]
        if not channels_last:
            return self.input([batch, channels, *space], {0: "batch", **dict(enumerate(names, 2))})
        pixels = self.input([batch, *space, channels], {0: "batch", **dict(enumerate(names, 1))})
        return self.node("Transpose", pixels, perm=[0, len(space) + 1, *range(1, len(space) + 1)])

    def conv(self, x, outputs, channels, taps, *, fed=False, **attributes):
        shape = [outputs, channels, *taps]
        weights = self.input(shape) if fed else self.filters(shape)
        return self.node("Conv", x, weights, self.constant(self.values([outputs])), **attributes)

    def activation(self, x):
        kind = self.pick("Identity", "Relu", "HardSwish", "Sigmoid")
        return self.node("Mul", x, self.node(kind, x)) if kind == "Sigmoid" else self.node(kind, x)

    def window(self, rank, most_taps=5):
        """Taps, attributes, and an image's extents that are large enough."""
        taps = [self.between(1, most_taps) for _ in range(rank)]
        dilations = [self.pick(1, 1, 1, 2, 3) for _ in taps]
        pads = [self.between(0, tap - 1) for tap in taps * 2]
        space = [(tap - 1) * step + self.between(1, 14) for tap, step in zip(taps, dilations, strict=True)]
        space[-1] += self.pick(0, 0, 40)
        return taps, {"strides": [self.pick(1, 1, 2, 3) for _ in taps], "dilations": dilations, "pads": pads}, space

    def model(self, result):
        return build(
            f"({', '.join(self.inputs)}) => ({self.type_name} y) {{ {' '.join(self.lines)} y = Identity({result}) }}",
            **self.weights,
        )


def dense(graph):
    taps, window, space = graph.window(graph.pick(1, 2, 2))
    groups, channels, outputs = graph.pick(1, 1, 2, 3), graph.between(1, 12), graph.between(1, 40)
    x = graph.image(groups * channels, space, graph.chance(0.6))
    return graph.activation(
        graph.conv(x, groups * outputs, channels, taps, fed=graph.chance(0.2), group=groups, **window)
    )


def volume(graph):
    taps, window, space = graph.window(3, 3)
    space = [min(size, 9) for size in space]
    groups, channels, outputs = graph.pick((1, 3, 20), (1, 16, 24), (2, 5, 7), (18, 1, 1))
    x = graph.image(groups * channels, space, graph.chance(0.6))
    return graph.activation(
        graph.conv(x, groups * outputs, channels, taps, fed=graph.chance(0.2), group=groups, **window)
    )


def dilated(graph):
    reach = [graph.between(2, 14) for _ in range(graph.pick(1, 2, 2))]
    channels, outputs = graph.pick(3, 16, 40), graph.between(1, 70)
    x = graph.image(channels, [graph.between(1, 30) for _ in reach], graph.chance(0.8))
    window = {"dilations": reach, "pads": [each + graph.pick(0, 0, 3) for each in reach * 2]}
    return graph.conv(x, outputs, channels, [3] * len(reach), strides=[graph.pick(1, 1, 2) for _ in reach], **window)


def narrow_groups(graph):
    taps, window, space = graph.window(graph.pick(1, 2, 2), 3)
    groups, (channels, outputs) = graph.between(8, 19), graph.pick((1, 2), (1, 8), (2, 2), (4, 4), (3, 2), (4, 1))
    x = graph.image(groups * channels, space, graph.chance(0.8))
    y = graph.conv(x, groups * outputs, channels, taps, fed=graph.chance(0.2), group=groups, **window)
    return graph.conv(y, 8, groups * outputs, [1] * len(taps)) if graph.chance(0.5) else y


def recurrent(graph):
    operator, gates, attributes = graph.pick(
        ("RNN", 1, {}),
        ("GRU", 3, {}),
        ("GRU", 3, {"linear_before_reset": 1}),
        ("LSTM", 4, {}),
        ("LSTM", 4, {"clip": 1.5}),
    )
    direction, count = graph.pick(("forward", 1), ("reverse", 1), ("bidirectional", 2))
    steps, batch, depth, hidden = (
        graph.between(1, 7),
        graph.pick(1, 2, 5, 19),
        graph.between(1, 9),
        graph.pick(1, 7, 16, 37),
    )
    x = graph.input([steps, batch, depth], {0: "time", 1: "batch"})
    weights = [graph.filters([count, gates * hidden, size]) for size in (depth, hidden)]
    bias = graph.constant(graph.values([count, 2 * gates * hidden]))
    lengths = graph.input([batch], {0: "batch"}, graph.random.integers(0, steps + 1, batch, np.int32))
    states = [graph.input([count, batch, hidden], {1: "batch"}) for _ in range(2 if operator == "LSTM" else 1)]
    peepholes = [graph.constant(graph.values([count, 3 * hidden]))] if operator == "LSTM" and graph.chance(0.5) else []
    operands = [x, *weights, bias, graph.pick(lengths, '""'), *states, *peepholes]
    return graph.node(operator, *operands, hidden_size=hidden, direction=direction, **attributes)


def doubles(graph):
    graph.dtype, graph.type_name = np.float64, "double"
    return graph.pick(dense, pointwise, depthwise, matmul, matmul, volume, recurrent)(graph)


def pointwise(graph):
    channels, outputs = graph.pick(3, 8, 20, 64, 130), graph.pick(1, 4, 8, 24, 37, 80, 100, 192)
    x = graph.image(channels, [graph.between(1, 20), graph.between(1, 24)], graph.chance(0.8))
    y = graph.activation(graph.conv(x, outputs, channels, [1, 1]))
    residual = graph.node("Add", y, graph.conv(x, outputs, channels, [1, 1]))
    return graph.conv(
        graph.node("Concat", residual, x, y, axis=1), 9, 2 * outputs + channels, [1, 1], strides=[graph.pick(1, 2)] * 2
    )


def winograd(graph):
    stride, taps = graph.pick(
        (1, [3, 3]), (1, [3, 3]), (2, [3, 3]), (1, [5, 5]), (1, [1, 3]), (1, [1, 7]), (2, [5, 4]), (1, [3, 2])
    )
    channels, outputs = graph.pick(30, 32, 48, 64), graph.pick(24, 32, 52, 80)
    x = graph.image(channels, [stride * graph.between(13, 22), stride * graph.between(13, 26)], True)
    pads = [graph.between(0, tap - 1) for tap in taps * 2]
    dilations = [graph.pick(1, 1, 2, 3) if stride == 1 and tap <= 5 else 1 for tap in taps]
    y = graph.conv(x, outputs, channels, taps, strides=[stride] * 2, pads=pads, dilations=dilations)
    return graph.activation(y)


def depthwise(graph):
    taps, window, space = graph.window(graph.pick(1, 2, 2), graph.pick(5, 5, 9))
    channels = graph.pick(2, 7, 16, 24, 43)
    x = graph.image(channels, space, graph.chance(0.8))
    return graph.activation(graph.conv(x, channels, 1, taps, fed=graph.chance(0.2), group=channels, **window))


def separable(graph):
    channels, taps, stride = graph.pick(8, 16, 44), graph.pick(3, 5), graph.pick(1, 2)
    x = graph.image(channels, [stride * graph.between(12, 30), stride * graph.between(12, 50)], True)
    filtered = graph.conv(x, channels, 1, [taps] * 2, group=channels, strides=[stride] * 2, pads=[taps // 2] * 4)
    return graph.activation(graph.conv(graph.activation(filtered), graph.pick(8, 24, 100), channels, [1, 1]))


def transposed(graph):
    taps, window, space = graph.window(graph.pick(1, 2), 4)
    groups, channels, outputs = graph.pick(1, 1, 2), graph.between(1, 10), graph.between(1, 20)
    if graph.chance(0.3):
        groups, channels, outputs = graph.between(2, 40), 1, 1
    if graph.chance(0.4):
        window = {"strides": taps}
    x = graph.image(groups * channels, [size + 3 for size in space], graph.chance(0.7))
    weights = graph.constant(graph.values([groups * channels, outputs, *taps]))
    return graph.activation(graph.node("ConvTranspose", x, weights, group=groups, **window))


def matmul(graph):
    batch = graph.pick([], [3], [2, 2])
    rows, depth, columns = (graph.pick(1, 2, 7, 16, 33, 100, 300) for _ in range(3))

    def operand(shape, symbols, batch):
        if graph.chance(0.35):
            return graph.constant(graph.values([*batch, *shape]) / np.float32(np.sqrt(depth)))
        if graph.chance(0.6):
            return graph.input([*batch, *shape], enumerate(symbols, len(batch)))
        stored = graph.input([*batch, *shape[::-1]], enumerate(symbols[::-1], len(batch)))
        return graph.node("Transpose", stored, perm=[*range(len(batch)), len(batch) + 1, len(batch)])

    left = operand([rows, depth], "mk", batch)
    right = operand([depth, columns], "kn", graph.pick(batch, batch[1:], []))
    return graph.activation(graph.node("MatMul", left, right))


def formulas(graph):
    taps, window, space = graph.window(2, 3)
    x = graph.image(graph.pick(1, 5, 16, 70), space, graph.chance(0.6))
    axes = graph.constant(np.array(graph.pick([1], [3], [2, 3], [0, 2], [1, 2, 3])))
    scales = graph.constant(np.float32([1, 1, graph.pick(0.5, 1, 2, 3), graph.pick(1, 1.5, 2, 4)]))
    return graph.pick(
        lambda: graph.node("MaxPool", x, kernel_shape=taps, **window),
        lambda: graph.node("AveragePool", x, kernel_shape=taps, **window),
        lambda: graph.node("Softmax", graph.activation(x), axis=graph.between(1, 3)),
        lambda: graph.node(graph.pick("ReduceMean", "ReduceMax", "ReduceSumSquare"), x, axes),
        lambda: graph.node("Sub", x, graph.node("ReduceMean", x, axes)),
        lambda: graph.node("Resize", x, '""', scales, mode=graph.pick("nearest", "linear")),
        lambda: graph.node("Concat", graph.activation(x), x, axis=graph.between(1, 3)),
        lambda: graph.node(
            "Pad", x, graph.constant(np.array([0, 1, 0, 2, 0, 0, 1, 3])), mode=graph.pick("constant", "edge")
        ),
    )()


FAMILIES = [dense, pointwise, winograd, depthwise, separable, transposed, matmul, formulas, formulas]
FAMILIES += [volume, dilated, narrow_groups, recurrent, doubles]


def spoil(graph):
    """The feeds with a NaN and both infinities in the first input."""
    feeds = {name: array.copy() for name, array in graph.feeds.items()}
    for array in list(feeds.values())[:1]:
        array.flat[graph.random.integers(array.size, size=3)] = [np.nan, np.inf, -np.inf]
    return feeds


def check(lanes, seed):
    graph = Graph(seed)
    source = graph.model(FAMILIES[seed % len(FAMILIES)](graph))
    model = isomorph.compile(source, target=f"host/lanes={lanes}", cache=False)
    for feeds in (graph.feeds, spoil(graph)):
        expected = isomorph.testing.interpret(source, feeds)["y"]
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
        about = f"seed {seed}: {graph.inputs} {graph.lines}"
        bound = 2e-5 if graph.dtype == np.float32 else 1e-13
        np.testing.assert_allclose(
            model.run(feeds)["y"], expected, rtol=0, atol=bound * scale, err_msg=about, strict=True
        )
    return model.as_text()


if __name__ == "__main__":
    lanes, first, count = map(int, sys.argv[1:])
    for seed in range(first, first + count):
        print(f"seed {seed}", file=sys.stderr, flush=True)
        print(check(lanes, seed))
