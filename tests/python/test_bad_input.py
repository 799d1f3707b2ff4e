"""Each mistake gives an error that names its cause and its remedy, and does no harm."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import isomorph
from graphs import assert_refused, build, start_python
from isomorph.testing import compile_count

WEIGHTS = np.arange(12, dtype=np.float32).reshape(3, 4)
PRODUCT = build("(float[n, 3] image) => (float[n, 4] y) { p = MatMul(image, w) y = Relu(p) }", w=WEIGHTS)
X = np.ones((2, 3), np.float32)


@pytest.fixture(scope="module")
def model():
    return isomorph.compile(PRODUCT)


def assert_works(model):
    assert_array_equal(model.run({"image": X})["y"], X @ WEIGHTS)


@pytest.mark.parametrize("read", [isomorph.compile, isomorph.from_onnx])
def test_a_missing_file_or_a_folder(read, tmp_path):
    assert_refused(lambda: read(tmp_path / "absent.onnx"), "absent.onnx")
    assert_refused(lambda: read(tmp_path), tmp_path.name)


@pytest.mark.parametrize(
    ("content", "word"),
    [(b"", "empty"), (PRODUCT.SerializeToString()[:100], "truncated"), (b"Dear reader, this is no model.\n", "ONNX")],
)
def test_a_file_that_is_no_model(content, word, tmp_path):
    (tmp_path / "bad.onnx").write_bytes(content)
    assert_refused(lambda: isomorph.compile(tmp_path / "bad.onnx"), "bad.onnx", word)
    assert_refused(lambda: isomorph.compile(content), word)


def test_every_cut_of_a_file_is_refused():
    content = PRODUCT.SerializeToString()
    for length in range(content.index(WEIGHTS.tobytes()) + WEIGHTS.nbytes):
        assert_refused(lambda length=length: isomorph.from_onnx(content[:length]))


def test_unsupported_operators_are_listed_at_once():
    graph = build("(float[2] x) => (float[2] y) { a = Wobble(x) b = Relu(a) y = acme.Twirl(b) }")
    assert assert_refused(lambda: isomorph.compile(graph), "Wobble", "Twirl").code == "unsupported"


@pytest.mark.parametrize("source", [None, 7, ["model.onnx"], "model\0.onnx"])
def test_a_source_of_the_wrong_type(source):
    assert_refused(lambda: isomorph.compile(source), "pass")


@pytest.mark.parametrize(
    ("options", "word"),
    [
        ({"shapes": {"picture": (1, 3)}}, "picture"),
        ({"shapes": {"image": (1, 3, 3)}}, "image"),
        ({"shapes": {"image": (-1, 3)}}, "image"),
        ({"shapes": {"image": "n3"}}, "image"),
        ({"shapes": [(1, 3)]}, "shapes"),
        ({"constants": {"picture": X}}, "picture"),
        ({"constants": {"image": X.T}}, "image"),
        ({"constants": {"image": object()}}, "image"),
        ({"outputs": ["absent"]}, "absent"),
        ({"outputs": "y"}, "outputs"),
        ({"outputs": []}, "outputs"),
        ({"target": "abacus"}, "abacus"),
        ({"opt_level": 4}, "opt_level"),
        ({"opt_level": "3"}, "opt_level"),
        ({"threads": 0}, "threads"),
        ({"seed": 0.5}, "seed"),
        ({"passes": [lambda module: None]}, "Module"),
    ],
)
def test_a_wrong_option(options, word):
    assert_refused(lambda: isomorph.compile(PRODUCT, **options), word)


@pytest.mark.parametrize(
    ("feeds", "words"),
    [
        ({}, ["image"]),
        ({"imgae": X}, ["imgae", "image"]),
        ({"image": X, "extra": X}, ["extra"]),
        ({0: X}, ["str"]),
        ([X], ["dict"]),
        (X, ["dict"]),
        ({"image": X.astype(np.float64)}, ["image", "64", "32"]),
        ({"image": X.astype(np.complex64)}, ["image", "complex64"]),
        ({"image": X.astype(object)}, ["image", "str"]),
        ({"image": X[0]}, ["image", "[3]"]),
        ({"image": X.T}, ["image", "[3, 2]"]),
        ({"image": None}, ["image"]),
        ({"image": "picture.png"}, ["image"]),
        ({"image": {"a": 1.0}}, ["image"]),
        ({"image": [[1, 2, 3], [4]]}, ["image"]),
    ],
)
def test_a_wrong_input(model, feeds, words):
    assert_refused(lambda: model.run(feeds), *words)
    assert_works(model)


@pytest.mark.parametrize("value", [[0.5], [300], [-1]])
def test_plain_numbers_that_do_not_fit_are_not_rounded_or_wrapped(value):
    model = isomorph.compile(build("(uint8[1] x) => (uint8[1] y) { y = Add(x, x) }"))
    assert_refused(lambda: model.run({"x": value}), '"x"')


@pytest.mark.parametrize(
    ("out", "word"),
    [
        ({"z": np.zeros((2, 4), np.float32)}, "no output"),
        ({"y": np.zeros((2, 4))}, "float64"),
        ({"y": np.zeros((3, 2, 4), np.float32)}, "[3, 2, 4]"),
        ({"y": np.broadcast_to(np.float32(0), (2, 4))}, "read-only"),
        ({"y": []}, "list"),
    ],
)
def test_a_wrong_destination(model, out, word):
    assert_refused(lambda: model.run({"image": X}, out=out), word)


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda old: old[: len(old) // 2], lambda old: old[:-9] + bytes([old[-9] ^ 1]) + old[-8:]],
    ids=["emptied", "cut", "one bit"],
)
def test_a_damaged_cache_is_recompiled_and_mended(damage, empty_cache):
    isomorph.compile(PRODUCT, cache="weights")
    entries = [path for path in empty_cache.rglob("*") if path.is_file()]
    assert entries
    for path in entries:
        path.write_bytes(damage(path.read_bytes()))
    for compiles in (1, 0):
        model = isomorph.compile(PRODUCT, cache="weights")
        assert compile_count(model) == compiles
        assert_works(model)


def test_a_cache_that_cannot_be_written_is_no_error(empty_cache):
    empty_cache.write_text("a file, where the folder should be")
    assert_works(isomorph.compile(PRODUCT, cache="weights"))


def test_processes_share_a_cache(empty_cache, tmp_path):
    onnx.save(PRODUCT, tmp_path / "model.onnx")
    script = "import sys, isomorph; print(isomorph.compile(sys.argv[1]).run({'image': [[1, 1, 1]]})['y'].tolist())"
    processes = [start_python("-c", script, tmp_path / "model.onnx") for _ in range(4)]
    assert [process.communicate() for process in processes] == [("[[12.0, 15.0, 18.0, 21.0]]\n", "")] * 4
    assert compile_count(isomorph.compile(tmp_path / "model.onnx")) == 0
