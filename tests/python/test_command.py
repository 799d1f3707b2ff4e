import json
import os
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

import isomorph
from commands import COMMAND, command, report
from graphs import ROOT, build

WEIGHTS = np.random.default_rng(0).standard_normal((4, 3, 3, 3), dtype=np.float32)
ODD_NAME = '</script><b>"\x1b[2J'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = build(
        """(float[batch, 3, h, w] x, float scale) => (float[batch, 4, ?, ?] y, int64[4] size) {
            c = Conv(x, weights)
            y = Mul(c, scale)
            size = Shape(x)
        }""",
        weights=WEIGHTS,
    )
    model.graph.node[0].name = ODD_NAME
    onnx.save(model, "model.onnx")


def test_precision_falls_back_aloud_and_refuses_other_names():
    assert "runs in f32" in command("run", "model.onnx", "--precision", "bf16", "--target", "x86-64").stderr
    assert "f32 or bf16" in command("run", "model.onnx", "--precision", "f16", status=1).stderr


def test_padding_warns_of_a_model_without_masks_and_refuses_other_names():
    assert "no attention mask" in command("run", "model.onnx", "--padding", "skip").stderr
    assert "compute or skip" in command("run", "model.onnx", "--padding", "drop", status=1).stderr


def test_version_and_help():
    assert command("--version").stdout == f"isomorph {isomorph.__version__}\n"
    for name in ["run", "bench", "profile", "inspect"]:
        assert name in command("--help").stdout
        assert "--shape" in command(name, "--help").stdout


def test_the_manual_names_every_flag():
    manual = (ROOT / "docs" / "command.md").read_text()
    for name in ["compile", "run", "bench", "profile", "inspect", "check", "diff"]:
        words = command(name, "--help").stdout.replace(",", " ").split()
        assert [word for word in words if word.startswith("--") and word not in manual] == []


def test_a_compiled_file_serves_the_other_commands():
    assert "wrote model.iso" in command("compile", "model.onnx").stdout
    written = report("compile", "model.onnx", "--target", "x86-64", "--target", "x86-64-v4,host", "-o", "all.iso")
    assert written["bytes"] == Path("all.iso").stat().st_size
    assert report("run", "all.iso")["outputs"] == report("run", "model.onnx")["outputs"]
    assert "loaded in" in command("bench", "model.iso", "--runs", "2").stdout
    assert "GFLOP/s" in command("profile", "model.iso", "--runs", "2").stdout
    described = report("inspect", "all.iso")
    assert described["inputs"] == report("inspect", "model.onnx")["inputs"]
    assert ["avx2" in target["features"] for target in described["targets"][:2]] == [False, True]
    assert "x: f32[batch, 3, h, w]" in command("inspect", "all.iso").stdout

    assert "compiled already" in command("run", "model.iso", "--shape", "x=1,3,8,8", status=1).stderr
    assert "not an ONNX one" in command("compile", "model.iso", "-o", "again.iso", status=1).stderr


@pytest.mark.parametrize("words", [["compile", "-o", "./model.onnx"], ["run", "-o", "y=model.onnx"]])
def test_no_output_replaces_the_model(words):
    assert "replace the model" in command(*words, "model.onnx", status=1).stderr
    onnx.checker.check_model("model.onnx")


def test_suffixes_may_be_in_capitals():
    with Path("IN.NPZ").open("wb") as inputs, Path("SCALE.NPY").open("wb") as scale:
        np.savez(inputs, x=np.ones((1, 3, 5, 5), np.float32))
        np.save(scale, np.float32(0))
    command("run", "model.onnx", "-i", "IN.NPZ", "--constant", "scale=SCALE.NPY", "-o", "OUT.NPZ")
    assert np.load("OUT.NPZ")["y"].tolist() == np.zeros((1, 4, 3, 3)).tolist()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_in_and_out(save):
    feeds = {"x": np.random.default_rng(1).random((2, 3, 90, 70), dtype=np.float32), "scale": np.float32(2)}
    save("in.npz", **feeds)
    finished = command("run", "model.onnx", "--input", "in.npz", "--output", "out.npz", "--output", "size=size.npy")
    assert finished.stderr == ""
    assert "y: f32[2, 4, 88, 68]" in finished.stdout
    assert "latency" in finished.stdout
    np.testing.assert_equal(dict(np.load("out.npz")), isomorph.compile("model.onnx").run(feeds))
    assert np.load("size.npy").tolist() == [2, 3, 90, 70]


def test_names_and_folders_may_hold_an_equals_sign():
    onnx.save(build('(float[2] "a=b") => (float[2] "c=d") { "c=d" = Neg("a=b") }'), "signs.onnx")
    Path("rate=0.1").mkdir()
    np.save("rate=0.1/x.npy", np.float32([1, 2]))
    command("run", "signs.onnx", "--input", "rate=0.1/x.npy", "--output", "rate=0.1/y.npy")
    command("run", "signs.onnx", "--input", "a=b=rate=0.1/y.npy", "--output", "c=d=z.npy")
    assert np.load("z.npy").tolist() == [1, 2]
    for value, first in [("3,4", [-3, -4]), ("rate=0.1/x.npy", [-1, -2])]:
        assert report("run", "signs.onnx", "--constant", f"a=b={value}")["outputs"][0]["first"] == first
    assert report("inspect", "signs.onnx", "--shape", "a=b=2")["blockers"] == []


NUMBERS = np.arange(24).reshape(2, 3, 4)


@pytest.mark.parametrize(
    ("kind", "array"),
    [
        ("float", NUMBERS.astype(">f4")),
        ("double", np.asfortranarray(NUMBERS, "f8")),
        ("int16", np.asfortranarray(NUMBERS, ">i2")),
        ("bool", NUMBERS % 3 == 0),
        ("float16", NUMBERS.astype("f2")),
        ("bfloat16", NUMBERS.astype(ml_dtypes.bfloat16)),
        ("uint8", np.zeros((2, 0, 4), "u1")),
        ("string", np.array([[["", "plain", "é", "漢字", "🙂 x"]]])),
        ("string", np.array([[["é", "漢字"]]], ">U2")),
    ],
)
def test_every_kind_of_npy_comes_through(kind, array):
    onnx.save(build(f"({kind}[a, b, c] x) => ({kind}[a, b, c] y) {{ y = Identity(x) }}"), "same.onnx")
    np.save("x.npy", array)
    command("run", "same.onnx", "-i", "x.npy", "-o", "y.npy")
    result = np.load("y.npy")
    np.testing.assert_array_equal(result.view(array.dtype) if result.dtype.kind == "V" else result, array)


def test_random_inputs_are_announced_and_seeded():
    assert '"x" is random, f32[1, 3, 64, 64]' in command("run", "model.onnx").stderr
    first, again, other = (report("run", "model.onnx", "--seed", seed) for seed in "112")
    assert first["random_inputs"] == ["x", "scale"]
    assert first["outputs"] == again["outputs"] != other["outputs"]


def test_shape_constant_and_value():
    result = report("run", "--shape", "x=2,3,5,w", "--constant", "scale=0", "model.onnx")
    assert result["random_inputs"] == ["x"]
    assert result["outputs"][0]["max"] == 0
    assert result["outputs"][1]["first"] == [2, 3, 5, 64]
    assert [output["name"] for output in report("run", "model.onnx", "--value", "c")["outputs"]] == ["c"]


@pytest.mark.parametrize("shape", ["2,3,5,w", "2, 3, 5, w", "[2, 3, 5, w]", "(2,3,5,w)", " 2 ,3,5,w, "])
def test_a_shape_may_be_written_as_it_is_printed(shape):
    assert report("inspect", "model.onnx", "--shape", f"x={shape}")["inputs"][0]["shape"] == [2, 3, 5, "w"]


@pytest.mark.parametrize(("value", "shape"), [("7", []), ("7,", [1]), ("[7]", [1]), ("(7,)", [1]), ("[7, 8]", [2])])
def test_a_constant_may_be_written_as_in_python(value, shape):
    onnx.save(build("(int64[] x) => (int64[] y) { y = Neg(x) }"), "any.onnx")
    assert report("run", "any.onnx", "--constant", f"x={value}")["outputs"][0]["shape"] == shape


def test_json_stays_valid_with_values_that_are_not_finite():
    printed = command("run", "model.onnx", "--constant", "scale=nan", "--json").stdout
    assert json.loads(printed, parse_constant=pytest.fail)["outputs"][0]["first"][0] in ("nan", "-nan")


def test_bench(empty_cache):
    cold, cached, fresh = (
        report("bench", "model.onnx", "--runs", "7", "-t", "2", *more) for more in [[], [], ["--no-cache"]]
    )
    assert (cold["cached"], cached["cached"], fresh["cached"]) == (False, True, False)
    assert (cold["runs"], cold["threads"]) == (7, 2)
    assert 0 < cold["min_ms"] <= cold["median_ms"] <= cold["p90_ms"]
    assert "median" in command("bench", "model.onnx", "--seconds", "0").stdout


@pytest.fixture
def peer(monkeypatch):
    monkeypatch.setenv("ISOMORPH_PYTHON", sys.executable)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    return ["--against", "onnxruntime"]


def test_bench_against_onnxruntime(peer):
    Path("onnxruntime.py").write_text("raise SystemExit('the working directory was searched')")
    result = report("bench", "model.onnx", "--runs", "5", *peer)
    theirs = result["against"]
    assert (theirs["name"], theirs["runs"]) == (f"ONNX Runtime {version('onnxruntime')}", 5)
    assert theirs["ratio"] == pytest.approx(theirs["median_ms"] / result["median_ms"])
    assert theirs["relative_error"] < 1e-5
    fixed = report("bench", "model.onnx", "--runs", "1", "--constant", "scale=2", *peer)
    assert fixed["against"]["relative_error"] < 1e-5


def test_the_race_shows_outputs_that_differ_whatever_their_kind(peer):
    graph = """(float[2, 2] x, float k, string[1] word)
        => (seq(float[2]) rows, string[1] same, seq(map(int64, float)) odds, float[2, 2] noise) {
        scaled = Mul(x, k)  rows = SplitToSequence <keepdims = 0> (scaled)  same = Identity(word)
        odds = ai.onnx.ml.ZipMap <classlabels_int64s = [7, 3]> (x)  noise = RandomNormalLike(x) }"""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3]> kinds {graph}')
    onnx.save(model, "kinds.onnx")
    np.savez("in.npz", word=np.array(["é"]))
    lines = command("bench", "kinds.onnx", "--seconds", "0", "--constant", "k=2", "-i", "in.npz", *peer).stdout
    assert re.search(r'ONNX Runtime .*median.*\nratio \d.*\nlargest error, in the output "noise": \d', lines), lines


def test_a_race_that_cannot_be_run_says_why(peer, monkeypatch):
    def refusal(model):
        error = report("bench", model, "--runs", "1", *peer, status=1)["error"]
        return f"{error['cause']}; {error['remedy']}"

    command("compile", "model.onnx")
    assert "an ONNX file" in refusal("model.iso")
    assert "--value" in command("bench", "model.onnx", "--value", "y", *peer, status=2).stderr
    graph = "(float[2] x) => (float[2] y) { a = Cast <to = 16> (x)  b = Sqrt(a)  y = Cast <to = 1> (b) }"
    onnx.save(build(graph), "bfloat16.onnx")
    assert re.search("ONNX Runtime .* cannot run the model: .*Sqrt", refusal("bfloat16.onnx"))
    Path("hidden").mkdir()
    Path("hidden/onnxruntime.py").write_text("raise ImportError('No module named onnxruntime')")
    monkeypatch.setenv("PYTHONPATH", "hidden")
    assert re.search("No module named onnxruntime.*pip install onnxruntime", refusal("model.onnx"))
    for python in ["./absent", "true"]:
        monkeypatch.setenv("ISOMORPH_PYTHON", python)
        assert re.search(f"{python} cannot.*ISOMORPH_PYTHON", refusal("model.onnx"))


def test_the_default_thread_count(monkeypatch):
    pinned = ["taskset", "-c", str(min(os.sched_getaffinity(0))), COMMAND, "run", "model.onnx", "--json"]
    assert json.loads(subprocess.check_output(pinned))["threads"] == 1
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert report("run", "model.onnx")["threads"] == 1


def test_profile(tmp_path):
    result = report("profile", "model.onnx", "--runs", "3", "--passes", "--trace", "trace.json")
    assert result["peak"]["gflop_per_s"] > 0
    assert "generate-code" in [entry["name"] for entry in result["passes"]]
    assert (
        sum(kernel["flops"] for kernel in result["kernels"] if "Conv" in str(kernel["nodes"])) >= 2 * 4 * 27 * 62 * 62
    )
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["args"]["nodes"] for event in events] == [kernel["nodes"] for kernel in result["kernels"]]
    assert any("</script><b>" in node for event in events for node in event["args"]["nodes"])

    table = command("profile", "model.onnx", "--runs", "1").stdout
    assert "GFLOP/s" in table
    assert "</script><b>" in table
    assert "\x1b" not in table


UNEVEN = """(float[512, 512] x, float[200000] many) => (small, large, order) {
    small = Neg(many)  large = MatMul(x, w)  values, order = TopK(many, k) }"""


def test_profile_sorts_by_time():
    onnx.save(build(UNEVEN, w=np.ones((512, 512), np.float32), k=np.int64([9])), "uneven.onnx")
    flags = ["profile", "uneven.onnx", "--runs", "3", "--sort", "time"]
    times = [kernel["ms"] for kernel in report(*flags)["kernels"]]
    rows = [float(row.split()[0]) for row in command(*flags).stdout.split("\n\n")[0].splitlines()[2:]]
    assert (times, rows) == (sorted(times, reverse=True), sorted(rows, reverse=True))
    assert len(times) == len(rows) >= 3


def test_profile_projects_the_speed_up_and_names_what_limits_it():
    graph = "(float[512, 512] x, float[200, 200] m) => (y, z) { y = MatMul(x, w)  z = Det(m) }"
    onnx.save(build(graph, w=np.ones((512, 512), np.float32)), "uneven.onnx")
    flags = ["profile", "uneven.onnx", "--runs", "9", "--cores"]
    projection = report(*flags, "16")["projection"]
    limits = {step["method"].split()[0]: step for step in projection["limits"]}
    product, serial = limits["direct"], limits["determinant"]
    assert (projection["cores"], projection["limits"][0]) == (16, serial)
    assert (product["threads"], serial["threads"], serial["speedup"]) == (16, 1, 1)
    assert 1 < projection["speedup"] < product["speedup"]
    assert projection["projected_ms"] == pytest.approx(sum(step["projected_ms"] for step in projection["limits"]))
    assert report(*flags, "1")["projection"]["speedup"] == 1
    assert re.search(r"projection for 4 cores.*\n.*\n.*us lost.*\n.*Det", command(*flags, "4").stdout)
    command(*flags, "0", status=2)


@pytest.mark.parametrize(
    ("graph", "weights", "reason"),
    [
        (
            "(float[1, 64, 52, 52] x) => (y) { c = Conv(x, w) y = Conv(c, w) }",
            np.full((64, 64, 3, 3), 0.01, np.float32),
            "Winograd",
        ),
        (
            """(float[1, 64, 16, 16] x) => (y) {
                c = Conv(x, w) y = Conv <dilations = [12, 12], pads = [12, 12, 12, 12]> (c, w) }""",
            np.ones((64, 64, 3, 3), np.float32),
            "dilated",
        ),
        ("(uint8[64, 64] x) => (y) { y = MatMulInteger(x, w) }", np.ones((64, 64), np.int8), "integer"),
        ("(float[64, 64] x) => (y) { y = MatMul(x, w) }", np.ones((64, 64), np.float32), None),
    ],
)
def test_profile_says_why_a_kernel_may_pass_the_peak(graph, weights, reason):
    onnx.save(build(graph, w=weights), "product.onnx")
    table = command("profile", "product.onnx", "--runs", "1").stdout
    assert ("%*" in table) == ("* may pass 100%" in table) == bool(reason)
    if reason:
        kernels = report("profile", "product.onnx", "--runs", "1")["kernels"]
        assert reason in table
        assert any(reason in kernel.get("peak_note", "") for kernel in kernels)


def test_profile_counts_the_terms_that_a_sum_has_in_this_run():
    onnx.save(build("(float[n, h, w] x) => (y) { y = ReduceSum(x, axes) }", axes=np.array([1, 2])), "sum.onnx")
    for shape in [(3, 4, 5), (2, 900, 1000)]:
        np.save("terms.npy", np.ones(shape, np.float32))
        (kernel,) = report("profile", "sum.onnx", "-i", "terms.npy", "--runs", "1")["kernels"]
        assert 1 <= kernel["flops"] / np.prod(shape) <= 4


def test_profile_counts_no_arithmetic_that_the_data_may_skip():
    graph = """(float[1, 2, 200, 8] q, float[1, 2, 8, 200] k, float[1, 2, 200, 8] v, float[1, 200] mask) => (y) {
        off = Sub(one, mask)  bias = Mul(off, low)
        p = MatMul(q, k)  s = Add(p, bias)  w = Softmax(s)  y = MatMul(w, v) }"""
    onnx.save(build(graph, one=np.float32(1), low=np.float32(-1e30)), "masked.onnx")
    kernels = report("profile", "masked.onnx", "--runs", "1")["kernels"]
    counts = [kernel["flops"] for kernel in kernels if kernel["method"] == "magnitudes"]
    assert counts
    assert max(counts) < 2 * 200 * 8


def test_inspect():
    result = report("inspect", "model.onnx")
    assert result["inputs"][0] == {
        "name": "x",
        "type": "f32[batch, 3, h, w]",
        "dtype": "float32",
        "shape": ["batch", 3, "h", "w"],
    }
    assert [output["name"] for output in result["outputs"]] == ["y", "size"]
    assert result["opsets"]["ai.onnx"] == 21
    assert result["operators"] == {"Conv": 1, "Mul": 1, "Shape": 1}
    assert result["weights"]["bytes"] == WEIGHTS.nbytes
    assert result["arithmetic"]["flops"] == 2 * WEIGHTS.size * 62 * 62
    assert report("inspect", "model.onnx", "--shape", "x=2,3,4,4")["arithmetic"]["flops"] == 2 * WEIGHTS.size * 8
    assert "blockers: none" in command("inspect", "model.onnx").stdout


def test_inspect_lists_every_blocker():
    onnx.save(build("(float[2] x) => (float[2] z) { y = Frobnicate(x)  w = Quux(y)  z = Quux(w) }"), "odd.onnx")
    blockers = report("inspect", "odd.onnx", status=1)["blockers"]
    assert [(blocker["node"], blocker["operator"]) for blocker in blockers] == [
        ('Frobnicate "y"', "Frobnicate"),
        ('Quux "w"', "Quux"),
        ('Quux "z"', "Quux"),
    ]
    assert 'Quux "w" and 1 more' in command("run", "odd.onnx", status=1).stderr
    for name in ["Frobnicate", "Quux"]:
        assert name in str(blockers)
        assert name in command("run", "odd.onnx", status=1).stderr
    assert "more may follow" in command("inspect", "odd.onnx", status=1).stdout


@pytest.mark.parametrize(
    ("words", "clue"),
    [
        ("missing.onnx", "No such file"),
        ("empty", "empty"),
        ("x.npy", "x.npy"),
        ("model.onnx -i picture=x.npy", '"x", "scale"'),
        ("model.onnx -i x.npy", "name the input"),
        ("model.onnx -i x=x.npy", "axis 1"),
        ("model.onnx -i scale=x.npy", "rank"),
        ("model.onnx -i x=whole.npy", "int64"),
        ("model.onnx -i x=objects.npy", "pickled"),
        ("model.onnx -i x=empty", "no .npy"),
        ("model.onnx -i missing.npz", "No such file"),
        ("model.onnx --shape 1,3,8,8", "x=1,3,640,640"),
        ("model.onnx --shape x=[1,3,h,w", "x=1,3,640,640"),
        ("model.onnx --shape x=1,3,-8,8", "x=1,3,640,640"),
        ("model.onnx --shape x=1,3,99999999,99999999", "too large"),
        ("model.onnx --constant scale=big", "sr=16000"),
        ("model.onnx --target z80", "host"),
        ("model.onnx -t -1", "threads"),
        ("model.onnx -o y.npy", '"y" "size"'),
        ("model.onnx -o nowhere/y.npz", "cannot be written"),
        ("model.onnx -o y=nowhere/y.npy", "cannot be written"),
    ],
)
def test_bad_input(words, clue, tmp_path):
    (tmp_path / "empty").touch()
    np.save("x.npy", np.zeros((1, 2, 8, 8), np.float32))
    np.save("whole.npy", np.zeros((1, 3, 8, 8), np.int64))
    np.save("objects.npy", np.array([None]))
    finished = command("run", *words.split(), "--json", status=1)
    error = json.loads(finished.stdout)["error"]
    assert error["code"] != "internal"
    assert error["remedy"] in finished.stderr
    assert error["remedy"]
    assert clue in finished.stderr


def test_a_wrong_flag_has_its_own_status():
    assert "--frobnicate" in command("run", "model.onnx", "--frobnicate", status=2).stderr


@pytest.mark.parametrize("words", [[], ["frob"], ["frob", "model.onnx"]])
def test_a_missing_or_wrong_command_lists_the_right_ones(words):
    complaint = command(*words, status=2).stderr
    assert ('no command "frob"' in complaint) == bool(words)
    assert [name for name in ["compile", "run", "bench", "profile", "inspect", "cache"] if name not in complaint] == []


@pytest.mark.parametrize("name", ["x.npy", "x.npz"])
def test_a_cut_array_is_refused(name, tmp_path):
    onnx.save(build("(float[n] x) => (float[n] y) { y = Identity(x) }"), "same.onnx")
    np.save("x.npy", np.ones(8, np.float32))
    np.savez_compressed("x.npz", x=np.ones(8, np.float32))
    whole = (tmp_path / name).read_bytes()
    for length in range(0, len(whole) - 4, 7):
        (tmp_path / name).write_bytes(whole[:length])
        assert "bad-file" in command("run", "same.onnx", "-i", name, status=1).stderr


def test_the_manuals_examples_run():
    np.save("x.npy", np.zeros((1, 3, 8, 8), np.float32))
    examples = (ROOT / "docs" / "command.md").read_text().split("```")[1].splitlines()[1:]
    assert examples
    for line in examples:
        command(*line.split()[1:])


def test_the_ir_is_printed_after_a_pass_even_when_the_cache_is_warm():
    assert [report("run", "model.onnx")["cached"] for _ in range(2)][-1]
    printed = command("run", "model.onnx", "--dump-after", "simplify-graph").stdout
    assert printed.count("// After ") == printed.count("// After simplify-graph\n") == 1
    assert "conv(" in printed
    assert "\x1b" not in printed
    quiet = command(
        "compile", "model.onnx", "-O0", "--json", "--dump-after", "import", "--dump-after", "raise-attention"
    )
    assert json.loads(quiet.stdout)["file"] == "model.iso"
    assert quiet.stderr.count("conv(") == 2 * quiet.stderr.count("// After raise-attention\n") > 0
    assert "compiled already" in command("run", "model.iso", "--dump-after", "import", status=1).stderr


def test_the_schedule_is_printed_the_same_each_time():
    printed = [command("compile", "model.onnx", "--json", "--dump-after", "schedule").stderr for _ in range(2)]
    assert printed[0] == printed[1]
    assert printed[0].startswith("// After schedule\ndef main\n")
    assert re.search(r"= conv\(.*\)  // Conv .*\n", printed[0])
    assert re.search(r'kernel ".*" by (product|winograd), \d+ cycles\n', printed[0])


def test_an_unknown_pass_lists_those_that_can_be_dumped():
    names = (
        command("run", "model.onnx", "--dump-after", "fuze", status=1).stderr.split("one of ")[1].strip().split(", ")
    )
    printed = command("run", "model.onnx", "--dump-after", "all").stdout.splitlines()
    assert set(names) == {line.removeprefix("// After ") for line in printed if line.startswith("// After ")}
