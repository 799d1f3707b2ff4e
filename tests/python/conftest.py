import pytest

import bench  # noqa: F401  # Switches off other packages' telemetry before any test imports them.


def pytest_addoption(parser):
    parser.addoption("--models", action="store_true", help="also run the tests of large and exported models")
    parser.addoption("--aarch64", action="store_true", help="also run the tests that need the cross-built runtime")
    parser.addoption("--wheel", action="store_true", help="also run the tests of the wheel in dist/")


def pytest_collection_modifyitems(config, items):
    for marker in ["models", "wheel", "aarch64"]:
        if not config.getoption(f"--{marker}"):
            config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker(marker)])
            items[:] = [item for item in items if not item.get_closest_marker(marker)]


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
