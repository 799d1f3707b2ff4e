"""What reaches the disk cache, who can read it, and whose entries are run."""

import os
import pickle
import shutil
import struct
import tempfile
import textwrap
from pathlib import Path

import numpy as np
import onnx
import pytest

import isomorph
import isomorph.backend
from commands import command, report
from graphs import assert_refused, build, run_python
from isomorph import ir
from isomorph.compat import onnxruntime
from isomorph.testing import compile_count
from releases import BROADCAST, release_of, save

NOBODY = 65534
SECRET = np.random.default_rng(0).standard_normal(4096).astype(np.float32)
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")


@pytest.fixture
def cache(monkeypatch):
    """In the working directory, which every user can enter."""
    umask = os.umask(0o022)
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder).chmod(0o755)
        monkeypatch.chdir(folder)
        monkeypatch.setenv("ISOMORPH_CACHE_DIR", f"{folder}/cache")
        yield Path(folder, "cache")
    os.umask(umask)


def entries(cache, part="*"):
    return sorted(cache.glob(f"{part}/*"))


def modes(paths):
    return {path.stat().st_mode & 0o777 for path in paths}


def holds_secret(cache):
    return any(SECRET[:2].tobytes() in entry.read_bytes() for entry in entries(cache))


def secret_model(shape="4096"):
    return build(f"(float[{shape}] x) => (float[] y) {{ y = Mul(x, w) }}", w=SECRET)


def product_file():
    onnx.save(build("(float[4096] x, float[4096] w) => (float[] y) { y = Mul(x, w) }"), "product.onnx")
    return "product.onnx"


def from_bytes(**options):
    return isomorph.compile(secret_model().SerializeToString(), **options)


def from_proto(**options):
    return isomorph.compile(secret_model(), **options)


def from_backend(**options):
    return isomorph.backend.prepare(secret_model(), **options).model


def from_constants(**options):
    return isomorph.compile(product_file(), constants={"w": SECRET}, **options)


def from_nameless_file(**options):
    with os.fdopen(os.memfd_create("decrypted"), "wb", buffering=0) as file:
        file.write(secret_model().SerializeToString())
        return isomorph.compile(f"/proc/self/fd/{file.fileno()}", **options)


def from_later_variant(**options):
    model = pickle.loads(pickle.dumps(isomorph.compile(secret_model(shape=""), **options)))
    model.run({"x": SECRET})
    return model


@pytest.mark.parametrize(
    "start", [from_bytes, from_proto, from_backend, from_constants, from_nameless_file, from_later_variant]
)
def test_weights_in_memory_reach_the_cache_only_on_request(start, cache):
    assert [compile_count(start()) for _ in range(2)] == [1, 1]
    assert entries(cache, "kernels")
    assert not entries(cache, "models")
    assert not holds_secret(cache)

    assert [compile_count(start(cache="weights")) for _ in range(2)] == [1, 0]
    assert holds_secret(cache)
    assert modes(entries(cache)) == {0o600}


def test_no_other_way_in_from_memory_leaves_weights(cache):
    x = ir.var("x", shape=(4096,))
    isomorph.compile(ir.Module.from_expr(x * ir.const(SECRET)))
    onnxruntime.InferenceSession(secret_model().SerializeToString())
    onnx.save(secret_model(), "m.onnx", save_as_external_data=True)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", ".")
    onnxruntime.InferenceSession(Path("m.onnx").read_bytes(), options)
    assert isomorph.check(secret_model())
    isomorph.compile(build("(float[9] x) => (float[] y) { y = Mul(x, w) }", w=SECRET[:1]))
    assert modes(entries(cache)) == {0o600}
    assert not any(SECRET[0].tobytes() in entry.read_bytes() for entry in entries(cache))


def test_calibration_leaves_no_weights_of_its_temporary_file(cache):
    onnx.save(secret_model(), "m.onnx")
    script = """
        import numpy as np, onnx
        from isomorph.compat.onnxruntime import install
        install()
        from onnxruntime import quantization

        class Reader(quantization.CalibrationDataReader):
            get_next = [None, {"x": np.ones(4096, np.float32)}].pop

        quantization.quantize_static(onnx.load("m.onnx"), "int8.onnx", Reader(), op_types_to_quantize=["Mul"])
    """
    run_python("-c", textwrap.dedent(script))
    assert entries(cache, "kernels")
    assert not holds_secret(cache)


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint64])
def test_a_key_from_memory_is_in_no_kernel(dtype, cache):
    for key in np.random.default_rng(0).integers(1 << 30, np.iinfo(dtype).max, 2, dtype):
        name = np.dtype(dtype).name
        model = isomorph.compile(build(f"({name}[9] x) => ({name}[] y) {{ y = BitwiseXor(x, key) }}", key=key))
        assert set(model.run({"x": np.zeros(9, dtype)})["y"]) == {key}
    assert len(entries(cache)) == 1


@pytest.mark.parametrize("key", [np.int64([0x5EC12E7_5EC12E7, 3]), np.uint8([9, 200, 31, 77]), np.int32(0x5EC12E7)])
def test_a_key_among_the_constants_is_a_weight(key, cache):
    kind = f"{key.dtype.name}{list(key.shape) if key.ndim else ''}"
    onnx.save(build(f"({kind} x, {kind} key) => (y) {{ y = BitwiseXor(x, key) }}"), "m.onnx")
    isomorph.compile("m.onnx", constants={"key": key})
    assert not entries(cache, "models")


def test_the_command_caches_a_constants_weights_only_on_request(cache):
    np.save("w.npy", SECRET)
    for flags in ([], ["--cache", "weights"]):
        command("run", product_file(), "--constant", "w=w.npy", *flags)
        assert holds_secret(cache) == bool(flags)
    command("run", product_file(), "--cache", "all", status=2)
    command("run", product_file(), "--cache", "weights", "--no-cache", status=2)


@pytest.mark.usefixtures("cache")
def test_a_rate_or_a_list_of_axes_is_no_weight():
    graph = "(float[2, 3] x, int64[1] axes, int64 rate) => (y, z) { y = Unsqueeze(x, axes)  z = Neg(rate) }"
    onnx.save(build(graph), "m.onnx")
    for compiles in (1, 0):
        model = isomorph.compile("m.onnx", constants={"rate": 16000})
        assert model.run({"x": np.ones((2, 3), np.float32), "axes": [1]})["y"].shape == (2, 1, 3)
        assert compile_count(model) == compiles


@pytest.mark.usefixtures("cache")
def test_options_that_change_the_program_have_entries_of_their_own():
    path = save(1, Path("model"))
    choices = [{}, {"exact": True}, {"newer_opsets": True}]
    assert [compile_count(isomorph.compile(path, **options)) for options in choices * 2] == [1, 1, 1, 0, 0, 0]
    assert_refused(lambda: isomorph.compile(path, exact=True, precision="bf16"), "exact", "bf16")
    assert_refused(lambda: isomorph.compile(path, cache="all"), "cache", "weights")
    assert_refused(lambda: isomorph.compile(path, exact="no"), "exact")
    assert report("run", path, "--exact", "--precision", "bf16", status=1)["error"]["code"] == "bad-option"


@pytest.mark.parametrize(
    ("umask", "entry", "folder"), [(0o022, 0o644, 0o755), (0, 0o644, 0o755), (0o077, 0o600, 0o700)]
)
def test_a_public_models_entries_are_public(umask, entry, folder, cache):
    path = save(1, Path("model"))
    for file in path.parent.iterdir():
        file.chmod(0o644)
    os.umask(umask)
    assert release_of(isomorph.compile(path), BROADCAST) == 1
    assert modes(entries(cache)) == {entry}
    assert modes([cache, *cache.iterdir()]) == {folder}


def public_model(folder="outer/model"):
    path = save(1, Path(folder))
    path.with_name("m.data").chmod(0o644)
    return path


@pytest.mark.parametrize(
    ("guard", "mode"),
    [
        ("outer/model/m.onnx", 0o600),
        ("outer/model/m.onnx", 0o640),
        ("outer/model/m.onnx", 0o604),
        ("outer/model/m.data", 0o600),
        ("outer/model", 0o750),
        ("outer", 0o744),
    ],
)
def test_whatever_guards_a_model_makes_its_entries_private(guard, mode, cache):
    Path("link").symlink_to(public_model().parent)
    Path(guard).chmod(mode)
    for compiles in (2, 0):
        model = isomorph.compile("link/m.onnx")
        assert (release_of(model, BROADCAST), compile_count(model)) == (1, compiles)
    assert modes(entries(cache)) == {0o600}


def test_an_access_list_makes_entries_private(cache):
    path, anyone = public_model(), 2**32 - 1
    rules = [(0x01, 6, anyone), (0x02, 0, NOBODY), (0x04, 4, anyone), (0x10, 4, anyone), (0x20, 4, anyone)]
    try:
        os.setxattr(path, "system.posix_acl_access", struct.pack("<I" + "HHI" * 5, 2, *sum(rules, ())))
    except OSError:
        pytest.skip("this file system has no access lists")
    assert modes([path]) == {0o644}
    isomorph.compile(path)
    assert modes(entries(cache)) == {0o600}


def test_a_folder_that_guards_the_cache_too_does_not_count(cache):
    cache.parent.chmod(0o700)
    isomorph.compile(public_model())
    assert modes(entries(cache)) == {0o644}


def test_a_folder_that_has_gone_guards_no_later_entry(cache, monkeypatch):
    path = public_model()
    Path("outer").chmod(0o700)
    monkeypatch.setenv("ISOMORPH_CACHE_DIR", str(cache.parent / "outer/cache"))
    model = isomorph.compile(path)
    shutil.rmtree("outer")
    assert release_of(model, BROADCAST) == 1
    assert modes(entries(Path("outer/cache"))) == {0o600}


def test_a_reproducer_is_no_more_readable_than_its_model(cache):
    path = public_model()
    for mode in (0o644, 0o600):
        path.chmod(mode)
        command("diff", path, "--rtol", "0", "-o", "piece.onnx", status=3)
        assert modes(cache.parent.glob("piece.*")) == {mode}


def test_a_reproducer_that_python_saves_is_private(cache):
    with isomorph.testing.planted_fault("product"):
        isomorph.diff(public_model(), rtol=1e-5).reproducer.save("piece.onnx")
    assert modes(cache.parent.glob("piece.*")) == {0o600}


def compiles_as_nobody(path, **options):
    script = f"""if True:
        import os, isomorph, isomorph.testing
        isomorph.compile({str(path)!r}, cache=False)  # Loads all that nobody may be unable to read.
        os.setgroups([]), os.setgid({NOBODY}), os.setuid({NOBODY})
        print(isomorph.testing.compile_count(isomorph.compile({str(path)!r}, **{options})))
    """
    return int(run_python("-c", script))


@as_root
def test_a_cache_that_root_warmed_serves_another_user(cache):
    path = public_model()
    isomorph.compile(shutil.copytree(path.parent, Path(tempfile.mkdtemp(dir="."), "private")) / "m.onnx")
    isomorph.compile(path)
    assert compiles_as_nobody(path) == 0

    # Were a kernel missed, nobody would add it.
    (cache / "kernels").chmod(0o1777)
    before = entries(cache, "kernels")
    assert compiles_as_nobody(path, seed=1) == 1
    assert entries(cache, "kernels") == before


def give_away(entry):
    os.chown(entry, NOBODY, -1)


def let_the_group_write(entry):
    entry.chmod(0o664)


def let_others_write(entry):
    entry.chmod(0o646)


def replace_by_a_link(entry):
    entry.symlink_to(entry.rename(Path(entry.name).absolute()))


def replace_by_a_pipe(entry):
    entry.unlink()
    os.mkfifo(entry)


@pytest.mark.parametrize(
    "spoil",
    [pytest.param(give_away, marks=as_root), let_the_group_write, let_others_write, replace_by_a_link],
)
def test_an_entry_that_another_could_have_written_is_replaced_and_not_run(spoil, cache):
    path = public_model()
    isomorph.compile(path)
    for entry in entries(cache):
        spoil(entry)
    assert [compile_count(isomorph.compile(path)) for _ in range(2)] == [1, 0]
    # Each was missed, or it would not have been written again.
    assert {(entry.lstat().st_uid, entry.lstat().st_mode) for entry in entries(cache)} == {(os.geteuid(), 0o100644)}


def test_a_pipe_in_the_cache_is_not_waited_for(cache):
    path = public_model()
    isomorph.compile(path)
    for entry in entries(cache):
        replace_by_a_pipe(entry)
    assert release_of(isomorph.compile(path)) == 1


def test_a_linked_folder_in_the_cache_is_neither_read_nor_written_nor_cleared(cache):
    path = public_model()
    isomorph.compile(path)
    replace_by_a_link(cache / "models")
    before = list(Path("models").iterdir())
    model = isomorph.compile(path)
    assert (release_of(model, BROADCAST), compile_count(model)) == (1, 2)
    command("cache", "clear")
    assert list(Path("models").iterdir()) == before


def test_a_relative_xdg_cache_home_is_ignored(cache, monkeypatch):
    monkeypatch.delenv("ISOMORPH_CACHE_DIR")
    monkeypatch.setenv("HOME", str(cache))
    for setting, expected in [("relative", cache / ".cache/isomorph"), (str(cache / "xdg"), cache / "xdg/isomorph")]:
        monkeypatch.setenv("XDG_CACHE_HOME", setting)
        from_bytes()
        assert entries(expected, "kernels")
    assert not Path("relative").exists()


@pytest.mark.models
@pytest.mark.parametrize("asked", [False, True])
def test_a_gigabyte_of_weights_from_memory_is_spilled_only_on_request(asked, cache, monkeypatch):
    cache.mkdir()
    monkeypatch.setenv("TMPDIR", str(cache))
    script = f"""if True:
        import numpy as np, isomorph
        from isomorph import ir
        x = ir.var("x", shape=(1,))
        module = ir.Module.from_expr(x * ir.const(np.arange(1 << 28, dtype=np.float32)))
        isomorph.compile(module, cache={"weights" if asked else True!r})
        print(dict(line.split(":") for line in open("/proc/self/io"))["wchar"])
    """
    assert (int(run_python("-c", script)) >= 1 << 30) == asked
