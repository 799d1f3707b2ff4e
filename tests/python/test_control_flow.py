"""If, Loop, Scan, sequences and optional values."""

import numpy as np
import pytest

import isomorph
from graphs import build
from isomorph.testing import compile_count
from nodes import floats
from oracle import assert_agrees, assert_gives

YES, NO = np.array(True), np.array(False)


def test_branches_may_differ_in_shape_and_rank():
    model = build("""(bool c, float[n, 3] x) => (float[] longer, float[] flat) {
      joined, flat = If (c) <
        then_branch = a () => (float[] p, float[] q) { p = Concat <axis = 0> (x, x)  q = Neg (x) },
        else_branch = b () => (float[] p, float[] q) { p = Abs (x)  q = ReduceSum <keepdims = 0> (x) }>
      longer = Add (joined, joined)
    }""")
    assert_agrees(model, {"c": YES, "x": floats(2, 3)}, {"c": NO, "x": floats(4, 3)})


def test_a_rank_may_follow_from_a_size():
    model = build("""(float[2, n] x) => (float[] y) <int64 one = {1}, int64[1] last = {1}> {
      shape = Shape (x)
      n = Gather (shape, one)
      single = Equal (n, one)
      squeezed = If (single) <then_branch = a () => (float[] p) { p = Squeeze (x, last) },
                              else_branch = b () => (float[] p) { p = Identity (x) }>
      y = Softmax (squeezed)
    }""")
    assert_agrees(model, {"x": floats(2, 1)}, {"x": floats(2, 5)})


def test_a_branch_that_cannot_run_fails_only_when_taken():
    model = build("""(bool c, float[6] x) => (float[] y) <int64[1] five = {5}> {
      y = If (c) <then_branch = a () => (float[] p) { p = Neg (x) },
                  else_branch = b () => (float[] p) { misfit = Reshape (x, five)  p = Abs (misfit) }>
    }""")
    compiled = isomorph.compile(model)
    with pytest.raises(isomorph.Error, match='Reshape "misfit"'):
        compiled.run({"c": NO, "x": floats(6)})
    np.testing.assert_array_equal(compiled.run({"c": YES, "x": floats(6)})["y"], -floats(6))


def test_a_body_that_cannot_run_fails_only_when_started():
    model = build("""(int64 trips, bool c, float[6] x) => (float[] y, float[] rows) <int64[1] five = {5}> {
      y, rows = Loop (trips, c, x) <body = b (int64 i, bool go, float[] old) => (bool on, float[] new, float[5] row) {
        on = Identity (go)  misfit = Reshape (old, five)  new = Abs (misfit)  row = Neg (misfit)
      }>
    }""")
    feeds = {"trips": np.array(2), "c": YES, "x": floats(6)}
    assert_agrees(model, feeds | {"trips": np.array(0)}, feeds | {"c": NO})
    with pytest.raises(isomorph.Error, match='Reshape "misfit"'):
        isomorph.compile(model).run(feeds)


def test_carried_values_may_grow_without_recompiling():
    model = build("""(int64 trips, float[n, 2] x) => (float[] y, int64[] sizes) {
      y, sizes = Loop (trips, "", x) <body = b (int64 i, bool go, float[] old) => (bool on, float[] new, int64[] size) {
        on = Identity (go)
        step = Cast <to = 1> (i)
        moved = Add (x, step)
        new = Concat <axis = 0> (old, moved)
        size = Shape (new)
      }>
    }""")
    cases = [{"trips": np.array(trips), "x": floats(n, 2)} for trips, n in [(1, 1), (4, 3)]]
    assert_agrees(model, *cases)
    compiled = isomorph.compile(model, cache=False)
    for feeds in cases:
        compiled.run(feeds)
    assert compile_count(compiled) == 1


def test_a_carried_value_may_gain_a_rank():
    model = build("""(float x) => (float[] y) <int64 trips = {3}, float[2] step = {1, 2}> {
      y = Loop (trips, "", x) <body = b (int64 i, bool go, float[] old) => (bool on, float[] new) {
        on = Identity (go)
        new = Add (old, step)
      }>
    }""")
    assert_gives(model, [({"x": np.float32(1)}, [np.float32([4, 7])])])


def test_a_loop_ends_at_its_condition_or_its_limit():
    model = build("""(int64 most, bool start, float[1] x) => (float[1] y, float[t, 1] all) <float[1] top = {100}> {
      y, all = Loop (most, start, x) <body = b (int64 i, bool go, float[1] old)
          => (bool[1] on, float[1] new, float[1] seen) {
        new = Add (old, old)
        seen = Identity (old)
        on = Less (new, top)
      }>
    }""")
    limits = [(2**63 - 1, YES), (3, YES), (0, YES), (-1, YES), (5, NO)]
    assert_agrees(model, *({"most": np.array(most), "start": start, "x": np.float32([1])} for most, start in limits))


def test_nested_loops_collect_many_values():
    model = build("""(int64 rows, int64 columns) => (int64[r, c] table) {
      table = Loop (rows, "") <body = outer (int64 i, bool go) => (bool on, int64[c] row) {
        on = Identity (go)
        row = Loop (columns, "") <body = inner (int64 j, bool more) => (bool still, int64 cell) {
          still = Identity (more)
          cell = Mul (i, j)
        }>
      }>
    }""")
    table = isomorph.compile(model).run({"rows": np.array(3), "columns": np.array(100_000)})["table"]
    np.testing.assert_array_equal(table, np.outer(range(3), range(100_000)))
    assert_agrees(model, {"rows": np.array(2), "columns": np.array(3)})


def test_arithmetic_on_the_counter_wraps():
    model = build("""(int64 trips) => (int64[] hashes) <int64 k = {2000000011}> {
      hashes = Loop (trips, "") <body = b (int64 i, bool go) => (bool on, int64 hash) {
        on = Identity (go)
        scaled = Mul (i, k)
        square = Mul (scaled, scaled)
        hash = Div (square, k)
      }>
    }""")
    assert_agrees(model, {"trips": np.array(5)})


SUMS = """body = b (float[2] total, float[2] item) => (float[2] next, float[2] seen) {
  next = Add (total, item)
  seen = Identity (next)
}"""


def test_scan_follows_axes_and_directions():
    model = build(f"""(float[2] start, float[2, t] x) => (float[2] total, float[2, t] sums) {{
      total, sums = Scan (start, x) <num_scan_inputs = 1, scan_input_axes = [-1], scan_input_directions = [1],
                                     scan_output_axes = [1], scan_output_directions = [1], {SUMS}>
    }}""")
    assert_agrees(model, *({"start": floats(2), "x": floats(2, t)} for t in (1, 5)))


def test_scan_8_has_a_batch_axis_and_lengths():
    text = f"""(int64[3] lengths, float[3, 2] start, float[3, 4, 2] x) => (float[3, 2] total, float[3, 4, 2] sums) {{
      total, sums = Scan (lengths, start, x) <num_scan_inputs = 1, directions = [1], {SUMS}>
    }}"""
    assert_agrees(build(text, opset=8), {"lengths": np.array([4, 1, 2]), "start": floats(3, 2), "x": floats(3, 4, 2)})


@pytest.mark.parametrize("sizes", ["n, 3", "7, 3"])
@pytest.mark.parametrize("split", [np.array(3), np.array([2, 0, 5])])
def test_sequences_are_split_edited_and_joined(sizes, split):
    model = build(f"""(float[{sizes}] x, int64{"[k]" * split.ndim} split, int64 at)
        => (seq(float[]) edited, float[] joined, float[] one, int64 length, float[] stacked) {{
      pieces = SplitToSequence (x, split)
      longer = SequenceInsert (pieces, x, at)
      edited = SequenceErase (longer)
      joined = ConcatFromSequence <axis = 0> (edited)
      one = SequenceAt (edited, at)
      length = SequenceLength (edited)
      rows = SplitToSequence <keepdims = 0> (x)
      stacked = ConcatFromSequence <axis = -1, new_axis = 1> (rows)
    }}""")
    assert_agrees(model, *({"x": floats(7, 3), "split": split, "at": np.array(at)} for at in (0, 2, -3)))


def test_a_position_outside_a_sequence_names_the_node():
    compiled = isomorph.compile(build("(seq(float[2]) s, int64 at) => (float[2] item) { item = SequenceAt (s, at) }"))
    with pytest.raises(isomorph.Error, match=r'(?s)SequenceAt "item".*position 2 is outside a sequence of 2'):
        compiled.run({"s": [floats(2)] * 2, "at": np.array(2)})


def test_a_sequence_of_unknown_rank_is_specialised():
    model = build("""(seq(float[]) items) => (seq(float[]) negated) {
      negated = SequenceMap (items) <body = b (float[] item) => (float[] result) { result = Neg (item) }>
    }""")
    assert_agrees(model, {"items": [floats(2), floats(3)]}, {"items": [floats(2, 2)]})
    assert_gives(model, [({"items": []}, [[]])])


def test_a_loop_fills_an_empty_sequence():
    model = build("""(int64 trips, float[n] x) => (float[] y) <int64[1] zero = {0}> {
      none = SequenceEmpty ()
      all = Loop (trips, "", none) <body = b (int64 i, bool go, seq(float[]) old) => (bool on, seq(float[]) new) {
        on = Identity (go)
        end = Unsqueeze (i, zero)
        head = Slice (x, zero, end)
        new = SequenceInsert (old, head)
      }>
      joined = ConcatFromSequence <axis = 0> (all)
      y = Neg (joined)
    }""")
    assert_agrees(model, {"trips": np.array(4), "x": floats(5)})


def test_an_optional_input_may_be_empty():
    model = build("""(optional(float[2]) given, float[2] x) => (float[2] y) {
      has = OptionalHasElement (given)
      y = If (has) <then_branch = a () => (float[2] p) { content = OptionalGetElement (given)  p = Add (content, x) },
                    else_branch = b () => (float[2] p) { p = Identity (x) }>
    }""")
    x = floats(2)
    assert_gives(model, [({"given": x, "x": x}, [x + x]), ({"given": None, "x": x}, [x])])
