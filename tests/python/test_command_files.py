"""The files of inputs and outputs that people give the command."""

from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

from commands import command, report
from graphs import build
from nodes import f32


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(build("(float[2] x) => (float[2] y) { y = Neg(x) }"), "one.onnx")
    onnx.save(build("(float[2] a, float[2] b) => (float[2] y, float[2] z) { y = Sub(a, b)  z = Neg(b) }"), "two.onnx")


def first_output(*words):
    ran = report("run", *words)
    assert ran["random_inputs"] == []
    return ran["outputs"][0]["first"]


def save_tensor(path, array, name=""):
    onnx.save_tensor(onnx.numpy_helper.from_array(array, name), path)


def test_float64_is_rounded_for_a_float32_input_with_a_note():
    wide = np.array([0.1, -np.inf])
    np.save("x.npy", wide), np.savez("x.npz", x=wide), save_tensor("x.pb", wide)
    for name in "x.npy", "x.npz", "x.pb":
        assert '"x" is rounded from float64' in command("run", "one.onnx", "-i", name, "-o", "y.npy").stderr
        np.testing.assert_array_equal(np.load("y.npy"), -wide.astype(np.float32), strict=True)
    command("check", "one.onnx", "-i", "x.npy")
    np.save("x.npy", [1e300, 0])
    assert "too large for float32" in command("run", "one.onnx", "-i", "x.npy", status=1).stderr
    np.save("x.npy", [1, 2])
    assert "int64" in command("run", "one.onnx", "-i", "x.npy", status=1).stderr


def test_a_pb_file_is_for_the_name_that_is_given_or_its_own_or_its_number():
    save_tensor("first.pb", f32(5, 7), "a"), save_tensor("second.pb", f32(1, 2), "b")
    save_tensor("input_0.pb", f32(5, 7)), save_tensor("input_1.pb", f32(1, 2), "unrelated")
    assert first_output("two.onnx", "-i", "second.pb", "-i", "first.pb") == [4, 5]
    assert first_output("two.onnx", "-i", "a=second.pb", "-i", "b=first.pb") == [-4, -5]
    assert first_output("two.onnx", "-i", "./input_1.pb", "-i", "input_0.pb") == [4, 5]
    assert first_output("two.onnx", "-i", "first.pb", "--constant", "b=second.pb") == [4, 5]
    assert first_output("one.onnx", "-i", "first.pb") == [-5, -7]
    assert "gives no name" in command("run", "one.onnx", "-i", "input_1.pb", status=1).stderr

    save_tensor("output_0.pb", f32(4, 5)), save_tensor("output_1.pb", f32(-1, -2))
    expected = ["--expected", "output_1.pb", "--expected", "output_0.pb"]
    command("check", "two.onnx", "-i", "first.pb", "-i", "second.pb", *expected)
    command("check", "two.onnx", "-i", "b=first.pb", "-i", "a=second.pb", *expected, status=3)


@pytest.mark.parametrize(
    ("kind", "array"),
    [
        ("bfloat16", np.array([1.5, -2], ml_dtypes.bfloat16)),
        ("int4", np.array([-8, 7, 1], ml_dtypes.int4)),
        ("string", np.array(["", "é"], object)),
        ("bool", np.zeros(0, bool)),
    ],
)
def test_pb_files_are_written_too(kind, array):
    onnx.save(build(f"({kind}[n] x) => ({kind}[n] y) {{ y = Identity(x) }}"), "same.onnx")
    save_tensor("x.pb", array)
    command("run", "same.onnx", "-i", "x.pb", "-o", "x.pb")
    written = onnx.load_tensor("x.pb")
    assert written.name == "y"
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(written), array, strict=True)


def test_a_file_that_is_no_tensor_is_named():
    save_tensor("whole.pb", f32(1, 2))
    content = Path("whole.pb").read_bytes()
    for length in range(len(content)):
        Path("cut.pb").write_bytes(content[:length])
        assert report("run", "one.onnx", "-i", "cut.pb", status=1)["error"]["code"] in ("bad-file", "invalid-model")
    Path("model.pb").write_bytes(Path("one.onnx").read_bytes())
    assert "an ONNX model, not an ONNX tensor" in command("run", "one.onnx", "-i", "model.pb", status=1).stderr
    Path("x.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(20))
    assert "but a PNG image" in command("run", "one.onnx", "-i", "x.png", status=1).stderr


def test_spare_arrays_are_ignored_with_a_note():
    np.savez("all.npz", f32(0), a=f32(5, 7), b=f32(1, 2), y=f32(4, 5), z=f32(-1, -2), about=np.array([None]))
    assert first_output("two.onnx", "-i", "all.npz") == [4, 5]
    notes = command("check", "two.onnx", "-i", "all.npz", "--expected", "all.npz").stderr
    assert '--input ignores the arrays "y", "z", "about", "arr_0"' in notes
    assert '--expected ignores the arrays "a", "b"' in notes


def test_a_misspelt_array_does_not_leave_its_input_random():
    np.savez("typo.npz", a=f32(5, 7), B=f32(1, 2))
    assert 'no input "B"' in command("run", "two.onnx", "-i", "typo.npz", status=1).stderr
    assert first_output("two.onnx", "-i", "typo.npz", "--constant", "b=1,1") == [4, 6]


def test_an_array_for_a_weight_that_can_be_fed_is_not_spare():
    onnx.save(build("(float[2] x, float[2] w) => (float[2] y) { y = Add(x, w) }", w=f32(1, 1)), "weight.onnx")
    np.savez("both.npz", x=f32(1, 2), w=np.array([10.0, 20]))
    assert first_output("weight.onnx", "-i", "both.npz") == [11, 22]


@pytest.mark.parametrize("name", ["lr=0.1.npy", "x=1.npy", "a=1,b=2.npy", "./lr=0.1.npy"])
def test_a_file_name_may_hold_an_equals_sign(name):
    np.save(name, f32(1, 2))
    for words in ["-i", name], ["-i", f"x={name}"], [f"--input={name}"], ["--constant", f"x={name}"]:
        assert first_output("one.onnx", *words) == [-1, -2]
    command("run", "one.onnx", "-i", name, "-o", name)
    assert np.load(name).tolist() == [-1, -2]
