"""Checks small models against ONNX Runtime."""

import numpy as np

import isomorph
from isomorph.testing import interpret
from nodes import onnxruntime_outputs


def assert_same(results, expected, tolerance=1e-5):
    if isinstance(expected, list):
        for result, item in zip(results, expected, strict=True):
            assert_same(result, item, tolerance)
    elif expected is None:
        assert results is None
    elif expected.dtype.kind == "f":
        np.testing.assert_allclose(results, expected, rtol=tolerance, atol=tolerance, strict=True)
    else:
        np.testing.assert_array_equal(results, expected, strict=True)


def assert_gives(model, cases, tolerance=1e-5):
    """The interpreter and both compiled forms give the outputs for each pair of feeds and outputs."""
    runs = [lambda feeds: interpret(model, feeds), *(isomorph.compile(model, opt_level=level).run for level in (0, 3))]
    for feeds, expected in cases:
        for run in runs:
            assert_same(list(run(feeds).values()), expected, tolerance)


def assert_agrees(model, *cases, tolerance=1e-5):
    assert_gives(model, [(feeds, onnxruntime_outputs(model, feeds)) for feeds in cases], tolerance)
