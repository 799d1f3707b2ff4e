"""A model is a good guest in a long-running program."""

import copy
import os
import pickle
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import isomorph
from commands import command, report
from graphs import assert_refused, build, run_python
from isomorph import ir
from isomorph.testing import compile_count

MEGABYTE = 1 << 20
X = np.random.default_rng(1).standard_normal((2000, 64), dtype=np.float32)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    graph = (
        "(float[n, 64] x) => (float[n, 64] y) { a = MatMul(x, w)\n b = Softmax(a)\n c = MatMul(b, w)\n y = Add(c, a) }"
    )
    path = tmp_path_factory.mktemp("serving") / "model.onnx"
    onnx.save(build(graph, w=X[:64] / 8), path)
    isomorph.compile(path)  # From here on, it comes from the cache.
    return path


def numbers_from(script, path):
    """What the script prints in a new process, which starts no threads of NumPy's."""
    prelude = """
        import os, re, sys, time
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        import numpy as np, isomorph
        def status(field):
            return int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
        def resident():
            return 1024 * status("VmRSS")
        path, x = sys.argv[1], np.ones((2000, 64), np.float32)
    """
    return [float(word) for word in run_python("-c", textwrap.dedent(prelude) + textwrap.dedent(script), path).split()]


def test_eight_threads_give_the_bits_of_one(path):
    alone, shared = isomorph.compile(path, threads=1), isomorph.compile(path, threads=4)
    feeds = [{"x": X[:rows]} for rows in np.random.default_rng(0).integers(0, len(X), 96)]
    with ThreadPoolExecutor(8) as pool:
        for feed, outputs in zip(feeds, pool.map(shared.run, feeds), strict=True):
            assert outputs["y"].tobytes() == alone.run(feed)["y"].tobytes()


@pytest.mark.parametrize(
    "limit", ["os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])", 'os.environ["OMP_NUM_THREADS"] = "1"']
)
def test_the_default_thread_count_heeds_a_limit_and_a_given_one_does_not(path, limit):
    script = f"""
        {limit}
        for threads in (None, 3):
            isomorph.compile(path, threads=threads).run({{"x": x}})
            print(status("Threads"))
    """
    assert numbers_from(script, path) == [1, 3]


def test_models_share_one_pool_which_sleeps_when_idle(path):
    script = """
        models = [isomorph.compile(path, threads=3) for _ in range(5)]
        for model in models:
            model.run({"x": x})
        start = time.process_time()
        time.sleep(1)
        print(time.process_time() - start, status("Threads"))
    """
    seconds_of_cpu, threads = numbers_from(script, path)
    assert threads == 3
    assert seconds_of_cpu < 0.005


def test_children_forked_from_a_busy_parent_run_and_exit(path):
    script = """
        import signal, threading
        model = isomorph.compile(path, threads=2)
        expected, parent, done = model.run({"x": x})["y"], os.getpid(), False
        def keep_busy():
            while not done:
                model.run({"x": x})
                model.trim()
        threading.Thread(target=keep_busy).start()
        for _ in range(12):
            if os.fork() == 0:
                signal.alarm(120)
                sys.exit(not np.array_equal(model.run({"x": x})["y"], expected))
            print(os.wait()[1], flush=True)
        done = True
    """
    assert numbers_from(script, path) == [0] * 12


def test_a_pickle_needs_no_file_and_no_compiler_and_keeps_the_thread_count(path, tmp_path):
    (tmp_path / "model.onnx").write_bytes(path.read_bytes())
    model = isomorph.compile(tmp_path / "model.onnx", threads=3)
    (tmp_path / "model.onnx").unlink()
    twin = copy.deepcopy(model)
    assert (twin.inputs, twin.outputs, compile_count(twin)) == (model.inputs, model.outputs, 0)
    (tmp_path / "pickle").write_bytes(pickle.dumps((twin, X, model.run({"x": X})["y"])))
    script = """
        import pickle
        model, x, y = pickle.load(open(path, "rb"))
        print(np.sum(model.run({"x": x})["y"] != y), status("Threads"), open("/proc/self/maps").read().count("codegen"))
    """
    assert numbers_from(script, tmp_path / "pickle") == [0, 3, 0]


def test_a_model_of_unknown_rank_and_a_module_pickle_too(tmp_path):
    onnx.save(build("(float[] x, float k) => (float[] y) { y = Mul(x, k) }"), tmp_path / "model.onnx")
    constants = {"k": np.array(2, np.float32)}
    model = isomorph.compile(tmp_path / "model.onnx", constants=constants)
    (tmp_path / "model.onnx").unlink()
    constants["k"] += 1
    twin = pickle.loads(pickle.dumps(model))
    for x in (X[0], X[:2]):
        np.testing.assert_array_equal(twin.run({"x": x})["y"], 2 * x)

    x = ir.var("x", shape=("n",))
    twin = pickle.loads(pickle.dumps(isomorph.compile(ir.Module.from_expr(x + x))))
    np.testing.assert_array_equal(twin.call("main", X[0]), 2 * X[0])


def test_trim_gives_memory_back(path):
    script = """
        model, large = isomorph.compile(path), np.ones((100_000, 64), np.float32)
        model.run({"x": x})
        before = resident()
        model.run({"x": large})
        print(resident() - before)
        model.trim()
        print(resident() - before, np.ptp(model.run({"x": large})["y"][:, 0]))
    """
    kept, trimmed, spread = numbers_from(script, path)
    assert kept > 20 * MEGABYTE
    assert trimmed < 2 * MEGABYTE
    assert spread == 0


@pytest.mark.parametrize("opening", ["isomorph.compile(path)", "isomorph.load(path + '.iso')"])
@pytest.mark.unsanitized("AddressSanitizer holds freed memory back")
def test_a_thousand_loads_and_frees_leak_nothing(path, opening):
    script = f"""
        isomorph.compile(path).save(path + ".iso")
        for count in (50, 1000):
            for _ in range(count):
                {opening}.run({{"x": x[:8]}})
            print(resident(), len(os.listdir("/proc/self/fd")), len(open("/proc/self/maps").readlines()))
    """
    before, after = np.reshape(numbers_from(script, path), (2, 3))
    assert all(after - before <= [MEGABYTE / 4, 0, 2]), after - before


def adder(seed):
    return build("(float[1] x) => (float[] y) { y = Add(x, w) }", w=np.arange(100_000, dtype=np.float32) + seed)


def test_the_command_shows_and_clears_the_cache(empty_cache):
    nothing = {"entries": 0, "bytes": 0}
    empty = {"folder": str(empty_cache), "limit_bytes": 10 << 30, "models": nothing, "kernels": nothing}
    assert report("cache") == empty
    model = isomorph.compile(adder(0), cache="weights")
    usage = report("cache", "show")
    for part in ("models", "kernels"):
        (entry,) = (empty_cache / part).iterdir()
        assert usage[part] == {"entries": 1, "bytes": entry.stat().st_size}
    assert "1 models" in command("cache").stdout

    (empty_cache / "models" / "a-file-of-someone-elses-32-chars.onnx").touch()
    assert report("cache", "clear") == empty
    assert len(list(empty_cache.glob("*/*"))) == 1
    assert model.run({"x": [1]})["y"][5] == 6


def test_the_cache_keeps_to_its_limit(empty_cache, monkeypatch):
    monkeypatch.setenv("ISOMORPH_CACHE_MB", "0")
    isomorph.compile(adder(0), cache="weights")
    assert list(empty_cache.glob("*/*")) == []

    monkeypatch.setenv("ISOMORPH_CACHE_MB", "1")
    for seed in range(4):
        isomorph.compile(adder(seed), cache="weights")
        for entry in empty_cache.glob("*/*"):
            os.utime(entry, (entry.stat().st_mtime - 10,) * 2)
    assert [compile_count(isomorph.compile(adder(seed), cache="weights")) for seed in (3, 2, 1)] == [0, 0, 1]

    monkeypatch.setenv("ISOMORPH_CACHE_MB", "1 GB")
    assert_refused(lambda: isomorph.compile(adder(9), cache="weights"), "ISOMORPH_CACHE_MB", "1 GB")
