"""Convolutional models, unedited, against ONNX Runtime with its optimisations off."""

from functools import cache

import numpy as np
import pytest

import isomorph
from bench import accuracy, models
from bench.models.samples import page
from isomorph.testing import compile_count, interpret

OCR = ["ocr-det", "ocr-rec"]
OTHERS = [name for name in models.select(["vision", "carry-over"]) if name not in OCR]

# Batch, height and width. The detector needs multiples of 32; the recogniser's height is fixed.
SIZES = {
    "ocr-det": [(1, 32, 32), (3, 32, 64), (1, 64, 32), (2, 96, 160), (1, 224, 32), (1, 32, 416), (5, 64, 64)],
    "ocr-rec": [(1, 48, w) for w in (5, 8, 9, 16, 17, 31, 47, 100, 333, 641)] + [(2, 48, 24), (7, 48, 73), (16, 48, 8)],
}


@cache
def reference(name):
    return accuracy.reference(models.model_path(name))


@cache
def compiled(name, opt_level=3, target="host"):
    return isomorph.compile(models.model_path(name), opt_level=opt_level, target=target)


def pictures(batch, height, width):
    """Text with noise, so that no two pictures of a batch are alike."""
    noise = np.random.default_rng(0).normal(0, 0.1, (batch, 3, height, width)).astype(np.float32)
    return {"x": page(width, max(height, 48))[:, :, :height] + noise}


def assert_matches(name, outputs, feeds):
    assert accuracy.error(outputs.values(), reference(name)(feeds)) < accuracy.ERROR_BOUND


@pytest.mark.parametrize("opt_level", [0, 3])
@pytest.mark.parametrize("name", OCR + [pytest.param(name, marks=pytest.mark.models) for name in OTHERS])
def test_benchmark_case_matches(name, opt_level):
    feeds = models.cases(name)["default"]
    assert_matches(name, compiled(name, opt_level).run(feeds), feeds)


@pytest.mark.parametrize(("opt_level", "target"), [(0, "host"), (3, "host/lanes=8"), (3, "host/lanes=16")])
@pytest.mark.parametrize("name", OCR)
def test_one_compile_serves_every_size(name, opt_level, target):
    model = compiled(name, opt_level, target)
    compiles = compile_count(model)
    for size in SIZES[name]:
        feeds = pictures(*size)
        assert_matches(name, model.run(feeds), feeds)
    assert compile_count(model) == compiles


@pytest.mark.models
@pytest.mark.parametrize("target", ["host/lanes=8", "host/lanes=16"])
@pytest.mark.parametrize("name", ["yolo11n", "yolo11s-cls"])
def test_each_plan_matches(name, target):
    feeds = models.cases(name)["default"]
    assert_matches(name, compiled(name, 3, target).run(feeds), feeds)


@pytest.mark.parametrize(("name", "size"), [("ocr-det", (1, 32, 64)), ("ocr-rec", (1, 48, 16))])
def test_interpreter_agrees(name, size):
    feeds = pictures(*size)
    assert_matches(name, interpret(models.model_path(name), feeds), feeds)


@pytest.mark.parametrize("name", OCR)
def test_any_thread_count_gives_the_same_bits(name):
    feeds = pictures(2, 48 if name == "ocr-rec" else 96, 160)
    alone, *others = (isomorph.compile(models.model_path(name), threads=count).run(feeds) for count in (1, 2, 5))
    for outputs in others:
        assert [array.tobytes() for array in outputs.values()] == [array.tobytes() for array in alone.values()]


def test_a_size_that_the_detector_cannot_take_is_an_error_and_does_no_harm():
    model = compiled("ocr-det")
    with pytest.raises(isomorph.Error, match="shape-mismatch"):
        model.run(pictures(1, 100, 100))
    assert_matches("ocr-det", model.run(pictures(1, 32, 32)), pictures(1, 32, 32))
