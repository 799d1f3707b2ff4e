"""ONNX files as people really save them, and as they get damaged."""

import struct

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import isomorph
from nodes import assert_close, f32, floats, i64, node_model, run_node

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a21\nsize 12345\n"


def parse(text, ir_version=10, opsets='"" : 21'):
    return onnx.parser.parse_model(f"<ir_version: {ir_version}, opset_import: [{opsets}]> {text}")


def run(model, **feeds):
    return list(isomorph.compile(model).run(feeds).values())


def adder(*shapes):
    """y = a + b, with the declared shapes of a, b and y."""
    a, b, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in zip("aby", shapes, strict=True))
    graph = helper.make_graph([helper.make_node("Add", ["a", "b"], ["y"])], "g", [a, b], [y])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])


def holding(tensor):
    """A model that returns the initializer "w"."""
    model = parse("g () => (y) { y = Identity(w) }")
    is_sparse = isinstance(tensor, onnx.SparseTensorProto)
    (model.graph.sparse_initializer if is_sparse else model.graph.initializer).append(tensor)
    return model


def field(number, payload):
    """A length-delimited protobuf field, of under 128 bytes."""
    return bytes([number << 3 | 2, len(payload)]) + payload


WITH_DEFAULT = "g (float[2] x, float[2] w) => (y) <float[2] w = {10, 20}> { y = Add(x, w) }"


def test_an_initializer_that_is_an_input_can_be_overridden():
    compiled = isomorph.compile(parse(WITH_DEFAULT))
    assert [value.name for value in compiled.inputs] == ["x"]
    assert_close(compiled.run({"x": f32(1, 2), "w": f32(5, 5)}).values(), [f32(6, 7)])
    assert_close(compiled.run({"x": f32(1, 2)}).values(), [f32(11, 22)])


def test_before_ir_4_an_initializer_is_constant():
    compiled = isomorph.compile(parse(WITH_DEFAULT, ir_version=3))
    assert_close(compiled.run({"x": f32(1, 2)}).values(), [f32(11, 22)])
    with pytest.raises(isomorph.Error, match='"w"'):
        compiled.run({"x": f32(1, 2), "w": f32(5, 5)})


@pytest.mark.parametrize("size", [-1, "", None, "?", "n", "past + current", "DynamicDimension.0", "{}%s\"'"])
def test_names_never_prove_that_sizes_are_equal(size):
    compiled = isomorph.compile(adder([size, size], [size], [size, size]))
    assert compiled.inputs[1].shape[0] == (size if isinstance(size, str) and size else None)
    for a, b in ((3, 3), (3,)), ((2, 3), (1,)), ((4, 1), (5,)):
        assert_close(compiled.run({"a": floats(*a), "b": floats(*b)}).values(), [floats(*a) + floats(*b)])


def test_a_size_of_zero_is_zero_unless_a_shape_is_given():
    model = adder([0, 2], [2], None)
    assert run(model, a=floats(0, 2), b=floats(2))[0].shape == (0, 2)
    with pytest.raises(isomorph.Error, match='"a"'):
        run(model, a=floats(3, 2), b=floats(2))
    freed = isomorph.compile(model, shapes={"a": ("batch", 2)})
    assert freed.run({"a": floats(3, 2), "b": floats(2)})["y"].shape == (3, 2)


def test_an_input_without_a_shape_takes_any_rank():
    compiled = isomorph.compile(adder(None, [1], None))
    for shape in (2, 3), (), (4,), (2, 1, 2), (5, 5):
        assert_close(compiled.run({"a": floats(*shape), "b": f32(1)}).values(), [floats(*shape) + f32(1)])


@pytest.mark.parametrize("declared", [[7, 7], [6], ["n", "m"], [1, 2, 3]], ids=str)
def test_declared_shapes_of_results_are_only_hints(declared):
    model = adder([2, 3], [3], declared)
    model.graph.value_info.append(helper.make_tensor_value_info("y", TensorProto.FLOAT, [9]))
    compiled = isomorph.compile(model)
    assert tuple(compiled.outputs[0].shape) == (2, 3)
    assert_close(compiled.run({"a": floats(2, 3), "b": floats(3)}).values(), [floats(2, 3) + floats(3)])


def test_unsorted_nodes_in_a_graph_and_its_subgraphs():
    model = parse("""
        g (float[2] x, bool c) => (y) {
            y = If(c) <then_branch = a () => (r) { r = Neg(s)  s = Add(late, x) },
                       else_branch = b () => (r) { r = Identity(x) }>
            late = Mul(early, early)
            early = Abs(x)
        }""")
    assert_close(run(model, x=f32(-2, 3), c=np.array(True)), [f32(-2, -12)])


def test_a_long_graph_in_reverse_order():
    count = 30_000
    model = parse(f"g (float[n] v0) => (v{count}) {{}}")
    model.graph.node.extend(helper.make_node("Identity", [f"v{i}"], [f"v{i + 1}"]) for i in reversed(range(count)))
    assert_close(run(model, v0=f32(1, 2)), [f32(1, 2)])


@pytest.mark.parametrize("opsets", ['"ai.onnx" : 13', '"com.example" : 3', '"" : 13, "unused.domain" : 900'])
def test_loose_opset_imports(opsets):
    model = parse("g (float[1,2,2] x) => (y) { y = Softmax(x) }", opsets=opsets)
    model.graph.node[0].domain = "ai.onnx"
    assert_close(run(model, x=np.zeros((1, 2, 2), np.float32)), [np.full((1, 2, 2), 0.5, np.float32)])


def test_the_last_initializer_of_a_name_wins():
    model = holding(numpy_helper.from_array(f32(1), "w"))
    model.graph.initializer.append(numpy_helper.from_array(f32(2, 3), "w"))
    assert_close(run(model), [f32(2, 3)])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{ k = Constant <value_float = 1.0> ()  y = Add(x, k)  k = Constant <value_float = 5.0> () }", 7),
        ("<float k = {1}> { k = Constant <value_float = 5.0> ()  y = Add(x, k) }", 7),
        ("{ x = Constant <value_float = 5.0> ()  y = Neg(x) }", -2),
        ("{ [same] k = Constant <value_float = 5.0> ()  [same] y = Add(x, k) }", 7),
    ],
)
def test_a_constant_node_is_one_more_initializer(text, expected):
    assert_close(run(parse(f"g (float[1] x) => (y) {text}"), x=f32(2)), [f32(expected)])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("g (float[2] x) => (y) { y = Abs(x)  y = Neg(x) }", '"y" is defined twice'),
        ("g (float[2] x) => (y) { y = Abs(x)  y = Constant <value_float = 1.0> () }", '"y" is defined twice'),
        ("g (float[2] x) => (y) { [same] t = Abs(x)  [same] y = Neg(t) }", 'two nodes are named "same"'),
        ("g (float[2] x) => (y) { t = Add(x, y)  y = Neg(t) }", "cycle"),
        ("g (float[2] x) => (y) { y = Add(x, ghost) }", 'nothing defines the value "ghost"'),
        ("g (float[2] x) => (int32[2] y) { y = Abs(x) }", '"y" is declared as i32, but is f32'),
        ("g (float[2] x) => (y) <double[2] t> { t = Abs(x)  y = Neg(t) }", '"t" is declared as f64, but is f32'),
        ("g (float[2] x, int32[2] n) => (y) { y = Add(x, n) }", "differ in element type"),
    ],
)
def test_a_broken_graph_is_an_error(text, message):
    with pytest.raises(isomorph.Error, match=message):
        isomorph.compile(parse(text))


def test_no_opset_import_at_all_is_an_error():
    model = adder([1], [1], [1])
    del model.opset_import[:]
    with pytest.raises(isomorph.Error, match="imports no opset"):
        isomorph.compile(model)


@pytest.mark.parametrize("omitted", [None, f32()], ids=["empty name", "empty tensor"])
def test_omitted_inputs(omitted):
    model, feeds = node_model("Resize", [f32(1, 2), omitted, omitted, i64(4)], 13)
    assert_close(run(model, **feeds), [f32(1, 1, 2, 2)])


BRANCHES_OF_TWO_RANKS = """
    g (float[n,m] x, bool c) => (y) <int64[1] axes = {0}, int64 one = {1}, int64 zero = {0}> {
        sizes = Shape(x)
        rows = Gather(sizes, zero)
        single = Equal(rows, one)
        t = If(%s) <then_branch = a () => (r) { r = Squeeze(x, axes) }, else_branch = b () => (r) { r = Identity(x) }>
        y = Neg(t)
    }"""


@pytest.mark.parametrize("condition", ["single", "c"])
def test_branches_of_different_rank(condition):
    compiled = isomorph.compile(parse(BRANCHES_OF_TWO_RANKS % condition))
    assert_close(compiled.run({"x": floats(1, 3), "c": np.array(True)}).values(), [-floats(3)])
    assert_close(compiled.run({"x": floats(2, 3), "c": np.array(False)}).values(), [-floats(2, 3)])


def test_a_rank_may_depend_on_a_whole_image():
    model = parse("""
        g (float[30,30] x) => (y) <float zero = {0}> {
            total = ReduceSum<keepdims = 0>(x)
            c = Less(total, zero)
            t = If(c) <then_branch = a () => (r) { r = Identity(total) }, else_branch = b () => (r) { r = Abs(x) }>
            y = Neg(t)
        }""")
    ones = np.ones((30, 30), np.float32)
    assert_close(run(model, x=ones), [-ones])
    assert_close(run(model, x=-ones), [np.array(900, np.float32)])


def test_loose_operand_shapes():
    model = parse("""
        g (float[2,4] x) => (q, clipped, spectrum)
        <float[1] scale = {0.5}, uint8[1] zero = {3}, int64[1] step = {2}, int64[1] length = {2}> {
            q = QuantizeLinear(x, scale, zero)
            clipped = Clip(x, scale)
            spectrum = STFT(x, step, "", length)
        }""")
    x = np.arange(8, dtype=np.float32).reshape(2, 4)
    bins = np.fft.rfft(x.reshape(2, 2, 2))
    spectrum = np.stack([bins.real, bins.imag], -1).astype(np.float32)
    assert_close(run(model, x=x), [(2 * x + 3).astype(np.uint8), np.maximum(x, 0.5), spectrum])


def test_flat_scales_of_packed_weights():
    packed = np.random.default_rng(0).integers(256, size=(3, 2, 8), dtype=np.uint8)
    options = {"domain": "com.microsoft", "K": 32, "N": 3, "bits": 4, "block_size": 16}
    flat = run_node("MatMulNBits", [floats(2, 32), packed, floats(6)], 21, **options)
    assert_close(flat, run_node("MatMulNBits", [floats(2, 32), packed, floats(3, 2)], 21, **options))


def test_sequence_lengths_as_a_column():
    def attend(lengths):
        inputs = [*(floats(2, 3, 16, seed=seed) for seed in range(3)), None, None, lengths, np.int32(3)]
        options = {"domain": "com.microsoft", "num_heads": 2, "kv_num_heads": 2}
        return run_node("GroupQueryAttention", inputs, 21, fed=7, outputs=3, **options)

    assert_close(attend(np.full((2, 1), 2, np.int32)), attend(np.full(2, 2, np.int32)))


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("data_type", sorted(set(TensorProto.DataType.values()) - {0, 8, 14, 15}))
def test_every_element_type_in_both_encodings(data_type, raw):
    values = np.array([1, 0.5, 1, 2, 1, 0.25, 1] if data_type == TensorProto.FLOAT8E8M0 else [1, 0, -1, 3, -2, 1, 0.5])
    if "INT" in TensorProto.DataType.Name(data_type):
        values = values.astype(np.int64)
    array = values.astype(helper.tensor_dtype_to_np_dtype(data_type))
    tensor = numpy_helper.from_array(array, "w") if raw else helper.make_tensor("w", data_type, [7], array)
    assert tensor.HasField("raw_data") == raw
    (output,) = run(holding(tensor))
    assert output.dtype == array.dtype
    assert output.astype(np.float64).tolist() == array.astype(np.float64).tolist()


@pytest.mark.parametrize(
    "tensor",
    [
        field(1, b"\x01\x02") + field(4, struct.pack("<2f", 3, 4)),
        b"\x08\x01\x08\x02" + b"\x25" + struct.pack("<f", 3) + b"\x25" + struct.pack("<f", 4),
        b"\x08\x01" + field(1, b"\x02") + field(4, struct.pack("<f", 3)) + b"\x25" + struct.pack("<f", 4),
    ],
    ids=["packed", "unpacked", "mixed"],
)
def test_repeated_fields_in_any_encoding(tensor):
    model = parse("g () => (y) { y = Identity(w) }")
    graph = model.graph.SerializeToString() + field(5, tensor + b"\x10\x01" + field(8, b"w"))
    model.ClearField("graph")
    assert_close(run(model.SerializeToString() + field(7, graph)), [f32(3, 4).reshape(1, 2)])


@pytest.mark.parametrize("shift", range(8))
def test_raw_data_at_any_alignment(tmp_path, shift):
    weights = floats(8, 8).astype(np.float64)
    model, feeds = node_model("MatMul", [weights, weights], 13)
    model.producer_name = "p" * (1 + shift)
    onnx.save(model, tmp_path / "model.onnx")
    assert_close(run(tmp_path / "model.onnx", **feeds), [weights @ weights])


@pytest.mark.parametrize("indices", [i64(1, 5), i64(0, 1, 1, 2).reshape(2, 2)], ids=["positions", "coordinates"])
def test_sparse_initializers(indices):
    values = numpy_helper.from_array(f32(7, 8), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(indices), [2, 3])
    assert_close(run(holding(sparse)), [f32(0, 7, 0, 0, 0, 8).reshape(2, 3)])
    sparse.dims[1] = 2
    with pytest.raises(isomorph.Error, match="index out of range"):
        run(holding(sparse))


def external(dims, **entries):
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=dims, data_location=TensorProto.EXTERNAL)
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def save(path, model):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


@pytest.mark.parametrize("one_file", [False, True])
def test_external_data_as_onnx_saves_it(tmp_path, one_file):
    x, weights, bias = floats(2, 3), floats(3, 5), floats(5)
    model, feeds = node_model("Gemm", [x, weights, bias], 13)
    path = tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, all_tensors_to_one_file=one_file, size_threshold=0)
    assert_close(run(path, **feeds), [x @ weights + bias])
    with pytest.raises(isomorph.Error, match="give the model's path"):
        isomorph.compile(path.read_bytes())


@pytest.mark.parametrize("entries", [{}, {"offset": 3}, {"offset": 4, "length": 8}, {"length": 8}], ids=str)
def test_external_data_with_or_without_offset_and_length(tmp_path, entries):
    path = save(tmp_path / "model.onnx", holding(external([2], location="shards/0.bin", **entries)))
    (tmp_path / "shards").mkdir()
    for values in f32(1, 2), f32(3, 4):  # The second must not be served from the first one's cache entry.
        (tmp_path / "shards/0.bin").write_bytes(bytes(entries.get("offset", 0)) + values.tobytes() + b"next")
        assert_close(run(path), [values])


def test_hugging_face_links(tmp_path):
    blob = save(tmp_path / "blobs/1a", holding(external([2], location="model.onnx_data")))
    (tmp_path / "blobs/2b").write_bytes(f32(1, 2).tobytes())
    snapshot = tmp_path / "snapshots/main"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to(blob)
    (snapshot / "model.onnx_data").symlink_to("../../blobs/2b")
    assert_close(run(snapshot / "model.onnx"), [f32(1, 2)])


@pytest.mark.parametrize("location", ["../other.bin", "inner/../../other.bin", "absolute", "link", "linked/other.bin"])
def test_external_data_cannot_reach_outside_the_folder(tmp_path, location):
    outside = tmp_path / "other.bin"
    outside.write_bytes(f32(1, 2).tobytes())
    tensor = external([2], location=outside if location == "absolute" else location)
    path = save(tmp_path / "model/model.onnx", holding(tensor))
    (path.parent / "inner").mkdir()
    (path.parent / "link").symlink_to(outside)
    (path.parent / "linked").symlink_to(tmp_path)
    with pytest.raises(isomorph.Error, match="outside the model's folder"):
        isomorph.compile(path)


@pytest.mark.parametrize(
    ("content", "entries", "message"),
    [
        (None, {}, '"w.bin" is missing'),
        (bytes(7), {}, "truncated"),
        (bytes(8), {"offset": 2**64 - 4}, "truncated"),
        (bytes(8), {"offset": -1}, "no size"),
        (bytes(8), {"length": 4}, "4 bytes of data, but its shape needs 8"),
        (LFS_POINTER, {}, "git lfs pull"),
    ],
)
def test_bad_external_data(tmp_path, content, entries, message):
    if content is not None:
        (tmp_path / "w.bin").write_bytes(content)
    with pytest.raises(isomorph.Error, match=message):
        isomorph.compile(save(tmp_path / "model.onnx", holding(external([2], location="w.bin", **entries))))


def test_damaged_bytes_are_imported_or_refused(request):
    rng = np.random.default_rng(0)
    refusals = []
    for path in sorted((request.config.rootpath / "tests/cases").glob("*/model.onnxtxt")):
        intact = np.frombuffer(onnx.parser.parse_model(path.read_text()).SerializeToString(), np.uint8)
        for _ in range(150):
            damaged = intact.copy()
            damaged[rng.integers(len(intact))] = rng.choice([0, 1, 2, 3, 7, 127, 255, rng.integers(256)])
            try:
                isomorph.from_onnx(damaged.tobytes())
            except isomorph.Error as error:
                refusals.append(str(error))
    assert len(refusals) > 1000
    assert [text for text in refusals if "error[internal]" in text] == []
