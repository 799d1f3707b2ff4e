import pytest

import bench  # noqa: F401  # Switches off other packages' telemetry before any test imports them.

OPTIONAL = {
    "aarch64": "other CPUs, under qemu",
    "clients": "ONNX Runtime's clients",
    "models": "large and exported models",
    "ray": "a Ray cluster",
    "wheel": "the wheel in dist/",
}


def pytest_addoption(parser):
    parser.addoption("--sanitize", action="store_true", help="skip the tests that cannot work under sanitizers")
    for name, subject in OPTIONAL.items():
        parser.addoption(f"--{name}", action="store_true", help=f"also run the tests of {subject}")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if config.getoption("sanitize") and (marker := item.get_closest_marker("unsanitized")):
            item.add_marker(pytest.mark.skip(reason=marker.args[0]))
    for name in OPTIONAL:
        if not config.getoption(name):
            config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker(name)])
            items[:] = [item for item in items if not item.get_closest_marker(name)]


@pytest.fixture(scope="session", autouse=True)
def session_cache(tmp_path_factory):
    """The tests share kernels with one another, but never with the user's own cache or an earlier run."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ISOMORPH_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ISOMORPH_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"
