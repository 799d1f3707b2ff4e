"""A quick share of `./dev fuzz`, and tests of its judgement."""

import numpy as np
import onnx
import pytest

from graphs import ROOT, run_python
from tests.fuzz.graphs.case import Case
from tests.fuzz.graphs.generate import generate
from tests.fuzz.graphs.rounding import complaint
from tests.fuzz.graphs.shrink import shrink


def test_seeded_graphs_agree_on_every_engine(tmp_path):
    printed = run_python("-m", "tests.fuzz.graphs", "--graphs", 300, "--failures", tmp_path, cwd=ROOT)
    assert "0 of 300 graphs failed" in printed


@pytest.mark.parametrize("seed", range(20))
def test_a_seed_stands_for_one_valid_graph(seed):
    case = generate(seed)
    assert 5 <= case.size() <= 40
    assert case.model() == generate(seed).model()
    onnx.shape_inference.infer_shapes(case.model(), check_type=True, strict_mode=True)


def test_a_failure_shrinks_to_its_cause():
    def fails(case):
        return any(node.op_type == "Conv" for node in case.nodes)

    large = next(case for case in map(generate, range(100)) if fails(case) and case.size() > 25)
    small = shrink(large, fails)
    assert ([node.op_type for node in small.nodes], len(small.feeds)) == (["Conv"], 1)


def chain(*operators):
    nodes = [onnx.helper.make_node(operator, [f"v{i}"], [f"v{i + 1}"]) for i, operator in enumerate(operators)]
    dtypes = {f"v{i}": np.dtype(np.float32) for i in range(len(nodes) + 1)}
    return Case(nodes, {"v0": [None]}, [f"v{len(nodes)}"], {}, dtypes, [], {})


@pytest.mark.parametrize(
    ("operators", "x", "y", "is_wrong"),
    [
        (["Sqrt"], [4], [2], False),
        (["Sqrt"], [4], [2.0000002], True),
        (["Neg"], [0], [0], True),
        (["Exp"], [0], [1.000001], False),
        (["Exp"], [0], [1.0001], True),
        (["Exp"], [np.nan], [1], True),
        (["Exp", "Floor"], [0, 0.5], [0, 1], False),
        (["Exp", "Floor"], [0, 0.5], [1, 0], True),
    ],
)
def test_only_rounding_is_forgiven(operators, x, y, is_wrong):
    case, feeds = chain(*operators), {"v0": np.float32(x)}
    assert bool(complaint(case, feeds, {case.outputs[0]: np.float32(y)}, case.stepwise(feeds))) == is_wrong
