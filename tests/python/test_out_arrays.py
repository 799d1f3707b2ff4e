"""Kernels write to `out=` and to bound buffers themselves where that is safe. Nobody can tell, but by the time."""

import signal
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import isomorph
from bench.doors import CModel
from graphs import assert_refused, build, run_python
from isomorph.compat import onnxruntime as layer
from nodes import floats

X = floats(64, 64)
CASES = {
    "one kernel": "(float[n, 64] x) => (y) { y = Neg(x) }",
    "reads others' elements": "(float[n, 64] x) => (y) { y = Transpose(x) }",
    "input read early": "(float[n, 64] x) => (y) { a = MatMul(x, w)  y = MatMul(a, w) }",
    "input read late": "(float[n, 64] x) => (y, z) { y = MatMul(x, w)  z = MatMul(y, x) }",
    "same twice": "(float[n, 64] x) => (y, z) { y = Neg(x)  z = Identity(y) }",
    "input passed on": "(float[n, 64] x) => (y, z) { y = Neg(x)  z = Identity(x) }",
    "constant": "(float[n, 64] x) => (y, z) { y = Neg(x)  z = Identity(w) }",
    "reshaped": "(float[n, 64] x) => (y, z) { a = Neg(x)  y = Flatten <axis = 0> (a)  z = Shape(a) }",
    "joined": "(float[n, 64] x) => (y, z) { y = MatMul(x, w)  z = Concat <axis = 0> (y, x) }",
    "builtin first": "(float[n, 64] x) => (y, z) { y, i = TopK(x, k)  z = Neg(y) }",
    "builtin last": "(float[n, 64] x) => (y, z) { y = Neg(x)  z, i = TopK(y, k) }",
    "branch": """(float[n, 64] x) => (y) { top = ReduceMax <keepdims = 0> (x)  c = Cast <to = 9> (top)  y = If(c) <
        then_branch = a () => (float[n, 64] p) { p = Neg(x) },
        else_branch = b () => (float[n, 64] q) { q = Abs(x) }> }""",
}


@pytest.mark.parametrize("case", CASES)
def test_any_arrays_get_what_run_returns(case):
    model = isomorph.compile(build(CASES[case], w=floats(64, 64, seed=1), k=np.int64([64])))
    expected = model.run({"x": X})

    def check(x, **given):
        outputs = model.run({"x": x}, out=given)
        assert all(outputs[name] is array for name, array in given.items())
        np.testing.assert_equal(outputs, expected)
        new = [array for name, array in outputs.items() if name not in given]
        assert not any(np.shares_memory(array, other) for array in new for other in [x, *given.values()])

    blank = {name: np.zeros_like(array) for name, array in expected.items()}
    check(X, **blank)
    for name, array in expected.items():
        check(X, **{name: np.zeros_like(array)})
        check(X, **{name: np.zeros((*array.shape, 2), array.dtype)[..., 0]})
        if array.dtype != X.dtype:
            continue
        for shift in (0, 1, X.size - 1):
            memory = np.zeros(X.size + array.size, X.dtype)
            memory[: X.size] = X.ravel()
            over_input = memory[shift : shift + array.size].reshape(array.shape)
            check(memory[: X.size].reshape(X.shape), **blank | {name: over_input})


def test_arrays_that_overlap_get_one_result_whole():
    model, both = isomorph.compile(build(CASES["input read late"], w=floats(64, 64, seed=1))), np.zeros_like(X)
    model.run({"x": X}, out={"y": both, "z": both})
    assert_array_equal(both, model.run({"x": X})["z"])


FAILING = """(float[n, 64] x, int64[1] i, float[?] a, float[?] b) => (y, picked, sum) {
    y = MatMul(x, x)  picked = Gather(y, i)  sum = Add(a, b) }"""


@pytest.mark.parametrize("loaded", [False, True])
def test_a_call_that_fails_after_the_kernel_of_an_output_leaves_its_array(loaded):
    model, y = isomorph.compile(build(FAILING)), np.zeros_like(X)
    model = isomorph.load(model.to_bytes()) if loaded else model
    feeds = {"x": X, "i": [0], "a": [1, 2], "b": [3, 4]}
    for changes, more in [({"i": [64]}, {}), ({"b": [1, 2, 3]}, {}), ({}, {"sum": np.zeros(3, np.float32)})]:
        assert_refused(lambda: model.run(feeds | changes, out={"y": y} | more))  # noqa: B023
        assert not y.any()
    # Broadcasting breaks an assumption, and the call starts over.
    assert model.run(feeds | {"b": [1]}, out={"y": y})["sum"].tolist() == [2, 3]
    assert_array_equal(y, model.run(feeds)["y"])


def test_an_output_that_numpy_cannot_hold_leaves_the_array_of_another():
    graph = "(float[n, 64] x) => (y, z) { y = Neg(x)  total = ReduceSum(x)  z = Reshape(total, deep) }"
    model, y = isomorph.compile(build(graph, deep=np.ones(70, np.int64))), np.zeros_like(X)
    with pytest.raises(ValueError, match="dimensions"):
        model.run({"x": X}, out={"y": y})
    assert not y.any()


def test_an_empty_output_that_numpy_cannot_hold_leaves_the_array_of_another():
    graph = """(float[n, 64] x, float[k] none, int64[3] shape) => (y, z) {
        z = Reshape <allowzero = 1> (none, shape)  y = Neg(x) }"""
    model, y = isomorph.compile(build(graph)), np.zeros_like(X)
    with pytest.raises(ValueError, match="too big"):
        model.run({"x": X, "none": floats(0), "shape": [0, 2**31, 2**31]}, out={"y": y})
    assert not y.any()


def test_a_type_that_cannot_be_imported_leaves_the_array_of_another_output(tmp_path):
    """Ctrl-C during that import does the same."""
    graph = "(float[n, 64] x) => (y, z) { y = Neg(x)  z = Cast <to = 16> (x) }"
    (tmp_path / "model.onnx").write_bytes(build(graph).SerializeToString())
    script = """
import sys, numpy as np, isomorph
model, y = isomorph.compile(sys.argv[1]), np.zeros((64, 64), np.float32)
sys.modules["ml_dtypes"] = None
try:
    model.run({"x": np.ones_like(y)}, out={"y": y})
except ImportError:
    print(y.any())"""
    assert run_python("-c", script, tmp_path / "model.onnx").split() == ["False"]


def test_ctrl_c_stops_a_long_call_whose_output_comes_early(request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    steps = "  ".join(f"m{i + 1} = MatMul(m{i}, m0)" for i in range(100))
    graph = f"(float[n, 64] x, float[k, k] m0) => (y, z) {{ y = Neg(x)  {steps}  z = ReduceSum(m100) }}"
    model, y = isomorph.compile(build(graph)), np.zeros_like(X)
    threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        model.run({"x": X, "m0": np.zeros((1500, 1500), np.float32)}, out={"y": y})
    assert not y.any()


@pytest.mark.unsanitized("it keeps freed memory")
def test_a_large_output_takes_no_memory_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "neg.onnx").write_bytes(build(CASES["reshaped"]).SerializeToString())
    script = """
import numpy as np, isomorph
from isomorph.compat import onnxruntime as layer
def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) >> 10
model, session = isomorph.compile("neg.onnx"), layer.InferenceSession("neg.onnx")
x = np.ones((1 << 19, 64), np.float32)
y, binding = np.ones((1, x.size), np.float32), session.io_binding()
binding.bind_cpu_input("x", x)
binding.bind_ortvalue_output("y", layer.OrtValue.ortvalue_from_numpy(y))
start = peak()
model.run({"x": x}, out={"y": y})
session.run_with_iobinding(binding)
filled = peak()
model.run({"x": x})
print(filled - start, peak() - filled, int(y.max()))"""
    into_arrays, into_new, largest = map(int, run_python("-c", script).split())
    assert (into_arrays < 16, into_new > 100, largest) == (True, True, -1)


@pytest.mark.unsanitized("it loads the plain build's library")
@pytest.mark.parametrize("over_input", [False, True])
def test_the_c_interface_fills_buffers_alike(over_input):
    model, x = isomorph.compile(build(CASES["input read late"], w=floats(64, 64, seed=1))), X.copy()
    buffers = [x if over_input else np.zeros_like(X), np.zeros_like(X)]
    in_c = CModel(model.to_bytes(), 2)
    _, fill = in_c.calls([x], buffers)
    fill()
    in_c.close()
    np.testing.assert_equal(buffers, list(model.run({"x": X}).values()))


def test_a_bound_output_may_share_its_inputs_buffer():
    session, x = layer.InferenceSession(build(CASES["reads others' elements"]).SerializeToString()), X.copy()
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_ortvalue_output("y", layer.OrtValue.ortvalue_from_numpy(x))
    session.run_with_iobinding(binding)
    assert_array_equal(x, X.T)
