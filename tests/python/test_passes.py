"""Passes, as text in and text out: one file in tests/passes for each behaviour.

A file names its passes after `// run:`, and shows the result after `// expect:`. With ISOMORPH_UPDATE=1, the result is
written there instead of compared. In both cases `main` must give the same values before and after.
"""

import os
import re

import numpy as np
import pytest

from graphs import ROOT
from isomorph import ir, transform
from isomorph.testing import evaluate, forced_hash_collisions

FILES = sorted((ROOT / "tests" / "passes").glob("*.ir"))
VERSION, EXPECT = "isomorph 1\n", "// expect:\n"


def run_passes(source, name):
    before = after = ir.parse(source, name)
    for step in re.search(r"^// run: (.*)$", source, re.MULTILINE)[1].split():
        after = getattr(transform, step)(after)
    return before, after


def arguments_for(function, seed):
    """Each symbol stands for one size from 1 to 4."""
    rng, sizes = np.random.default_rng(seed), {}
    for param in function.params:
        tensor = param.type_annotation
        shape = [size if isinstance(size, int) else sizes.setdefault(size, rng.integers(1, 5)) for size in tensor.shape]
        yield np.asarray(
            rng.standard_normal(shape) if tensor.dtype == "float32" else rng.integers(0, 2, shape), tensor.dtype
        )


def assert_same_values(actual, expected):
    if isinstance(expected, np.ndarray):
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6, strict=True)
    else:
        for pair in zip(actual, expected, strict=True):
            assert_same_values(*pair)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_pass(path):
    source, _, expected = path.read_text().partition(EXPECT)
    before, after = run_passes(source, path.name)
    for seed in range(4):
        arguments = list(arguments_for(before["main"], seed))
        assert_same_values(evaluate(after, *arguments), evaluate(before, *arguments))
    with forced_hash_collisions():
        assert str(run_passes(source, path.name)[1]) == str(after)
    ir.assert_structural_equal(ir.parse(str(after)), after)

    printed = str(after).removeprefix(VERSION).lstrip()
    if os.environ.get("ISOMORPH_UPDATE") == "1":
        path.write_text(source + EXPECT + printed)
    else:
        assert printed == expected
