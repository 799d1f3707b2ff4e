"""Calls that the first compile of a model does not serve."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import isomorph
from graphs import assert_refused, build
from isomorph.testing import compile_count


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def addition(second="m"):
    return build(f"(float[n, 2] a, float[{second}, 2] b) => (float[?, 2] y) {{ y = Add(a, b) }}")


def assert_adds(model, n, m):
    np.testing.assert_array_equal(model.run({"a": ramp(n, 2), "b": ramp(m, 2)})["y"], ramp(n, 2) + ramp(m, 2))


@pytest.mark.parametrize("second", ["n", "m"])
def test_a_broken_assumption_compiles_the_general_variant_once(second, empty_cache):
    for compiles in [(1, 2), (0, 0)]:
        model = isomorph.compile(addition(second), cache="weights")
        assert_adds(model, 3, 3)
        assert compile_count(model) == compiles[0]
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(assert_adds, [model] * 4, [3, 1, 5, 4], [1, 4, 1, 4]))
        assert compile_count(model) == compiles[1]
        assert_refused(lambda model=model: assert_adds(model, 3, 2), "Add", "3", "2")


def test_an_unknown_rank_is_specialised(empty_cache):
    model = isomorph.compile(build("(float[] x) => (float[] y) { y = Neg(x) }"))
    for shape in [(2,), (2, 3), (5,), (4, 1), ()]:
        x = np.ones(shape, np.float32)
        np.testing.assert_array_equal(model.run({"x": x})["y"], -x, strict=True)
    assert compile_count(model) == 3
    assert 'Specialised on "x"' in model.as_text()


def test_only_the_latest_specialisations_are_kept():
    graph = "(float[1, 1, 2] x, int64[2] axes) => (float[] y) { y = Unsqueeze(x, axes) }"
    model = isomorph.compile(build(graph), cache=False)
    every = [(a, b) for a in range(-5, 5) for b in range(-5, 5) if a % 5 != b % 5][:40]
    axes = np.zeros(2, np.int64)
    for axes[:] in [*every, every[-1], every[0]]:
        assert (
            model.run({"x": ramp(1, 1, 2), "axes": axes})["y"].shape == np.expand_dims(ramp(1, 1, 2), tuple(axes)).shape
        )
    assert compile_count(model) == 41


def test_a_weight_that_is_also_an_input_may_be_fed():
    model = isomorph.compile(build("(float[2] x, float[2] w) => (float[2] y) { y = Add(x, w) }", w=ramp(2)))
    assert [value.name for value in model.inputs] == ["x"]
    assert model.run({"x": ramp(2), "w": ramp(2) + 5})["y"].tolist() == [5, 7]
    assert model.run({"x": ramp(2)})["y"].tolist() == [0, 2]
