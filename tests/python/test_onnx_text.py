"""Corners of ONNX's operator text that its node tests do not reach, and where ONNX Runtime is often no guide."""

import ml_dtypes
import numpy as np
import onnx
import pytest

import isomorph
from nodes import f32, floats, i64, node_model, onnxruntime_outputs, run_node
from oracle import assert_agrees, assert_gives

ONE = np.ones((1, 1, 1), np.float32)
FIRST_PIXEL = f32(-0.5, 0).reshape(1, 1, 1, 2)
HUGE = 2**62


def assert_node_gives(op_type, inputs, opset, expected, tolerance=0, **options):
    model, feeds = node_model(op_type, inputs, opset, **options)
    assert_gives(model, [(feeds, [expected])], tolerance)


def loop_model(body):
    return onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["" : 21]>
        g (int64 trips, float[n] x) => (y, rows) {{ y, rows = Loop (trips, "", x) <body = b {body}> }}"""
    )


@pytest.mark.parametrize(("value", "count"), [(3, 1), (0, 0)])
def test_the_nonzero_elements_of_a_scalar_have_no_coordinates(value, count):
    assert_node_gives("NonZero", [np.float32(value)], 13, np.zeros((0, count), np.int64))


@pytest.mark.parametrize(("opset", "row"), [(10, [0, 0, 0]), (11, [0, 0, 1])])
def test_one_hot_counts_from_the_end_only_from_opset_11(opset, row):
    assert_node_gives("OneHot", [np.int64(-1), i64(3), f32(0, 1)], opset, f32(*row))


def test_an_empty_list_of_axes_squeezes_none():
    assert_node_gives("Squeeze", [floats(1, 2), i64()], 13, floats(1, 2))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_missing_bound_of_clip_is_the_largest_finite_number(dtype):
    x, largest = np.array([np.inf, -np.inf, np.nan], dtype), np.finfo(dtype).max
    assert_node_gives("Clip", [x, dtype(0)], 13, np.array([largest, 0, np.nan], dtype))
    assert_node_gives("Clip", [x, None, dtype(0)], 13, np.array([0, -largest, np.nan], dtype))


@pytest.mark.parametrize(("opset", "shape"), [(23, (2, 1)), (23, ()), (24, ())])
def test_an_attention_mask_broadcasts_over_the_keys(opset, shape):
    inputs = [floats(1, 1, 2, 2), floats(1, 1, 3, 2, seed=1), floats(1, 1, 3, 2, seed=2)]
    (unmasked,) = onnxruntime_outputs(*node_model("Attention", inputs, 23))
    assert_node_gives("Attention", [*inputs, np.ones(shape, bool)], opset, unmasked, 1e-5)


def test_the_sign_of_a_soft_cap_cancels():
    inputs = [floats(1, 1, 2, 2, seed=seed) for seed in range(3)]
    (capped,) = onnxruntime_outputs(*node_model("Attention", inputs, 23, softcap=0.1))
    assert_node_gives("Attention", inputs, 23, capped, 1e-5, softcap=-0.1)


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float64])
def test_a_narrower_grid_does_not_round_the_pixels(dtype):
    image = np.array([2**24 + 1, 2], dtype).reshape(1, 1, 1, 2)
    assert_node_gives("GridSample", [image, FIRST_PIXEL], 20, image[..., :1])


def test_text_outside_a_sampled_image_is_empty():
    image, grid = np.array([[[["a", "b"]]]], object), np.concatenate([FIRST_PIXEL, FIRST_PIXEL + 3], 2)
    assert_node_gives("GridSample", [image, grid], 20, np.array([[[["a", ""]]]], object), mode="nearest")


def test_a_recurrent_threshold_passes_its_own_value():
    assert_node_gives("RNN", [ONE, ONE, ONE], 14, ONE[None], activations=["ThresholdedRelu"], activation_alpha=[1.0])


@pytest.mark.parametrize("dtype", [np.uint32, np.uint64])
def test_a_negative_factor_subtracts_unsigned_numbers(dtype):
    assert_node_gives("Gemm", [dtype([[1]]), dtype([[2]]), dtype([5])], 13, dtype([[3]]), alpha=-1.0)


@pytest.mark.parametrize(("value", "code"), [(-1.0, 0), (300.0, 255), (np.nan, 0)])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_an_extrapolated_integer_saturates(mode, value, code):
    options = {"mode": mode, "coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": value}
    assert_node_gives("Resize", [np.uint8([7, 9]), f32(0, 2), None, i64(2)], 19, np.uint8([7, code]), **options)


def test_empty_scales_may_be_fed_with_an_undeclared_length():
    assert_agrees(*node_model("Resize", [floats(1, 2), f32(), f32(), i64(1, 3)], 11, fed=3, symbolic=True))


def test_the_mean_of_large_integers_does_not_overflow():
    rows = [[HUGE, HUGE, HUGE + 2], [-HUGE, -HUGE, -HUGE - 2], [9, -1, -1], [-9, 1, 1], [2, 2, 2], [-1, 0, 0]]
    assert_node_gives("ReduceMean", [np.int64(rows), i64(1)], 18, i64(HUGE, -HUGE, 2, -2, 2, 0), keepdims=0)
    assert_node_gives("ReduceMean", [np.uint64([2**64 - 1] * 2)], 18, np.uint64([2**64 - 1]))
    first, *others = np.int64(rows).T
    inputs = [first, np.tile(np.arange(len(rows)), 2), np.concatenate(others)]
    assert_node_gives("ScatterElements", inputs, 29, i64(*(sum(row) // 3 for row in rows)), reduction="mean")


def test_one_scale_or_zero_point_may_be_fed_with_an_undeclared_length():
    codes = np.uint8([[1, 2], [3, 4], [5, 6]])
    assert_agrees(
        *node_model("MatMulInteger", [codes, codes.T, np.uint8([1]), np.uint8([2])], 10, fed=4, symbolic=True)
    )
    for x in floats(3), floats(2, 3):
        assert_agrees(*node_model("QuantizeLinear", [x, f32(0.1), np.int8([1])], 13, fed=3, symbolic=True))


@pytest.mark.parametrize("result", [np.int8, ml_dtypes.float8_e4m3fn])
def test_a_quantised_product_of_8_bit_floats(result):
    a, b = np.array([[1.5, 3], [64, 96]], ml_dtypes.float8_e4m3fn), np.array([[4], [12]], ml_dtypes.float8_e5m2)
    inputs = [a, f32(2), np.ones(1, a.dtype), b, f32(0.5), np.zeros(1, b.dtype), f32(2), np.ones(1, result)]
    (y,) = run_node("QLinearMatMul", inputs, 21)
    assert (y.dtype, y.tolist()) == (result, [[14], [127 if result is np.int8 else 448]])


@pytest.mark.parametrize("position", [-1, 3])
@pytest.mark.parametrize(
    ("op_type", "inputs"),
    [
        ("RNN", lambda length: [floats(2, 1, 1), ONE, ONE, None, np.int32([length])]),
        ("ReverseSequence", lambda length: [floats(2, 1), i64(length)]),
        ("TensorScatter", lambda start: [floats(1, 3, 1), ONE, i64(start)]),
        ("NegativeLogLikelihoodLoss", lambda target: [floats(1, 3), i64(target)]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_position_that_cannot_count_from_the_end_is_checked(op_type, inputs, position):
    with pytest.raises(isomorph.Error, match=f'(?s){op_type} "tested".*out of range'):
        run_node(op_type, inputs(position), 24, fed=5)


def test_the_counter_of_a_loop_has_the_rank_that_the_body_declares():
    model = loop_model("""(int64[1] i, bool go, float[n] old) => (bool on, float[n] new, int64[1] row) {
        on = Identity (go)  new = Neg (old)  row = Identity (i)
    }""")
    assert_agrees(model, {"trips": np.array(3), "x": floats(2)})


def test_no_trips_collect_rows_of_the_declared_size():
    model = loop_model("""(int64 i, bool go, float[] old) => (bool on, float[] new, float[1] row)
        <int64[1] start = {0}, int64[1] end = {1}> {
        on = Identity (go)  new = Concat <axis = 0> (old, old)  row = Slice (old, start, end)
    }""")
    assert_agrees(model, *({"trips": np.array(trips), "x": floats(2)} for trips in (0, 2)))
