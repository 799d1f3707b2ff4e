"""A NaN, however it arises, casts to true (apache/tvm#18605)."""

import numpy as np
import pytest

import isomorph
from graphs import build
from isomorph.testing import interpret

pytestmark = [
    pytest.mark.parametrize(
        ("call", "operand"), [("Asin(x)", 5), ("Acos(x)", 2), ("Sqrt(x)", -1), ("Log(x)", -1), ("Div(x, x)", 0)]
    ),
    pytest.mark.parametrize("opt_level", [0, 3]),
]


def nan_to_bool(call):
    return f"nan = {call} y = Cast<to = 9>(nan)"


def test_computed(call, operand, opt_level):
    graph = build(f"(float[n] x) => (bool[n] y) {{ {nan_to_bool(call)} }}")
    feeds = {"x": np.full(37, operand, np.float32)}
    for outputs in isomorph.compile(graph, opt_level=opt_level).run(feeds), interpret(graph, feeds):
        assert outputs["y"].tolist() == [True] * 37


def test_folded(call, operand, opt_level):
    graph = build(f"(float[n] x) => (bool[n] y) {{ {nan_to_bool(call)} }}")
    model = isomorph.compile(graph, constants={"x": np.full(37, operand, np.float32)}, opt_level=opt_level)
    assert model.run({})["y"].tolist() == [True] * 37


def test_in_a_model_with_no_inputs(call, operand, opt_level):
    graph = build(f"() => (bool y) {{ x = Constant<value = float {{{operand}}}>() {nan_to_bool(call)} }}")
    assert isomorph.compile(graph, opt_level=opt_level).run()["y"].item() is True
