"""Passes, as text in and text out: one file in tests/passes for each behaviour.

A file names its passes after `// run:`, as the pipeline does (`fold-constants`) or as `isomorph.transform` does
(`fold_constants`). The last may be `schedule`. After `// expect:` come the rewrites that the pipeline fired, and the
result. With ISOMORPH_UPDATE=1, those are written there instead of compared. In both cases `main` must give the same
values before and after.

`// options:` gives keywords of `compile`, and `// tolerance:` an absolute one, for a pass that rounds to fewer bits.
A tensor that is written `f32[8, 8]{...}` is filled with weights.
"""

import math
import os
import re

import numpy as np
import pytest

import isomorph
from graphs import ROOT
from isomorph import _core, ir, transform
from isomorph._options import options
from isomorph.testing import evaluate, forced_hash_collisions

FILES = sorted((ROOT / "tests" / "passes").glob("*.ir"))
VERSION, EXPECT = "isomorph 1\n", "// expect:\n"
TARGET = "x86-64-v3"  # So that the text is the same on any machine.


def setting(source, name):
    found = re.search(rf"^// {name}: (.*)$", source, re.MULTILINE)
    return found[1] if found else ""


def keywords_of(source):
    return {"target": TARGET} | eval(f"dict({setting(source, 'options')})")


def with_weights(source):
    def fill(match):
        dtype, shape = match.groups()
        codes = np.arange(math.prod(map(int, shape.split(",")))) * 37 % 61
        weights = (codes - 30.5) / 97 if dtype == "f32" else codes % 15 - 7 * (dtype[0] == "i")
        return f"{dtype}[{shape}]{{{', '.join(map(str, weights.tolist()))}}}"

    return re.sub(r"(\w+)\[([\d, ]+)\]\{\.\.\.\}", fill, source)


def run_passes(source, module):
    """Gives the last module, and the text to expect."""
    settings = options(**keywords_of(source))
    log, plan = settings.log_rewrites(None), None
    steps = setting(source, "run").split()
    if steps[0] in _core.pass_names():
        module = transform.normalize(module)
    for step in steps:
        if step == "schedule":
            plan = _core.print_plan(module, settings)
        elif step in _core.pass_names():
            module = _core.run_pass(step, module, settings)
        else:
            module = getattr(transform, step)(module)
    fired = " ".join(sorted({rewrite for rewrite, _ in log.firings()}))
    text = plan or (repr(module) if "{...}" in source else str(module)).removeprefix(VERSION).lstrip()
    return module, (f"// fired: {fired}\n" if fired else "") + text


def arguments_for(function, seed):
    """Each symbol stands for one size from 1 to 4."""
    rng, sizes = np.random.default_rng(seed), {}
    for param in function.params:
        dtype, shape = param.type_annotation.dtype, param.type_annotation.shape
        shape = [size if isinstance(size, int) else sizes.setdefault(size, rng.integers(1, 5)) for size in shape]
        if dtype == "string":
            yield rng.choice(["a", "b", ""], shape).astype(object)
        elif "float" in dtype:
            yield np.asarray(rng.standard_normal(shape), dtype)
        else:
            yield np.asarray(rng.integers(0, 256 if dtype == "uint8" else 2, shape), dtype)


def assert_same_values(actual, expected, tolerance):
    if not isinstance(expected, np.ndarray):
        for pair in zip(actual, expected, strict=True):
            assert_same_values(*pair, tolerance)
    elif expected.dtype == object:
        np.testing.assert_array_equal(actual, expected, strict=True)
    else:
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=tolerance, strict=True)


def main_of(source, module):
    """Only running its kernels shows that a schedule is right. Those for 8 lanes run on any host."""
    if "schedule" not in setting(source, "run"):
        return lambda *arguments: evaluate(module, *arguments)
    model = isomorph.compile(module, **keywords_of(source) | {"target": "host/lanes=8"})
    return lambda *arguments: model.call("main", *arguments)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_pass(path):
    source, _, expected = path.read_text().partition(EXPECT)
    before = ir.parse(with_weights(source), path.name)
    after, printed = run_passes(source, before)
    main, tolerance = main_of(source, after), float(setting(source, "tolerance") or 1e-6)
    for seed in range(4):
        arguments = list(arguments_for(before["main"], seed))
        assert_same_values(main(*arguments), evaluate(before, *arguments), tolerance)
    with forced_hash_collisions():
        assert run_passes(source, ir.parse(with_weights(source)))[1] == printed
    ir.assert_structural_equal(ir.parse(str(after)), after)

    if os.environ.get("ISOMORPH_UPDATE") == "1":
        path.write_text(source + EXPECT + printed)
    else:
        assert printed == expected


def words_after(name):
    return {word for path in FILES for word in setting(path.read_text(), name).split()}


def test_each_pass_of_the_pipeline_has_a_text_test():
    leave_the_text_alone = {"import", "limit-nesting", "spill-weights"}
    assert set(_core.pass_names()) - words_after("run") == leave_the_text_alone


def test_each_rule_fusion_and_layout_fires_in_a_text_test():
    sources = [
        path for folder in ("language", "optimise", "schedule") for path in (ROOT / "src" / folder).rglob("*.cpp")
    ]
    names = {name for path in sources for name in re.findall(r'(?:may_rewrite|logged)<"([\w-]+)"', path.read_text())}
    assert "fuse-epilogue" in names
    assert names - words_after("fired") == set()
