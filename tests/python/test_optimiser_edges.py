"""Values and sizes that random graphs do not reach: the ends of int64, and very long axes."""

import numpy as np
import pytest

import isomorph
from graphs import assert_refused, build
from isomorph.testing import interpret

LARGEST = np.iinfo(np.int64).max
SMALLEST = np.iinfo(np.int64).min


def longs(*values):
    return np.array(values, np.int64)


@pytest.mark.parametrize("operator", ["Gather", "GatherElements", "GatherND"])
def test_the_largest_indices_are_out_of_range(operator):
    body = f"rest = Slice(x, one, end) y = {operator}(rest, i)"
    source = build(f"(float[n, 1] x, int64[k, 1] i) => (float y) {{ {body} }}", one=longs(1), end=longs(LARGEST))
    whole = build(f"(float[n, 1] x, int64[k, 1] i) => (float y) {{ y = {operator}(x, i) }}")
    x = np.ones((5, 1), np.float32)
    for model in map(isomorph.compile, (source, whole)):
        for index in (LARGEST, LARGEST - 1, SMALLEST):
            assert_refused(lambda: model.run({"x": x, "i": np.full((20, 1), index)}), "out of range")  # noqa: B023


@pytest.mark.parametrize("extreme", [LARGEST, SMALLEST])
def test_a_size_is_compared_with_the_ends_of_int64(extreme):
    body = """s = Shape(x) a = Equal(c, s) b = Equal(s, c) d = Less(c, s) e = Less(s, c) f = LessOrEqual(c, s)
        y = Concat<axis=0>(a, b, d, e, f)"""
    model = isomorph.compile(build(f"(float[n] x) => (bool y) {{ {body} }}", c=longs(extreme)))
    assert model.run({"x": [1.0, 2.0]})["y"].tolist() == [False, False, extreme < 2, extreme > 2, extreme <= 2]


@pytest.mark.parametrize(("start", "step"), [(1, LARGEST), (-2, SMALLEST)])
def test_an_endless_step_takes_one_row(start, step):
    bounds = {"start": longs(start), "end": longs(step), "axis": longs(0)}
    source = build("(float[n, 1000] x) => (float y) { y = Slice(x, start, end, axis, end) }", **bounds)
    x = np.arange(5000, dtype=np.float32).reshape(5, 1000)
    np.testing.assert_array_equal(isomorph.compile(source).run({"x": x})["y"], x[[start]])


@pytest.mark.parametrize("depth", ["k", 1_000_003])
@pytest.mark.parametrize("rows", [1, 3])
def test_a_very_deep_product_does_not_drift(depth, rows):
    source = build(f"(float[{rows}, {depth}] x) => (float y) {{ t = Transpose(x) y = MatMul(x, t) }}")
    model = isomorph.compile(source)
    for length in [0, 5, 4096, 4097, 8192, 1_000_003] if depth == "k" else [depth]:
        x = np.random.default_rng(0).standard_normal((rows, length), np.float32)
        exact = x.astype(np.float64) @ x.T.astype(np.float64)
        np.testing.assert_allclose(model.run({"x": x})["y"], exact, rtol=0, atol=2e-6 * length)


@pytest.mark.parametrize(
    "body",
    [
        "a = Conv(x, w) y = Mul(a, tiny)",
        "a = Conv(x, w) y = Div(a, huge)",
        "a = Mul(x, tiny) y = Conv(a, w)",
        "u = Mul(w, small) a = Conv(x, u) y = Conv(a, u)",
    ],
)
def test_weights_do_not_vanish_under_a_scale(body):
    numbers = {"tiny": 1e-37, "huge": 1e37, "small": 1e-18, "w": np.full((8, 8, 1, 1), 0.01)}
    weights = {name: np.asarray(value, np.float32) for name, value in numbers.items()}
    source = build(f"(float[1, 8, 2, 2] x) => (float y) {{ {body} }}", **weights)
    feeds = {"x": np.full((1, 8, 2, 2), 1e37, np.float32)}
    np.testing.assert_allclose(isomorph.compile(source).run(feeds)["y"], interpret(source, feeds)["y"], rtol=1e-5)
