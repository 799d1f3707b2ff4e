"""`.iso` files."""

import os
import pickle
import resource
import signal
from pathlib import Path

import numpy as np
import onnx
import pytest

import isomorph
from graphs import ROOT, assert_refused, build, run_python
from isomorph import ir
from isomorph.compat import onnxruntime
from isomorph.testing import compile_count

WEIGHTS = np.random.default_rng(0).standard_normal((600, 500), dtype=np.float32)


def source():
    graph = "(float[n, 600] a, float[m, 500] b) => (float[?, 500] y) { p = MatMul(a, w) y = Add(p, b) }"
    model = build(graph, w=WEIGHTS)
    onnx.helper.set_model_props(model, {"names": "{0: 'café'}"})
    return model


def feeds(n, m):
    random = np.random.default_rng(n)
    return {"a": random.random((n, 600), np.float32), "b": random.random((m, 500), np.float32)}


@pytest.fixture(scope="module")
def model():
    return isomorph.compile(source())


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model.iso")
    return tmp_path / "model.iso"


@pytest.mark.parametrize("form", [str, Path, Path.read_bytes])
def test_a_loaded_model_is_the_saved_one_at_every_size(model, path, form):
    loaded = isomorph.load(form(path), threads=2)
    assert (loaded.inputs, loaded.outputs, loaded.as_text()) == (model.inputs, model.outputs, model.as_text())
    assert loaded.metadata == {"names": "{0: 'café'}"}
    for sizes in [(1, 1), (37, 37), (0, 0), (5, 1), (1, 5)]:  # The last two need the general variant.
        np.testing.assert_equal(loaded.run(feeds(*sizes)), model.run(feeds(*sizes)))
        loaded.trim()
    assert_refused(lambda: loaded.run(feeds(3, 2)), "Add", "3", "2")
    assert compile_count(loaded) == 0
    assert loaded.to_bytes() == path.read_bytes()


def test_a_file_is_the_same_each_time_and_holds_its_weights_once(path):
    assert isomorph.compile(source(), cache=False, threads=1).to_bytes() == path.read_bytes()
    assert isomorph.compile(source()).to_bytes() == path.read_bytes()
    assert path.stat().st_size < 1.3 * WEIGHTS.nbytes


def test_sharing_maps_the_weights_and_leaves_the_compiler_alone(path):
    script = f"""
import isomorph, numpy as np
model = isomorph.load({str(path)!r}, share=True)
model.run({{"a": np.ones((2, 600), np.float32), "b": np.ones((1, 500), np.float32)}})
print(open("/proc/self/maps").read())"""
    maps = run_python("-c", script)
    assert str(path) in maps
    assert "codegen" not in maps
    assert "LLVM" not in maps


def test_a_file_runs_the_best_of_its_targets():
    has = set(Path("/proc/cpuinfo").read_text().split())
    best = "x86-64-v4" if "avx512vl" in has else "x86-64-v3" if "avx2" in has else "x86-64"
    several = isomorph.compile(source(), target=["x86-64-v3", "x86-64-v4", "x86-64", "x86-64-v3"])
    alone = isomorph.compile(source(), target=best)
    for model in [several, isomorph.load(several.to_bytes())]:
        assert model.as_text() == alone.as_text()
        np.testing.assert_equal(model.run(feeds(4, 1)), alone.run(feeds(4, 1)))
    assert_refused(lambda: isomorph.compile(source(), target=[]), "target")
    assert_refused(lambda: isomorph.compile(source(), target=["host", "z80"]), "z80")


def test_a_target_may_be_the_name_of_a_cpu():
    def saved(target):
        return isomorph.compile(source(), target=target).to_bytes()

    assert saved("haswell") == saved("x86-64-v3") != saved("skylake-avx512") == saved("x86-64-v4")
    assert saved("neoverse-n1") == saved("aarch64")
    assert b"avx512bf16" in saved("znver4")
    for name in ["znver", "znver4 haswell", "", "generic"]:
        assert_refused(lambda name=name: saved(name), "no target", "neoverse-n1")


def test_a_cached_start_for_a_named_cpu_leaves_llvm_alone(empty_cache):
    script = f"""
import isomorph
isomorph.compile({str(ROOT / "examples" / "edges.onnx")!r}, target="znver4")
print(open("/proc/self/maps").read())"""
    assert ["LLVM" in run_python("-c", script) for _ in range(2)] == [True, False]


def test_saving_over_a_file_leaves_its_users_the_old_one(model, path):
    loaded = isomorph.load(path)
    isomorph.compile(build("(float[n] x) => (float[n] y) { y = Neg(x) }")).save(path)
    np.testing.assert_equal(loaded.run(feeds(3, 1)), model.run(feeds(3, 1)))
    assert isomorph.load(path).inputs[0].name == "x"
    (path.parent / "plain").touch()
    assert path.stat().st_mode == (path.parent / "plain").stat().st_mode


def test_a_failed_save_changes_nothing(model, path):
    path.write_bytes(b"old")
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        assert_refused(lambda: model.save(path), "cannot be written", str(path))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert [(file, file.read_bytes()) for file in path.parent.iterdir()] == [(path, b"old")]
    os.mkfifo(path.parent / "pipe")
    for place in [path.parent, path.parent / "absent" / "model.iso", path.parent / "pipe"]:
        assert_refused(lambda place=place: model.save(place), "cannot be written")


def flipped(content, position):
    return content[:position] + bytes([content[position] ^ 1]) + content[position + 1 :]


@pytest.mark.parametrize(
    ("spoil", "word"),
    [
        (lambda content: b"", "no compiled model"),
        (lambda content: source().SerializeToString(), "no compiled model"),
        (lambda content: content[:20], "cut short"),
        (lambda content: content[:-1], "cut short"),
        (lambda content: content + b"\0", "damaged"),
        (lambda content: flipped(content, 100), "damaged"),
        (lambda content: flipped(content, len(content) - 5000), "damaged"),
        (lambda content: content[:8] + b"\x63" + content[9:], "format 99"),
    ],
)
def test_a_spoilt_file_is_refused(path, spoil, word):
    content = spoil(path.read_bytes())
    path.write_bytes(content)
    assert assert_refused(lambda: isomorph.load(path), word, str(path)).code == "bad-file"
    assert_refused(lambda: isomorph.load(content), word)


def test_wrong_arguments_are_refused(path):
    assert_refused(lambda: isomorph.load(path.parent / "absent.iso"), "absent.iso")
    assert_refused(lambda: isomorph.load(3), "path")
    assert_refused(lambda: isomorph.load(path, threads=0), "threads")
    assert_refused(lambda: isomorph.compile(path), "load")


def test_saving_asks_for_what_decides_the_structure():
    graph = build("(float[] x, int64[1] axes) => (float[] y) { y = Unsqueeze(x, axes) }")
    assert_refused(isomorph.compile(graph).to_bytes, '"x"', "shapes")
    assert_refused(isomorph.compile(graph, shapes={"x": ["n"]}).to_bytes, '"axes"', "constants")
    loaded = isomorph.load(isomorph.compile(graph, shapes={"x": ["n"]}, constants={"axes": [0]}).to_bytes())
    assert loaded.run({"x": [1, 2]})["y"].tolist() == [[1, 2]]


def test_a_saved_weight_cannot_be_fed_unless_it_was_made_an_input():
    graph = build("(float[2] x, float[2] w) => (float[2] y) { y = Add(x, w) }", w=np.ones(2, np.float32))
    given = {"x": np.ones(2, np.float32), "w": np.full(2, 5, np.float32)}
    assert_refused(lambda: isomorph.load(isomorph.compile(graph).to_bytes()).run(given), '"w"', "shapes")
    assert isomorph.load(isomorph.compile(graph, shapes={"w": [2]}).to_bytes()).run(given)["y"].tolist() == [6, 6]


def test_a_module_is_saved_with_all_its_functions():
    x, y = ir.var("x", shape=("n",)), ir.var("y", shape=("m",))
    module = ir.Module({"main": ir.Function([x], x * x), "twice": ir.Function([y], y + y)})
    loaded = isomorph.load(isomorph.compile(module).to_bytes())
    assert [loaded.call(name, np.float32([3])).item() for name in ["main", "twice"]] == [9, 6]


SAMPLES = sorted((ROOT / "tests" / "samples").glob("format-*.iso"), key=lambda path: int(path.stem.split("-")[1]))


def assert_runs_the_sample(run, rows_of_shift):
    x, shift = np.float32([[1, 6], [3, 2], [0, 4]]), np.full((rows_of_shift, 2), 10, np.float32)
    outputs = run({"x": x, "shift": shift, "past": shift, "words": ["a", "é"]})
    expected = {
        "y": x @ [[1, 2], [3, 4]] + shift,
        "present": np.concatenate([shift, x]),
        "best": [[3], [6]],
        "doubled": 8 * x,
        "large": [[1, 2, 5]],
        "cries": ["a!", "é!"],
        "rows": list(x),
    }
    np.testing.assert_equal(outputs, expected)


@pytest.mark.parametrize("rows_of_shift", [3, 1], ids=["usual", "general"])
@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.stem)
def test_a_file_of_each_released_format_runs_and_can_be_saved_again(sample, rows_of_shift):
    model = isomorph.load(sample)
    for each in model, isomorph.load(model.to_bytes()):
        assert_runs_the_sample(each.run, rows_of_shift)
        assert_refused(lambda each=each: assert_runs_the_sample(each.run, 2), 'Add "y"', "sizes 2 and 3")


def test_pickles_from_the_time_of_format_1_open():
    old = pickle.loads((ROOT / "tests" / "samples" / "format-1.pickle").read_bytes())
    assert_runs_the_sample(old["model"].run, 1)
    assert old["structural"].run({"x": [[1.0]]})["y"].tolist() == [[-1]]
    for session in old["session"], pickle.loads(pickle.dumps(old["session"])):
        names = [output.name for output in session.get_outputs()]
        assert_runs_the_sample(lambda feeds, s=session, n=names: dict(zip(n, s.run(None, feeds), strict=True)), 1)
        assert [value.name for value in session.get_inputs()] == ["x", "shift", "past", "words"]
        assert session.get_modelmeta().custom_metadata_map == {"format": "1"}
    options = old["session"].get_session_options()
    assert (options.intra_op_num_threads, options.get_session_config_entry("a")) == (2, "b")
    assert len(onnxruntime.InferenceSession(source().SerializeToString(), options).get_inputs()) == 2


def test_the_encoding_changes_only_with_the_formats_number():
    assert isomorph.load(SAMPLES[-1]).to_bytes() == SAMPLES[-1].read_bytes(), "see docs/file-format.md"
