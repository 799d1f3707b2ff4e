"""The package as users install it, in a new environment outside the checkout. `./dev test --wheel` builds it first."""

import json
import os
import subprocess
import sys
import zipfile
from importlib.metadata import PathDistribution
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest

import isomorph
from graphs import ENVIRONMENTS, ROOT

pytestmark = pytest.mark.wheel

EXAMPLE = ROOT / "examples" / "edges.onnx"
SCRIPT = f"""
import isomorph, numpy as np
assert "site-packages" in isomorph.__file__
model = isomorph.load(isomorph.compile({str(EXAMPLE)!r}, cache=False).to_bytes())
print(model.run({{"image": np.load({str(EXAMPLE.with_name("square.npy"))!r})}})["strength"].tolist())
"""
USES = {
    "isomorph": SCRIPT,
    "torch": "import torch\nassert torch.ones(64, 64).matmul(torch.ones(64, 64)).sum() == 64**3",
    "onnxruntime": f"import onnxruntime\nonnxruntime.InferenceSession({str(EXAMPLE)!r})",
    "tvm": """import tvm
from tvm import te
a = te.placeholder((8,))
tvm.compile(te.create_prim_func([a, te.compute((8,), lambda i: a[i] + 1)]), target="llvm")""",
}


def the_wheel():
    tag = f"cp{sys.version_info.major}{sys.version_info.minor}"
    (wheel,) = (ROOT / "dist").glob(f"isomorph-{isomorph.__version__}-{tag}-*manylinux*.whl")
    return wheel


def install(folder, requirement, *options, **variables):
    """A function that runs a program of the new environment, with nothing else on the path."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "env"], check=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "env/bin/python", "install", "--no-compile"]
    subprocess.run(
        [*pip, requirement, *options], check=True, cwd=folder, env={**os.environ, "PYTHONPATH": "", **variables}
    )

    def run(*words, **more):
        environment = {"PATH": str(folder / "env/bin"), "HOME": str(folder), "ORT_DISABLE_TELEMETRY": "1", **more}
        return subprocess.check_output(words, env=environment, cwd=folder, text=True)

    return run


def expected():
    return isomorph.compile(EXAMPLE).run({"image": np.load(EXAMPLE.with_name("square.npy"))})["strength"]


def assert_works(run):
    assert json.loads(run("python", "-c", SCRIPT)) == expected().tolist()
    run("isomorph", "compile", EXAMPLE, "--no-cache")
    report = json.loads(run("isomorph", "run", "edges.iso", "-i", EXAMPLE.with_name("square.npy"), "--json"))
    assert report["outputs"][0]["first"] == expected().ravel().tolist()


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return install(tmp_path_factory.mktemp("wheel"), the_wheel())


def test_the_wheel_is_small_and_needs_two_packages():
    assert the_wheel().stat().st_size < 60_000_000
    metadata = PathDistribution(zipfile.Path(the_wheel(), f"isomorph-{isomorph.__version__}.dist-info/"))
    assert [need.split(">")[0] for need in metadata.requires if "extra" not in need] == ["numpy", "ml_dtypes"]


def test_the_wheel_compiles_with_its_own_libraries(installed):
    assert_works(installed)
    maps = installed("python", "-c", SCRIPT + "print(open('/proc/self/maps').read())")
    outside = {Path(line.split()[-1]).name for line in maps.splitlines() if "/usr/lib/" in line}
    assert [name for name in outside if name.startswith(("libLLVM", "libfmt", "libre2", "libzstd"))] == []


# Each comes first once, and each pair meets in both orders.
@pytest.mark.parametrize("order", list(permutations(USES))[::7], ids="-".join)
def test_it_shares_a_process_with_other_frameworks(installed, order):
    folders = [
        str(folder) for name in ["exporter", "tvm"] for folder in ENVIRONMENTS.glob(f"{name}/lib/*/site-packages")
    ]
    lines = [f"import sys; sys.path += {folders}", *(USES[name] for name in order), USES["tvm"], SCRIPT]
    printed = installed("python", "-c", "\n".join(lines))
    assert [json.loads(line) for line in printed.splitlines()] == [expected().tolist()] * 2


def test_pip_builds_it_from_git(tmp_path):
    # The folders are such that ccache recognises what it has compiled for the checkout.
    caching = {
        "TMPDIR": str(tmp_path),
        "CCACHE_BASEDIR": str(tmp_path),
        "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
        "CXX": "c++",
    }
    assert_works(install(tmp_path, f"git+file://{ROOT}", "--no-cache-dir", **caching))
