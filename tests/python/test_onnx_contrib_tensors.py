"""The general operators of com.microsoft give what ONNX Runtime gives."""

import numpy as np
import onnx
import pytest

import isomorph
from contrib import assert_fails, check, i32, integers, model_of, run
from nodes import assert_close, f32, floats, i64

CUBE = floats(3, 4, 5)


@pytest.mark.parametrize(
    ("op_type", "inputs", "options"),
    [
        ("SampleOp", [CUBE], {}),
        ("GatherND", [CUBE, i32(0, 1, 2, -1).reshape(2, 2)], {"symbolic": False}),
        ("Trilu", [CUBE], {}),
        ("Trilu", [CUBE, np.int64(-1)], {"upper": 0}),
        ("Pad", [CUBE, i64(0, 1, 2, 0, -1, 1)[None], f32(7)], {"symbolic": False}),
        ("Pad", [CUBE, i64(0, 1, 2, 0, 2, 1)], {"mode": "reflect", "symbolic": False}),
        ("ExpandDims", [CUBE, np.int32(-1)], {"fed": 1}),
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


def exact_distances(a, b):
    return np.square(a[:, None].astype(np.float64) - b).sum(-1)


@pytest.mark.parametrize(("fed", "symbolic"), [(1, False), (2, True)])
def test_cdist_keeps_the_digits_of_points_at_any_distance(fed, symbolic):
    spreads = np.geomspace(1e-3, 1e3, 99, dtype=np.float32)[::-1, None]
    b = floats(99, 64) * spreads + 1000
    a = np.concatenate([b[::9], floats(33, 64, seed=1) * spreads[::3] + 1000])
    np.testing.assert_allclose(run("CDist", [a, b], fed=fed, symbolic=symbolic)[0], exact_distances(a, b), rtol=1e-4)


def test_cdist_is_exact_for_whole_numbers_and_keeps_a_nan_to_its_own_pairs():
    a, b = (integers(0, 17, rows, 64, seed=rows).astype(np.float32) for rows in (9, 50))
    for b[0, 0] in (3, np.inf, np.nan):
        np.testing.assert_array_equal(run("CDist", [a, b])[0], exact_distances(a, b))


def test_cdist_of_many_doubles_and_of_none():
    a, b = np.float64(floats(70, 33)), np.float64(floats(333, 33, seed=1))
    check("CDist", [a, b], fed=1)
    check("CDist", [a, b[:0]], [a, b])


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64, np.float32, np.float64])
def test_murmur_hash_of_numbers(dtype):
    check("MurmurHash3", [(np.abs(CUBE) * 1e8).astype(dtype)], seed=-7, positive=0)


@pytest.mark.parametrize("texts", [["", "a", "ab", "abc", "abcd", "naïve café", "日本語"], []])
def test_murmur_hash_of_strings(texts):
    check("MurmurHash3", [np.array(texts, object)], seed=42)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_inverse(dtype):
    def matrices(*shape):
        # Far from singular, with the pivots off the diagonal.
        return [(floats(*shape, shape[-1]) + np.roll(np.eye(shape[-1]), 3, 0) * 4 * shape[-1] ** 0.5).astype(dtype)]

    shapes = [(2, 1), (700, 3), (3, 8), (2, 9), (1, 37), (0, 4)]
    check("Inverse", *(matrices(*shape) for shape in shapes))


def test_inverse_of_halves_and_of_a_singular_matrix():
    assert_close(run("Inverse", [np.float16([[0, 2], [4, 0]])]), [np.float16([[0, 0.25], [0.5, 0]])])
    assert not np.isfinite(run("Inverse", [np.ones((3, 3), np.float32)])[0]).all()
    assert_fails("Inverse", [floats(2, 3)], "matrix")


@pytest.mark.parametrize(
    ("x", "attributes"),
    [
        (CUBE, {"size": 2}),
        (CUBE.astype(np.float64), {"dim": 1, "size": 2, "step": 2}),
        (np.int32(CUBE * 9), {"size": 5}),
    ],
)
def test_unfold_tensor(x, attributes):
    check("UnfoldTensor", [x], **attributes)


def test_dynamic_time_warping():
    ties = integers(0, 2, 9, 14).astype(np.float32)
    check("DynamicTimeWarping", [floats(7, 30)], [floats(30, 7)], [ties], [floats(1, 1)], [floats(0, 3)])
    check("DynamicTimeWarping", [floats(1, 5, 6)])


def test_a_sparse_initializer_times_a_dense_matrix():
    dense, b = np.zeros((4, 3), np.float32), floats(5, 4)
    dense.flat[[1, 5, 9]] = values = f32(2, -1, 3)
    model, _ = model_of("SparseToDenseMatMul", [dense, b], alpha=0.5, transA=1, transB=1)
    del model.graph.input[0]
    parts = onnx.numpy_helper.from_array(values, "x0"), onnx.numpy_helper.from_array(i64(1, 5, 9))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*parts, dense.shape))
    assert_close(isomorph.compile(model).run({"x1": b}).values(), [dense.T @ b.T / 2])


def test_matmul_integer_16():
    a, b = (integers(-(2**15), 2**15, *shape, dtype=np.int16) for shape in [(2, 3, 9), (9, 4)])
    check("MatMulInteger16", [a, b], [a[:, :0], b])
