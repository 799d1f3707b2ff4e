from itertools import product
from pathlib import Path

import numpy as np
import onnx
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


@pytest.mark.parametrize("side", ["start", "end"])
def test_a_tap_that_is_mostly_in_the_padding_stays_in_bounds(side, tmp_path, monkeypatch):
    sizes = [("double", np.float64, 7, 5), ("double", np.float64, 5, 4), ("float", np.float32, 13, 10)]
    for (name, dtype, width, pad), before in product(sizes, (0, 1)):
        layer = f"y = Conv<pads = [1, {pad * before}, 1, {pad - pad * before}], dilations = [1, {pad}]>(x, w)"
        source = build(f"({name}[1, 2, 4, {width}] x) => (y) {{ {layer} }}", w=np.ones((1, 2, 3, 2), dtype))
        onnx.save(source, tmp_path / f"{dtype.__name__}-{width}-{pad}-{before}.onnx")
    script = """if True:
        import pathlib, sys, isomorph, numpy as np
        for path in pathlib.Path(sys.argv[1]).glob("*.onnx"):
            dtype, width, pad, _ = path.stem.split("-")
            model = isomorph.compile(path, target="host/lanes=16", opt_level=0)
            y = model.run({"x": np.ones((1, 2, 4, int(width)), dtype)})["y"]
            print(y.sum() == 20 * (2 * int(width) - int(pad)))
    """
    monkeypatch.setenv("ISOMORPH_GUARD", side)
    assert run_python("-c", script, tmp_path).split() == ["True"] * 6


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
