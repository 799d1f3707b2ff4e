"""The many byte strings that protobuf reads as one model, and files that are something else."""

import bz2
import gzip
import io
import lzma
import pickle
import random
import struct
import tarfile
import zipfile

import numpy as np
import onnx
import onnxruntime
import pytest
from google.protobuf import json_format, text_format

import isomorph
from graphs import ROOT, assert_refused, build
from isomorph.testing import planted_fault
from nodes import f32

VARINT, FIXED64, BYTES, GROUP, GROUP_END, FIXED32 = range(6)


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def key(number, wire):
    return varint(number << 3 | wire)


def delimited(number, payload):
    return key(number, BYTES) + varint(len(payload)) + payload


def scalar(field, value):
    """Its wire type, and its bytes."""
    if field.type in (field.TYPE_STRING, field.TYPE_BYTES):
        text = value.encode() if isinstance(value, str) else value
        return BYTES, varint(len(text)) + text
    if field.type in (field.TYPE_FLOAT, field.TYPE_DOUBLE):
        return (
            (FIXED32, struct.pack("<f", value))
            if field.type == field.TYPE_FLOAT
            else (FIXED64, struct.pack("<d", value))
        )
    return VARINT, varint(value)


def single(field, value):
    wire, payload = scalar(field, value)
    return key(field.number, wire) + payload


def decoy(field):
    """An occurrence of the field that a later one replaces."""
    if field.message_type:
        return delimited(field.number, b"\x08\x07")
    return single(field, "decoy" if field.type in (field.TYPE_STRING, field.TYPE_BYTES) else 1)


def unknown(rng, depth=0):
    """Inside a group, the numbers of real fields mean nothing either."""
    number = rng.choice([1, 2, 7] if depth else [99, 19_000, 2**29 - 1])
    if rng.random() < 0.5 and depth < 3:
        inside = b"".join(unknown(rng, depth + 1) for _ in range(rng.randrange(3)))
        return key(number, GROUP) + inside + key(number, GROUP_END)
    wire, payload = rng.choice([(VARINT, b"\x85\x01"), (FIXED64, bytes(8)), (FIXED32, bytes(4)), (BYTES, b"\x01\x0c")])
    return key(number, wire) + payload


def occurrences(field, value, rng):
    if field.is_repeated and field.message_type:
        return [delimited(field.number, b"".join(respelt(item, rng))) for item in value]
    if field.is_repeated:
        packs = scalar(field, value[0])[0] != BYTES
        return [
            delimited(field.number, scalar(field, item)[1]) if packs and rng.random() < 0.5 else single(field, item)
            for item in value
        ]
    oneof = field.containing_oneof
    rivals = [decoy(rng.choice([other for other in oneof.fields if other is not field]))] if oneof else []
    if field.message_type:
        parts = respelt(value, rng)
        cut = rng.randint(0, len(parts))
        return rivals + [delimited(field.number, b"".join(half)) for half in (parts[:cut], parts[cut:])]
    lacking = [single(field, 77)] if field.enum_type else []
    return [decoy(field), *rivals, single(field, value), *lacking]


def respelt(message, rng):
    """The message's fields, in a random one of the ways that protobuf reads alike."""
    queues = [occurrences(field, value, rng) for field, value in message.ListFields()] + [[unknown(rng)]]
    turns = [queue for queue in queues for _ in queue]
    rng.shuffle(turns)
    return [queue.pop(0) for queue in turns]


def varied_model():
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21, "own": 1], doc_string: "about">
        g (float[n, 2] x, seq(float[2]) s, optional(float[2]) o, map(int64, float[]) m) => (y, z, count, has, none) {
            c = Constant <value = float[2] {1.5, -2}> ()  t = own.Twice <slope = 0.25> (x)  y = Add(t, c)
            p = Pad <mode = "edge"> (x, pads)  z = Add(p, sparse)  count = SequenceLength(s)
            has = OptionalHasElement(o)  none = Optional <type = float[3]> () }
        <domain: "own", opset_import: ["": 21]> Twice <slope> (a) => (b) {
            r = LeakyRelu <alpha: float = @slope> (a)  b = Add(r, r) }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.int64([1, 0, 0, 0]), "pads"))
    values, indices = onnx.numpy_helper.from_array(f32(7), "sparse"), onnx.numpy_helper.from_array(np.int64([1]))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [2]))
    model.graph.initializer[0].data_location = onnx.TensorProto.DEFAULT
    return model


CASES = {path.parent.name: path for path in sorted((ROOT / "tests/cases").glob("*/model.onnxtxt"))}


def imported(content):
    try:
        return str(isomorph.from_onnx(content))
    except isomorph.Error as error:
        if "decides the model's structure" not in error.cause:
            raise
        return error.cause


@pytest.mark.parametrize("name", ["varied", *CASES])
def test_every_spelling_that_protobuf_reads_alike_is_one_model(name):
    model = varied_model() if name == "varied" else onnx.parser.parse_model(CASES[name].read_text())
    expected = imported(model.SerializeToString())
    for seed in range(5):
        content = b"".join(respelt(model, random.Random(seed)))
        again = onnx.load_from_string(content)
        again.DiscardUnknownFields()
        assert again.SerializeToString() == model.SerializeToString()
        assert imported(content) == expected


RELU = build("(float[2] x) => (float[2] y) { y = Relu(x) }")


def test_groups_may_nest_to_any_depth_but_must_close():
    content, depth = RELU.SerializeToString(), 1_000_000
    assert imported(key(99, GROUP) * depth + key(99, GROUP_END) * depth + content) == imported(content)
    for tail in (
        key(99, GROUP),
        key(99, GROUP_END),
        key(99, GROUP) + key(98, GROUP_END),
        key(99, 6),
        key(0, VARINT) + b"\0",
    ):
        assert_refused(lambda tail=tail: isomorph.compile(content + tail), "damaged")


def test_a_reproducer_is_cut_from_a_graph_in_pieces():
    model = build("(float[4,4] x) => (float[4,4] y) { a = Abs(x)  [dense] p = MatMul(a, a)  y = Transpose(p) }")
    with planted_fault("product"):
        found = isomorph.diff(b"".join(respelt(model, random.Random(0))))
    assert found.reproducer.nodes == ['MatMul "dense"']


def zipped(*names, content=b"content"):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        for name in names:
            file.writestr(name, content)
    return archive.getvalue()


def tarred():
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as file:
        file.addfile(tarfile.TarInfo("model.onnx"))
    return archive.getvalue()


def saved(save):
    file = io.BytesIO()
    save(file, f32(1, 2))
    return file.getvalue()


TENSORFLOW_GRAPH = delimited(1, delimited(1, b"x") + delimited(2, b"Placeholder"))
IR_TEXT = b"isomorph 1\ndef main(x: f32[2]) { return exp(x) }"
OTHER_FORMATS = {
    "pointer": (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a21\n", "Git LFS pointer", "git lfs pull"),
    "html": (b"\xef\xbb\xbf\n<!DOCTYPE html><html>", "HTML page", "raw file"),
    "xml": (b'<?xml version="1.0"?><Error><Code>AccessDenied</Code></Error>', "XML", "download"),
    "openvino": (b'<?xml version="1.0"?>\n<net name="m" version="11">', "OpenVINO", "ONNX file"),
    "json": (b'{"hidden_size": 384}', "JSON", ".onnx"),
    "words": (b"Entry not found", "text file", "download"),
    "utf-16": ("\x08\x0a".encode("utf-16"), "UTF-16", "binary"),
    "onnx-text": (onnx.printer.to_text(RELU).encode(), "ONNX text", "parse_model"),
    "onnx-graph-text": (onnx.printer.to_text(RELU.graph).encode(), "ONNX text", "parse_model"),
    "onnx-json": (json_format.MessageToJson(RELU).encode(), "ONNX text in JSON", "onnx.load"),
    "onnx-textproto": (text_format.MessageToString(RELU).encode(), "text format", "textproto"),
    "textproto-with-an-arrow": (b'ir_version: 10 doc_string: "x => y"', "text format", "textproto"),
    "tensor": (
        onnx.numpy_helper.from_array(np.ones((3, 200), np.float32)).SerializeToString(),
        "TensorProto",
        "--input",
    ),
    "scalar": (onnx.numpy_helper.from_array(np.int64(3), "n").SerializeToString(), "TensorProto", "--input"),
    "tflite": (b"\x1c\0\0\0TFL3" + bytes(40), "TensorFlow Lite", "tf2onnx"),
    "graphdef": (TENSORFLOW_GRAPH, "TensorFlow graph", "tf2onnx"),
    "savedmodel": (b"\x08\x01" + delimited(2, delimited(2, TENSORFLOW_GRAPH)), "SavedModel", "tf2onnx"),
    "coreml": (b"\x08\x04" + delimited(2, delimited(1, delimited(1, b"x"))), "Core ML", "ONNX export"),
    "hdf5": (b"\x89HDF\r\n\x1a\n" + bytes(40), "HDF5", "tf2onnx"),
    "keras": (zipped("metadata.json", content=b'{"keras_version": "3.0"}'), "Keras", "export"),
    "pytorch": (zipped("model/data.pkl"), "PyTorch", "torch.onnx.export"),
    "safetensors": (struct.pack("<Q", 128) + b'{"w": {}}'.ljust(128), "safetensors", "ONNX export"),
    "gguf": (b"GGUF\x03\0\0\0", "GGUF", "ONNX export"),
    "pickle": (pickle.dumps({"weights": [1.5]}), "pickle", "export"),
    "npy": (saved(np.save), ".npy", "--input"),
    "npz": (saved(np.savez), ".npz", "--input"),
    "zip": (zipped("model.onnx"), "a zip file", "unzip"),
    "gzip": (gzip.compress(b"content", mtime=0), "gzip", "gunzip"),
    "bzip2": (bz2.compress(b"content"), "bzip2", "unpack"),
    "xz": (lzma.compress(b"content"), "xz", "unpack"),
    "tar": (tarred(), "tar archive", "unpack"),
    "png": ((ROOT / "examples/page.png").read_bytes(), "PNG", "--input"),
}


@pytest.mark.parametrize("open_model", [isomorph.compile, isomorph.load])
@pytest.mark.parametrize("name", OTHER_FORMATS)
def test_what_is_no_model_is_named(tmp_path, name, open_model):
    content, what, remedy = OTHER_FORMATS[name]
    (tmp_path / "file.bin").write_bytes(content)
    for source, place in (content, ""), (tmp_path / "file.bin", "file.bin"):
        error = assert_refused(lambda source=source: open_model(source), place)
        assert error.code == "bad-file"
        assert what in error.cause
        assert remedy in error.remedy


def test_a_file_in_onnx_runtimes_own_format_is_named(tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "model.ort")
    onnxruntime.InferenceSession(RELU.SerializeToString(), options)
    assert_refused(lambda: isomorph.compile(tmp_path / "model.ort"), ".ort format", "ONNX file")


def test_each_kind_of_model_is_sent_to_its_own_function():
    assert_refused(lambda: isomorph.load(b"// Mine.\n" + IR_TEXT), "IR text", "compile it")
    assert_refused(lambda: isomorph.load(RELU.SerializeToString()), "but an ONNX model", "compile it")
    assert_refused(lambda: isomorph.compile(isomorph.compile(RELU).to_bytes()), "compiled model", "load")


@pytest.mark.parametrize(("length", "words"), [(0, "empty"), (2, "no graph"), (30, "truncated")])
def test_a_cut_model_is_said_to_be_so(length, words):
    assert_refused(lambda: isomorph.compile(RELU.SerializeToString()[:length]), words)
