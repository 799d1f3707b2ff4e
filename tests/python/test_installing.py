"""`cmake --install`, and an outside project that uses what it installs."""

import numpy as np
import pytest

import isomorph
from commands import output_of
from graphs import ROOT

pytestmark = pytest.mark.unsanitized("programs built without a sanitizer cannot link libraries built with one")

EXAMPLES = ROOT / "examples"


def strengths(image):
    outputs = isomorph.compile(EXAMPLES / "edges.onnx").run({"image": image})
    return [f"{value:.3f}" for value in outputs["strength"].flat]


def assert_runs_example(program, model, **variables):
    assert output_of(program, model, **variables).split() == ["strength:", *strengths(np.load(EXAMPLES / "square.npy"))]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    output_of("cmake", "--install", ROOT / "build" / "default", "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def test_the_examples_build_with_find_package(prefix, tmp_path, empty_cache):
    output_of("cmake", "-S", EXAMPLES / "deploy", "-B", tmp_path, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", tmp_path)
    printed = output_of(tmp_path / "compile", EXAMPLES / "edges.onnx", tmp_path / "edges.iso", PATH="")
    assert printed.split() == strengths(np.ones((2, 1, 64, 64), np.float32))
    assert "libisomorph" not in output_of("ldd", tmp_path / "run")
    assert_runs_example(tmp_path / "run", tmp_path / "edges.iso")


def test_the_c_example_builds_with_pkg_config(prefix, tmp_path, empty_cache):
    place = {"PKG_CONFIG_PATH": str(prefix / "lib" / "pkgconfig")}
    assert output_of("pkg-config", "--modversion", "isomorph", **place).strip() == isomorph.__version__
    flags = output_of("pkg-config", "--cflags", "--libs", "isomorph_runtime", **place).split()
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    output_of("cc", *strict, EXAMPLES / "deploy" / "run.c", *flags, "-o", tmp_path / "run")
    output_of(prefix / "bin" / "isomorph", "compile", EXAMPLES / "edges.onnx", "-o", tmp_path / "edges.iso", PATH="")
    assert_runs_example(tmp_path / "run", tmp_path / "edges.iso", LD_LIBRARY_PATH=str(prefix / "lib"))


def test_the_runtime_is_small_and_whole_and_shows_only_its_interface(prefix):
    shared, static = (prefix / "lib" / f"libisomorph_runtime.{suffix}" for suffix in ["so", "a"])
    assert max(shared.stat().st_size, static.stat().st_size) < 2_000_000
    assert "LLVM" not in output_of("ldd", shared)
    assert len(output_of("ar", "t", static).split()) == 1, "a linker would skip the members that nothing names"
    exported = output_of("nm", "--dynamic", "--defined-only", "--just-symbols", shared).split()
    header = (prefix / "include" / "isomorph" / "runtime.h").read_text()
    assert [name for name in exported if f" {name}(" not in header] == []
    manual = (ROOT / "docs" / "c.md").read_text()
    everything = output_of("nm", "--dynamic", "--defined-only", "--just-symbols", prefix / "lib" / "libisomorph.so")
    assert [name for name in everything.split() if name not in manual] == []
