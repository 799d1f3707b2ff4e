"""`./dev bench layers` leaves out no operator, and judges what it races."""

import dataclasses

import numpy as np
import pytest

import isomorph
from bench.engines import onnxruntime_session
from bench.layers import MAKERS, UNRACED, imported_operators
from bench.layers.cases import error_of, make_case, run_case
from graphs import BUILD


def test_each_imported_operator_has_a_maker_or_a_reason():
    assert sorted(imported_operators(BUILD / "isomorph")) == sorted([*MAKERS, *UNRACED])


@pytest.mark.parametrize("operator", MAKERS, ids=".".join)
def test_both_engines_agree_on_a_small_node(operator):
    case = make_case(operator, "small", seed=0)
    results = list(isomorph.compile(case.model).run(case.feeds).values())
    assert error_of(results, onnxruntime_session(case.model, 1).run(None, case.feeds)) <= case.tolerance


def test_a_seed_stands_for_one_node():
    first, again, other = (make_case(("ai.onnx", "MaxPool"), "network", seed).model for seed in (0, 0, 1))
    assert first == again != other


def test_a_result_beyond_the_tolerance_is_wrong():
    case = make_case(("ai.onnx", "RandomUniformLike"), "small", seed=0)
    assert run_case(case, seconds=0.001).is_right
    assert not run_case(dataclasses.replace(case, tolerance=1e-3), seconds=0.001).is_right
    assert not error_of([np.zeros(2)], [np.zeros(3)]) <= case.tolerance
