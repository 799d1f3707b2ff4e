"""`compile`, `run` and the rest of the Python API, used rightly."""

import os
import pickle
import pty
import signal
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import MappingProxyType

import ml_dtypes
import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import isomorph
from bench import models
from graphs import build, run_python, start_python
from isomorph.testing import compile_count

AFFINE = "(float[n, 3] x, float scale) => (float[n, 3] z, float[n, 3] a) { m = Mul(x, scale) z = Add(m, w) a = Neg(x) }"
W = np.array([10, 20, 30], np.float32)
X = np.arange(6, dtype=np.float32).reshape(2, 3)
FEEDS = {"x": X, "scale": np.float32(2)}

ENDLESS = """(bool go) => (float y) {
    y = Loop("", go, zero) <body = step (int64 i, bool on, float a) => (bool more, float b) {
        more = Identity(on)
        b = Cos(a)
    }>
}"""


@pytest.fixture(scope="module")
def affine():
    return isomorph.compile(build(AFFINE, w=W))


def identity(type_proto):
    values = [[onnx.helper.make_value_info(name, type_proto)] for name in "xy"]
    graph = onnx.helper.make_graph([onnx.helper.make_node("Identity", ["x"], ["y"])], "test", *values)
    return isomorph.compile(onnx.helper.make_model(graph))


def tensor_type(dtype, shape=("n",)):
    return onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def test_every_kind_of_source(tmp_path):
    proto, path = build(AFFINE, w=W), tmp_path / "mödel.onnx"
    onnx.save(proto, path)
    content = path.read_bytes()
    for source in (proto, path, str(path), content, bytearray(content), isomorph.from_onnx(path)):
        assert_array_equal(next(iter(isomorph.compile(source).run(FEEDS).values())), X * 2 + W)


def test_outputs_come_in_the_graphs_order_and_are_the_callers_own(affine):
    first = affine.run(FEEDS)
    assert list(first) == ["z", "a"]
    first["a"][:] = 7
    second = affine.run({"x": X + 1, "scale": np.float32(0)})
    assert_array_equal(first["z"], X * 2 + W)
    assert_array_equal(second["a"], -X - 1)


def test_an_output_that_is_an_input_or_a_weight_is_a_copy():
    model = isomorph.compile(build("(float[3] x) => (float[3] y, float[3] w) { y = Identity(x) }", w=W))
    x = W.copy()
    for array in model.run({"x": x}).values():
        array[:] = 0
    assert_array_equal(list(model.run({"x": x}).values()), [W, W])


def test_signature_and_metadata():
    proto = build("(float[n, ?, 3] x, int64 k) => (float[n, ?, 3] y) { y = Relu(x) }")
    onnx.helper.set_model_props(proto, {"character": "汉\n字"})
    model = isomorph.compile(proto)
    assert [value[:3] for value in model.inputs] == [("x", np.float32, ("n", None, 3)), ("k", np.int64, ())]
    assert [(value.name, value.dtype, value.shape) for value in model.outputs] == [("y", np.float32, ("n", None, 3))]
    assert model.metadata == {"character": "汉\n字"}
    assert repr(model) == "<isomorph.Model (x, k) -> (y)>"


def test_shapes_constants_and_outputs():
    model = isomorph.compile(build(AFFINE, w=W), shapes={"x": (np.int64(2), 3)}, constants={"scale": 3}, outputs=["m"])
    assert [(value.name, value.shape) for value in model.inputs + model.outputs] == [("x", (2, 3)), ("m", (2, 3))]
    assert_array_equal(model.run({"x": X})["m"], X * 3)


def test_a_constant_is_copied():
    x = X.copy()
    model = isomorph.compile(build(AFFINE, w=W), constants={"x": x}, cache=False)
    x[:] = 0
    assert_array_equal(model.run({"scale": 1})["z"], X + W)


def test_as_text_shows_the_constant_pool(affine):
    assert "f32[3]" in affine.as_text()


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "x",
    [
        np.asfortranarray(X),
        X[::-1, ::-1],
        np.tile(X, 2)[:, ::2],
        np.broadcast_to(W, (4, 3)),
        X.astype(">f4"),
        unaligned(X),
        X[:0],
        X.tolist(),
        [[1, 2, 3]],
    ],
    ids=["fortran", "reversed", "strided", "broadcast", "big-endian", "unaligned", "empty", "list", "integers"],
)
def test_any_layout_is_read_rightly_and_never_written(affine, x):
    before = np.array(x, np.float32)
    assert_array_equal(affine.run({"x": x, "scale": 2})["z"], before * 2 + W, strict=True)
    assert_array_equal(x, before)


@pytest.mark.parametrize("scale", [np.float32(2), np.array(2, np.float32), np.array(2, ">f4"), 2.0, 2])
def test_scalars(affine, scale):
    assert_array_equal(affine.run(MappingProxyType({"x": X, "scale": scale}))["z"], X * 2 + W)


@pytest.mark.parametrize(
    "name",
    "bool int8 int16 int32 int64 longlong uint8 uint16 uint32 uint64 float16 float64 "  # noqa: SIM905
    "bfloat16 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float4_e2m1fn int4 uint4 int2 uint2".split(),
)
def test_each_type_goes_in_and_comes_out(name):
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    x, model = np.array([1, 0, 1]).astype(dtype), identity(tensor_type(dtype))
    for given in (x, x.byteswap().view(dtype.newbyteorder())):
        y = model.run({"x": given})["y"]
        assert (y.dtype, y.tobytes()) == (dtype, x.tobytes())
    assert model.inputs[0].dtype == dtype


def test_strings():
    model, words = identity(tensor_type(object)), ["", "naïve", "汉字"]
    for given in (words, np.array(words), np.array(words, object), np.array(words, "T"), [w.encode() for w in words]):
        y = model.run({"x": given})["y"]
        assert (y.dtype, y.tolist()) == (object, words)
    assert model.run({"x": ["nul\0", "\udcff"]})["y"].tolist() == ["nul\0", "\udcff"]


def test_sequences_and_optionals():
    sequence = onnx.helper.make_sequence_type_proto(tensor_type(np.float32, None))
    model = identity(onnx.helper.make_optional_type_proto(sequence))
    assert (model.inputs[0].kind, model.inputs[0].optional) == ("sequence", True)
    assert model.run({"x": None}) == {"y": None}
    assert model.run({"x": []}) == {"y": []}
    assert [y.tolist() for y in model.run({"x": [X.T, W]})["y"]] == [X.T.tolist(), W.tolist()]


@pytest.mark.parametrize(
    ("key", "entries"), [("STRING", {"b": 1.5, "a": 2}), ("INT64", {7: 1.5}), ("STRING", {}), ("INT64", {})]
)
def test_maps(key, entries):
    model = identity(onnx.helper.make_map_type_proto(getattr(onnx.TensorProto, key), tensor_type(np.float32, ())))
    assert model.run({"x": entries}) == {"y": entries}


def test_out_fills_the_callers_arrays(affine):
    mine = np.zeros((3, 2), np.float32).T
    outputs = affine.run(FEEDS, out={"z": mine})
    assert list(outputs) == ["z", "a"]
    assert outputs["z"] is mine
    assert_array_equal(mine, X * 2 + W)


def test_threads_share_a_model(affine):
    def z(rows):
        return affine.run({"x": np.full((rows, 3), rows, np.float32), "scale": 2})["z"]

    with ThreadPoolExecutor(8) as pool:
        for rows, result in enumerate(pool.map(z, range(400))):
            assert_array_equal(result, np.full((rows, 3), rows * 2) + W)


def test_other_threads_run_meanwhile_and_ctrl_c_stops_a_run(tmp_path):
    onnx.save(build(ENDLESS, zero=np.array(0, np.float32)), tmp_path / "endless.onnx")
    script = """if True:
        import signal, sys, threading, isomorph
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
        model = isomorph.compile(sys.argv[1])
        threading.Timer(0.3, print, ["running"], {"flush": True}).start()
        try:
            model.run({"go": True})
        except KeyboardInterrupt:
            print("stopped at", model.run({"go": False})["y"])
    """
    with start_python("-c", script, tmp_path / "endless.onnx") as process:
        try:
            assert process.stdout.readline() == "running\n"
            time.sleep(0.1)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60) == ("stopped at 0.0\n", "")
        finally:
            process.kill()


def test_the_cache_spares_a_second_compile_unless_it_is_off(empty_cache):
    assert compile_count(isomorph.compile(build(AFFINE, w=W), cache=False)) == 1
    assert not [path for path in empty_cache.rglob("*") if path.is_file()]
    uses = ["weights", "weights", False]
    assert [compile_count(isomorph.compile(build(AFFINE, w=W), cache=use)) for use in uses] == [1, 0, 1]


def test_a_newer_opset_is_a_warning_also_on_a_cached_start():
    for _ in range(2):
        with pytest.warns(UserWarning, match="99") as warnings:
            isomorph.compile(build(AFFINE, opset=99, w=W), newer_opsets=True)
        assert warnings[0].filename == __file__


def test_progress_shows_on_a_terminal_alone():
    arguments = ["-c", "import sys, isomorph; isomorph.compile(sys.argv[1], cache=False)", models.model_path("ocr-det")]
    screen, terminal = pty.openpty()
    piped, shown = start_python(*arguments), start_python(*arguments, stderr=terminal)
    os.close(terminal)
    text = b""
    with suppress(OSError):  # The end of a terminal's output.
        while chunk := os.read(screen, 4096):
            text += chunk
    os.close(screen)
    assert piped.communicate() == ("", "")
    assert shown.communicate()[0] == ""
    assert (piped.returncode, shown.returncode) == (0, 0)
    assert b"\r" in text


def test_a_cached_start_loads_little(tmp_path):
    onnx.save(build(AFFINE, w=W), tmp_path / "model.onnx")
    script = """if True:
        import sys, isomorph
        isomorph.compile(sys.argv[1]).run({"x": [[1, 2, 3]], "scale": 2})
        print("LLVM" in open("/proc/self/maps").read(), {"onnx", "ml_dtypes", "isomorph.ir"} & set(sys.modules))
    """
    assert [run_python("-c", script, tmp_path / "model.onnx") for _ in range(2)][1] == "False set()\n"


def test_an_error_survives_pickling(affine):
    with pytest.raises(isomorph.Error) as raised:
        affine.run({})
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (str(copy), vars(copy)) == (str(raised.value), vars(raised.value))


def test_backend():
    prepared = isomorph.backend.prepare(build(AFFINE, w=W), opt_level=0)
    for inputs in ([X, np.float32(2)], FEEDS):
        outputs = prepared.run(inputs)
        assert_array_equal(outputs[0], X * 2 + W)
        assert_array_equal(outputs["a"], -X)
    assert_array_equal(isomorph.backend.run_node(onnx.helper.make_node("Sub", ["a", "b"], ["c"]), [X, W])[0], X - W)
    assert not isomorph.backend.supports_device("CUDA")


def test_dlpack_tensors_are_taken_and_given_without_a_copy():
    class Foreign:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    model = isomorph.compile(build("(float[n] x) => (float[n] y) { y = Neg(x) }"))
    x = np.arange(1 << 20, dtype=np.float32)
    tracemalloc.start()
    y = model.run({"x": Foreign(x)})["y"]
    _, peak = tracemalloc.get_traced_memory()  # NumPy reports its arrays, and the runtime does not.
    tracemalloc.stop()
    assert peak < x.nbytes / 4
    np.testing.assert_array_equal(y, -x)
    assert np.shares_memory(np.from_dlpack(Foreign(y)), y)
    np.testing.assert_array_equal(model.run({"x": Foreign(x[::3])})["y"], -x[::3])
