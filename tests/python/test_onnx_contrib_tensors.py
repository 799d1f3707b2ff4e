"""The general operators of com.microsoft give what ONNX Runtime gives."""

import numpy as np
import pytest

from nodes import assert_like_onnxruntime, f32, floats, i64, run_node

CUBE = floats(3, 4, 5)


def i32(*values):
    return np.array(values, np.int32)


def check(op_type, inputs, *, fed=99, symbolic=True, **options):
    assert_like_onnxruntime(op_type, inputs, 21, fed=fed, symbolic=symbolic, domain="com.microsoft", **options)


def run(op_type, inputs, **options):
    return run_node(op_type, inputs, 21, fed=99, symbolic=True, domain="com.microsoft", **options)


@pytest.mark.parametrize(
    ("op_type", "inputs", "options"),
    [
        ("SampleOp", [CUBE], {}),
        ("GatherND", [CUBE, i32(0, 1, 2, -1).reshape(2, 2)], {"symbolic": False}),
        ("Trilu", [CUBE], {}),
        ("Trilu", [CUBE, np.int64(-1)], {"upper": 0}),
        ("Pad", [CUBE, i64(0, 1, 2, 0, -1, 1)[None], f32(7)], {"symbolic": False}),
        ("Pad", [CUBE, i64(0, 1, 2, 0, 2, 1)], {"mode": "reflect"}),
        ("ExpandDims", [CUBE, np.int32(-1)], {"fed": 1}),
        ("ExpandDims", [CUBE, np.int32(1)], {}),
        ("Range", [np.int16(3), np.int16(90)], {}),
        ("Range", [f32(5), f32(-3), f32(-0.5)], {}),
        ("Range", [np.int64(5), np.int64(5)], {}),
        ("Unique", [f32(2, 1, 1, 3, 4, 3)], {"outputs": 3}),
        ("Unique", [f32()], {"outputs": 3}),
        ("TransposeMatMul", [CUBE, floats(6, 4)], {"transA": 1, "transB": 1, "alpha": 0.5}),
    ],
)
def test_forerunners_of_standard_operators(op_type, inputs, options):
    check(op_type, inputs, **options)


@pytest.mark.parametrize("activation", ["ScaledTanh", "ParametricSoftplus"])
def test_fused_gemm_with_an_early_activation(activation):
    check("FusedGemm", [floats(3, 4), floats(4, 5)], activation=activation, activation_alpha=0.3, activation_beta=2.0)


@pytest.mark.parametrize(
    "attributes",
    [{}, {"mode": "nearest", "padding_mode": "border"}, {"mode": "bicubic", "padding_mode": "reflection"}],
)
def test_grid_sample(attributes):
    check("GridSample", [floats(2, 3, 5, 6), floats(2, 4, 7, 2)], align_corners=len(attributes) // 2, **attributes)


@pytest.mark.parametrize(
    ("dtype", "rows", "metric"),
    [(np.float32, 7, "sqeuclidean"), (np.float64, 7, "euclidean"), (np.float32, 0, "euclidean")],
)
def test_cdist(dtype, rows, metric):
    check("CDist", [floats(rows, 19).astype(dtype), floats(37, 19, seed=1).astype(dtype)], metric=metric)


def test_cdist_keeps_the_digits_of_near_points_far_from_the_origin():
    b = floats(40, 64) + 1000
    a = np.concatenate([b[:5], b[5:9] + floats(4, 64, seed=1) / 100])
    exact = np.square(a[:, None].astype(np.float64) - b).sum(-1)
    np.testing.assert_allclose(run("CDist", [a, b])[0], exact, rtol=1e-4)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64, np.float32, np.float64])
def test_murmur_hash_of_numbers(dtype):
    check("MurmurHash3", [(np.abs(CUBE) * 1e8).astype(dtype)], seed=-7, positive=0)


@pytest.mark.parametrize("texts", [["", "a", "ab", "abc", "abcd", "naïve café", "日本語"], []])
def test_murmur_hash_of_strings(texts):
    check("MurmurHash3", [np.array(texts, object)], seed=42)
