"""The layer answers as ONNX Runtime does. Most tests run against both, which shows that they expect the right thing."""

import importlib
import pickle
import queue
import textwrap
import threading
import weakref
from unittest import mock

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest

import isomorph
from graphs import assert_refused, build, run_python
from isomorph.compat import onnxruntime as layer
from isomorph.compat.onnxruntime._source import source_of

X = np.arange(6, dtype=np.float32).reshape(2, 3)
TWO = np.array(2, np.float32)
CPU = "CPUExecutionProvider"
FOLDER = "session.model_external_initializers_file_folder_path"


@pytest.fixture(params=[onnxruntime, layer], ids=["peer", "layer"])
def ort(request):
    return request.param


def errors(ort):
    return importlib.import_module(f"{ort.__name__}.capi.onnxruntime_pybind11_state")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    graph = """(float[batch, 3] x, float scale, float[3] bias) => (float[batch, 3] y, int64[rank] size) {
        scaled = Mul(x, scale)
        y = Add(scaled, bias)
        size = Shape(x)
    }"""
    model = build(graph, bias=np.zeros(3, np.float32))
    model.producer_name, model.domain, model.doc_string, model.model_version = "maker", "org.example", "Scales.", 7
    model.graph.doc_string = "Two steps."
    onnx.helper.set_model_props(model, {"character": "a\nb\né"})
    path = tmp_path_factory.mktemp("session") / "model.onnx"
    onnx.save(model, path)
    return path


@pytest.fixture
def session(ort, path):
    return ort.InferenceSession(path)


def session_of(ort, graph):
    return ort.InferenceSession(build(graph).SerializeToString())


def described(values):
    return [(value.name, value.type, value.shape) for value in values]


def test_sources_and_providers(ort, path):
    for source, model_path in [(path, str(path)), (str(path), str(path)), (path.read_bytes(), None)]:
        session = ort.InferenceSession(source, None, [(CPU, {"arena_extend_strategy": "kSameAsRequested"})])
        assert session._model_path == model_path
        assert session.get_providers() == session._providers == [CPU]
        assert session.get_provider_options() == session._provider_options == {CPU: {}}
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session.set_providers(["CUDAExecutionProvider", CPU])
    assert session.get_providers() == [CPU]
    with pytest.raises(ValueError, match="provider_options"):
        session.set_providers([CPU], [{}, {}])
    assert ort.get_device() == "CPU"
    assert layer.get_available_providers() == [CPU]


def test_descriptions(session):
    assert described(session.get_inputs()) == [("x", "tensor(float)", ["batch", 3]), ("scale", "tensor(float)", [])]
    assert described(session.get_outputs()) == [("y", "tensor(float)", ["batch", 3]), ("size", "tensor(int64)", [2])]
    assert described(session.get_overridable_initializers()) == [("bias", "tensor(float)", [3])]
    meta = session.get_modelmeta()
    header = [meta.producer_name, meta.graph_name, meta.domain, meta.description, meta.version]
    assert header == ["maker", "test", "org.example", "Scales.", 7]
    assert meta.graph_description == "Two steps."
    assert len(set(session.get_inputs())) == 2
    assert meta.custom_metadata_map == {"character": "a\nb\né"}


@pytest.mark.parametrize(
    "graph",
    [
        *(
            f"({kind}[?, 2] x) => ({kind}[?, 2] y) {{ y = Identity(x) }}"
            for kind in ["float16", "double", "bfloat16", "bool", "string", "uint8", "float8e4m3fnuz"]
        ),
        "(float[] x) => (float[] y) { y = Relu(x) }",
        "(float[4] x) => (float[n] y) { y = Relu(x) }",
        "(seq(int32[]) x) => (int64 y) { y = SequenceLength(x) }",
        "(optional(float[2]) x) => (bool y) { y = OptionalHasElement(x) }",
        "(float[n, 2] x) => (seq(map(int64, float)) y) { y = ai.onnx.ml.ZipMap<classlabels_int64s = [3, 4]>(x) }",
        '(map(string, float) x) => (float[1, 1] y) { y = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a"]>(x) }',
    ],
)
def test_types_and_shapes_are_spelt_alike(graph):
    ours, theirs = (session_of(ort, graph) for ort in (layer, onnxruntime))
    assert described(ours.get_inputs() + ours.get_outputs()) == described(theirs.get_inputs() + theirs.get_outputs())


def test_options_are_read_back(ort, path):
    options = ort.SessionOptions()
    settings = {
        "intra_op_num_threads": 2,
        "inter_op_num_threads": 2,
        "graph_optimization_level": ort.GraphOptimizationLevel.ORT_ENABLE_BASIC,
        "execution_mode": ort.ExecutionMode.ORT_PARALLEL,
        "log_severity_level": 4,
        **dict.fromkeys(["enable_cpu_mem_arena", "enable_mem_pattern", "enable_mem_reuse"], False),
    }
    for name, value in settings.items():
        assert getattr(options, name) != value
        setattr(options, name, value)
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = ort.InferenceSession(path, sess_options=options)
    assert {name: getattr(session.get_session_options(), name) for name in settings} == settings
    assert options.get_session_config_entry("session.intra_op.allow_spinning") == "0"

    run_options = ort.RunOptions()
    run_options.add_run_config_entry("key", "value")
    assert run_options.get_run_config_entry("key") == "value"
    with pytest.raises(RuntimeError, match="other"):
        run_options.get_run_config_entry("other")
    assert len(session.run(None, {"x": X, "scale": TWO}, run_options)) == 2
    run_options.terminate = True
    with pytest.raises(errors(ort).Fail, match="terminate"):
        session.run(None, {"x": X, "scale": TWO}, run_options)


@pytest.mark.parametrize("x", [X, X.tolist(), np.asfortranarray(X), X[::-1, ::-1], X[:0]])
def test_what_run_takes(ort, session, x):
    expected = [2 * np.array(x, np.float32), np.array(np.shape(x))]
    for names in (None, []):
        np.testing.assert_equal(session.run(names, {"x": x, "scale": TWO, "sid": None}), expected)
    np.testing.assert_equal(session.run(["size", "y"], input_feed={"x": x, "scale": TWO[None]}), expected[::-1])
    feed = {"x": x, "scale": ort.OrtValue.ortvalue_from_numpy(TWO), "bias": X[1]}
    np.testing.assert_equal(session.run(["y"], feed), [expected[0] + X[1]])


@pytest.mark.parametrize(("kind", "dtype"), [("bool", np.bool_), ("int32", np.int32)])
def test_a_list_takes_the_inputs_type(ort, kind, dtype):
    session = session_of(ort, f"({kind}[2] x) => ({kind}[2] y) {{ y = Identity(x) }}")
    np.testing.assert_array_equal(session.run(None, {"x": [1.0, 0]})[0], np.array([1, 0], dtype), strict=True)


def test_run_async(ort, path):
    options, calls = ort.SessionOptions(), queue.Queue()
    options.intra_op_num_threads = 2
    session = ort.InferenceSession(path, options)

    def run(feed):
        session.run_async(["y"], feed, lambda *arguments: calls.put(arguments), "mine")
        return calls.get(timeout=60)

    np.testing.assert_equal(run({"x": X, "scale": TWO}), ([2 * X], "mine", ""))
    results, user_data, message = run({"x": X[0], "scale": TWO})
    assert (results, user_data, "rank" in message) == ([], "mine", True)
    with pytest.raises(ValueError, match="scale"):
        run({"x": X})


def test_terminate_stops_a_run_under_way(ort):
    graph = """(float x, bool on) => (float y) {
        y = Loop("", on, x) <body = step (int64 i, bool go, float a) => (bool again, float b) {
            again = Identity(go)
            b = Cos(a)
        }>
    }"""
    session, options = session_of(ort, graph), ort.RunOptions()
    threading.Timer(0.1, setattr, (options, "terminate", True)).start()
    with pytest.raises(errors(ort).Fail, match="terminate"):
        session.run(None, {"x": TWO, "on": np.array(True)}, options)
    assert session.run(None, {"x": TWO, "on": np.array(False)}, ort.RunOptions()) == [2]


@pytest.mark.parametrize("module", ["onnxruntime", "isomorph.compat.onnxruntime"])
def test_set_seed_starts_a_stream_for_the_nodes_that_have_no_seed(module):
    script = f"""if True:
        import pickle, sys
        import {module} as ort
        for seed, is_copied in (1, False), (1, True), (2, False):
            ort.set_seed(seed)
            session = ort.InferenceSession(bytes.fromhex(sys.argv[1]))
            if is_copied and "isomorph" in ort.__name__:
                session = pickle.loads(pickle.dumps(session))
            print(*(y.item() for _ in range(3) for y in session.run(None, {{}})))
    """
    model = build("""() => (float[1] y, float[1] z) {
        y = RandomNormal<shape = [1]>()  z = RandomNormal<shape = [1], seed = 5.0>() }""")
    first, again, other = map(str.split, run_python("-c", script, model.SerializeToString().hex()).splitlines())
    assert first == again
    assert len({*first, *other[::2]}) == 9
    assert first[1::2] == other[1::2]


def test_sizes_that_do_not_fit(ort):
    session = session_of(ort, "(float[m] a, float[n] b) => (float[] y) { y = Add(a, b) }")
    with pytest.raises(errors(ort).Fail):
        session.run(None, {"a": X[0], "b": X[:, 0]})


def test_values(ort):
    value = ort.OrtValue.from_dlpack(X)
    assert np.shares_memory(np.from_dlpack(value), X)
    with pytest.raises(RuntimeError, match="size"):
        ort.OrtValue.ortvalue_from_numpy_with_onnx_type(X, onnx.TensorProto.FLOAT16)
    graph = """(float[n, 3] x) => (seq(float[]) y, seq(map(int64, float)) z) {
        y = SequenceConstruct(x)
        z = ai.onnx.ml.ZipMap<classlabels_int64s = [3, 4, 5]>(x)
    }"""
    results = session_of(ort, graph).run_with_ort_values(None, {"x": value})
    assert [(result.data_type(), result.is_tensor_sequence()) for result in results] == [
        ("seq(tensor(float))", True),
        ("seq(map(int64,tensor(float)))", False),
    ]


def test_capsules_share_memory_and_are_used_once(ort):
    array = X.copy()
    capsule, alive = array.__dlpack__(), weakref.ref(array)
    value = ort.OrtValue.from_dlpack(capsule)
    assert value.__dlpack_device__() == (1, 0)
    again = ort.OrtValue(ort.capi._pybind_state.OrtValue.from_dlpack(value._ortvalue.to_dlpack()))
    again.update_inplace(2 * X)
    np.testing.assert_equal(array, 2 * X)
    for bad in (capsule, 3):
        with pytest.raises(TypeError, match="capsule"):
            ort.OrtValue.from_dlpack(bad)
    del array, value
    assert again.data_ptr() == alive().ctypes.data
    del again
    assert alive() is None


@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
@pytest.mark.parametrize("kind", ["BOOL", "INT8", "UINT64", "FLOAT16", "BFLOAT16", "FLOAT8E4M3FN", "FLOAT8E5M2"])
def test_capsules_pass_to_the_peer_and_back(kind, shape):
    ours = layer.OrtValue.ortvalue_from_shape_and_type(shape, getattr(onnx.TensorProto, kind))
    theirs = onnxruntime.OrtValue.from_dlpack(ours)
    for value in (theirs, layer.OrtValue.from_dlpack(theirs), layer.OrtValue.from_dlpack(theirs.__dlpack__())):
        assert (value.data_type(), value.shape()) == (ours.data_type(), list(shape))
        assert 0 in shape or value.data_ptr() == ours.data_ptr()


def test_dlpack_keeps_a_value_read_only_and_refuses_what_it_cannot_hold():
    fixed = np.frombuffer(X.tobytes(), np.float32)
    for source in (fixed, fixed.__dlpack__(max_version=(1, 0))):
        value = layer.OrtValue.from_dlpack(source)
        assert np.shares_memory(np.from_dlpack(value), fixed)
        assert not np.from_dlpack(value).flags.writeable
    assert not np.shares_memory(np.from_dlpack(value, copy=True), fixed)
    layer.OrtValue.from_dlpack(value.to_dlpack()).update_inplace(-X.ravel())  # Such a capsule has no flags.
    np.testing.assert_equal(fixed, X.ravel())
    with pytest.raises(BufferError, match="read-only"):
        value.__dlpack__(copy=False)
    assert_refused(lambda: layer.OrtValue.from_dlpack(X.astype(np.complex64)), "DLPack type")
    for value in (np.array(["a"], object), np.zeros(2, ml_dtypes.int4), [X]):
        assert_refused(layer.OrtValue(value).to_dlpack, "DLPack")


def test_no_write_to_a_strided_tensor_is_lost_in_its_copy():
    value = layer.OrtValue.from_dlpack(X.T[::-1].__dlpack__())
    np.testing.assert_equal(value.numpy(), X.T[::-1])
    with pytest.raises(ValueError, match="read-only"):
        value.update_inplace(X.T.copy())


@pytest.mark.parametrize(
    ("kind", "packed", "numbers"),
    [("UINT4", [0x21, 0xF3, 5], [1, 2, 3, 15, 5]), ("INT4", [0xF1, 8], [1, -1, -8]), ("INT2", [0xE4], [0, 1, -2, -1])],
)
def test_bytes_hold_small_types_packed(ort, kind, packed, numbers, tmp_path):
    data = np.zeros(len(numbers), np.uint8)
    data[: len(packed)] = packed
    value = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(data, getattr(onnx.TensorProto, kind))
    model = build("(float s) => (float[n] y) { y = DequantizeLinear(w, s) }", opset=25)
    model.graph.initializer.add(name="w", dims=data.shape, data_type=value.element_type(), data_location="EXTERNAL")
    model.graph.initializer[0].external_data.add(key="location", value="absent")
    options = ort.SessionOptions()
    options.add_external_initializers(["w"], [value])
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    session = ort.InferenceSession(model.SerializeToString(), options)
    for one in (session, layer.InferenceSession(options.optimized_model_filepath)):
        np.testing.assert_equal(one.run(None, {"s": TWO}), [TWO * numbers])


def test_no_address_of_a_small_type_is_bound(path):
    binding, packed = layer.InferenceSession(path).io_binding(), np.zeros(2, np.uint8)
    for bind in (binding.bind_input, binding.bind_output):
        with pytest.raises(RuntimeError, match="packed"):
            bind("x", "cpu", 0, onnx.TensorProto.INT4, [4], packed.ctypes.data)


def overridden(ort, names=(), denotations=()):
    graph = """(float[b, s, 3] x, float[?, s] u, float[k] w) => (float[b, s, 3] y, float[n, s, 3] z, float[?, ?] v) {
        y = Add(x, w)
        z = Concat<axis = 0>(x, x)
        v = Relu(u)
    }"""
    model = build(graph, w=X[0])
    x, u, _ = (value.type.tensor_type.shape.dim for value in model.graph.input)
    x[1].denotation, x[2].denotation, u[0].denotation = "DATA_TIME", "DATA_CHANNEL", "DATA_BATCH"
    options = ort.SessionOptions()
    for name in names:
        options.add_free_dimension_override_by_name(name, names[name])
    for name in denotations:
        options.add_free_dimension_override_by_denotation(name, denotations[name])
    return ort.InferenceSession(model.SerializeToString(), options)


@pytest.mark.parametrize(
    ("names", "denotations"),
    [
        ({"b": 2}, {}),
        ({"b": 1, "s": 5, "k": 3}, {"DATA_TIME": 5}),
        ({"B": 2}, {"data_batch": 4, "DATA_TIME": 7, "DATA_CHANNEL": 3}),
    ],
)
def test_overridden_sizes_are_shown_alike(names, denotations):
    theirs, ours = (overridden(ort, names, denotations) for ort in (onnxruntime, layer))
    assert described(ours.get_inputs() + ours.get_outputs()) == described(theirs.get_inputs() + theirs.get_outputs())


def test_overridden_sizes_bind(ort):
    session = overridden(ort, {"b": 1})
    np.testing.assert_equal(session.run(["y"], {"x": X[None], "u": X.T}), [X[None] + X[0]])
    with pytest.raises(errors(ort).InvalidArgument):
        session.run(None, {"x": np.stack([X, X]), "u": X.T})
    for names, denotations in [({"s": 2}, {"DATA_TIME": 4}), ({}, {"DATA_CHANNEL": 4})]:
        with pytest.raises(errors(ort).InvalidArgument, match="free dimension override"):
            overridden(ort, names, denotations)


def adding_external(folder, weight, location="data.bin"):
    """Saves a model that adds `weight`, whose data is in the folder's data.bin whatever the model calls it."""
    folder.mkdir()
    model = build("(float[3] x) => (float[3] y) { y = Add(x, w) }", w=np.full(3, weight, np.float32))
    (tensor,) = model.graph.initializer
    (folder / "data.bin").write_bytes(tensor.raw_data)
    onnx.external_data_helper.set_external_data(tensor, location)
    tensor.ClearField("raw_data")
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


@pytest.mark.parametrize("as_bytes", [False, True])
@pytest.mark.parametrize("way", ["folder", "files", "values"])
def test_external_data_from_elsewhere(ort, way, as_bytes, tmp_path):
    path, twos = adding_external(tmp_path / "ones", 1), np.full(3, 2, np.float32)
    options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(twos)
    if way == "folder":
        options.add_session_config_entry(FOLDER, str(adding_external(tmp_path / "twos", 2).parent))
    elif way == "files":
        options.add_external_initializers_from_files_in_memory(["./data.bin"], [twos], [twos.nbytes])
    else:
        options.add_external_initializers(["w"], [value])
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "optimized.bin")
    session = ort.InferenceSession(path.read_bytes() if as_bytes else path, options)
    for one in (session, layer.InferenceSession(tmp_path / "optimized.onnx")):
        np.testing.assert_equal(one.run(None, {"x": X[0]}), [X[0] + 2])


def test_a_file_in_memory_is_held_once_and_only_if_the_model_names_it(tmp_path):
    options = layer.SessionOptions()
    options.add_external_initializers_from_files_in_memory(["./data.bin", "other.bin"], [X[0], X[1]], [12, 12])
    source = source_of(adding_external(tmp_path / "model", 1).read_bytes(), options)
    assert source.contents()[1] == {"data.bin": X[0].tobytes()}


def test_bad_external_initializers(ort, tmp_path):
    path = adding_external(tmp_path / "model", 1)
    for name, array in [("v", X[0]), ("w", X), ("w", np.int32([1, 2, 3]))]:
        options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(array)
        options.add_external_initializers([name], [value])
        with pytest.raises(errors(ort).Fail):
            ort.InferenceSession(path, options)


def test_external_data_stays_inside_the_given_folder(tmp_path):
    outside = adding_external(tmp_path / "outside", 1).with_name("data.bin")
    for number, location in enumerate(["../outside/data.bin", str(outside), "link", "absent"]):
        path = adding_external(tmp_path / str(number), 2, location)
        path.with_name("link").symlink_to(outside)
        options = layer.SessionOptions()
        options.add_session_config_entry(FOLDER, str(path.parent))
        with pytest.raises(isomorph.Error, match="missing" if location == "absent" else "lies outside"):
            layer.InferenceSession(path.read_bytes(), options)


def test_bad_bindings(ort, session):
    binding = session.io_binding()
    with pytest.raises(ValueError, match="shape"):
        binding.bind_output("y", buffer_ptr=X.ctypes.data)
    with pytest.raises(RuntimeError, match="output"):
        session.run_with_iobinding(binding)
    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_shape_and_type((3, 3), np.float32))
    assert [value.shape() for value in binding.get_outputs()] == [[3, 3]]
    binding.bind_cpu_input("scale", TWO)
    for x in (X, X.astype(float)):
        binding.bind_cpu_input("x", x)
        with pytest.raises(RuntimeError):
            session.run_with_iobinding(binding)


def test_outputs_outlive_the_next_call(session):
    (first,) = session.run(["y"], {"x": X, "scale": TWO})
    (second,) = session.run(["y"], {"x": first, "scale": TWO})
    second += 1
    np.testing.assert_equal([first, second], [2 * X, 4 * X + 1])


def test_bad_calls(ort, session):
    with pytest.raises(ValueError, match="scale"):
        session.run(None, {"x": X, "scales": TWO})
    for change in [{"x": X.astype(float)}, {"x": X[0]}, {"x": X.T}, {"other": X}]:
        with pytest.raises(errors(ort).InvalidArgument):
            session.run(None, {"x": X, "scale": TWO} | change)
    with pytest.raises(errors(ort).InvalidArgument, match="absent"):
        session.run(["absent"], {"x": X, "scale": TWO})


def test_bad_models(ort, tmp_path):
    with pytest.raises(errors(ort).NoSuchFile):
        ort.InferenceSession(tmp_path / "absent.onnx")
    with pytest.raises(errors(ort).InvalidProtobuf):
        ort.InferenceSession(b"<!doctype html>")


def test_a_subclass_that_opens_the_model_again_when_unpickled(ort, path):
    class Reopened(ort.InferenceSession):
        def __init__(self, path):
            super().__init__(path, None)
            self._model = path

        def __reduce__(self):
            return ort.InferenceSession, (self._model,)

    for session in (Reopened(path), pickle.loads(pickle.dumps(Reopened(path)))):
        np.testing.assert_equal(session.run(["y"], {"x": X, "scale": TWO}), [2 * X])


def test_bound_memory_is_read_and_written_at_each_run(ort, session):
    x, y = X.copy(), np.zeros_like(X)
    binding = ort.IOBinding(session)
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_cpu_input("scale", TWO)
    binding.bind_output("size")
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    for _ in range(2):
        x += 1
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        np.testing.assert_equal(y, 2 * x)
    np.testing.assert_equal(binding.copy_outputs_to_cpu(), [np.array([2, 3]), y])
    size, value = binding.get_outputs()
    assert (size.shape(), size.data_type(), size.element_type(), size.device_name()) == ([2], "tensor(int64)", 7, "cpu")
    assert value.data_ptr() == y.ctypes.data
    binding.clear_binding_outputs()
    assert binding.get_outputs() == []


def test_past_and_present_share_one_buffer():
    graph = """(float[1, n, 32] q, float[1, 2, m, 16] k0, float[1, 2, m, 16] v0, int32[1] last, int32 total)
        => (float[] y, float[] k1, float[] v1) {
        y, k1, v1 = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 2>(q, q, q, k0, v0, last, total)
    }"""
    model = build(graph)
    model.opset_import.add(domain="com.microsoft", version=1)

    def decode(ort):
        session = ort.InferenceSession(model.SerializeToString())
        binding, random, total, results = session.io_binding(), np.random.default_rng(0), 0, []
        caches = {name: ort.OrtValue.ortvalue_from_numpy(np.zeros((1, 2, 8, 16), np.float32)) for name in "kv"}
        for count in (3, 1, 1):
            total += count
            binding.bind_cpu_input("q", random.standard_normal((1, count, 32), np.float32))
            binding.bind_cpu_input("last", np.array([total - 1], np.int32))
            binding.bind_cpu_input("total", np.array(total, np.int32))
            binding.bind_output("y")
            for name, cache in caches.items():
                binding.bind_ortvalue_input(f"{name}0", cache)
                binding.bind_ortvalue_output(f"{name}1", cache)
            session.run_with_iobinding(binding)
            results += binding.copy_outputs_to_cpu()
        return [*results, caches["k"].numpy().copy()]

    for ours, theirs in zip(decode(layer), decode(onnxruntime), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5, strict=True)


def test_errors_are_ours_too(path):
    session = layer.InferenceSession(path)
    binding = session.io_binding()
    assert_refused(lambda: session.run(None, {"x": X}), "scale")
    assert_refused(lambda: session.run_with_iobinding(binding), "bind_output")
    assert_refused(lambda: binding.bind_output("y", "cuda"), "cuda")
    assert_refused(lambda: binding.bind_input("x", "cpu", 0, np.float32, (2, 3), 0), "address 0")
    binding.bind_cpu_input("x", X)
    binding.bind_cpu_input("scale", TWO)
    binding.bind_ortvalue_output("y", layer.OrtValue.ortvalue_from_shape_and_type((3, 3), np.float32))
    assert_refused(lambda: session.run_with_iobinding(binding), "float32[2, 3]", "float32[3, 3]")
    assert_refused(lambda: layer.ModelCompiler, "docs/from-onnxruntime.md")
    unknown = build("(float[1] x) => (float[1] y) { y = Unheard(x) }").SerializeToString()
    assert_refused(lambda: layer.InferenceSession(unknown), "Unheard")


def test_a_session_pickles(path):
    session = pickle.loads(pickle.dumps(layer.InferenceSession(path)))
    np.testing.assert_equal(session.run(["y"], {"x": X, "scale": TWO}), [2 * X])


def run_unedited(script, folder, *arguments, flags=()):
    (folder / "script.py").write_text(textwrap.dedent(script))
    return run_python(*flags, "-m", "isomorph.compat.onnxruntime", "script.py", *arguments, cwd=folder).splitlines()


def test_a_script_and_its_workers_never_load_the_peer(path, tmp_path):
    script = """
        import multiprocessing, sys
        import onnxruntime as ort
        from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

        def work(path):
            (y,) = ort.InferenceSession(path).run(["y"], {"x": [[1, 2, 3]], "scale": 2})
            return y.tolist(), "/onnxruntime/" in open("/proc/self/maps").read()

        if __name__ == "__main__":
            print(work(sys.argv[1]))
            for method in ("fork", "spawn", "forkserver"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(pool.apply(work, sys.argv[1:]))
    """
    assert run_unedited(script, tmp_path, path) == ["([[2.0, 4.0, 6.0]], False)"] * 4


def test_the_peers_tools_work_on_our_sessions(tmp_path):
    onnx.save(build("(float[n, 3] x) => (float[n, 2] y) { y = MatMul(x, w) }", w=X.T / 5), tmp_path / "float.onnx")
    script = """
        import numpy as np
        import onnxruntime
        from onnxruntime import quantization, transformers
        from onnxruntime.quantization.calibrate import CalibrationDataReader

        feed = {"x": np.ones((1, 3), np.float32)}

        class Reader(CalibrationDataReader):
            feeds = iter([feed])

            def get_next(self):
                return next(self.feeds, None)

        quantization.quantize_static("float.onnx", "int8.onnx", Reader())
        print(onnxruntime.InferenceSession("int8.onnx").run(None, feed)[0].round(1))
        print("/onnxruntime/" in open("/proc/self/maps").read())
    """
    assert run_unedited(script, tmp_path) == ["[[0.6 2.4]]", "False"]


def test_the_peers_tools_write_the_same_files(tmp_path):
    graph = """(float[n, 3] x) => (float[n, 2] y) {
        doubled = Add(w, w)
        product = MatMul(x, doubled)
        y = Relu(product)
    }"""
    onnx.save(build(graph, w=X.T / 5), tmp_path / "float.onnx")
    script = """
        import isomorph
        import onnx
        from onnxruntime.quantization import quant_pre_process, quantize_dynamic
        from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer

        isomorph.compile = None  # Their sessions are never run.
        quant_pre_process("../float.onnx", "folded.onnx", skip_symbolic_shape=True)
        quant_pre_process(onnx.load("../float.onnx"), "from-memory.onnx", skip_symbolic_shape=True)
        quantize_dynamic("folded.onnx", "dynamic.onnx")
        quantizer = MatMulBnb4Quantizer(onnx.load("folded.onnx"), MatMulBnb4Quantizer.NF4, 16)
        quantizer.process()
        quantizer.model.save_model_to_file("bnb4.onnx")

        from onnxruntime.capi.onnxruntime_pybind11_state import Fail
        print(Fail.__module__.partition(".")[0])
    """
    theirs, ours = tmp_path / "theirs", tmp_path / "ours"
    theirs.mkdir(), ours.mkdir()
    run_python("-c", textwrap.dedent(script), cwd=theirs)
    assert run_unedited(script, ours) == ["isomorph"]
    for name in ("folded", "from-memory", "dynamic", "bnb4"):
        written = ours / f"{name}.onnx"
        assert written.read_bytes() == (theirs / written.name).read_bytes(), name
        assert "Add" not in [node.op_type for node in onnx.load(written).graph.node]
        np.testing.assert_allclose(layer.InferenceSession(written).run(None, {"x": X})[0], X @ X.T * 0.4, rtol=0.1)


@pytest.mark.parametrize("before", ["import onnxruntime; layer.install()", "layer.install()", ""])
def test_a_session_that_writes_an_optimized_model_is_ours(before, tmp_path):
    model = build("(float[n, 3] x) => (float[n, 2] y) { z = Gemm(x, w) y = Relu(z) }", w=X.T.copy())
    onnx.save(model, tmp_path / "model.onnx")
    script = f"""
        from isomorph.compat import onnxruntime as layer
        {before}
        options = layer.SessionOptions()
        options.optimized_model_filepath = "model.onnx"
        session = layer.InferenceSession("model.onnx", options)
        print(session.run(None, {{"x": [[1, 1, 1]]}})[0])
        import onnxruntime
        print((onnxruntime is layer) == {bool(before)})
    """
    assert run_python("-c", textwrap.dedent(script), cwd=tmp_path).splitlines() == ["[[ 3. 12.]]", "True"]
    assert [node.op_type for node in onnx.load(tmp_path / "model.onnx").graph.node] == ["FusedGemm"]


def test_a_program_can_start_from_the_optimized_model_that_it_wrote(tmp_path):
    graph = "(float[1, 16, 4, 4] x) => (float[] y) { z = Conv(x, w) y = Relu(z) }"
    model, feed = build(graph, w=np.ones((16, 16, 3, 3), np.float32)), {"x": np.ones((1, 16, 4, 4), np.float32)}
    options = layer.SessionOptions()
    options.optimized_model_filepath, options.use_per_session_threads = tmp_path / "optimized.onnx", False
    first = layer.InferenceSession(bytearray(model.SerializeToString()), options)
    assert [node.op_type for node in onnx.load(tmp_path / "optimized.onnx").graph.node] == ["FusedConv"]
    for session in (first, layer.InferenceSession(tmp_path / "optimized.onnx")):
        np.testing.assert_equal(session.run(None, feed), [np.full((1, 16, 2, 2), 144)])


def test_without_the_peer_installed(path, tmp_path):
    (tmp_path / "numpy").symlink_to(np.__path__[0])
    (tmp_path / "numpy.libs").symlink_to(f"{np.__path__[0]}.libs")
    script = """
        import importlib.metadata, sys, warnings
        import onnxruntime

        print(importlib.metadata.version("onnxruntime") == onnxruntime.__version__)
        print(onnxruntime.InferenceSession(sys.argv[1]).run(["y"], {"x": [[1, 2, 3]], "scale": 2})[0])
        try:
            import onnxruntime.quantization
        except ImportError as error:
            print(error.remedy)
        try:
            onnxruntime.capi._pybind_state.quantize_matmul_4bits()
        except ImportError as error:
            print(error.remedy)
        options = onnxruntime.SessionOptions()
        options.optimized_model_filepath = "optimized.onnx"
        with warnings.catch_warnings(record=True) as caught:
            onnxruntime.InferenceSession(sys.argv[1], options)
        print(str(caught[0].message).partition(": ")[2])
    """
    assert run_unedited(script, tmp_path, path, flags=["-S"]) == [
        "True",
        "[[2. 4. 6.]]",
        *["run `pip install onnxruntime`"] * 3,
    ]
    assert isomorph.compat.onnxruntime is layer


@pytest.mark.parametrize("level", layer.GraphOptimizationLevel)
def test_only_disabling_all_optimisation_compiles_exactly(level, monkeypatch):
    monkeypatch.setattr(isomorph, "compile", mock.Mock(wraps=isomorph.compile))
    options = layer.SessionOptions()
    options.graph_optimization_level = level
    layer.InferenceSession(build("(float[2, 3] x) => (float y) { y = Neg(x) }").SerializeToString(), options)
    assert isomorph.compile.call_args.kwargs["exact"] == (level.name == "ORT_DISABLE_ALL")
