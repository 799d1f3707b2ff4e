"""What the virtual machine promises while a model runs."""

import os
import textwrap
from pathlib import Path

import numpy as np
import onnx
import pytest

import isomorph
from graphs import assert_refused, build, run_python

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
levels = pytest.mark.parametrize("opt_level", [0, 3])
X = np.arange(6, dtype=np.float32)


def named(graph, **weights):
    """Its first node is called "culprit"."""
    model = build(graph, **weights)
    model.graph.node[0].name = "culprit"
    return model


@levels
@pytest.mark.parametrize(
    ("node", "good", "bad", "clue"),
    [
        ("Gather(x, k)", [5, -6], [1, 6], "out of range"),
        ("Gather(x, k)", [0, 0], [-7, 0], "out of range"),
        ("Gather(x, k)", [0, 0], [2**32, 0], "out of range"),
        ("GatherElements(x, k)", [5, -6], [0, 2**62], "out of range"),
        ("ScatterElements(x, k, two)", [5, -6], [6, 0], "out of range"),
        ("Div(k, k)", [1, 2], [1, 0], "division by zero"),
        ("Mod(k, k)", [1, 2], [0, 1], "division by zero"),
        ("Reshape(x, k)", [2, 3], [4, 2], "4"),
        ("Reshape(x, k)", [2, 3], [2**32 + 2, 2**32 + 3], "6"),
        ("Reshape(x, k)", [2, -1], [-2, -3], "-"),
        ("ConstantOfShape(k)", [2, 0], [2**24, 2**24], "too large"),
        ("ConstantOfShape(k)", [2, 0], [2**32, 2**32], "too large"),
        ("ConstantOfShape(k)", [2, 0], [-2, -2], "-2"),
        ("Expand(x, k)", [2, 6], [2**62, 6], "too large"),
    ],
)
@pytest.mark.parametrize("then", ["Identity(v)", "Concat<axis = 0>(v, v)"])
def test_a_bad_value_is_an_error_that_names_the_node(node, good, bad, clue, then, opt_level):
    kind = "int64" if node.startswith(("Div", "Mod")) else "float"
    graph = f"(float[6] x, int64[2] k) => ({kind}[] y) {{ v = {node}\n y = {then} }}"
    model = isomorph.compile(named(graph, two=X[:2]), opt_level=opt_level)
    before = model.run({"x": X, "k": np.array(good)})
    assert_refused(lambda: model.run({"x": X, "k": np.array(bad)}), "culprit", clue)
    np.testing.assert_equal(model.run({"x": X, "k": np.array(good)}), before)


@pytest.mark.parametrize("position", [0, 500_000, 999_999])
def test_a_fault_on_any_thread_is_reported(position):
    model = isomorph.compile(named("(float[6] x, int64[n] k) => (float[n] y) { y = Gather(x, k) }"), threads=3)
    k = np.zeros(1_000_000, np.int64)
    k[position] = 6
    assert_refused(lambda: model.run({"x": X, "k": k}), "culprit")


@levels
@pytest.mark.parametrize("kind", ["int32", "int64"])
def test_the_smallest_integer_over_minus_one_wraps(kind, opt_level):
    graph = f"({kind}[n] a, {kind}[n] b) => ({kind}[n] q, {kind}[n] r) {{ q = Div(a, b)\n r = Mod(a, b) }}"
    a = np.full(19, np.iinfo(kind).min, kind)
    results = isomorph.compile(build(graph), opt_level=opt_level).run({"a": a, "b": np.full_like(a, -1)})
    np.testing.assert_equal(results, {"q": a, "r": np.zeros_like(a)})


@levels
def test_formulas_work_on_strings(opt_level):
    graph = """(string[n] a, string[n] b, int64[2] k) => (bool[n] same, string[] picked, string[] chosen) {
        same = Equal(a, b)
        both = Concat<axis = 0>(a, b)
        picked = Gather(both, k)
        chosen = Where(same, other, b)
    }"""
    model = isomorph.compile(build(graph, other=np.array("=", object)), opt_level=opt_level)
    feeds = {"a": np.array(["x", "", "é"], object), "b": np.array(["x", "y", "x"], object), "k": np.array([2, -2])}
    assert [value.tolist() for value in model.run(feeds).values()] == [
        [True, False, False],
        ["é", "y"],
        ["=", "y", "x"],
    ]


def test_checks_and_tuples_do_not_split_a_schedule():
    graph = """(float[n, m] x, float[k] b) => (float[] y, float[] z) {
        e = Exp(x)
        y = Add(e, b)
        pairs = Reshape(y, shape)
        z = Softmax(pairs)
    }"""
    text = isomorph.compile(build(graph, shape=np.array([-1, 2]))).as_text()
    assert "check" in text
    assert text.count("run schedule") == 1


def test_a_lone_reshape_needs_no_kernel_and_still_gives_a_copy():
    model = isomorph.compile(build("(float[n] x) => (float[] y) { y = Reshape(x, shape) }", shape=np.array([-1, 2])))
    assert "kernels: 0\n" in model.as_text()
    y = model.run({"x": X})["y"]
    np.testing.assert_array_equal(y, X.reshape(3, 2))
    assert not np.shares_memory(X, y)


def mixer():
    weights = np.random.default_rng(0).standard_normal((64, 64), dtype=np.float32) / 8
    graph = (
        "(float[n, 64] x) => (float[n, 64] y) { a = MatMul(x, w)\n b = Softmax(a)\n c = MatMul(b, w)\n y = Add(c, a) }"
    )
    return build(graph, w=weights)


def test_a_forked_child_runs_on_threads_of_its_own():
    model = isomorph.compile(mixer(), threads=2)
    feeds = {"x": np.ones((2000, 64), np.float32)}
    expected = model.run(feeds)["y"]
    child = os.fork()
    if child == 0:
        same = np.array_equal(model.run(feeds)["y"], expected)
        os._exit(0 if same and len(list(Path("/proc/self/task").iterdir())) == 2 else 1)
    assert os.waitpid(child, 0)[1] == 0


def in_new_process(script, path):
    prelude = """
        import re, sys, numpy as np, isomorph
        def memory(field):
            return 1024 * int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
        model = isomorph.compile(sys.argv[1])
    """
    return run_python("-c", textwrap.dedent(prelude) + textwrap.dedent(script), path)


def test_memory_levels_off_under_random_shapes(tmp_path):
    onnx.save(mixer(), tmp_path / "model.onnx")
    script = """
        x = np.ones((8000, 64), np.float32)
        for seed in range(2):
            for rows in np.random.default_rng(seed).integers(0, 8000, 100 + 400 * seed):
                model.run({"x": x[:rows]})
            print(memory("VmRSS"))
    """
    early, late = map(int, in_new_process(script, tmp_path / "model.onnx").split())
    assert late - early < 8 << 20


@pytest.mark.parametrize("side", ["start", "end"])
def test_guard_pages_change_no_result(side, tmp_path, monkeypatch):
    onnx.save(mixer(), tmp_path / "model.onnx")
    script = 'print([model.run({"x": np.eye(n, 64, dtype="f")})["y"].tolist() for n in (0, 1, 7)])'
    plain = in_new_process(script, tmp_path / "model.onnx")
    monkeypatch.setenv("ISOMORPH_GUARD", side)
    assert in_new_process(script, tmp_path / "model.onnx") == plain


@pytest.mark.models
def test_a_model_of_3_gb_needs_under_one_and_a_half_times_its_size(tmp_path, empty_cache):
    width, depth = 8192, 12
    nodes = "\n".join(f"x{i + 1} = Gemm<transB = {int(i > 2)}>(x{i}, w{i})" for i in range(depth))
    model = build(f"(float[1, {width}] x0) => (float[1, {width}] x{depth}) {{ {nodes} }}")
    with (tmp_path / "weights").open("wb") as file:
        for i in range(depth):
            weights = np.roll(np.eye(width, dtype=np.float32), i + 1, axis=int(i <= 2)) * np.float32(1.1)
            tensor = model.graph.initializer.add(name=f"w{i}", data_type=1, dims=weights.shape, data_location=1)
            for key, value in {"location": "weights", "offset": file.tell(), "length": weights.nbytes}.items():
                tensor.external_data.add(key=key, value=str(value))
            weights.tofile(file)
    onnx.save(model, tmp_path / "model.onnx")
    script = f'print(model.run({{"x0": np.eye(1, {width}, dtype="f")}})["x{depth}"].argmax(), memory("VmHWM"))'
    for _ in ["cold", "cached"]:
        position, peak = map(int, in_new_process(script, tmp_path / "model.onnx").split())
        assert position == sum(range(depth + 1))
        assert peak < 1.5 * (tmp_path / "weights").stat().st_size
    for file in [tmp_path / "weights", *(empty_cache / "models").iterdir()]:
        file.unlink()
