"""Seeded random graphs, steered toward what fusion, layouts and the simplifier rewrite.

random_graphs.py FIRST_SEED COUNT compares optimised code with the interpreter, and prints each graph that differs.
"""

import sys

import numpy as np
import onnx

import isomorph
from isomorph.testing import interpret
from kernel_cases import Graph

MOST_ELEMENTS = 30_000


class RandomGraph(Graph):
    """Every step is well conditioned, so that differences in rounding stay small."""

    def __init__(self, seed):
        super().__init__(seed)
        self.shapes = {}
        for _ in range(self.pick(1, 1, 2)):
            shape = [self.pick(1, 1, 2, 3), self.pick(1, 3, 8, 16, 20, 32), self.pick(1, 4, 7, 12), self.pick(2, 9, 16)]
            # Each input has names of its own, which may or may not turn out equal.
            symbols = {
                axis: f"d{len(self.feeds)}_{axis}" for axis in range(4) if self.chance(0.2 if axis == 1 else 0.7)
            }
            self.shapes[self.input(shape, symbols)] = shape
        steps = [step for step, weight in self.STEPS.items() for _ in range(weight)]
        for _ in range(self.between(4, 24)):
            x = self.any_value()
            made = self.pick(*steps)(self, x, self.shapes[x])
            if made is not None and np.prod(made[1]) <= MOST_ELEMENTS:
                self.shapes[made[0]] = list(made[1])

    def any_value(self, fits=lambda shape: True):
        names = [name for name, shape in self.shapes.items() if fits(shape)]
        return names[-1] if self.chance(0.6) else self.pick(*names)

    def integers(self, *values):
        return self.constant(np.array(values, np.int64))

    def axis(self, shape):
        return self.between(0, len(shape) - 1)

    def unary(self, x, shape):
        if self.chance(0.4):
            return self.activation(x), shape
        return self.node(self.pick("Tanh", "Neg", "Abs", "Sigmoid", "Erf", "LeakyRelu", "Softplus"), x), shape

    def affine(self, x, shape):
        kept = self.pick(None, 1, len(shape) - 1)
        sizes = [size if axis == kept else 1 for axis, size in enumerate(shape)]
        constant = self.constant(self.random.uniform(0.5, 1.5, sizes).astype(np.float32))
        operator = self.pick("Add", "Mul", "Sub", "Div")
        return self.node(operator, *([x, constant] if operator == "Div" or self.chance(0.7) else [constant, x])), shape

    def binary(self, x, shape):
        others = [
            name
            for name, other in self.shapes.items()
            if all(a == b or 1 in (a, b) for a, b in zip(shape[::-1], other[::-1], strict=False))
        ]
        y = self.pick(*others)
        operator = self.pick("Add", "Add", "Sub", "Max", "Min", "Mul")
        return self.node(operator, x, self.node("Tanh", y) if operator == "Mul" else y), np.broadcast_shapes(
            shape, self.shapes[y]
        )

    def convolution(self, x, shape):
        if len(shape) not in (3, 4):
            return None
        rank, channels = len(shape) - 2, shape[1]
        taps, stride = self.pick((1, 1), (1, 1), (1, 1), (3, 1), (3, 1), (3, 2), (1, 2))
        groups = channels if taps > 1 and self.chance(0.4) else 1
        outputs = channels if groups > 1 or self.chance(0.4) else self.pick(4, 8, 16, 24, 40)
        weights = self.values([outputs, channels // groups] + [taps] * rank) / np.float32(
            np.sqrt(channels // groups * taps**rank)
        )
        bias = [self.constant(self.values([outputs]))] if self.chance(0.6) else []
        y = self.node(
            "Conv", x, self.constant(weights), *bias, group=groups, strides=[stride] * rank, pads=[taps // 2] * 2 * rank
        )
        return y, [shape[0], outputs, *(-(-size // stride) for size in shape[2:])]

    def product(self, x, shape):
        if len(shape) >= 2 and self.chance(0.3):
            order = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
            other = self.node(
                "Mul",
                self.node("Transpose", self.node("Tanh", x), perm=order),
                self.constant(np.float32(1 / shape[-1])),
            )
            return self.node("MatMul", x, other), [*shape[:-1], shape[-2]]
        columns = self.pick(1, 5, 16, 33)
        return self.node(
            "MatMul", x, self.constant(self.values([shape[-1], columns]) / np.float32(np.sqrt(shape[-1])))
        ), [*shape[:-1], columns]

    def transpose(self, x, shape):
        order = self.random.permutation(len(shape)).tolist()
        return self.node("Transpose", x, perm=order), [shape[axis] for axis in order]

    def reshape(self, x, shape):
        axis = self.axis(shape)
        factor = self.pick(*(n for n in (1, 2, 3, 4) if shape[axis] % n == 0))
        if axis + 1 < len(shape) and (len(shape) >= 5 or self.chance(0.6)):
            result = [*shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :]]
            return self.node("Reshape", x, self.integers(*[0] * axis, -1, *result[axis + 1 :])), result
        result = [*shape[:axis], factor, shape[axis] // factor, *shape[axis + 1 :]]
        return self.node("Reshape", x, self.integers(*[0] * axis, factor, -1, *result[axis + 2 :])), result

    def cut(self, x, shape, axis, start, end, step=1):
        y = self.node("Slice", x, *map(self.integers, (start, end, axis, step)))
        return y, [*shape[:axis], len(range(shape[axis])[start:end:step]), *shape[axis + 1 :]]

    def slice(self, x, shape):
        axis = self.axis(shape)
        return self.cut(
            x, shape, axis, *self.pick((self.between(0, shape[axis] - 1), 999), (0, 999, 2), (-1, -999, -1))
        )

    def concat(self, x, shape):
        axis = self.pick(min(1, len(shape) - 1), self.axis(shape))

        def fits(other):
            return len(other) == len(shape) and all(
                a == b for i, (a, b) in enumerate(zip(shape, other, strict=True)) if i != axis
            )

        pieces = [(x, shape)]
        if shape[axis] > 1 and self.chance(0.3):
            pieces = [self.cut(x, shape, axis, 0, shape[axis] // 2), self.cut(x, shape, axis, shape[axis] // 2, 999)]
            self.shapes.update([pieces[1]])
        pieces += [(name, self.shapes[name]) for name in (self.any_value(fits) for _ in range(self.pick(1, 1, 2)))]
        total = sum(piece[axis] for _, piece in pieces)
        return self.node("Concat", *(name for name, _ in pieces), axis=axis), [*shape[:axis], total, *shape[axis + 1 :]]

    def reduce(self, x, shape):
        axes = [2, 3] if len(shape) == 4 and self.chance(0.5) else sorted({self.axis(shape), self.axis(shape)})
        y = self.node(self.pick("ReduceMean", "ReduceMean", "ReduceMax"), x, self.integers(*axes))
        if self.chance(0.5):
            return self.node(self.pick("Sub", "Mul"), x, self.node("Sigmoid", y)), shape
        return y, [1 if axis in axes else size for axis, size in enumerate(shape)]

    def normalise(self, x, shape):
        if self.chance(0.5):
            return self.node("Softmax", x, axis=self.axis(shape)), shape
        return self.node("LayerNormalization", x, self.constant(self.values(shape[-1:])), epsilon=0.5), shape

    def resample(self, x, shape):
        if len(shape) != 4:
            return None
        if self.chance(0.4):
            return self.node(self.pick("MaxPool", "AveragePool"), x, kernel_shape=[3, 3], pads=[1] * 4), shape
        y = self.node(
            "Resize", x, '""', self.constant(np.float32([1, 1, 2, 2])), mode=self.pick("nearest", "nearest", "linear")
        )
        doubled = [*shape[:2], 2 * shape[2], 2 * shape[3]]
        if self.chance(0.5):
            y, doubled[1] = (
                self.node("Concat", *self.random.permutation([y, self.node("Tanh", y)]), axis=1),
                2 * shape[1],
            )
        return y, doubled

    def gather(self, x, shape):
        axis, count = self.axis(shape), self.between(1, 20)
        if self.chance(0.5):
            pads = [self.between(0, 2) if i % len(shape) == axis else 0 for i in range(2 * len(shape))]
            return self.node("Pad", x, self.integers(*pads)), [
                *shape[:axis],
                shape[axis] + sum(pads),
                *shape[axis + 1 :],
            ]
        indices = self.integers(*self.random.integers(-shape[axis], shape[axis], count))
        return self.node("Gather", x, indices, axis=axis), [*shape[:axis], count, *shape[axis + 1 :]]

    STEPS = {  # noqa: RUF012
        unary: 3,
        affine: 4,
        binary: 4,
        convolution: 7,
        product: 2,
        transpose: 2,
        reshape: 2,
        slice: 1,
        concat: 3,
        reduce: 2,
        normalise: 2,
        resample: 1,
        gather: 1,
    }

    def source(self):
        """The last value is an output, and so are a few others."""
        *others, last = self.shapes
        model = self.model(last)
        for name in others:
            if name not in self.feeds and self.chance(0.15):
                model.graph.output.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None))
        return model


def check(seed):
    graph = RandomGraph(seed)
    source = graph.source()
    options = graph.pick({"opt_level": 0}, *({"target": f"host/lanes={lanes}"} for lanes in (4, 8, 8, 16, 16, 16)))
    model = isomorph.compile(source, cache=False, **options)
    spoilt = {name: array.copy() for name, array in graph.feeds.items()}
    spoilt["x0"].flat[graph.random.integers(spoilt["x0"].size)] = np.nan
    for feeds in (graph.feeds, spoilt):
        actual = model.run(feeds)
        for name, expected in interpret(source, feeds).items():
            scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
            about = f"{name} of seed {seed}, {options}: {graph.inputs} {graph.lines}"
            np.testing.assert_allclose(actual[name], expected, rtol=0, atol=1e-4 * scale, err_msg=about, strict=True)


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    failures = 0
    for seed in range(first, first + count):
        print(f"seed {seed}", file=sys.stderr, flush=True)
        try:
            check(seed)
        except (AssertionError, isomorph.Error) as failure:
            failures += 1
            print(f"seed {seed} fails: {failure}", flush=True)
    sys.exit(failures > 0)
