"""The convolutions, pooling and crops of com.microsoft give what ONNX Runtime gives."""

import numpy as np
import pytest

from contrib import assert_fails, check, i32, integers, run
from nodes import f32, floats, i64

IMAGES = floats(2, 3, 7, 9)


@pytest.mark.parametrize("attributes", [{}, {"mode": "nearest", "extrapolation_value": -7.0}])
def test_crop_and_resize(attributes):
    boxes = np.float32([[0, 0, 1, 1], [0.9, 0.7, 0.1, 0.2], [-0.3, 0.1, 0.6, 1.4], [0.25, 0.0625, 0.25, 0.8125]])
    calls = [[IMAGES, boxes, i32(1, 0, 1, 0), i32(*size)] for size in [(4, 6), (1, 3), (2, 1)]]
    check("CropAndResize", *calls, [IMAGES, boxes[:0], i32(), i32(2, 2)], **attributes)


def test_crop_and_resize_refuses_an_image_that_is_not_there():
    assert_fails("CropAndResize", [IMAGES, f32(0, 0, 1, 1)[None], i32(2), i32(2, 2)], "range")


@pytest.mark.parametrize(
    "attributes",
    [{}, {"strides": [2, 3], "output_padding": [1, 0], "dilations": [1, 2], "group": 3}, {"auto_pad": "SAME_UPPER"}],
)
def test_conv_transpose_with_dynamic_pads(attributes):
    weights, bias = floats(3, 2, 3, 2), floats(2 * attributes.get("group", 1))
    calls = [[IMAGES, weights, pads, bias] for pads in (i64(0, 0, 0, 0), i64(1, 2, 0, 1))]
    check("ConvTransposeWithDynamicPads", *calls, symbolic=False, **attributes)


@pytest.mark.parametrize(
    ("shape", "masks", "attributes"),
    [
        ((2, 3, 11), (1, 1), {"kernel_shape": [3], "pads": [1, 2]}),
        ((2, 3, 7, 9), (1, 1), {"kernel_shape": [2, 3], "strides": [2, 2], "auto_pad": "SAME_UPPER"}),
        ((2, 3, 7, 9), (2, 3), {"kernel_shape": [3, 3]}),
        ((2, 3, 7, 9), (1, 3), {"kernel_shape": [3, 3]}),
        ((1, 2, 4, 5, 6), (1, 1), {"kernel_shape": [2, 2, 3], "strides": [1, 2, 1]}),
    ],
)
def test_maxpool_with_mask(shape, masks, attributes):
    mask = integers(0, 3, *masks, *shape[2:], dtype=np.int32)
    mask.flat[0] = 0
    check("MaxpoolWithMask", [floats(*shape), mask], **attributes)


def test_word_conv_embedding():
    words = i32([3, 1, 4, 1, 5, 2], [2, 6, 0, 0, 0, 0], [5, 0, 3, 5, 1, 0])
    weights = [floats(5, 1, 3, 4) / 3, floats(5), floats(7, 4)]
    check("WordConvEmbedding", [words, *weights], fed=1, conv_window_size=3)
    # For an empty word, ONNX Runtime leaves whatever its memory held.
    assert not run("WordConvEmbedding", [words * 0, *weights], fed=1)[0].any()


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(
    "attributes",
    [
        {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]},
        {"kernel_shape": [2, 3], "strides": [2, 2], "dilations": [2, 1], "ceil_mode": 1},
        {"kernel_shape": [4], "auto_pad": "SAME_LOWER"},
    ],
)
def test_nhwc_max_pool(dtype, attributes):
    shape = (2, *(7, 10)[: len(attributes["kernel_shape"])], 19)
    check("NhwcMaxPool", [integers(0, 256, *shape).astype(dtype)], **attributes)


@pytest.mark.parametrize(
    ("dtype", "attributes"),
    [
        (np.uint8, {"channels_last": 1, "pads": [1, 0, 1, 2], "strides": [2, 1]}),
        (np.int8, {"channels_last": 1, "group": 6}),
        (np.uint8, {"group": 2}),
    ],
)
def test_qlinear_conv(dtype, attributes):
    x = integers(0, 256, 2, 6, 7, 6).astype(dtype)
    weights = integers(-60, 60, 6, 6 // attributes.get("group", 1), 3, 3, dtype=np.int8)
    scales = np.float32(2.0 ** -integers(6, 9, 6))
    bias = integers(-999, 999, 6, dtype=np.int32)
    inputs = [x, np.float32(0.25), dtype(99), weights, scales, np.zeros(6, np.int8), np.float32(0.5), dtype(7), bias]
    check("QLinearConv", inputs, fed=1, **attributes)
