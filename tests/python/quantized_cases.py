"""Seeded random integer, block-quantised and bf16 layers, compiled and compared with the interpreter's formulas.

A script, as kernel_cases.py is: quantized_cases.py TARGET FIRST_SEED COUNT.
"""

import sys

import ml_dtypes
import numpy as np
from onnx import helper

import isomorph
import isomorph.testing
from kernel_cases import Graph

BYTES = (np.uint8, np.int8)


class IntegerGraph(Graph):
    def codes(self, shape, dtype):
        """Half of the tensors hold only their type's two extremes, which make 16-bit sums saturate."""
        limits = ml_dtypes.iinfo(dtype)
        if self.chance(0.5):
            return self.random.choice([limits.min, limits.max], shape).astype(dtype)
        return self.random.integers(limits.min, limits.max + 1, shape).astype(dtype)

    def fed(self, array, symbols=()):
        name = self.input(array.shape, symbols)
        self.feeds[name] = array
        self.inputs[-1] = (
            self.inputs[-1]
            .replace("float", {"float32": "float"}.get(array.dtype.name, array.dtype.name))
            .replace("[]", "")
        )
        return name

    def operand(self, array, chance_of_being_fed):
        return self.fed(array) if self.chance(chance_of_being_fed) else self.constant(array)

    def pixels(self, channels, space, dtype):
        if self.chance(0.3):
            return self.fed(self.codes([self.pick(1, 2), channels, *space], dtype), {0: "batch", 2: "height"})
        pixels = self.fed(self.codes([self.pick(1, 2), *space, channels], dtype), {0: "batch", 1: "height"})
        return self.node("Transpose", pixels, perm=[0, len(space) + 1, *range(1, len(space) + 1)])

    def weights_zero(self, outputs, dtype):
        middle = np.array(128 if dtype == np.uint8 else 0, dtype)
        return self.constant(self.pick(middle, middle, self.codes([], dtype), self.codes([outputs], dtype)))

    def scale(self, shape, size):
        return self.constant((size * self.random.uniform(0.5, 2, shape)).astype(np.float32))

    def qlinear_conv(self, x, dtype, shape, **attributes):
        weight_type, outputs = self.pick(*BYTES), shape[0]
        weights = self.operand(self.codes(shape, weight_type), 0.2), self.scale([outputs], 0.01)
        size = np.sqrt(np.prod(shape[1:]))
        bias = self.constant(self.random.integers(-9000, 9000, outputs).astype(np.int32))
        data = x, self.scale([], 1), self.operand(self.codes([], dtype), 0.3)
        result = self.scale([], 2 * size), self.constant(self.codes([], dtype) // 2)
        zero = self.weights_zero(outputs, weight_type)
        return self.node("QLinearConv", *data, *weights, zero, *result, bias, **attributes)

    def model(self, result):
        model = super().model(self.node("Cast", result, to=11))
        model.graph.output[0].type.tensor_type.elem_type = 11
        model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
        return model


def integer_conv(graph):
    taps, window, space = graph.window(graph.pick(1, 2, 2), 4)
    groups, channels, outputs = graph.pick(1, 1, 2), graph.pick(1, 3, 4, 6, 16, 21), graph.between(1, 70)
    data_type, weight_type = graph.pick(*BYTES), graph.pick(*BYTES)
    x = graph.pixels(groups * channels, space, data_type)
    weights = graph.operand(graph.codes([groups * outputs, channels, *taps], weight_type), 0.2)
    zeros = graph.operand(graph.codes([], data_type), 0.3), graph.weights_zero(groups * outputs, weight_type)
    return graph.node("ConvInteger", x, weights, *zeros, group=groups, **window)


def integer_matmul(graph):
    rows, depth, columns = graph.between(1, 40), graph.pick(1, 7, 32, 66, 700), graph.pick(1, 8, 24, 37, 64, 130)
    left_type, right_type = graph.pick(*BYTES), graph.pick(*BYTES)
    left = graph.fed(graph.codes([2, rows, depth], left_type), {1: "rows"})
    right = graph.operand(graph.codes([*graph.pick([], [], [2]), depth, columns], right_type), 0.3)
    zeros = graph.operand(graph.codes([], left_type), 0.5), graph.weights_zero(columns, right_type)
    return graph.node("MatMulInteger", left, right, *zeros)


def integer_separable(graph):
    channels, taps, dtype = graph.pick(7, 8, 16, 44), graph.pick(3, 5), graph.pick(*BYTES)
    x = graph.pixels(channels, [graph.between(12, 24), graph.between(12, 50)], dtype)
    spread = graph.qlinear_conv(x, dtype, [channels, 1, taps, taps], group=channels, pads=[taps // 2] * 4)
    return graph.qlinear_conv(spread, dtype, [graph.pick(8, 24, 50), channels, 1, 1])


def packed_matmul(graph):
    bits, block = graph.pick(2, 4, 4, 8), graph.pick(16, 32, 32, 128)
    depth, columns = graph.pick(16, 64, 96, 200, 256), graph.pick(1, 8, 32, 50, 96)
    blocks = -(-depth // block)
    x = graph.input([*graph.pick([], [1], [2]), graph.pick(1, 1, 5, 14, 200), depth], {0: "rows"})
    codes = graph.constant(graph.codes([columns, blocks, block * bits // 8], np.uint8))
    packed_zeros = graph.codes([columns, -(-blocks * bits // 8)], np.uint8)
    zeros = [graph.constant(zero) for zero in graph.pick([], [packed_zeros], [graph.values([columns, blocks]) + 2])]
    attributes = {"K": depth, "N": columns, "bits": bits, "block_size": block, "accuracy_level": graph.pick(0, 4, 4)}
    y = graph.node(
        "com.microsoft.MatMulNBits", x, codes, graph.scale([columns, blocks], 2.0**-bits), *zeros, **attributes
    )
    return graph.activation(y)


def dequantized_matmul(graph):
    dtype = graph.pick(ml_dtypes.int4, ml_dtypes.uint4, *BYTES)
    depth, columns, block = graph.pick(5, 64, 100), graph.pick(3, 32, 70), graph.pick(0, 3, 16, 24, 128)
    axis = graph.pick(0, 1)
    shape, blocks = [depth, columns], [-(-depth // block), columns] if block else [columns]
    shape, blocks = (shape[::-1], blocks[::-1]) if axis else (shape, blocks)
    zeros = [graph.constant(graph.codes(blocks, dtype))] if graph.chance(0.5) else []
    operands = graph.constant(graph.codes(shape, dtype)), graph.scale(blocks, 0.01), *zeros
    weights = graph.node("DequantizeLinear", *operands, axis=axis if block else 1 - axis, block_size=block)
    return graph.node("Gemm", graph.input([graph.between(1, 20), depth], {0: "rows"}), weights, transB=axis)


def coarse(graph, *shape):
    """Factors that bf16 holds exactly, so that the sums must be those of f32."""
    return (graph.random.integers(-100, 100, shape) / 64).astype(np.float32)


def bf16_conv(graph):
    taps, window, space = graph.window(graph.pick(1, 2, 2), 4)
    channels = graph.pick(1, 3, 8, 21)
    x = graph.image(channels, space, graph.chance(0.6))
    graph.feeds["x0"] = coarse(graph, *graph.feeds["x0"].shape)
    weights = graph.operand(coarse(graph, graph.between(1, 70), channels, *taps), 0.2)
    return graph.activation(graph.node("Conv", x, weights, **window))


def bf16_matmul(graph):
    rows, depth, columns = (graph.pick(1, 7, 16, 33, 100) for _ in range(3))
    left = graph.fed(coarse(graph, 2, rows, depth), {1: "m", 2: "k"})
    right = graph.operand(coarse(graph, *graph.pick([], [2]), depth, columns), 0.5)
    return graph.node("MatMul", left, right)


EXACT = [integer_conv, integer_conv, integer_matmul, integer_separable]
ROUNDED = [packed_matmul, packed_matmul, dequantized_matmul]
IN_BF16 = [bf16_conv, bf16_matmul]
FAMILIES = EXACT + ROUNDED + IN_BF16


def check(target, seed):
    graph, family = IntegerGraph(seed), FAMILIES[seed % len(FAMILIES)]
    source = graph.model(family(graph))
    precision = "bf16" if family in IN_BF16 and target.endswith("=16") else "f32"
    model = isomorph.compile(source, target=target, precision=precision, cache=False)
    expected = isomorph.testing.interpret(source, graph.feeds)["y"]
    bound = 0 if family in EXACT else 2e-5 * np.abs(expected).max(initial=1)
    about = f"seed {seed}: {graph.inputs} {graph.lines}"
    np.testing.assert_allclose(model.run(graph.feeds)["y"], expected, rtol=0, atol=bound, err_msg=about, strict=True)
    return model.as_text()


if __name__ == "__main__":
    first, count = map(int, sys.argv[2:])
    for seed in range(first, first + count):
        print(f"seed {seed}", file=sys.stderr, flush=True)
        print(check(sys.argv[1], seed))
