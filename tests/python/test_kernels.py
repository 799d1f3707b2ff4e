from pathlib import Path

import pytest
from graphs import run_python

METHODS = ["direct", "staged", "winograd", "depthwise + pointwise", "overlap_add", "pool", "reduce"]


@pytest.mark.parametrize("lanes", [4, 8, 16])
def test_kernels_agree_with_the_formulas_and_stay_in_bounds(lanes, monkeypatch):
    programs = ""
    for half, side in enumerate(["start", "end"]):
        monkeypatch.setenv("ISOMORPH_GUARD", side)
        programs += run_python(Path(__file__).with_name("kernel_cases.py"), lanes, 1000 * lanes + 54 * half, 54)
    assert [method for method in METHODS if method not in programs] == []


def test_random_graphs_agree_with_the_interpreter(monkeypatch):
    monkeypatch.setenv("ISOMORPH_GUARD", "end")
    assert run_python(Path(__file__).with_name("random_graphs.py"), 0, 200) == ""
