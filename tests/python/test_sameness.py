"""One notion of sameness drives the constant pool, common subexpressions, kernel sharing and the kernel cache."""

import os
import re
import shutil

import numpy as np
import onnx
import pytest

import isomorph
from graphs import build, run_python
from isomorph.testing import compile_count, forced_hash_collisions

X = np.linspace(-1, 1, 24, dtype=np.float32).reshape(3, 8)


def fan_out(weights):
    """Multiplies one input by each weight."""
    outputs = ", ".join(f"float[3, 8] y{i}" for i in range(len(weights)))
    nodes = "\n".join(f"y{i} = Mul(x, w{i})" for i in range(len(weights)))
    return build(f"(float[3, 8] x) => ({outputs}) {{ {nodes} }}", **{f"w{i}": w for i, w in enumerate(weights)})


def look_alikes(count):
    """Weights that differ in a few low bits of one element."""
    weights = np.tile(X + 2, (count, 1, 1))
    weights.view(np.uint32)[:, 1, 3] += np.arange(count, dtype=np.uint32)
    return list(weights)


def assert_multiplies(model, weights):
    for result, weight in zip(model.run({"x": X}).values(), weights, strict=True):
        assert result.tobytes() == (X * weight).tobytes()


@pytest.mark.parametrize("opt_level", [0, 3])
def test_hundreds_of_weights_stay_apart_and_equal_ones_are_stored_once(opt_level):
    weights = [*look_alikes(300), *look_alikes(100), X * 0, -X * 0]
    model = isomorph.compile(fan_out(weights), opt_level=opt_level)
    assert_multiplies(model, weights)
    text = model.as_text()
    assert "constants: 302\n" in text
    assert len(set(re.findall(r"c\d+: f32\[.*\] (\w+)", text))) == 302
    assert text.count("launch k") == 302
    assert "kernels: 1\n" in text


def layers():
    random = np.random.default_rng(0)
    weights = {f"w{i}": random.standard_normal((8, 8, 3, 3), dtype=np.float32) for i in range(6)}
    nodes = "\n".join(f"c{i} = Conv<pads = [1, 1, 1, 1]>(x{i}, w{i % 5})\n x{i + 1} = Tanh(c{i})" for i in range(6))
    return build(f"(float[n, 8, h, 12] x0) => (float[n, 8, h, 12] y) {{ {nodes}\n y = Softmax(x6) }}", **weights)


def only_executable(cache):
    (entry,) = (cache / "models").iterdir()
    return entry.read_bytes()


@pytest.mark.parametrize("make", [layers, lambda: fan_out(look_alikes(50) * 2)])
def test_forced_hashes_change_no_byte(make, empty_cache):
    isomorph.compile(make(), cache="weights")
    usual = only_executable(empty_cache)
    shutil.rmtree(empty_cache)
    with forced_hash_collisions():
        # The second time, all kernels but one find another's object under their name.
        for _ in range(2):
            assert compile_count(isomorph.compile(make(), cache="weights")) == 1
            assert only_executable(empty_cache) == usual
            shutil.rmtree(empty_cache / "models")
    assert len(list((empty_cache / "kernels").iterdir())) == 1


def test_every_process_makes_the_same_bytes(empty_cache, tmp_path):
    onnx.save(layers(), tmp_path / "layers.onnx")
    isomorph.compile(tmp_path / "layers.onnx")
    here = only_executable(empty_cache)
    shutil.rmtree(empty_cache)
    run_python("-c", "import isomorph, sys; isomorph.compile(sys.argv[1], threads=1)", tmp_path / "layers.onnx")
    assert only_executable(empty_cache) == here


def test_models_that_differ_in_weights_share_kernels_but_no_executable(empty_cache):
    def kernels():
        return {entry.name: entry.stat().st_ino for entry in (empty_cache / "kernels").iterdir()}

    first, second = look_alikes(2)
    assert_multiplies(isomorph.compile(fan_out([first]), cache="weights"), [first])
    before = kernels()
    assert_multiplies(isomorph.compile(fan_out([second]), cache="weights"), [second])
    assert kernels() == before


def test_a_cached_executable_under_another_name_is_not_used(empty_cache):
    first, second = look_alikes(2)
    isomorph.compile(fan_out([first]), cache="weights")
    content = only_executable(empty_cache)
    shutil.rmtree(empty_cache / "models")
    isomorph.compile(fan_out([second]), cache="weights")
    next((empty_cache / "models").iterdir()).write_bytes(content)
    for compiles in (1, 0):
        model = isomorph.compile(fan_out([second]), cache="weights")
        assert compile_count(model) == compiles
        assert "models/" not in model.as_text()
        assert_multiplies(model, [second])


def test_the_cache_follows_external_data_not_its_path_or_date(tmp_path):
    for weight, compiles in zip([X + 7, X + 8, X + 7], [1, 1, 0], strict=True):
        (tmp_path / "weights").unlink(missing_ok=True)
        onnx.save(
            fan_out([weight]), tmp_path / "m.onnx", save_as_external_data=True, location="weights", size_threshold=0
        )
        model = isomorph.compile(tmp_path / "m.onnx")
        assert compile_count(model) == compiles
        assert_multiplies(model, [weight])


def test_a_model_does_not_follow_its_file(tmp_path):
    onnx.save(fan_out([X + 3]), tmp_path / "m.onnx")
    model = isomorph.compile(tmp_path / "m.onnx", opt_level=0)
    (tmp_path / "m.onnx").write_bytes(b"")
    assert_multiplies(model, [X + 3])


def test_a_cache_that_is_too_large_loses_its_oldest_executables(empty_cache):
    (empty_cache / "models").mkdir(parents=True)
    entries = [empty_cache / "models" / name for name in ["a" * 32, "b" * 32, "not-ours"]]
    for age, entry in enumerate(entries):
        entry.touch()
        os.truncate(entry, 6 << 30)
        os.utime(entry, (1000 - age, 1000 - age))
    isomorph.compile(
        build("(float[1] x) => (float[] y) { y = Add(x, w) }", w=np.arange(1 << 20, dtype=np.float32)), cache="weights"
    )
    assert [entry.exists() for entry in entries] == [True, False, True]
