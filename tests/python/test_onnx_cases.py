"""The models in tests/cases, each after a kind of fault that other compilers have had."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import isomorph
from isomorph.testing import interpret

FOLDERS = sorted(path.parent for path in (Path(__file__).parents[1] / "cases").glob("*/case.json"))


def arrays(described):
    return {name: np.array(x["values"], x["dtype"]).reshape(x["shape"]) for name, x in described.items()}


WAYS = {
    "fed-0": lambda model, feeds: isomorph.compile(model, opt_level=0).run(feeds),
    "fed-3": lambda model, feeds: isomorph.compile(model, opt_level=3).run(feeds),
    "folded-0": lambda model, feeds: isomorph.compile(model, constants=feeds, opt_level=0).run({}),
    "folded-3": lambda model, feeds: isomorph.compile(model, constants=feeds, opt_level=3).run({}),
    "interpreted": interpret,
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_case(folder, way):
    case = json.loads((folder / "case.json").read_text())
    outputs = WAYS[way](onnx.parser.parse_model((folder / "model.onnxtxt").read_text()), arrays(case["inputs"]))
    expected = arrays(case["outputs"])
    assert list(outputs) == list(expected)
    for name, wanted in expected.items():
        if wanted.dtype.kind != "f":
            np.testing.assert_array_equal(outputs[name], wanted, err_msg=name, strict=True)
            continue
        np.testing.assert_allclose(outputs[name], wanted, case["rtol"], case["atol"], err_msg=name, strict=True)
        if case.get("signed_zero"):
            zeros = wanted == 0
            np.testing.assert_array_equal(np.signbit(outputs[name][zeros]), np.signbit(wanted[zeros]), err_msg=name)
