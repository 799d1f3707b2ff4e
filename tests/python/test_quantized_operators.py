"""ONNX Runtime's quantised operators against ONNX Runtime. Weights have 7 bits, so that its sums cannot saturate."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

import isomorph
from graphs import assert_refused
from isomorph.testing import interpret
from nodes import assert_close, floats, i64, node_model, onnxruntime_outputs
from schemas import assert_defaults_are_the_schemas

U8, I8 = np.uint8, np.int8
F = np.float32


def codes(dtype, *shape, seed=0, bits=8):
    middle, half = (128 if dtype == U8 else 0), 2 ** (bits - 1)
    return np.random.default_rng(seed).integers(middle - half, middle + half, shape).astype(dtype)


def weights(dtype, *shape, seed=1):
    return codes(dtype, *shape, seed=seed, bits=7)


def scales(*shape, size=0.01):
    return np.random.default_rng(2).uniform(size / 2, size * 2, shape).astype(F)


def zero(dtype, offset):
    return dtype(offset + (128 if dtype == U8 else 0))


def tensor(dtype, *shape, seed=0):
    return [codes(dtype, *shape, seed=seed), F(0.02 + 0.013 * seed), zero(dtype, 9 - 20 * seed)]


def microsoft_model(op_type, inputs, *, opset=None, **options):
    """`opset` is an attribute here."""
    model, feeds = node_model(op_type, inputs, 21, **options)
    if opset:
        model.graph.node[0].attribute.append(helper.make_attribute("opset", opset))
    model.graph.node[0].domain = "com.microsoft"
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model, feeds


def assert_like_onnxruntime(op_type, inputs, *, tolerance=1e-5, **options):
    """Codes are within one step, and few differ at all. Floats are within `tolerance` of the largest."""
    model, feeds = microsoft_model(op_type, inputs, **options)
    assert_defaults_are_the_schemas(model)
    outputs = isomorph.compile(model).run(feeds).values()
    for output, expected in zip(outputs, onnxruntime_outputs(model, feeds), strict=True):
        assert (output.dtype, output.shape) == (expected.dtype, expected.shape)
        difference = np.abs(output.astype(np.float64) - expected)
        if expected.dtype.kind == "f":
            assert difference.max() <= tolerance * np.abs(expected).max()
        else:
            assert difference.max() <= 1
            assert difference.mean() < 0.1


@pytest.mark.parametrize("dtype", [U8, I8])
class TestQLinear:
    @pytest.mark.parametrize("op_type", ["QLinearAdd", "QLinearMul"])
    def test_binary(self, op_type, dtype):
        inputs = [*tensor(dtype, 2, 5, 30), *tensor(dtype, 5, 1, seed=1), F(0.041), zero(dtype, -3)]
        assert_like_onnxruntime(op_type, inputs, symbolic=True)

    def test_activations(self, dtype):
        assert_like_onnxruntime("QLinearSigmoid", [*tensor(dtype, 3, 200), F(1 / 256), zero(dtype, -128)])
        assert_like_onnxruntime("QLinearLeakyRelu", [*tensor(dtype, 3, 200), F(0.013), None], alpha=0.2)

    @pytest.mark.parametrize(("opset", "axis"), [(11, 1), (13, 1), (13, -1)])
    def test_softmax(self, dtype, opset, axis):
        model = [*tensor(dtype, 2, 5, 7), F(1 / 256), zero(dtype, -128)]
        assert_like_onnxruntime("QLinearSoftmax", model, opset=opset, axis=axis)

    @pytest.mark.parametrize("channels_last", [0, 1])
    def test_pools(self, dtype, channels_last):
        inputs = [*tensor(dtype, 2, 9, 8, 10), F(0.0071), zero(dtype, 4)]
        assert_like_onnxruntime("QLinearGlobalAveragePool", inputs, channels_last=channels_last)
        window = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1]}
        for counts_pads in (0, 1):
            options = {"channels_last": channels_last, "count_include_pad": counts_pads}
            assert_like_onnxruntime("QLinearAveragePool", inputs, **window, **options)

    def test_concat(self, dtype):
        inputs = [F(0.02), zero(dtype, 9), *tensor(dtype, 2, 3, 20), *tensor(dtype, 2, 4, 20, seed=1)]
        assert_like_onnxruntime("QLinearConcat", inputs, fed=3, axis=1 if dtype == U8 else -2)

    def test_where(self, dtype):
        inputs = [floats(4, 50) > 0, *tensor(dtype, 4, 50), *tensor(dtype, 50, seed=1), F(0.027), zero(dtype, 1)]
        assert_like_onnxruntime("QLinearWhere", inputs, fed=2)

    @pytest.mark.parametrize(("transposes", "is_float"), [(0, False), (1, False), (1, True)])
    def test_gemm(self, dtype, transposes, is_float):
        a, b = tensor(dtype, 20, 20), weights(I8, *([30, 20] if transposes else [20, 30]))
        bias = np.arange(30, dtype=np.int32) * 100
        inputs = [*a, b, scales(30), np.zeros(30, I8), bias, *([] if is_float else [F(0.05), zero(dtype, 3)])]
        assert_like_onnxruntime("QGemm", inputs, transA=transposes, transB=transposes, alpha=0.5)

    @pytest.mark.parametrize("shape", [(), (30,)])
    def test_products_that_give_floats(self, dtype, shape):
        b, b_scale, b_zero = weights(dtype, 40, 30), scales(*shape), codes(dtype, *shape, bits=3)
        assert_like_onnxruntime("DynamicQuantizeMatMul", [floats(2, 7, 40), b, b_scale, b_zero, floats(30)])
        inputs = [codes(U8, 2, 7, 40), b, F(0.1), b_scale, U8(99), b_zero, floats(30)]
        assert_like_onnxruntime("MatMulIntegerToFloat", inputs, symbolic=True)

    @pytest.mark.parametrize(("left", "right"), [((7, 1), (30,)), ((30,), ()), ((2, 7, 1), (1, 30)), ((1,), (2, 1, 1))])
    def test_scales_of_a_product_broadcast(self, dtype, left, right):
        b = weights(dtype, 40, 30)
        assert_like_onnxruntime("MatMulIntegerToFloat", [codes(U8, 2, 7, 40), b, scales(*left), scales(*right), U8(99)])
        assert_like_onnxruntime("DynamicQuantizeMatMul", [floats(2, 7, 40), b, scales(*left)])

    @pytest.mark.parametrize("batch", [(), (2,)])
    def test_a_vector_takes_scales_that_are_shaped_for_a_matrix(self, dtype, batch):
        b, b_scale = weights(dtype, *batch, 40, 30), scales(*batch, 1, 30)
        assert_like_onnxruntime("MatMulIntegerToFloat", [codes(U8, 40), b, F(0.1), b_scale, U8(99)], symbolic=True)
        assert_like_onnxruntime("DynamicQuantizeMatMul", [floats(40), b, b_scale])

    def test_the_bias_of_a_product_is_not_scaled(self, dtype):
        a, b, rows, columns, bias = codes(U8, 7, 40), weights(dtype, 40, 30), scales(7, 1), scales(30), floats(30)
        model, feeds = node_model(
            "MatMulIntegerToFloat", [a, b, rows, columns, None, None, bias], 21, domain="com.microsoft"
        )
        assert_close(isomorph.compile(model).run(feeds).values(), [a.astype(F) @ b * rows * columns + bias])

    @pytest.mark.parametrize("is_decoder", [False, True])
    def test_attention(self, dtype, is_decoder):
        mask = np.int32([[1] * 9, [1] * 7 + [0] * 2])[:, 0 if is_decoder else 3 :]
        inputs = [codes(U8, 2, 6, 16), weights(dtype, 16, 48), floats(48), F(0.01), scales(48), mask, U8(120)]
        inputs += [np.full(48, zero(dtype, 2)), *([floats(2, 2, 2, 3, 8)] if is_decoder else [])]
        assert_like_onnxruntime("QAttention", inputs, num_heads=2, unidirectional=is_decoder, outputs=1 + is_decoder)

    def test_embedding(self, dtype):
        ids = np.int32([[3, 9, 0, 1], [2, 2, 7, 5]])
        tables = [codes(dtype, *shape, seed=shape[0]) for shape in [(10, 24), (6, 24), (2, 24), (24,), (24,)]]
        inputs = [ids, ids % 2, *tables, np.int32(ids < 7), *scales(5), *codes(dtype, 5, bits=5)]
        assert_like_onnxruntime("QEmbedLayerNormalization", inputs, fed=2, outputs=2)

    @pytest.mark.parametrize(("direction", "count"), [("forward", 1), ("bidirectional", 2)])
    def test_lstm(self, dtype, direction, count):
        inputs = [floats(5, 1, 12), weights(dtype, count, 12, 32), weights(dtype, count, 8, 32), floats(count, 64)]
        per_tensor = [scales(count), np.full(count, zero(dtype, 0))]
        per_column = [scales(count, 32), np.full((count, 32), zero(dtype, 0))]
        inputs += [None, floats(count, 1, 8) / 3, floats(count, 1, 8), None, *per_tensor, *per_column]
        options = {"direction": direction, "hidden_size": 8, "outputs": 3}
        assert_like_onnxruntime("DynamicQuantizeLSTM", inputs, tolerance=1 / 255, **options)


def nbits(bits=4, block=32, depth=100, columns=24):
    blocks = -(-depth // block)
    inputs = [floats(2, 9, depth), codes(U8, columns, blocks, block * bits // 8), scales(columns * blocks)]
    return inputs, {"K": depth, "N": columns, "bits": bits, "block_size": block}


@pytest.mark.parametrize(("bits", "block"), [(2, 32), (4, 16), (4, 32), (4, 256), (8, 32), (8, 128)])
@pytest.mark.parametrize("level", [0, 4])
def test_matmul_nbits(bits, block, level):
    inputs, attributes = nbits(bits, block)
    options = {"tolerance": 1 / 127 if level == 4 else 1e-5, "accuracy_level": level, **attributes}
    assert_like_onnxruntime("MatMulNBits", inputs, symbolic=True, **options)
    zeros = codes(U8, 24, -(-inputs[1].shape[1] * bits // 8))
    assert_like_onnxruntime("MatMulNBits", [*inputs, zeros, None, floats(24)], **options)


@pytest.mark.parametrize("target", ["host/lanes=8", "host/lanes=16"])
def test_matmul_nbits_gives_a_row_the_same_bits_however_many_come_with_it(target):
    inputs, attributes = nbits(columns=40)
    inputs[0] = floats(1, 211, 100)
    source, _ = node_model("MatMulNBits", inputs, 21, domain="com.microsoft", symbolic=True, **attributes)
    runs = [isomorph.compile(source, target=target, threads=threads).run for threads in (1, 2)]
    alone = np.concatenate([runs[0]({"x0": inputs[0][:, [row]]})["y0"] for row in range(211)], 1)
    assert_close([alone], onnxruntime_outputs(source, {"x0": inputs[0]}))
    for run in runs:
        for rows in 3, 4, 7, 17, 145, 193, 211:
            np.testing.assert_array_equal(run({"x0": inputs[0][:, :rows]})["y0"], alone[:, :rows])


def test_matmul_nbits_with_real_zeros_reordered_rows_fed_weights_and_halves():
    inputs, attributes = nbits(depth=128)
    assert_like_onnxruntime("MatMulNBits", [*inputs, floats(24, 4) + 8], **attributes)
    assert_like_onnxruntime("MatMulNBits", [*inputs, None, np.arange(128, dtype=np.int32) % 4], **attributes)
    assert_like_onnxruntime("MatMulNBits", inputs, fed=3, **attributes)
    halves = [inputs[0].astype(np.float16), inputs[1], inputs[2].astype(np.float16)]
    assert_like_onnxruntime("MatMulNBits", halves, tolerance=2e-3, **attributes)


def test_matmul_nbits_reorders_its_zero_points_too():
    """ONNX Runtime ignores packed zero points where there is a g_idx, but heeds the same ones as floats."""
    inputs, attributes = nbits(depth=100)
    packed, groups = codes(U8, 24, 2), np.arange(128, dtype=np.int32) % 4
    unpacked = np.stack([packed & 15, packed >> 4], axis=-1).reshape(24, 4).astype(F)
    (ours,) = interpret(*microsoft_model("MatMulNBits", [*inputs, packed, groups], **attributes)).values()
    (theirs,) = onnxruntime_outputs(*microsoft_model("MatMulNBits", [*inputs, unpacked, groups], **attributes))
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_matmul_nbits_without_weights_gives_its_bias():
    (x, _, _), attributes = nbits()
    assert_like_onnxruntime("MatMulNBits", [x, codes(U8, 0, 4, 16), scales(0), None, None, floats(24)], **attributes)


def test_a_negative_g_idx_is_an_error():
    inputs, attributes = nbits()
    model, feeds = microsoft_model("MatMulNBits", [*inputs, None, np.full(100, -1, np.int32)], **attributes)
    assert_refused(lambda: interpret(model, feeds), "tested", "range")


def test_qgemm_does_not_guess_its_output_type():
    model, feeds = microsoft_model("QGemm", [*tensor(U8, 2, 3), *tensor(I8, 3, 4), None, F(0.1)])
    assert_refused(lambda: interpret(model, feeds), "tested", "y_zero_point")


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_gather_from_packed_bytes(bits, has_zeros):
    zeros = [codes(U8, 10, -(-3 * bits // 8))] if has_zeros else []
    inputs = [codes(U8, 10, 6 * bits), i64(3, -1, 5, 0, 9, -10).reshape(2, 3), scales(10, 3), *zeros]
    assert_like_onnxruntime("GatherBlockQuantized", inputs, fed=2, bits=bits, block_size=16)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize(("gather_axis", "quantize_axis"), [(0, 1), (1, 0), (1, 1)])
def test_gather_from_nibbles(dtype, gather_axis, quantize_axis):
    blocks = (3, 40) if quantize_axis == 0 else (40, 3)
    inputs = [codes(I8, 40, 40).astype(dtype), i64(3, 39, -40), scales(*blocks), codes(I8, *blocks).astype(dtype)]
    axes = {"gather_axis": gather_axis, "quantize_axis": quantize_axis}
    assert_like_onnxruntime("GatherBlockQuantized", inputs, fed=0, block_size=16, **axes)


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2fnuz, ml_dtypes.float4_e2m1fn])
@pytest.mark.parametrize(
    ("gather_axis", "block", "shape"),
    [(0, 16, (10, 3)), (0, 16, (1, 3)), (0, 0, (10, 1)), (0, 0, (1, 1)), (1, 16, (1, 3))],
)
def test_gather_from_floats(dtype, gather_axis, block, shape):
    inputs = [(floats(10, 40) * 2).astype(dtype), i64(3, -1, 9, 0).reshape(2, 2), scales(*shape)]
    model, _ = node_model(
        "GatherBlockQuantized", inputs, 23, fed=0, domain="com.microsoft", block_size=block, gather_axis=gather_axis
    )
    model.graph.input.append(helper.make_tensor_value_info("x1", TensorProto.INT64, [None, None]))
    del model.graph.initializer[1]
    feeds = {"x1": inputs[1]}
    assert_close(isomorph.compile(model).run(feeds).values(), onnxruntime_outputs(model, feeds))


@pytest.mark.parametrize("quant_type", [0, 1])
def test_matmul_bnb4(quant_type):
    inputs = [floats(3, 25), codes(U8, 88), scales(11)]
    assert_like_onnxruntime("MatMulBnb4", inputs, K=25, N=7, block_size=16, quant_type=quant_type)


def test_matmul_bnb4_without_transposing():
    def weights_seen(rows, **attributes):
        inputs = [np.eye(rows, dtype=F), codes(U8, 18), scales(3)]
        return interpret(*microsoft_model("MatMulBnb4", inputs, K=7, N=5, block_size=16, quant_type=1, **attributes))[
            "y0"
        ]

    np.testing.assert_array_equal(weights_seen(5, transB=0), weights_seen(7).T)


@pytest.mark.parametrize(
    ("position", "value", "changes", "words"),
    [
        (2, scales(95), {}, ["scales", "95", "96"]),
        (2, np.full(96, np.nan, F), {}, ["scale", "NaN"]),
        (3, codes(U8, 24, 4), {}, ["zero points", "48"]),
        (1, codes(U8, 24, 4, 15), {}, ["weights"]),
        (3, None, {"block_size": 24}, ["block_size", "24"]),
        (3, None, {"block_size": 0}, ["block_size"]),
        (3, None, {"bits": 3}, ["bits"]),
        (3, None, {"K": -1}, ["K"]),
        (3, None, {"accuracy_level": 5}, ["accuracy_level"]),
    ],
)
def test_bad_blocks_name_the_node(position, value, changes, words):
    inputs, attributes = nbits()
    inputs[position : position + 1] = [value]
    model, _ = microsoft_model("MatMulNBits", inputs, **{**attributes, **changes})
    assert_refused(lambda: isomorph.compile(model), "tested", *words)


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes", "word"),
    [
        ("QuantizeLinear", [floats(2, 3), F(0)], {}, "zero"),
        ("QuantizeLinear", [floats(2, 3), F(np.inf)], {}, "infinite"),
        ("QuantizeLinear", [floats(2, 3), scales(4)], {}, "scale"),
        ("DequantizeLinear", [codes(U8, 2, 3), F(1), I8(0)], {}, "zero point"),
        ("DequantizeLinear", [codes(U8, 2, 3), scales(3), codes(U8, 2)], {}, "zero point"),
        ("DequantizeLinear", [codes(U8, 2, 8), scales(2, 3)], {"block_size": 4}, "scale"),
        ("DequantizeLinear", [codes(U8, 2, 8), scales(2, 2)], {"block_size": -4}, "block_size"),
        ("MatMulInteger", [codes(U8, 2, 3), codes(I8, 3, 4), U8(0), codes(I8, 3)], {}, "zero point"),
        ("QLinearConv", [*tensor(U8, 1, 2, 4, 4), *tensor(I8, 3, 2, 1, 1), F(0), U8(0)], {}, "zero"),
    ],
)
def test_bad_scales_and_zero_points_name_the_node(op_type, inputs, attributes, word):
    model, _ = node_model(op_type, inputs, 21, **attributes)
    assert_refused(lambda: isomorph.compile(model), "tested", word)
