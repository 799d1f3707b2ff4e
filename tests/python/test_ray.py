import os
import subprocess
import sys

import pytest

from bench.models import FOLDER
from graphs import ROOT, assert_refused


@pytest.mark.ray
def test_on_a_cluster_with_no_network():
    python = FOLDER.parent / "ray" / "bin" / "python"
    command = [python, "-m", "bench.cluster", python, "-m", "pytest", "tests/python/on_ray.py"]
    subprocess.run(
        command, cwd=ROOT, env=os.environ | {"PYTHONPATH": f"{ROOT}:{ROOT / 'python'}"}, check=True, timeout=900
    )


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert isinstance(assert_refused(lambda: __import__("isomorph.ray"), "isomorph[ray]"), ImportError)
