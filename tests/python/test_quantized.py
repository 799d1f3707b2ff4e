"""Quantised models, 16-bit files and precision="bf16"."""

import re
import warnings
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnxruntime import quantization

import isomorph
import isomorph.testing
from bench import accuracy
from graphs import assert_refused, build, run_python
from nodes import floats, node_model, onnxruntime_outputs

FLAGS = Path("/proc/cpuinfo").read_text().split()
PORTABLE = "x86-64-v3" if "avx2" in FLAGS else "x86-64"
# The last two plan for dot products, of which the portable one has only the expansions.
TARGETS = ["x86-64", f"{PORTABLE}/lanes=8", f"{PORTABLE}/lanes=16", "host/lanes=16"]


def only(model, feeds):
    return next(iter(model.run(feeds).values()))


@pytest.mark.parametrize("target", TARGETS)
def test_kernels_agree_with_the_formulas_and_stay_in_bounds(target, monkeypatch):
    programs = ""
    for half, side in enumerate(["start", "end"]):
        monkeypatch.setenv("ISOMORPH_GUARD", side)
        first = 1000 * TARGETS.index(target) + 18 * half
        programs += run_python(Path(__file__).with_name("quantized_cases.py"), target, first, 18)
    assert [method for method in ["staged", "depthwise", "-bit blocks", "i32"] if method not in programs] == []


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("weight", [-128, 127])
def test_sums_of_extreme_bytes_do_not_saturate(target, weight):
    inputs = [np.full((7, 4096), 255, np.uint8), np.full((4096, 40), weight, np.int8)]
    model, feeds = node_model("MatMulInteger", inputs, 21)
    assert (only(isomorph.compile(model, target=target), feeds) == 255 * weight * 4096).all()


def network():
    """Convolutions with a residual, a concatenation, pooling and a classifier."""
    shapes = {"w0": (16, 3, 3, 3), "w1": (16, 1, 3, 3), "w2": (16, 16, 1, 1), "w3": (24, 32, 3, 3), "w4": (10, 24)}
    weights = {
        name: floats(*shape, seed=len(shape)) / np.float32(np.sqrt(np.prod(shape[1:])))
        for name, shape in shapes.items()
    }
    return build(
        """(float[1,3,32,32] x) => (float[1,10] y) {
            a = Conv <pads = [1,1,1,1]> (x, w0, b0)  s = Sigmoid(a)  b = Mul(a, s)
            c = Conv <group = 16, pads = [1,1,1,1]> (b, w1)  d = Conv(c, w2, b0)  e = Add(d, b)
            f = Concat <axis = 1> (e, b)  g = MaxPool <kernel_shape = [3,3], strides = [2,2], pads = [1,1,1,1]> (f)
            h = Conv <strides = [2,2]> (g, w3)  i = Relu(h)  j = GlobalAveragePool(i)  k = Flatten(j)
            y = Gemm <transB = 1> (k, w4, b4) }""",
        b0=floats(16),
        b4=floats(10),
        **weights,
    )


IMAGE = {"x": floats(1, 3, 32, 32)}
UNSIGNED, SIGNED = quantization.QuantType.QUInt8, quantization.QuantType.QInt8


def statically(**options):
    def write(source, path):
        batches = iter([IMAGE])
        reader = type("Reader", (quantization.CalibrationDataReader,), {"get_next": lambda _: next(batches, None)})()
        quantization.quantize_static(source, path, reader, reduce_range=True, **options)

    return write


FORMS = {
    "qdq": statically(activation_type=UNSIGNED, per_channel=True),
    "qdq-signed": statically(activation_type=SIGNED),
    "qdq-unsigned-weights": statically(activation_type=UNSIGNED, weight_type=UNSIGNED, per_channel=True),
    "qlinear": statically(activation_type=UNSIGNED, quant_format=quantization.QuantFormat.QOperator, per_channel=True),
    "dynamic": lambda source, path: quantization.quantize_dynamic(source, path, weight_type=UNSIGNED),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reaches_the_integer_kernels(form, tmp_path):
    onnx.save(network(), tmp_path / "float.onnx")
    FORMS[form](tmp_path / "float.onnx", tmp_path / "model.onnx")
    source = onnx.load(tmp_path / "model.onnx")
    model = isomorph.compile(source)
    contractions = [line for line in model.as_text().splitlines() if "staged" in line or "direct" in line]
    assert len(contractions) >= 3
    assert [line for line in contractions if "i32" not in line] == []

    exact, peer, ours = onnxruntime_outputs(network(), IMAGE), onnxruntime_outputs(source, IMAGE), only(model, IMAGE)
    assert accuracy.is_like_peer(accuracy.drift([ours], exact), accuracy.drift(peer, exact))
    np.testing.assert_array_equal(only(isomorph.compile(source, target=f"{PORTABLE}/lanes=4"), IMAGE), ours)


def test_tensors_stay_8_bit_across_residuals_concatenation_and_pooling(tmp_path):
    onnx.save(network(), tmp_path / "float.onnx")
    FORMS["qdq"](tmp_path / "float.onnx", tmp_path / "model.onnx")
    program = isomorph.compile(tmp_path / "model.onnx").as_text()
    sizes = [int(size) for size in re.findall(r"t\d+: (\d+) bytes", program)]
    *others, concatenation = sorted(sizes)
    assert concatenation == 32 * 32 * 32
    assert max(others) <= 16 * 32 * 32


def test_quantising_rounds_to_even_and_saturates():
    x = np.float32([0.5, 1.5, 2.5, -0.5, -1.5, 1e30, -1e30, np.inf, -np.inf, np.nan])
    model, feeds = node_model("QuantizeLinear", [x, np.float32(1), np.int8(3)], 21)
    expected = [3, 5, 5, 3, 1, 127, -128, 127, -128, -128]
    assert only(isomorph.compile(model), feeds).tolist() == expected
    assert isomorph.testing.interpret(model, feeds)["y0"].tolist() == expected


HALVES = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16}


@pytest.mark.parametrize("name", HALVES)
def test_a_16_bit_file_keeps_its_weights_narrow_and_rounds_once(name):
    dtype = HALVES[name]
    w, b, x = (floats(*shape).astype(dtype) for shape in [(512, 256), (256,), (3, 512)])
    source = build(f"({name}[n,512] x) => ({name} y) {{ p = MatMul(x, w)  q = Add(p, b)  y = Relu(q) }}", w=w, b=b)
    model = isomorph.compile(source)
    exact = np.maximum(x.astype(np.float64) @ w.astype(np.float64) + b.astype(np.float64), 0)
    step = float(ml_dtypes.finfo(dtype).eps)
    np.testing.assert_allclose(only(model, {"x": x}).astype(np.float64), exact, rtol=0.51 * step, atol=1e-4)
    if dtype != np.float16 or "f16c" in FLAGS:
        assert {"float16": " f16[1, ", "bfloat16": " bf16[1, "}[name] in model.as_text()


@pytest.mark.parametrize(("name", "code"), [("float16", 10), ("bfloat16", 16)])
def test_an_explicit_cast_rounds_even_inside_a_kernel(name, code):
    w, x = np.eye(20, dtype=np.float32), floats(9, 20) * np.float32([1e5] * 10 + [1] * 10)
    text = f"""(float[9,20] x) => (float y) {{
        p = MatMul(x, w)  h = Cast <to = {code}> (p)  n = Neg(h)  y = Cast <to = 1> (n) }}"""
    with np.errstate(over="ignore"):
        expected = -x.astype(HALVES[name]).astype(np.float32)
    np.testing.assert_array_equal(only(isomorph.compile(build(text, w=w)), {"x": x}), expected)


def test_bf16_rounds_the_factors_sums_in_f32_and_is_never_chosen_unasked():
    x, w = floats(30, 300), floats(300, 50, seed=1)
    model, feeds = node_model("MatMul", [x, w], 21)
    rounded = [factor.astype(ml_dtypes.bfloat16).astype(np.float64) for factor in (x, w)]
    with warnings.catch_warnings(action="error"):
        native, portable = (only(isomorph.compile(model, target=t, precision="bf16"), feeds) for t in TARGETS[2:])
    np.testing.assert_allclose(native, rounded[0] @ rounded[1], rtol=0, atol=1e-4)
    np.testing.assert_allclose(portable, native, rtol=0, atol=1e-4)
    np.testing.assert_allclose(only(isomorph.compile(model, target=TARGETS[3]), feeds), x @ w, rtol=0, atol=1e-4)


def test_bf16_filters_keep_their_sums():
    w = floats(40, 512, 1, 1)
    model, feeds = node_model("Conv", [np.ones((1, 512, 2, 2), np.float32), w], 21)
    ours = only(isomorph.compile(model, target=TARGETS[3], precision="bf16"), feeds)[0, :, 0, 0]
    exact, nearest = (x.astype(np.float64).sum(axis=(1, 2, 3)) for x in (w, w.astype(ml_dtypes.bfloat16)))
    assert np.abs(ours - exact).max() < np.abs(nearest - exact).max() / 4


def test_bf16_drifts_little_through_a_network():
    plain, narrow = (only(isomorph.compile(network(), target=TARGETS[3], precision=p), IMAGE) for p in ("f32", "bf16"))
    assert 0 < accuracy.drift([narrow], [plain]) < 2**-7


def test_bf16_without_the_instructions_runs_in_f32_and_says_so():
    for _ in ("cold", "cached"):
        with pytest.warns(UserWarning, match="runs in f32"):
            model = isomorph.compile(network(), target="x86-64", precision="bf16")
    np.testing.assert_array_equal(only(model, IMAGE), only(isomorph.compile(network(), target="x86-64"), IMAGE))
    assert_refused(lambda: isomorph.compile(network(), precision="f16"), "f16", "bf16")
