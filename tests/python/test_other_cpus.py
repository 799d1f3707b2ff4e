"""Files for AArch64 run under qemu, on the runtime that `./dev test --aarch64` cross-builds."""

import subprocess

import numpy as np
import pytest

import isomorph
from bench import accuracy, models
from graphs import ROOT, assert_refused, build
from isomorph.testing import interpret
from kernel_cases import FAMILIES, Graph

BUILD = ROOT / "build" / "aarch64"


def run_on_arm(source, feeds, folder):
    model = isomorph.compile(source, target="aarch64")
    model.save(folder / "model.iso")
    arrays = [np.ascontiguousarray(feeds[port.name]) for port in model.inputs]
    piped = b"".join(np.int64([x.ndim, *x.shape, x.nbytes]).tobytes() + x.tobytes() for x in arrays)
    libraries = f"LD_LIBRARY_PATH={BUILD}/libraries/usr/lib/aarch64-linux-gnu"
    command = [
        "qemu-aarch64",
        "-cpu",
        "cortex-a53",
        "-L",
        "/usr/aarch64-linux-gnu",
        "-E",
        libraries,
        BUILD / "run_piped",
    ]
    done = subprocess.run([*command, folder / "model.iso"], input=piped, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()
    return np.frombuffer(done.stdout, model.outputs[0].dtype)


def assert_like_onnxruntime(name, run):
    path, feeds = (
        models.model_path(name),
        min(models.cases(name).values(), key=lambda case: sum(x.size for x in case.values())),
    )
    (expected,) = accuracy.reference(path)(feeds)
    assert accuracy.error([run(path, feeds).reshape(expected.shape)], [expected]) < 1e-3


@pytest.mark.aarch64
@pytest.mark.parametrize("name", ["ocr-rec", "minilm"])
def test_a_model_matches_on_arm(name, tmp_path):
    assert_like_onnxruntime(name, lambda path, feeds: run_on_arm(path, feeds, tmp_path))


@pytest.mark.aarch64
@pytest.mark.parametrize("seed", range(36))
def test_a_kernel_matches_on_arm(seed, tmp_path):
    graph = Graph(seed)
    source = graph.model(FAMILIES[seed % len(FAMILIES)](graph))
    expected = interpret(source, graph.feeds)["y"].ravel()
    np.testing.assert_allclose(
        run_on_arm(source, graph.feeds, tmp_path), expected, rtol=0, atol=2e-5 * np.abs(expected).max(initial=1)
    )


def test_a_file_for_arm_is_made_here_but_not_run(tmp_path):
    source = build("(float[n,8] x) => (float y) { p = MatMul(x, w) y = Tanh(p) }", w=np.ones((8, 8), np.float32))
    isomorph.compile(source, target="aarch64").save(tmp_path / "arm.iso")
    assert_refused(lambda: isomorph.load(tmp_path / "arm.iso"), "aarch64")


def test_plain_x86_64_is_right():
    assert_like_onnxruntime(
        "ocr-rec", lambda path, feeds: next(iter(isomorph.compile(path, target="x86-64").run(feeds).values()))
    )
