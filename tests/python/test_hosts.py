"""Models load and run wherever they are: under a debugger, beside another runtime, without /proc, on any CPU."""

import json
import os
import re
import subprocess
import sys
import textwrap

import numpy as np
import onnx
import pytest

import isomorph
import kernel_cases
import quantized_cases
from commands import COMMAND, output_of, report
from graphs import BUILD, PACKAGES, ROOT, build, run_python

EDGES = ROOT / "examples" / "edges.onnx"
RUN_EXAMPLE = BUILD / "src" / "api" / "run_example"
PRODUCT = build("(float[n, 64] x) => (float y) { y = MatMul(x, w) }", w=np.ones((64, 64), np.float32))


@pytest.fixture(scope="module")
def edges(tmp_path_factory):
    path = tmp_path_factory.mktemp("hosts") / "edges.iso"
    isomorph.compile(EDGES).save(path)
    return path


@pytest.mark.unsanitized("LeakSanitizer refuses to work under a debugger")
def test_a_program_runs_to_its_end_under_gdb(edges):
    gdb = ["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-ex", "run", "--args"]
    printed = output_of("timeout", "--signal=KILL", "120", *gdb, COMMAND, "run", edges)
    assert "strength" in printed
    assert "exited normally" in printed


def test_the_package_and_the_c_libraries_share_a_process(edges, tmp_path):
    script = f"""
        import ctypes, numpy as np, isomorph
        x, sample = np.ones((1, 1, 64, 64), np.float32), {str(ROOT / "tests" / "samples" / "format-1.iso")!r}
        first = isomorph.load({str(edges)!r})
        expected = first.run({{"image": x}})["strength"]
        runtime, full = (ctypes.CDLL(f"{BUILD}/src/api/lib{{name}}.so") for name in ["isomorph_runtime", "isomorph"])
        model = ctypes.c_void_p()
        for library in (runtime, full):
            assert library.isomorph_load(sample.encode(), 1, ctypes.byref(model)) == 0
        assert full.isomorph_compile({bytes(EDGES)!r}, None, ctypes.byref(model)) == 0
        assert full.isomorph_model_save(model, {bytes(tmp_path / "c.iso")!r}) == 0
        for model in (first, isomorph.load({str(tmp_path / "c.iso")!r}), isomorph.compile({str(EDGES)!r}, cache=False)):
            assert np.array_equal(model.run({{"image": x}})["strength"], expected)
    """
    run_python("-c", textwrap.dedent(script))


def without_proc(*words):
    """In a mount namespace of its own, where /proc and /sys are empty."""
    unshare = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"], check=False).returncode != 0:
        pytest.skip("this system gives no mount namespace")
    hide = 'mount -t tmpfs none /proc && mount -t tmpfs none /sys && exec "$@"'
    return output_of(*unshare, "sh", "-c", hide, "sh", *words, PYTHONPATH=str(PACKAGES))


@pytest.mark.unsanitized("a sanitizer needs /proc")
def test_python_compiles_caches_saves_and_loads_without_proc(tmp_path, empty_cache):
    script = f"""
        import numpy as np, isomorph, isomorph.testing
        models = [isomorph.compile({str(EDGES)!r}) for _ in range(2)]
        models[0].save({str(tmp_path / "edges.iso")!r})
        models.append(isomorph.load({str(tmp_path / "edges.iso")!r}))
        feeds = {{"image": np.ones((1, 1, 64, 64), np.float32)}}
        results = {{model.run(feeds)["strength"].tobytes() for model in models}}
        print(*(isomorph.testing.compile_count(model) > 0 for model in models), len(results))
    """
    assert without_proc(sys.executable, "-c", textwrap.dedent(script)).split() == ["True", "False", "False", "1"]


@pytest.mark.unsanitized("a sanitizer needs /proc")
def test_the_installed_command_and_a_c_program_work_without_proc(tmp_path, empty_cache):
    output_of("cmake", "--install", BUILD, "--prefix", tmp_path)
    program, file = tmp_path / "bin" / "isomorph", tmp_path / "edges.iso"
    without_proc(program, "compile", EDGES, "-o", file)
    without_proc(program, "run", file, "-o", tmp_path / "y.npz")
    assert list(np.load(tmp_path / "y.npz")) == ["strength"]
    assert without_proc(RUN_EXAMPLE, file) == output_of(RUN_EXAMPLE, file)


# CPU features


def demands(source, target, folder, **options):
    isomorph.compile(source, target=target, cache=False, **options).save(folder / "model.iso")
    return set(report("inspect", folder / "model.iso")["targets"][0]["features"])


def test_a_file_demands_only_the_extensions_that_it_uses(tmp_path):
    rare = {"avx512bf16", "avx512cd", "avx512vbmi", "avx512vnni", "avxvnni", "popcnt"}
    integers = build("(uint8[n, 64] x) => (int32 y) { y = MatMulInteger(x, w) }", w=np.ones((64, 64), np.int8))
    assert demands(PRODUCT, "sapphirerapids", tmp_path) & (rare | {"avx512f"}) == {"avx512f"}
    assert demands(PRODUCT, "sapphirerapids", tmp_path, precision="bf16") & rare == {"avx512bf16"}
    assert demands(integers, "sapphirerapids", tmp_path) & rare == {"avx512vnni"}
    assert demands(integers, "alderlake", tmp_path) & (rare | {"fma", "f16c"}) == {"avxvnni"}
    assert demands(PRODUCT, "haswell", tmp_path) & {"fma", "f16c"} == {"fma"}
    assert demands(build("(float[n] x) => (float y) { y = Identity(x) }"), "znver4", tmp_path) == set()


def test_a_file_demands_only_the_level_of_sse_or_avx_that_it_uses(tmp_path):
    def level(operator, target):
        source = build(f"(float[16] x) => (float y) {{ y = {operator}(x) }}")
        return demands(source, target, tmp_path) - {"popcnt", "bmi", "bmi2"}

    assert level("Sqrt", "x86-64-v2") == {"sse2"}
    assert level("Floor", "x86-64-v2") == {"sse2", "sse3", "ssse3", "sse4.1"}
    assert level("Sqrt", "x86-64-v3") == {"sse2", "sse3", "ssse3", "sse4.1", "sse4.2", "avx"}
    assert demands(build("(int64[1] x) => (int64 y) { y = Neg(x) }"), "x86-64-v4", tmp_path) == {"sse2"}


@pytest.mark.parametrize("targets", ["x86-64,x86-64-v2", "x86-64-v2,x86-64", "sandybridge,ivybridge"])
def test_load_takes_the_target_that_compile_took_even_if_its_code_demands_no_more(targets):
    model = isomorph.compile(build("(float[16] x) => (float y) { y = Sqrt(x) }"), target=targets)
    assert isomorph.load(model.to_bytes()).as_text() == model.as_text()


@pytest.mark.parametrize("target", ["x86-64-v2", "sandybridge", "haswell", "alderlake", "sapphirerapids"])
@pytest.mark.parametrize("cases", [kernel_cases, quantized_cases], ids=["float", "quantized"])
def test_the_gnu_assembler_agrees_that_the_demands_suffice(cases, target, tmp_path, monkeypatch):
    spelling = {"avx512vnni": "avx512_vnni", "avx512bf16": "avx512_bf16", "avxvnni": "avx_vnni"}
    for seed, family in enumerate(cases.FAMILIES):
        (folder := tmp_path / str(seed)).mkdir()
        monkeypatch.setenv("ISOMORPH_DUMP_ASM", str(folder))
        graph = (kernel_cases.Graph if cases is kernel_cases else cases.IntegerGraph)(seed)
        precision = "bf16" if family in quantized_cases.IN_BF16 and target == "sapphirerapids" else "f32"
        features = demands(graph.model(family(graph)), target, folder, precision=precision)
        allowed = "+".join(["-march=generic64", *(spelling.get(name, name) for name in sorted(features))])
        listings = list(folder.glob("*.s"))
        assert listings
        for listing in listings:
            output_of("as", allowed, listing, "-o", folder / "kernel.o")


def emulated(cpu, *words):
    return output_of("qemu-x86_64", "-cpu", cpu, *words)


@pytest.mark.aarch64
@pytest.mark.parametrize("cpu", ["Dhyana", "Haswell,vendor=CentaurHauls", "Haswell,-f16c"])
def test_a_file_runs_on_a_cpu_of_any_maker_that_has_what_it_uses(cpu, tmp_path):
    isomorph.compile(EDGES, target="x86-64-v3").save(tmp_path / "edges.iso")
    assert emulated(cpu, RUN_EXAMPLE, tmp_path / "edges.iso") == output_of(RUN_EXAMPLE, tmp_path / "edges.iso")


@pytest.mark.aarch64
@pytest.mark.parametrize(("cpu", "has_avx"), [("Dhyana", True), ("Haswell,-xsave", False), ("Haswell,-avx", False)])
def test_the_host_has_what_both_its_cpu_and_its_system_support(cpu, has_avx, tmp_path):
    emulated(cpu, COMMAND, "compile", EDGES, "-o", tmp_path / "edges.iso")
    (target,) = json.loads(emulated(cpu, COMMAND, "inspect", tmp_path / "edges.iso", "--json"))["targets"]
    assert ("avx" in target["features"], "fma" in target["features"], target["runs_here"]) == (has_avx, has_avx, True)


# Threads

needs_two_cpus = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it needs two CPUs")


def worker_cpus(script, folder, before_import=""):
    """For each `show()`, how many CPUs each of our workers may use."""
    onnx.save(PRODUCT, folder / "model.onnx")
    prelude = f"""
        import os, pickle, threading, time
        every = sorted(os.sched_getaffinity(0))[:2]
        os.sched_setaffinity(0, every)
        {before_import}
        import numpy as np, isomorph
        path, feeds = {str(folder / "model.onnx")!r}, {{"x": np.ones((4000, 64), np.float32)}}
        def show():
            tasks = [task for task in os.listdir("/proc/self/task") if task not in others]
            print([len(os.sched_getaffinity(int(task))) for task in tasks if task != str(threading.get_native_id())])
        others = os.listdir("/proc/self/task")
    """
    printed = run_python("-c", textwrap.dedent(prelude) + textwrap.dedent(script))
    return [json.loads(line) for line in re.findall(r"\[.*\]", printed)]


@needs_two_cpus
def test_a_pinned_thread_decides_neither_the_number_of_workers_nor_their_cpus(tmp_path):
    script = """
        def pinned():
            os.sched_setaffinity(0, every[:1])
            isomorph.compile(path).run(feeds)
            show()
        threading.Thread(target=pinned).start()
    """
    assert worker_cpus(script, tmp_path) == [[2]]


@needs_two_cpus
def test_workers_do_not_crowd_onto_the_cpu_of_a_pinned_main_thread(tmp_path):
    script = """
        model = isomorph.compile(path)
        os.sched_setaffinity(0, every[:1])
        model.run(feeds)
        show()
    """
    assert worker_cpus(script, tmp_path) == [[2]]


@needs_two_cpus
def test_workers_keep_to_the_limit_of_the_process_until_it_is_lifted(tmp_path):
    script = """
        model = isomorph.compile(path, threads=2)
        model.run(feeds)
        show()
        os.sched_setaffinity(0, every)
        (worker,) = set(os.listdir("/proc/self/task")) - set(others)
        while open(f"/proc/self/task/{worker}/stat").read().split()[2] != "S":
            time.sleep(0.01)
        model.run(feeds)
        show()
    """
    assert worker_cpus(script, tmp_path, "os.sched_setaffinity(0, every[:1])") == [[1], [2]]


@needs_two_cpus
def test_the_drop_in_layer_ignores_omp_num_threads_and_a_pickle_counts_the_cpus_again(tmp_path):
    script = """
        import isomorph.compat.onnxruntime as ort
        os.environ["OMP_NUM_THREADS"] = "1"
        session = ort.InferenceSession(path)
        os.sched_setaffinity(0, every[:1])
        pickle.loads(pickle.dumps(session)).run(None, feeds)
        show()
        os.sched_setaffinity(0, every)
        session.run(None, feeds)
        show()
    """
    assert worker_cpus(script, tmp_path) == [[], [2]]
