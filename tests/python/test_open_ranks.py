"""Ranks that only a run decides: one compile serves them all."""

import itertools

import numpy as np
import onnx
import pytest

import isomorph
from graphs import assert_refused, build
from isomorph.testing import compile_count, interpret
from nodes import floats, onnxruntime_outputs
from oracle import assert_same

YES, NO = np.array(True), np.array(False)
CONSTANTS = {"zero": np.array([0]), "one": np.array([1]), "last": np.array([-1])}


def graph(text, opset=21, **weights):
    return build(text, opset, **CONSTANTS, **weights)


def assert_serves(model, *cases, compiles=1):
    """The interpreter, the compiled model and its saved form all agree with ONNX Runtime."""
    compiled = isomorph.compile(model, cache=False)
    expected = [onnxruntime_outputs(model, feeds) for feeds in cases]
    for feeds, outputs in zip(cases, expected, strict=True):
        assert_same(list(compiled.run(feeds).values()), outputs, 1e-4)
        assert_same(list(interpret(model, feeds).values()), outputs, 1e-4)
    assert compile_count(compiled) <= compiles
    isomorph.transform.normalize(isomorph.ir.parse(str(isomorph.from_onnx(model))))
    loaded = isomorph.load(compiled.to_bytes())
    for feeds, outputs in zip(cases, expected, strict=True):
        assert_same(list(loaded.run(feeds).values()), outputs, 1e-4)
    return compiled


def squeeze_first(x, result):
    """What TorchScript writes for `x.squeeze(0)`."""
    return f"""{result}_size = Shape <end = 1> ({x})  {result}_single = Equal ({result}_size, one)
      {result} = If ({result}_single) <
        then_branch = t () => (float[] {result}_p) {{ {result}_p = Squeeze ({x}, zero) }},
        else_branch = e () => (float[] {result}_q) {{ {result}_q = Identity ({x}) }}>"""


def batches(*sizes):
    return [{"x": floats(*shape)} for shape in sizes]


def test_every_pattern_of_ones_is_squeezed():
    model = graph("""(float[a, 3, b, 1, c] x) => (float[] y, int64[] shape, float[] z) {
      y = Squeeze (x)  shape = Shape (y)  z = Softmax (y)
    }""")
    assert_serves(model, *batches(*((a, 3, b, 1, c) for a, b, c in itertools.product((1, 2), (1, 4), (1, 5)))))


@pytest.mark.parametrize(
    "reader",
    [
        "y = MatMul (s, w)",
        "y = Gemm (s, w)",
        "y = Transpose (s)",
        "y = Flatten <axis = 0> (s)",
        "y = Concat <axis = -1> (s, s)",
        "y = ReduceSum <keepdims = 0> (s, zero)",
        "y = Add (s, x)",
        "shape = Shape (s)  flat = Reshape (s, last)  e = Exp (flat)  y = Reshape (e, shape)",
        "shape = Shape (s)  rank = Size (shape)  axes = Range (start, rank, step)  y = ReduceMax (s, axes)",
        "pieces = SplitToSequence (s)  y = SequenceAt (pieces, start)",
        "a, b = Split <axis = -1, num_outputs = 2> (s)  y = Mul (a, b)",
    ],
)
def test_any_reader_follows_a_squeeze(reader):
    text = f"(float[n, 70] x) => (float[] y) <int64 start = {{0}}, int64 step = {{1}}> {{ s = Squeeze (x)  {reader} }}"
    assert_serves(graph(text, w=floats(70, 3)), *batches((1, 70), (2, 70), (3, 70)))


@pytest.mark.parametrize(
    "reader",
    [
        "y = ReduceSum (s, zero)",
        "y = ReduceMean <keepdims = 0> (s, last)",
        "best = ArgMax <keepdims = 0> (s)  y = Gather (x, best)",
        "keep = Cast <to = 9> (s)  y = Compress <axis = 0> (x, keep)",
    ],
)
def test_a_list_that_is_squeezed_to_a_scalar_is_still_reduced(reader):
    assert_serves(graph(f"(float[n] x) => (float[] y) {{ s = Squeeze (x)  {reader} }}"), *batches((1,), (2,), (70,)))


def test_a_squeezed_row_is_a_column_once_transposed():
    model = graph("(float[n, 70] x) => (float[] y) { s = Squeeze (x)  y = Gemm <transA = 1> (s, w) }", w=floats(1, 3))
    assert_serves(model, *batches((1, 70)))


def test_quantised_products_take_a_squeezed_row():
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
      test (uint8[n, 2] x) => (float[] y) <float scale = {0.5}, uint8 zero = {1}, uint8[2, 3] w = {0, 1, 2, 3, 4, 5}> {
        s = Squeeze (x)  y = com.microsoft.QGemm (s, scale, zero, w, scale, zero)
      }""")
    assert_serves(model, *({"x": np.arange(2 * n, dtype=np.uint8).reshape(n, 2)} for n in (1, 2, 70)))


def test_a_single_token_is_counted():
    model = graph("""(int64[n] x) => (float[] y) {
      s = Squeeze (x)
      y = TfIdfVectorizer <mode = "TF", min_gram_length = 1, max_gram_length = 1, max_skip_count = 0,
                           ngram_counts = [0], ngram_indexes = [1, 0], pool_int64s = [0, 2]> (s)
    }""")
    assert_serves(model, *({"x": np.arange(n) % 3} for n in (1, 2, 70)))


def test_an_outcome_that_only_the_optimiser_rules_out_is_no_error():
    model = graph("(float[n, 70] x, int64[2] sizes) => (float[] y) { r = Reshape (x, sizes)  y = Squeeze (r) }")
    assert_serves(model, *({"x": floats(2, 70), "sizes": np.array(sizes)} for sizes in [(1, -1), (-1, 2), (140, 1)]))


def test_a_detector_keeps_any_number_of_boxes():
    model = graph("""(float[1, n, 4] boxes, float[1, 1, n] scores) => (float[] kept, float[] sure)
        <int64[1] most = {10}, float[1] iou = {0.5}, float[1] low = {0.5}, int64[1] two = {2},
         int64[2] rows = {-1, 4}> {
      picked = NonMaxSuppression (boxes, scores, most, iou, low)
      column = Gather <axis = 1> (picked, two)
      index = Squeeze (column)
      chosen = Gather <axis = 1> (boxes, index)
      kept = Reshape (chosen, rows)
      sure = Gather <axis = 2> (scores, index)
    }""")
    boxes = np.float32([[[3 * i, 0, 3 * i + 1, 1] for i in range(80)]])
    assert_serves(model, *({"boxes": boxes, "scores": np.float32([[np.arange(80) < k]])} for k in (2, 1, 0, 3)))


def test_an_outcome_that_a_reader_cannot_take_fails_only_when_it_comes():
    model = graph("(float[n, 3] x) => (float[] y) { s = Squeeze (x)  y = Transpose <perm = [1, 0]> (s) }")
    compiled = assert_serves(model, *batches((2, 3), (0, 3)))
    assert_refused(lambda: compiled.run({"x": floats(1, 3)}), 'Transpose "y"', "rank")


def test_a_reader_that_takes_no_outcome_is_refused_by_compile():
    model = graph("(float[n, 3] x) => (float[] y) { s = Squeeze (x)  y = Flatten <axis = 5> (s) }")
    assert_refused(lambda: isomorph.compile(model), 'Flatten "y"')


def test_each_branch_may_suit_another_rank():
    model = graph("""(bool c, float[n, 70] x) => (float[] y) <float[1] single = {2}, float[2] pair = {2, 3}> {
      s = Squeeze (x)  t = Neg (s)
      y = If (c) <then_branch = t () => (float[] p) { p = Resize (t, "", single) },
                  else_branch = e () => (float[] q) { q = Resize (t, "", pair) }>
    }""")
    compiled = assert_serves(model, {"c": YES, "x": floats(1, 70)}, {"c": NO, "x": floats(2, 70)})
    assert_refused(lambda: compiled.run({"c": NO, "x": floats(1, 70)}), 'Resize "q"')


def test_a_transform_along_a_fed_axis_drops_the_outcomes_that_lack_one():
    model = graph("(float[a, b] x, int64 axis) => (float[] y) { s = Squeeze (x)  y = DFT (s, , axis) }")
    compiled = assert_serves(model, {"x": floats(8, 2), "axis": np.array(0)})
    assert_refused(lambda: compiled.run({"x": floats(1, 1), "axis": np.array(0)}), 'DFT "y"', "rank")


def test_a_failure_that_follows_from_an_assumption_leads_to_the_general_variant():
    model = graph("""(bool c, float[n] x, float[m] z) => (float[] y) {
      y = If (c) <then_branch = t () => (float[] p) { p = Neg (x) },
                  else_branch = e () => (float[] q) {
                    longer = Concat <axis = 0> (x, pair)  size = Shape (x)  head = Slice (longer, zero, size)
                    q = Add (head, z) }>
    }""", pair=floats(2))  # fmt: skip
    feeds = {"x": floats(3), "z": floats(1)}
    assert_serves(model, {"c": YES, **feeds}, {"c": NO, **feeds}, compiles=2)


def test_sizes_stay_symbolic_after_the_outcomes_join():
    model = graph(f"""(float[b, s, 8] x) => (float[] y) {{
      {squeeze_first("x", "a")}
      r = Relu (a)  shape = Shape (x)  back = Reshape <allowzero = 1> (r, shape)  y = MatMul (back, w)
    }}""", w=floats(8, 8))  # fmt: skip
    compiled = assert_serves(model, *batches((1, 9, 8), (1, 1, 8), (2, 10, 8)))
    assert compiled.outputs[0].shape == ("b", "s", 8)


def test_the_arms_share_their_weights():
    weights = {"w": floats(256, 256), "v": floats(256, 256, seed=1)}
    model = graph(f"""(float[b, s, 256] x) => (float[] y) {{
      {squeeze_first("x", "a")}
      h = MatMul (a, w)  r = Relu (h)  y = MatMul (r, v)
    }}""", **weights)  # fmt: skip
    assert len(isomorph.compile(model).to_bytes()) < 1.25 * sum(array.nbytes for array in weights.values())


def test_branches_on_data_differ_in_rank_inside_a_function():
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21, "own": 1]>
      test (float[n, 4] x) => (float[] y) { a = own.maybe_sum (x)  b = own.maybe_sum (a)  y = Softmax (b) }
      <domain: "own", opset_import: ["": 21]>
      maybe_sum (x) => (y) {
        top = ReduceMax <keepdims = 0> (x)  level = Constant <value = float {2}> ()  low = Less (top, level)
        y = If (low) <then_branch = t () => (float[] p) { last = Constant <value = int64[1] {-1}> ()
                                                          p = ReduceSum <keepdims = 0> (x, last) },
                      else_branch = e () => (float[] q) { q = Identity (x) }>
      }""")
    assert_serves(model, *({"x": np.full((20, 4), fill, np.float32)} for fill in (1, 3)))


def chain_of(count):
    inputs = ", ".join(f"float[n{i}, 2] x{i}" for i in range(count))
    return inputs, " ".join(f"s{i} = Squeeze (x{i})" for i in range(count))


SQUEEZED = ", ".join(f"s{i}" for i in range(30))


@pytest.mark.parametrize(
    "joining",
    [
        "t0 = Neg (s0) " + " ".join(f"t{i} = Add (t{i - 1}, s{i})" for i in range(1, 30)) + " y = Neg (t29)",
        f"y = Sum ({SQUEEZED})",
        f"y = Mean ({SQUEEZED})",
        " ".join(f"t{i} = Neg (s{i})" for i in range(30)) + f" y = Max ({', '.join(f't{i}' for i in range(30))})",
    ],
    ids=["chain", "sum", "mean", "side-by-side"],
)
def test_thirty_independent_squeezes_do_not_multiply(joining):
    inputs, squeezes = chain_of(30)
    model = graph(f"({inputs}) => (float[] y) {{ {squeezes} {joining} }}")
    sizes = [[1] * 30, [3] * 30, [1, 1, 3] * 10]
    compiled = assert_serves(model, *({f"x{i}": floats(n, 2) for i, n in enumerate(row)} for row in sizes), compiles=2)
    assert len(compiled.as_text().splitlines()) < 8000


@pytest.mark.parametrize(("operator", "expected"), [("Sum", 2**13), ("Mean", 2**11)])
def test_many_squeezed_halves_are_rounded_once(operator, expected):
    inputs, squeezes = chain_of(4)
    text = f"({inputs}) => (float[] y) {{ {squeezes}  y = {operator} (s0, s1, s2, s3) }}"
    model = graph(text.replace("float", "float16"))
    compiled = isomorph.compile(model)
    for rows, shape in [(1, (2,)), (3, (3, 2))]:
        feeds = {f"x{i}": np.full((rows, 2), 2**13 * term, np.float16) for i, term in enumerate([7, 7, -7, -6])}
        for outputs in (compiled.run(feeds), interpret(model, feeds)):
            assert_same(outputs["y"], np.full(shape, expected, np.float16))


def test_thirty_independent_squeezes_make_one_sequence():
    inputs, squeezes = chain_of(30)
    model = graph(f"""({inputs}) => (float[] y, seq(float[]) all) <int64 at = {{28}}> {{
      {squeezes}  all = SequenceConstruct ({SQUEEZED})  item = SequenceAt (all, at)  y = Neg (item)
    }}""")
    sizes = [[1] * 30, [3] * 30, [1, 1, 3] * 10]
    assert_serves(model, *({f"x{i}": floats(n, 2, seed=i) for i, n in enumerate(row)} for row in sizes))


def test_thirty_guards_in_a_row_do_not_multiply():
    steps = " ".join(f"{squeeze_first(f'x{i}', f'a{i}')}  x{i + 1} = Neg (a{i})" for i in range(30))
    model = graph(f"(float[a, b, c, 2] x0) => (float[] x30) {{ {steps} }}")
    assert_serves(model, *({"x0": floats(*shape, 2)} for shape in [(1, 1, 1), (1, 3, 1), (2, 1, 1), (1, 1, 4)]))


def loop_of(steps, tail="y = Neg (state)", outputs="float[] y", rows=""):
    return graph(f"""(int64 trips, float start, float[n, 70] x) => ({outputs}) {{
      state{rows and ", rows"} = Loop (trips, "", start)
          <body = b (int64 i, bool go, float[] old) => (bool on, float[] new{rows and ", float[] " + rows}) {{
        on = Identity (go)  {steps}
      }}>
      {tail}
    }}""")


def trips_of(*counts, n=4):
    return [{"trips": np.array(count), "start": np.array(1, np.float32), "x": floats(n, 70)} for count in counts]


def test_loop_state_gains_rank_unless_there_is_no_trip():
    assert_serves(loop_of("row = Gather (x, i)  new = Add (old, row)"), *trips_of(0, 1, 2, 4))


def test_loop_state_gains_rank_in_a_nested_loop():
    inner = """new = Loop (i, "", old) <body = c (int64 j, bool more, float[] u) => (bool still, float[] v) {
      still = Identity (more)  row = Gather (x, j)  v = Add (u, row) }>"""
    assert_serves(loop_of(inner), *trips_of(0, 1, 2, 4))


def test_loop_state_changes_rank_back_and_forth():
    steps = """odd = Mod (i, two)  size = Add (odd, one)  part = Slice (x, zero, size)  s = Squeeze (part)
      top = ReduceMax <keepdims = 0> (old)  new = Add (s, top)"""
    model = loop_of("two = Constant <value = int64 {2}> ()  " + steps)
    assert_serves(model, *trips_of(0, 1, 2, 3))


def test_loop_state_gains_an_axis_on_each_trip_up_to_a_limit():
    compiled = assert_serves(loop_of("new = Unsqueeze (old, zero)"), *trips_of(0, 3, 15))
    assert_refused(lambda: compiled.run(*trips_of(16)), 'Loop "state"', "16 ranks")


def test_a_low_rank_is_not_crowded_out_by_high_ones():
    flatten = """y = Loop (trips, "", state) <body = c (int64 j, bool more, float[] u) => (bool still, float[] v) {
      still = Identity (more)  v = ReduceSum <keepdims = 0> (u) }>"""
    model = graph(f"""(int64 trips, float start, float[n, 70] x) => (float[] y) {{
      state = Loop (trips, "", x) <body = b (int64 i, bool go, float[] old) => (bool on, float[] new) {{
        on = Identity (go)  new = Unsqueeze (old, zero) }}>
      {flatten}
    }}""")
    assert_serves(model, *trips_of(0, 1, 2))


def test_a_loop_collects_values_whose_rank_a_size_decides():
    model = loop_of("new = Neg (old)  s = Squeeze (x)  item = Mul (s, old)", "y = Softmax (rows)", rows="item")
    assert_serves(model, *trips_of(1, 3), *trips_of(2, n=1))


def test_a_scan_state_gains_rank():
    model = graph("""(float start, float[t, 70] x) => (float[] y) {
      total = Scan (start, x) <num_scan_inputs = 1, body = b (float[] old, float[] row) => (float[] new) {
        new = Add (old, row) }>
      y = Abs (total)
    }""")
    x = floats(3, 70)
    compiled = isomorph.compile(model)
    assert_same(compiled.run({"start": np.float32(1), "x": x})["y"], np.abs(1 + x.sum(0)))
    assert_same(compiled.run({"start": np.float32(1), "x": x[:0]})["y"], np.array(1, np.float32))


@pytest.mark.parametrize("node", ["ReduceSum <keepdims = 0>", "ReduceMax", "Unsqueeze"])
def test_axes_may_come_from_data(node):
    model = graph(f"""(float[2, n, 4] x, float[70] votes) => (float[] y) {{
      winner = ArgMax (votes)  axis = Sub (winner, one)  r = {node} (x, axis)  y = Neg (r)
    }}""")
    cases = [{"x": floats(2, 3, 4), "votes": np.eye(70, dtype=np.float32)[winner]} for winner in (0, 1, 2, 3, 9)]
    compiled = assert_serves(model, *cases[:-1])
    assert_refused(lambda: compiled.run(cases[-1]), '"r"', "no axis 8")


def test_the_number_of_axes_may_come_from_data():
    model = graph("""(float[2, 3, 4] x, bool[3] chosen) => (float[] y) {
      found = NonZero (chosen)  axes = Reshape (found, last)  y = ReduceSum <keepdims = 0> (x, axes)
    }""")
    masks = itertools.product((False, True), repeat=3)
    assert_serves(model, *({"x": floats(2, 3, 4), "chosen": np.array(mask)} for mask in masks))


def test_the_number_of_sizes_or_coordinates_may_come_from_data():
    model = graph("""(float[2, 3, 4] x, int64[1] count, int64[n, k] points) => (float[] y, float[] z) {
      shape = Shape (x)  head = Slice (shape, zero, count)  sizes = Concat <axis = 0> (head, last)
      r = Reshape (x, sizes)  y = Softmax (r)
      found = GatherND (x, points)  z = Neg (found)
    }""")
    cases = [{"count": np.array([k]), "points": np.ones((30 + k, k), np.int64)} for k in (1, 2, 3)]
    assert_serves(model, *({"x": floats(2, 3, 4), **case} for case in cases))


def test_sizes_may_be_cut_from_a_long_list():
    model = graph("""(float[24] x, int64[70] listed, int64[1] count) => (float[] y) {
      sizes = Slice (listed, zero, count)  r = Reshape (x, sizes)  y = Softmax (r)
    }""")
    lists = [(24,), (2, 12), (2, 3, 4)]
    assert_serves(model, *({"x": floats(24), "listed": np.resize(s, 70), "count": np.array([len(s)])} for s in lists))


def test_a_loop_appends_squeezed_values_to_a_sequence():
    model = graph("""(int64 trips, float[t, n, 4] x) => (float[] y, float[] z) <int64 first = {0}> {
      none = SequenceEmpty ()
      all = Loop (trips, "", none) <body = b (int64 i, bool go, seq(float[]) old) => (bool on, seq(float[]) new) {
        on = Identity (go)  row = Gather (x, i)  item = Squeeze (row)  new = SequenceInsert (old, item)
      }>
      stacked = ConcatFromSequence <axis = 0, new_axis = 1> (all)  y = Softmax (stacked)
      head = SequenceAt (all, first)  z = Neg (head)
    }""")
    assert_serves(model, *({"trips": np.array(t), "x": floats(t, n, 4)} for t, n in [(1, 1), (3, 1), (3, 20)]))


def test_a_sequence_holds_several_ranks():
    model = graph("""(float[n, 4] x, int64 at) => (float[] y, seq(float[]) all) {
      flat = Reshape (x, last)  top = ReduceMax <keepdims = 0> (x)  s = SequenceConstruct (x, flat, top)
      item = SequenceAt (s, at)  y = Neg (item)
      all = SequenceMap (s) <body = b (float[] p) => (float[] q) { q = Abs (p) }>
    }""")
    x = floats(20, 4)
    compiled = isomorph.compile(model)
    for at, item in enumerate(items := [x, x.ravel(), np.array(x.max())]):
        expected = [np.array(-item), [np.array(abs(one)) for one in items]]
        assert_same(list(compiled.run({"x": x, "at": np.array(at)}).values()), expected)


def test_a_rank_with_too_many_outcomes_is_refused_by_compile():
    model = graph("""(float[2] x, bool[n] chosen) => (float[] y) {
      found = NonZero (chosen)  axes = Reshape (found, last)  y = Unsqueeze (x, axes)
    }""")
    assert_refused(lambda: isomorph.compile(model), 'Unsqueeze "y"', '"axes"')


def test_a_value_of_the_wrong_kind_is_named_in_words():
    model = graph("(seq(float[2]) s) => (float[] y) { y = Neg (s) }")
    assert "_type" not in str(assert_refused(lambda: isomorph.compile(model), "a sequence"))
