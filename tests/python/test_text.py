"""The text form: it parses back, and its errors point at their place."""

import random

import ml_dtypes
import numpy as np
import pytest

import isomorph
from graphs import assert_refused
from isomorph import ir
from terms import build, random_plan


def test_text_may_start_with_a_byte_order_mark():
    text = "isomorph 1\r\ndef main(x: f32[2]) { return exp(x) }"
    ir.assert_structural_equal(ir.parse("\ufeff" + text), ir.parse(text))
    assert_refused(lambda: ir.parse("\ufeffisomorph 1 }"), ":1:12")


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_comment_ends_with_its_line(line_end):
    assert list(ir.parse(f"isomorph 1 // Mine.{line_end}def main(x: f32[2]) {{ return x }}").functions) != []


def test_random_modules_parse_back():
    for seed in range(400):
        module = build(random_plan(seed), seed)
        ir.assert_structural_equal(ir.parse(str(module)), module)


def test_the_text_shows_sharing_and_keeps_names():
    x = ir.var("in.1", shape=("n", 2))
    twice = x + x
    text = 'isomorph 1\n\ndef main(%"in.1": f32[n, 2]) {\n  return multiply(#1=add(%"in.1", %"in.1"), #1)\n}\n'
    assert str(ir.Module.from_expr(twice * twice)) == text
    assert str(ir.parse(text)) == text
    assert str(twice) == 'add(%"in.1", %"in.1")\nwhere %"in.1": f32[n, 2]'


@pytest.mark.parametrize("count", [256, 2000])
@pytest.mark.parametrize(
    "dtype", ["f2", "f4", "f8", "i1", "u8", ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, ml_dtypes.float8_e8m0fnu]
)
def test_every_bit_of_a_tensor_survives(dtype, count):
    data = np.frombuffer(random.Random(0).randbytes(count * np.dtype(dtype).itemsize), dtype)
    parsed = ir.parse(str(ir.Module.from_expr(ir.const(data))))
    assert parsed["main"].body.result.data.tobytes() == data.tobytes()


def test_special_values_survive():
    reals = np.float32([np.nan, -np.nan, np.inf, -np.inf, -0.0, 1e-45, 3.4028235e38])
    tensors = [reals, reals.astype("f8"), np.array(['a"\\\n', "é", ""], object), np.array([-8, 7], ml_dtypes.int4)]
    module = ir.Module.from_expr(ir.Tuple([ir.const(tensor) for tensor in tensors]))
    ir.assert_structural_equal(ir.parse(str(module)), module)


def test_a_deep_formula_is_written_in_full():
    size = n = ir.symbol("n")
    for _ in range(1000):
        size = size * 3 // (n + 2)
    module = ir.Module.from_expr(ir.var("x", shape=(n, size)))
    ir.assert_structural_equal(ir.parse(str(module)), module)


def test_a_formula_with_shared_parts_stays_short():
    size = n = ir.symbol("n")
    for _ in range(40):
        size = (size * size) // (n + 2)
    module = ir.Module.from_expr(ir.var("x", shape=(n, size)))
    assert len(str(module)) < 10_000
    ir.assert_structural_equal(ir.parse(str(module)), module)


def test_the_range_of_a_symbol_counts_and_survives():
    free, bounded = (
        ir.parse(f"isomorph 1 def f<n{bounds}>(x: f32[n]) {{ return x }}") for bounds in ("", " in [1, 8]")
    )
    assert not ir.structural_equal(free, bounded)
    ir.assert_structural_equal(ir.parse(str(bounded)), bounded)


@pytest.mark.parametrize(
    ("line", "column", "words"),
    [
        ("y = exp(z) return y", 9, 'called "z"'),
        ("y = exp(x x) return y", 11, "expected `,` or `)`"),
        ("y: f32[m] = x return y", 8, 'symbol called "m"'),
        ("return add(x, 1)", 15, "needs its type"),
        ("return i8(300)", 11, "cannot hold"),
        ("return f32[2]{1}", 15, "2 elements, but 1"),
        ("return f32[9999999999, 9999999999]{}", 36, "no tensor has this shape"),
        ('return f32[2]{bytes "00"}', 21, "hexadecimal"),
        ('return f32[99]{digest "0"}', 16, "left out"),
        ("return #3", 9, "not defined"),
        ('return string("abc)', 15, "does not end"),
        ("return exp(x, a=1, a=2)", 20, "twice"),
        ("return $wobble()", 9, "no kind of node"),
        ("if = x return x", 1, "reserved"),
        ("y: f32[9223372036854775807 * n * 2] = x", 8, "64 bits"),
        ("y: f32[" + "(" * 999, 264, "nest"),
        ("y: f32[n" + " * 3 / (n + 2)" * 3000, 8, "nests"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_error_points_at_line_and_column(line, column, words):
    text = f"isomorph 1\n// A comment.\ndef main(x: f32[n]) {{\n{line}\n}}"
    assert assert_refused(lambda: ir.parse(text, "net.ir"), f"net.ir:4:{column}\n", words, "^").code == "syntax"


def test_the_version_line_is_checked():
    assert_refused(lambda: ir.parse(""), ":1:1", "version line")
    assert_refused(lambda: ir.parse("isomorph 2"), ":1:10", "reads only `isomorph 1`")


def test_damaged_text_is_an_error_or_a_module():
    outcomes, texts = set(), [str(build(random_plan(seed))) for seed in range(20)]
    for seed in range(1500):
        rng = random.Random(seed)
        text = rng.choice(texts)
        start, source = rng.randrange(len(text)), rng.randrange(len(text))
        damaged = text[:start] + text[source : source + rng.randrange(6)] + text[start + rng.randrange(6) :]
        try:
            outcomes.add(type(ir.parse(damaged)))
        except isomorph.Error as error:
            outcomes.add(error.code)
    assert outcomes == {ir.Module, "syntax"}
