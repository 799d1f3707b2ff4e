"""A model never changes, whatever becomes of its files."""

import hashlib
import os
import pickle
import shutil
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import pytest
from huggingface_hub.utils._shared_blobs import publish_blob_to_shared_store

import isomorph
import releases
from commands import command, output_of
from graphs import PACKAGES, assert_refused, build, run_python
from isomorph._options import options
from isomorph.compat import onnxruntime
from isomorph.testing import compile_count, interpret
from releases import BROADCAST, USUAL, release_of, save

pytestmark = pytest.mark.usefixtures("empty_cache")
either_layout = pytest.mark.parametrize("external", [False, True], ids=["inline", "external"])


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def deploy(external=True, **options):
    """The folders v1 and v2, and a link to the first."""
    for release in (1, 2):
        save(release, Path(f"v{release}"), external, **options)
    Path("current").symlink_to("v1")
    return Path("current/m.onnx")


def each_file(change):
    def change_all():
        for old in list(Path("v1").iterdir()):
            change(old, Path("v2", old.name))

    change_all.__name__ = change.__name__
    return change_all


def relink():
    Path("next").symlink_to("v2")
    Path("next").replace("current")


def swap_folders():
    Path("v1").rename("old")
    Path("v2").rename("v1")


def delete():
    shutil.rmtree("v1")


def change_directory():
    Path("v2/current").symlink_to(".")
    os.chdir("v2")


@each_file
def replace(old, new):
    new.replace(old)


@each_file
def touch(old, _):
    os.utime(old, (1, 1))


@each_file
def write_the_same(old, _):
    old.write_bytes(old.read_bytes())


@each_file
def append(old, _):
    with old.open("ab") as file:
        file.write(b"more")


@each_file
def write_over(old, new):
    old.write_bytes(new.read_bytes())


@each_file
def write_over_keeping_the_date(old, new):
    before = old.stat()
    with old.open("r+b") as file:
        file.write(new.read_bytes())
    os.utime(old, ns=(before.st_atime_ns, before.st_mtime_ns))


@each_file
def empty(old, _):
    os.truncate(old, 0)


@each_file
def halve(old, _):
    os.truncate(old, old.stat().st_size // 2)


HARMLESS = [relink, swap_folders, delete, change_directory, replace, touch, write_the_same, append]
IN_PLACE = [write_over, write_over_keeping_the_date, empty, halve]


def cold_and_cached(path):
    models = [isomorph.compile(path), isomorph.compile(path)]
    assert [compile_count(model) for model in models] == [1, 0]
    return models


def assert_is_first_release(model):
    for twin in (model, pickle.loads(pickle.dumps(model))):
        assert (release_of(twin), release_of(twin, BROADCAST)) == (1, 1)


@either_layout
@pytest.mark.parametrize("change", HARMLESS)
def test_later_variants_are_of_the_files_that_were_opened(change, external, empty_cache):
    models = cold_and_cached(deploy(external))
    change()
    for model in models:
        shutil.rmtree(empty_cache / "models")
        assert_is_first_release(model)


@either_layout
@pytest.mark.parametrize("change", IN_PLACE)
def test_writing_over_a_file_fails_only_what_needs_a_new_variant(change, external):
    path = deploy(external)
    shutil.copytree("v1", "backup")
    models = cold_and_cached(path)
    change()
    for model in models:
        for action in (lambda m=model: m.run(BROADCAST), lambda m=model: m.save("m.iso"), model.to_bytes):
            assert assert_refused(action, "changed", "rename").code == "io"
        assert release_of(model) == 1
    assert not Path("m.iso").exists()

    # A variant that the cache holds is found by the digest of what was opened.
    assert_is_first_release(isomorph.compile("backup/m.onnx"))
    assert_is_first_release(models[0])
    shutil.copytree("backup", "v1", dirs_exist_ok=True)
    command("cache", "clear")
    assert_is_first_release(models[1])


@either_layout
@pytest.mark.parametrize("change", [relink, delete, *IN_PLACE])
def test_a_model_of_unknown_rank_needs_its_files_no_more(change, external):
    model = isomorph.compile(deploy(external, shape=""))
    change()
    assert release_of(pickle.loads(pickle.dumps(model, protocol=0))) == 1
    assert_is_first_release(model)


@either_layout
def test_a_model_of_unknown_rank_keeps_the_copy_that_it_was_imported_from(external):
    source = isomorph._core.Source.file(bytes(deploy(external, shape="")))
    model = isomorph.Model(isomorph._core.compile(source, options()), None)  # As C has it.
    write_over()
    assert (release_of(model), release_of(model, BROADCAST)) == (1, 1)


@either_layout
@pytest.mark.parametrize("change", IN_PLACE)
def test_an_imported_module_has_its_own_weights(change, external):
    module = isomorph.from_onnx(deploy(external))
    change()
    (y,) = isomorph.compile(module).call("main", USUAL["x"], USUAL["b"])
    np.testing.assert_array_equal(y, USUAL["x"] @ releases.weights(1))


@pytest.mark.parametrize("change", [relink, write_over])
def test_the_drop_in_session_keeps_its_weights(change):
    session = onnxruntime.InferenceSession(deploy())
    change()
    np.testing.assert_array_equal(session.run(None, USUAL)[0], USUAL["x"] @ releases.weights(1))


@either_layout
@pytest.mark.parametrize("change", [relink, delete, touch, *IN_PLACE])
def test_a_change_in_the_middle_of_a_compile(change, external):
    def meddle(module):
        if not done:
            done.append(change())
        return module

    done, path = [], deploy(external)
    if change in IN_PLACE:
        assert_refused(lambda: isomorph.compile(path, passes=[meddle]), "changed")
    else:
        assert_is_first_release(isomorph.compile(path, passes=[meddle]))


@either_layout
@pytest.mark.parametrize("judge", [isomorph.check, isomorph.diff, interpret])
def test_both_sides_of_a_check_see_one_version(judge, external):
    class Meddling:
        """It is read after the model has been opened."""

        def __dlpack_device__(self):
            return USUAL["x"].__dlpack_device__()

        def __dlpack__(self, **options):
            empty()
            return USUAL["x"].__dlpack__(**options)

    outcome = judge(deploy(external), BROADCAST | {"x": Meddling()})
    assert Path("v1/m.onnx").stat().st_size == 0
    assert outcome is None if judge is isomorph.diff else outcome


@either_layout
def test_a_file_that_is_forever_being_written_poisons_no_entry(external):
    def write():
        while not stop.wait(pauses.choice([0, 0.001, 0.02])):
            with target.open(pauses.choice(["wb", "r+b"])) as file:
                file.write(versions[pauses.integers(2)])

    deploy(external)
    name = "m.data" if external else "m.onnx"
    versions = [Path(f"v{release}", name).read_bytes() for release in (1, 2)]
    target = Path(shutil.copytree("v1", "live"), name)
    pauses, stop = np.random.default_rng(0), threading.Event()
    (writer := threading.Thread(target=write)).start()
    try:
        for _ in range(100):
            with suppress(isomorph.Error):
                model = isomorph.compile("live/m.onnx")
                assert release_of(model) == release_of(model, BROADCAST) is not None
    finally:
        stop.set()
        writer.join()
    for release in (1, 2):
        assert release_of(isomorph.compile(f"v{release}/m.onnx"), BROADCAST) == release


def test_a_model_of_many_files_holds_no_descriptors():
    count = 100
    nodes = "\n".join(f"x{i + 1} = Add(x{i}, w{i})" for i in range(count))
    parts = {f"w{i}": np.full(4, i, np.float32) for i in range(count)}
    model = build(f"(float[4] x0) => (float[4] x{count}) {{ {nodes} }}", **parts)
    onnx.save(model, "m.onnx", save_as_external_data=True, all_tensors_to_one_file=False, size_threshold=0)
    script = f"""if True:
        import isomorph, resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))
        models = [isomorph.compile("m.onnx") for _ in range(50)]
        print(models[-1].run({{"x0": [0, 0, 0, 0]}})["x{count}"][0])
    """
    assert float(run_python("-c", script)) == sum(range(count))


def is_mapped(path):
    return str(Path(path).resolve()) in Path("/proc/self/maps").read_text()


def save_compiled():
    deploy()
    for release in (1, 2):
        isomorph.compile(f"v{release}/m.onnx").save(f"v{release}/m.iso")


@pytest.mark.parametrize("change", HARMLESS + IN_PLACE)
def test_a_loaded_file_is_not_needed_again(change):
    save_compiled()
    model = isomorph.load("current/m.iso")
    assert not is_mapped("v1/m.iso")
    change()
    assert_is_first_release(model)


@pytest.mark.parametrize("change", [relink, delete, replace])
def test_a_shared_file_stays_mapped_and_may_be_replaced(change):
    save_compiled()
    model = isomorph.load("current/m.iso", share=True)
    assert is_mapped("v1/m.iso")
    change()
    assert_is_first_release(model)


def test_a_file_on_a_read_only_file_system_stays_mapped():
    private = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*private, "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("mounts cannot be made here")
    save_compiled()
    script = "import isomorph; model = isomorph.load('v1/m.iso'); print('m.iso' in open('/proc/self/maps').read())"
    mounted = ["sh", "-c", 'mount --bind -o ro v1 v1 && exec "$@"', "sh", sys.executable, "-c", script]
    assert output_of(*private, *mounted, PYTHONPATH=str(PACKAGES)) == "True\n"


def test_a_cache_entry_stays_mapped_and_may_be_deleted(empty_cache):
    _, model = cold_and_cached(deploy())
    (entry,) = (empty_cache / "models").iterdir()
    assert is_mapped(entry)
    shutil.rmtree(empty_cache)
    assert_is_first_release(model)


def download(folder, shared, inner=""):
    """As huggingface_hub leaves it: the files named in `shared` go to the store that all repositories share."""
    hub = Path("hub").absolute()
    snapshot, blobs = hub / "models--a--b/snapshots/0123" / inner, hub / "models--a--b/blobs"
    snapshot.mkdir(parents=True)
    blobs.mkdir()
    for file in folder.iterdir():
        blob = Path(shutil.copy(file, blobs / hashlib.sha256(file.read_bytes()).hexdigest()))
        (snapshot / file.name).symlink_to(os.path.relpath(blob, snapshot))
        if file.name in shared:
            size = file.stat().st_size
            assert publish_blob_to_shared_store(
                blob_path=str(blob), xet_hash=blob.name[::-1], cache_dir=hub, expected_size=size
            )
    return snapshot / "m.onnx"


@pytest.mark.parametrize("inner", ["", "onnx"])
@pytest.mark.parametrize("shared", [[], ["m.onnx"], ["m.data"], ["m.onnx", "m.data"]], ids=str)
def test_hugging_faces_shared_blobs(shared, inner):
    path = download(save(1, Path("made")).parent, shared, inner)
    Path("shortcut.onnx").symlink_to(path)
    assert release_of(isomorph.compile(path)) == release_of(isomorph.compile("shortcut.onnx")) == 1


@pytest.mark.parametrize("place", ["elsewhere", "hub", "hub/models--other--repository/blobs", "other-hub/blobs/ab"])
def test_a_snapshot_cannot_link_to_just_any_file(place):
    path = download(save(1, Path("made")).parent, ["m.onnx"])
    shutil.copytree("hub/blobs", "other-hub/blobs")
    Path(place).mkdir(parents=True, exist_ok=True)
    path.with_name("m.data").unlink()
    path.with_name("m.data").symlink_to(Path(shutil.copy("made/m.data", place)).absolute())
    assert_refused(lambda: isomorph.compile(path), "outside the model's folder")


def test_external_data_is_found_wherever_a_tensor_may_be():
    source = build("""(bool c) => (float[4096] y, float[4096] z) {
        k = Constant<value = float[1] {0}>()
        y = Add(k, w)
        z = If(c) <then_branch = t () => (float[4096] p) { p = Identity(w) },
                   else_branch = e () => (float[4096] q) { q = Neg(inner) }> }""")
    ramp = np.arange(4096, dtype=np.float32)
    source.graph.initializer.append(onnx.numpy_helper.from_array(ramp, "w"))
    source.graph.node[0].attribute[0].t.CopyFrom(onnx.numpy_helper.from_array(2 * ramp, "k"))
    source.graph.node[2].attribute[1].g.initializer.append(onnx.numpy_helper.from_array(5 * ramp, "inner"))
    for tensor in (source.graph.node[0].attribute[0].t, source.graph.node[2].attribute[1].g.initializer[0]):
        tensor.doc_string = "long enough to be looked into " * 100
        onnx.external_data_helper.set_external_data(tensor, tensor.name)
    onnx.save(source, "m.onnx")
    np.testing.assert_equal(isomorph.compile("m.onnx").run({"c": False}), {"y": 3 * ramp, "z": -5 * ramp})


@pytest.mark.parametrize("place", ["branch", "function", "list"])
def test_opening_a_model_copies_no_weights(place):
    count = 1 << 23
    tensor = onnx.numpy_helper.from_array(np.ones(count, np.float32), "w")
    source = build("""(bool c) => (y) {
        y = If(c) <then_branch = t () => (p) { p = Identity(w) }, else_branch = e () => (q) { q = Neg(c) }> }""")
    if place == "branch":
        source.graph.node[0].attribute[0].g.initializer.append(tensor)
    elif place == "function":
        source.functions.add(name="f").node.append(onnx.helper.make_node("Constant", [], ["w"], value=tensor))
    else:
        source.graph.node.add(op_type="Constant").attribute.add(name="value_floats").floats.extend([1.0] * count)
    onnx.save(source, "m.onnx")
    script = """if True:
        from isomorph import _core
        peak = lambda: int(dict(line.split(":") for line in open("/proc/self/status"))["VmHWM"].split()[0]) << 10
        before = peak()
        _core.Source.file(b"m.onnx")
        print(peak() - before)
    """
    assert int(run_python("-c", script)) < 2 * count


@pytest.mark.parametrize("has_room", [True, False])
def test_the_copy_of_a_large_model_goes_with_its_compile(has_room, tmp_path, monkeypatch):
    def look(module):
        seen.append(is_mapped("scratch"))
        return module

    seen, count = [], 70 << 20
    source = build("(int64 at) => (float y) { y = Gather(table, at) }")
    table = source.graph.initializer.add(name="table", data_type=1, dims=[count], data_location=1)
    table.external_data.add(key="location", value="table")
    onnx.save(source, "m.onnx")
    with Path("table").open("wb") as file:
        file.seek(4 * count - 4)
        file.write(np.float32(7).tobytes())
    if has_room:
        Path("scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    model = isomorph.compile("m.onnx", passes=[look])
    os.truncate("table", 0)
    assert (seen, is_mapped("scratch"), model.run({"at": -1})["y"]) == ([has_room], False, 7)
