from pathlib import Path

import numpy as np
import pytest

import isomorph
from graphs import build, run_python

METHODS = [
    "direct",
    "staged",
    "winograd",
    "depthwise + pointwise",
    "overlap_add",
    "pool",
    "reduce",
    "recurrence",
    "f64",
    "cut at borders",
]


@pytest.mark.parametrize("lanes", [4, 8, 16])
def test_kernels_agree_with_the_formulas_and_stay_in_bounds(lanes, monkeypatch):
    programs = ""
    for half, side in enumerate(["start", "end"]):
        monkeypatch.setenv("ISOMORPH_GUARD", side)
        programs += run_python(Path(__file__).with_name("kernel_cases.py"), lanes, 1000 * lanes + 84 * half, 84)
    assert [method for method in METHODS if method not in programs] == []


@pytest.mark.parametrize("opt_level", [0, 3])
@pytest.mark.parametrize(("shape", "axis"), [((500_003, 16), 0), ((1, 8_000_003), 1)])
def test_a_long_sum_of_like_terms_does_not_drift(shape, axis, opt_level):
    source = build("(float[m,n] x) => (float y) { y = ReduceMean(x, axes) }", axes=np.array([axis]))
    mean = isomorph.compile(source, opt_level=opt_level).run({"x": np.full(shape, 0.1, np.float32)})["y"]
    np.testing.assert_allclose(mean, 0.1, rtol=3e-5)


def test_a_long_product_of_doubles_does_not_drift():
    count = 3_000_000
    source = build(f"(double[2, {count}] x) => (double y) {{ y = MatMul(x, w) }}", w=np.full((count, 2), 0.1))
    np.testing.assert_allclose(isomorph.compile(source).run({"x": np.ones((2, count))})["y"], count * 0.1, rtol=1e-12)


def test_a_sequence_has_the_same_bits_in_any_batch():
    random = np.random.default_rng(0)
    source = build(
        """(float[t, b, 5] x, int32[b] n) => (y) {
            y = LSTM<hidden_size = 20, direction = "bidirectional">(x, w, r, , n) }""",
        w=random.standard_normal((2, 80, 5), np.float32),
        r=random.standard_normal((2, 80, 20), np.float32),
    )
    x, lengths = random.standard_normal((30, 23, 5), np.float32), random.integers(0, 31, 23, np.int32)
    x[np.arange(30)[:, None] >= lengths] = np.nan
    alone, shared = (isomorph.compile(source, threads=threads) for threads in (1, 3))
    together = shared.run({"x": x, "n": lengths})["y"]
    assert np.isfinite(together).all()
    for row in range(23):
        own = alone.run({"x": x[:, [row]], "n": lengths[[row]]})["y"]
        np.testing.assert_array_equal(own, together[:, :, [row]])


@pytest.mark.parametrize("opt_level", [0, 3])
def test_a_tensor_may_have_many_symbolic_sizes(opt_level):
    source = build(
        "(float[a,b,c,d,e,f,g,h,i,j] x) => (float y) { t = Transpose(x) y = ReduceMax(t, axes) }", axes=np.array([3])
    )
    x = np.random.default_rng(0).random((2, 3, 2, 1, 3, 2, 3, 2, 1, 3), np.float32)
    y = isomorph.compile(source, opt_level=opt_level).run({"x": x})["y"]
    np.testing.assert_array_equal(y, x.T.max(3, keepdims=True))
