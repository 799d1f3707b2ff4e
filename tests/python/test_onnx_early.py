"""Operators and versions that ONNX has dropped give what ONNX Runtime gives."""

import numpy as np
import pytest

import isomorph
from nodes import assert_like_onnxruntime, floats, i64, node_model

IMAGES = floats(2, 3, 5, 6)


@pytest.mark.parametrize(
    ("op_type", "opset", "attributes"),
    [
        ("Affine", 7, {}),
        ("Affine", 9, {"alpha": 2.5, "beta": -1.0}),
        ("Scale", 7, {"scale": 0.3}),
        ("ImageScaler", 8, {"scale": 0.5, "bias": [1.0, -2.0, 3.0]}),
        ("Crop", 7, {"border": [1, 2, 3, 0]}),
        ("Crop", 7, {"border": [1, 2, 0, 0], "scale": [2, 4]}),
        ("ScaledTanh", 7, {"alpha": 1.7, "beta": 0.6}),
        ("ParametricSoftplus", 7, {"alpha": 0.2, "beta": 50.0}),
        ("ThresholdedRelu", 7, {}),
        ("ThresholdedRelu", 9, {"alpha": 0.2}),
        ("MeanVarianceNormalization", 7, {}),
        ("MeanVarianceNormalization", 8, {"across_channels": 1}),
        ("MeanVarianceNormalization", 8, {"normalize_variance": 0}),
        ("Reshape", 4, {"shape": [0, -1, 3]}),
        ("MemcpyFromHost", 17, {}),
        ("MemcpyToHost", 17, {}),
    ],
)
def test_an_early_operator(op_type, opset, attributes):
    assert_like_onnxruntime(op_type, [IMAGES], opset, symbolic=True, **attributes)


def test_the_first_normalisation_adds_nothing_to_its_divisor():
    assert_like_onnxruntime("MeanVarianceNormalization", [IMAGES * 1e-7], 7)


@pytest.mark.parametrize("bounds", [[i64(1, 0), i64(9, -1)], [np.int32([-4]), np.int32([5]), np.int32([3])]])
def test_dynamic_slice(bounds):
    assert_like_onnxruntime("DynamicSlice", [IMAGES, *bounds], 9, fed=3)


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [("Crop", {"border": [4, 0, 3, 0]}), ("Crop", {"border": [1, 1]}), ("ImageScaler", {"bias": [1.0, 2.0]})],
)
def test_attributes_that_do_not_fit_are_refused(op_type, attributes):
    with pytest.raises(isomorph.Error, match="tested"):
        isomorph.compile(node_model(op_type, [IMAGES], 7, **attributes)[0])
