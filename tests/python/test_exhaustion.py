"""Running out of memory, disk or patience ends the work cleanly, and loses nothing."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import isomorph
from bench import graph_sizes
from commands import COMMAND, command, limited
from graphs import build
from isomorph.testing import interpret

WEIGHTS = np.arange(1 << 18, dtype=np.float32)
ENDLESS = build("""(float x) => (y) {
    go = Constant<value=bool {1}>()
    y = Loop(, go, x) <body = g (int64 i, bool on, float old) => (on, new) { new = Neg(old) }> }""")


@pytest.fixture
def model(tmp_path):
    """Its file and its output have a megabyte each."""
    onnx.save(build("(float[1] x) => (y) { y = Mul(x, w) }", w=WEIGHTS), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "results").mkdir()
    return tmp_path / "results"


def contents_of(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_command_runs_or_reports_at_any_cap_on_memory(model):
    outcomes = set()
    for megabytes in [*range(40, 500, 40), 2000]:
        finished = limited(COMMAND, "run", model, "--no-cache", "--json", AS=megabytes << 20)
        assert finished.returncode in {0, 1}, (megabytes, finished.stderr)
        outcomes.add(json.loads(finished.stdout)["error"]["code"] if finished.returncode else "ran")
    assert outcomes == {"out-of-memory", "ran"}


@pytest.mark.unsanitized("a sanitizer ends the process when memory runs out")
def test_python_goes_on_after_memory_has_run_out(tmp_path):
    onnx.save(graph_sizes.chain(graph_sizes.diamond)(1500), tmp_path / "model.onnx")
    script = """if True:
        import resource, sys, isomorph, numpy
        x = numpy.zeros((4, 16), numpy.float32)
        for spare in [0, 1, 2, 4, 8, 64, 150, 270, 0, 2, 8, 40, 80, 120, 1000]:
            used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + (spare << 20) + (1 << 18), -1))
            try:
                isomorph.compile(sys.argv[1], cache=False).run({"x": x})
                outcome = "ran"
            except MemoryError as error:
                outcome = error.code
            resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
            print(outcome)
    """
    finished = limited(sys.executable, "-c", script, tmp_path / "model.onnx")
    assert finished.returncode == 0, finished.stderr
    outcomes = finished.stdout.split()
    assert (set(outcomes), outcomes[-1]) == ({"out-of-memory", "ran"}, "ran")


def test_no_room_for_a_thread_is_no_error(tmp_path):
    onnx.save(build("(float[512, 512] x) => (y) { p = MatMul(x, x)  y = Softmax(p) }"), tmp_path / "model.onnx")
    finished = limited(COMMAND, "run", tmp_path / "model.onnx", "--no-cache", AS=1 << 30, STACK=2 << 30)
    assert finished.returncode == 0, finished.stderr


@pytest.mark.parametrize("earlier", [False, True])
@pytest.mark.parametrize(("action", "name"), [("compile", "m.iso"), ("run", "y.npy"), ("run", "all.npz")])
def test_a_file_that_does_not_fit_leaves_the_folder_as_it_was(model, folder, action, name, earlier):
    if earlier:
        (folder / name).write_text("precious")
    before = contents_of(folder)
    finished = limited(COMMAND, action, model, "-o", folder / name, FSIZE=200_000)
    assert finished.returncode == 1
    assert f"error[io]: {folder / name}" in finished.stderr
    assert "File too large" in finished.stderr
    assert contents_of(folder) == before


def test_a_full_cache_is_no_error_and_keeps_no_part_of_the_model(model, empty_cache):
    assert limited(COMMAND, "run", model, FSIZE=200_000).returncode == 0
    assert contents_of(empty_cache / "models") == {}


def test_no_room_for_the_machine_code_is_an_error(model):
    finished = limited(COMMAND, "run", model, "--no-cache", FSIZE=100)
    assert finished.returncode == 1
    assert "File too large" in finished.stderr


def test_a_full_device_is_reported(model):
    assert "No space left" in command("run", model, "-o", "/dev/full", status=1).stderr
    with Path("/dev/full").open("w") as full:
        finished = limited(COMMAND, "run", model, stdout=full)
    assert finished.returncode == 1
    assert "standard output" in finished.stderr


def test_an_output_keeps_its_link_and_its_permissions(model, folder):
    (folder / "kept.npy").touch(0o600)
    (folder / "link.npy").symlink_to("kept.npy")
    np.save(folder / "x.npy", np.ones(1, np.float32))
    command("run", model, "-i", folder / "x.npy", "-o", folder / "link.npy")
    assert_array_equal(np.load(folder / "kept.npy"), WEIGHTS)
    assert (folder / "kept.npy").stat().st_mode & 0o777 == 0o600


def test_ctrl_c_ends_the_command(tmp_path, folder):
    onnx.save(ENDLESS, tmp_path / "endless.onnx")
    words = [COMMAND, "run", tmp_path / "endless.onnx", "-o", folder / "y.npy"]
    # A background job starts with the signal ignored.
    with subprocess.Popen(["env", "--default-signal=INT", *words], stderr=subprocess.PIPE, text=True) as process:
        assert "random" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=60) == -signal.SIGINT
    assert contents_of(folder) == {}


def press_ctrl_c_during(action):
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
    try:
        with pytest.raises(KeyboardInterrupt):
            action()
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def many_kernels():
    graph = graph_sizes.Graph((400, 16))
    return graph.model(
        *[graph.add("Erf", graph.add("Slice", "x", *map(graph.constant, [[0], [n]]))) for n in range(400)]
    )


SLOW_TO_COMPILE = {
    "passes": lambda: graph_sizes.chain(graph_sizes.layer)(5000),
    "folding": lambda: build("() => (y) { y = MatMul(w, w) }", w=np.ones((600, 600), np.float32)),
    "code": many_kernels,
}


@pytest.mark.parametrize("stage", SLOW_TO_COMPILE)
def test_ctrl_c_stops_a_compile_before_its_end(stage, empty_cache):
    source = SLOW_TO_COMPILE[stage]().SerializeToString()
    press_ctrl_c_during(lambda: isomorph.compile(source))
    assert contents_of(empty_cache / "models") == {}


def test_ctrl_c_stops_the_interpreter():
    press_ctrl_c_during(lambda: interpret(ENDLESS, {"x": np.float32(1)}))
