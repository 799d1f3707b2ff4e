"""Operands whose values and lengths only a run tells: one compile serves them all, and can be saved."""

import itertools

import numpy as np
import pytest

import isomorph
from graphs import assert_refused, build
from isomorph.testing import compile_count, interpret
from nodes import f32, floats, i64, node_model, onnxruntime_outputs
from oracle import assert_agrees, assert_same

END = np.iinfo(np.int64).max


@pytest.fixture
def serves(tmp_path):
    """Checks a model, its saved form and the interpreter on each of some feeds."""

    def check(model, cases, oracle=None, tolerance=1e-5):
        compiled = isomorph.compile(model)
        compiled.save(tmp_path / "model.iso")
        loaded = isomorph.load(tmp_path / "model.iso")
        for feeds in cases:
            expected = oracle(*feeds.values()) if oracle else onnxruntime_outputs(model, feeds)
            for results in (compiled.run(feeds), loaded.run(feeds), interpret(model, feeds)):
                assert_same(list(results.values()), expected, tolerance)
        assert compile_count(compiled) <= 2

    return check


def all_fed(op_type, cases, opset=21, **options):
    """A node whose every input is fed, with symbolic sizes, and the feeds for each list of inputs."""
    made = [node_model(op_type, inputs, opset, fed=len(inputs), symbolic=True, **options) for inputs in cases]
    return made[0][0], [feeds for _, feeds in made]


def resized(**options):
    """An oracle, as ONNX Runtime refuses a Resize whose `sizes` are declared with a symbolic length."""

    def oracle(x, *lists):
        inputs = [x, *(each if each.size else None for each in lists)]
        return onnxruntime_outputs(*node_model("Resize", inputs, 21, **options))

    return oracle


def assert_node_refused(op_type, inputs, *words, **options):
    model, [feeds] = all_fed(op_type, [inputs], **options)
    compiled = isomorph.compile(model)
    compiles = compile_count(compiled)
    assert_refused(lambda: compiled.run(feeds), op_type, *words)
    assert compile_count(compiled) == compiles


MAPPINGS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
RESIZES = [
    *({"coordinate_transformation_mode": m, "nearest_mode": r} for m, r in zip(MAPPINGS, itertools.cycle(ROUNDINGS))),
    {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": "ceil"},
    *({"coordinate_transformation_mode": mapping, "mode": "linear"} for mapping in MAPPINGS),
    {"mode": "cubic"},
    {"mode": "cubic", "exclude_outside": 1, "cubic_coeff_a": -0.5},
    {"mode": "linear", "antialias": 1},
    {"mode": "cubic", "antialias": 1},
]
# In f32, 10 * 0.7 is 7, though it is less in f64.
SCALES = [(2, 2), (0.7, 0.9), (1, 1.5), (1 / 3, 1), (2.6, 0.35), (0.1, 3), (1, 1), (1.09, 1.01), (2, 2.02), (1.09, 2)]


@pytest.mark.parametrize("options", RESIZES, ids=lambda options: "-".join(map(str, options.values())))
def test_resize_by_fed_scales(options, serves):
    cases = [[floats(2, 3, 10, 9 + i), None, f32(1, 1, *scales)] for i, scales in enumerate(SCALES)]
    serves(*all_fed("Resize", cases, **options), tolerance=2e-5)


@pytest.mark.parametrize("symbolic", [False, True])
def test_scales_that_change_no_size_change_nothing(symbolic):
    inputs = [floats(1, 1, 9, 9), None, f32(1, 1, 1.1, 1.05)]
    model, feeds = node_model("Resize", inputs, 21, symbolic=symbolic, mode="linear")
    assert_agrees(model, feeds, *[{"x0": floats(1, 1, 10, 9)}] * symbolic)


def test_symmetric_positions_are_rounded_as_in_onnx_runtime(serves):
    cases = [[floats(1, 1, 9, 11), None, f32(1, 1, 0.9, 1.5)], [floats(1, 1, 24, 35), None, f32(1, 1, 3, 0.6)]]
    serves(*all_fed("Resize", cases, coordinate_transformation_mode="half_pixel_symmetric", nearest_mode="floor"))


def test_resize_of_any_axes(serves):
    x = floats(2, 5, 6, 3)
    serves(*all_fed("Resize", [[x, None, f32(*s)] for s in [(1, 2, 1.5, 1), (1, 1, 2, 2)]], mode="linear"))
    serves(*all_fed("Resize", [[x, None, f32(*s)] for s in [(2, 0.5, 1.5, 3), (1, 1, 1, 1), (1, 0.1, 2, 1)]]))
    serves(*all_fed("Resize", [[x, None, f32(*s)] for s in [(2, 0.5), (1, 1.5)]], axes=[2, 1]))
    serves(*all_fed("Resize", [[x[0], None, f32(*s)] for s in [(1, 1, 2), (2, 0.5, 1)]], mode="linear"))
    cases = [[x, f32(), f32(), i64(*sizes)] for sizes in [(2, 5, 9, 4), (2, 7, 4, 3), (3, 2, 1, 1)]]
    serves(*all_fed("Resize", cases), resized())
    serves(*all_fed("Upsample", [[x, f32(*s)] for s in [(1, 1, 2, 2), (1, 1.5, 2.5, 1)]], opset=9))


def test_resize_by_whichever_list_is_not_empty(serves):
    x = floats(1, 2, 4, 5)
    serves(*all_fed("Resize", [[x, f32(), f32(1, 1, 2, 1.5), i64()], [x, f32(), f32(), i64(1, 2, 3, 9)]]), resized())
    assert_node_refused("Resize", [x, f32(), f32(), i64()], "either scales or sizes")


def test_resize_of_a_fed_region(serves):
    x = floats(1, 2, 6, 7)
    regions = [f32(0, 0, 0.1, 0.2, 1, 1, 0.8, 0.9), f32(0, 0, 0.3, -0.25, 1, 1, 1.3, 0.6)]
    cases = [[x, region, f32(), i64(1, 2, 4, 5)] for region in regions]
    options = {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize"}
    serves(*all_fed("Resize", cases, **options), resized(**options))


def test_resize_by_a_loops_trip(serves):
    graph = """(float[1, 2, h, w] x, int64 n) => (y) <float[2] ones = {1, 1}, float[2] step = {0.25, 0.5}> {
      y = Loop(n, "", x) <body = body (int64 trip, bool go, float[1, 2, a, b] image) => (bool on, float[] next) {
        on = Identity(go)  count = Cast <to = 1> (trip)  more = Mul(count, step)  both = Add(more, ones)
        scales = Concat <axis = 0> (ones, both)  next = Resize <mode = "linear"> (image, "", scales) }> }"""
    serves(build(graph), [{"x": floats(1, 2, 5, 4 + n), "n": np.array(n)} for n in range(4)])


@pytest.mark.parametrize("scale", [0, -1, np.nan, np.inf])
def test_a_bad_scale_is_refused(scale):
    assert_node_refused("Resize", [floats(1, 1, 2, 2), None, f32(1, scale, 1, 1)], "scale of axis 1")


def test_slice_by_lists_of_any_length(serves):
    x = floats(5, 6, 7)
    bounds = [(i64(1), i64(4)), (i64(0, -4), i64(END, -1)), (i64(2, 1, 3), i64(1, 99, 5)), (i64(), i64())]
    serves(*all_fed("Slice", [[x, *pair] for pair in bounds]))
    cases = [
        [x, i64(1), i64(4), i64(-1), i64(2)],
        [x, i64(-1, 0), i64(-END, 3), i64(2, 0), i64(-2, 1)],
        [x, i64(4, 1, 0), i64(0, END, 9), i64(0, 2, 1), i64(-1, 3, END)],
    ]
    serves(*all_fed("Slice", cases))
    serves(*all_fed("Slice", [[x, *(part.astype(np.int32) for part in cases[0][1:4])]]))


@pytest.mark.parametrize(
    ("lists", "words"),
    [
        ([i64(0, 0), i64(1)], "1 ends, but 2"),
        ([i64(0, 0, 0), i64(1, 1, 1)], "3 axes are listed"),
        ([i64(0), i64(1), i64(2)], "axis 2 is outside"),
        ([i64(0, 0), i64(1, 1), i64(1, -1)], "axis 1 is given twice"),
        ([i64(0), i64(1), i64(0), i64(0)], "cannot be 0"),
    ],
)
def test_a_bad_slice_is_refused(lists, words):
    assert_node_refused("Slice", [floats(3, 4), *lists], words)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pad(mode, serves):
    x = floats(4, 5, 6)
    serves(*all_fed("Pad", [[x, i64(1, 0, 2, 0, 3, 1)], [x, i64(0, 0, 0, 0, 0, 2)]], mode=mode))
    cases = [[x, i64(1, 2), f32(7), i64(-1)], [x, i64(1, 0, 2, 3), f32(7), i64(1, 0)]]
    serves(*all_fed("Pad", cases, mode=mode))


def test_lists_whose_length_follows_from_the_node(serves):
    x = floats(6, 4)
    serves(*all_fed("Split", [[x, i64(1, 5)], [x, i64(6, 0)], [x, i64()]], opset=13, outputs=2))
    serves(*all_fed("Tile", [[x, i64(1, 2)], [x, i64(3, 0)]]))
    serves(*all_fed("CenterCropPad", [[x, i64(3, 7)], [x, i64(8, 2)]]))
    assert_node_refused("Tile", [x, i64(1, 2, 3)], "3 repeats, but 2")
    assert_node_refused("Split", [x, i64(1, 2, 3)], "3 sizes to split into, but 2", opset=13, outputs=2)


def test_a_shape_whose_length_data_decides(serves):
    graph = """(float[n] x, int64[n] sizes) => (y) <int64 zero = {0}> {
      keep = Greater(sizes, zero)  shape = Compress(sizes, keep)  z = Reshape(x, shape)  y = Neg(z) }"""
    serves(build(graph), [{"x": floats(len(s)), "sizes": i64(*s)} for s in [(2, 0, 3, 0, 0, 0), (2, 1, 2, 0), (0,)]])


def test_an_axis_that_is_fed(serves):
    x = floats(3, 4, 5, 2)
    serves(*all_fed("CumSum", [[x, np.array(axis)] for axis in range(-4, 4)], exclusive=1, reverse=1))
    serves(*all_fed("DFT", [[x, None, np.array(axis)] for axis in (0, 1, 2, -2)]))
    serves(*all_fed("DFT", [[x[..., :1], np.array(4), np.array(axis)] for axis in (0, 1, 2)], onesided=1))
    assert_node_refused("CumSum", [x, np.array(4)], "axis 4 is outside")


@pytest.mark.parametrize("op_type", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize(
    "options",
    [{}, {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 2, 1]}, {"auto_pad": "SAME_LOWER", "strides": [2, 2]}],
)
def test_weights_of_any_size(op_type, options, serves):
    cases = [
        [floats(2, 2 * c, 9, 8), floats(2 * c, c, *taps), floats(2 * c)]
        for c, taps in [(1, (3, 3)), (3, (2, 4)), (5, (5, 2))]
    ]
    serves(*all_fed(op_type, cases, group=2, **options), tolerance=1e-4)


def test_other_convolutions_with_weights_of_any_size(serves):
    def codes(*shape):
        return (floats(*shape) * 40 + 128).clip(0, 255).astype(np.uint8)

    serves(*all_fed("ConvInteger", [[codes(1, c, 6, 6), codes(3, c, k, 2), np.uint8(7)] for c, k in [(2, 3), (1, 1)]]))
    cases = [[floats(2, c, 6), floats(c, 1, taps)] for c, taps in [(3, 4), (2, 2)]]

    def with_fixed_weights(*inputs):
        model, feeds = node_model("CausalConvWithState", inputs, 27, outputs=2)
        return list(interpret(model, feeds).values())

    serves(*all_fed("CausalConvWithState", cases, opset=27, outputs=2), with_fixed_weights)


def test_rotary_tables_of_any_width(serves):
    cases = [[floats(1, 3, 24), i64([2, 0, 1]), floats(4, pairs), floats(4, pairs, seed=1)] for pairs in (2, 6)]
    serves(*all_fed("RotaryEmbedding", cases, domain="com.microsoft"))


def test_col2im_with_a_fed_block(serves):
    cases = [[floats(2, 3 * 4, 5 * 2), i64(4, 5), i64(2, 2)], [floats(1, 2 * 3, 7 * 2), i64(5, 6), i64(1, 3)]]
    serves(*all_fed("Col2Im", cases, strides=[1, 2], pads=[1, 0, 1, 0]))


def test_concat_skips_empty_operands(serves):
    shapes = [
        [(2, 3, 4), (2, 1, 4), (2, 2, 4)],
        [(1, 0, 9), (2, 1, 4), (2, 2, 4)],
        [(2, 3, 4), (7, 0, 0), (2, 2, 4)],
        [(5, 0, 5), (1, 0, 1), (2, 2, 4)],
        [(5, 0, 5), (1, 0, 1), (2, 0, 4)],
    ]
    cases = [[floats(*shape) for shape in three] for three in shapes]

    def joined(*pieces):
        return [np.concatenate([piece for piece in pieces if piece.shape[1]] or pieces[:1], 1)]

    serves(*all_fed("Concat", cases, axis=1))
    for pieces in cases:
        model, feeds = node_model("Concat", pieces, 21, fed=3, axis=1)
        assert_same(list(isomorph.compile(model).run(feeds).values()), joined(*pieces))
    assert_node_refused("Concat", [floats(2, 1), floats(3, 1)], "[3, 1]", "[2, 1]", axis=1)


def test_concat_skips_an_empty_operand_of_a_fixed_width(serves):
    graph = "(float[n, 3] a, float[2, m] b) => (y) { y = Concat <axis = 0> (a, b) }"
    serves(build(graph), [{"a": floats(n, 3), "b": floats(2, m)} for n, m in [(1, 3), (0, 5), (0, 1)]])
    model, feeds = node_model("Concat", [floats(2, 3), f32()], 21, axis=1)
    assert_same(isomorph.compile(model).run(feeds)["y0"], feeds["x0"])


def test_a_sequence_is_joined_without_its_empty_elements():
    model = build("(seq(float[?, ?]) s) => (y) { y = ConcatFromSequence <axis = 0> (s) }")
    assert_agrees(model, {"s": [floats(0, 5), floats(2, 3), floats(0, 1), floats(1, 3)]})


BAGS = """(float[n, 4] rows, int64[m] offsets) => (sums, count)
  <int64 zero = {0}, int64 one = {1}, int64[1] flat = {-1}, int64[1] next = {1}, int64[1] first = {0}> {
  bags = Size(offsets)  total = Shape <end = 1> (rows)  bounds = Concat <axis = 0> (offsets, total)
  none = SequenceEmpty()  any = Less(zero, bags)
  count, all = Loop("", any, zero, none) <body = body (int64 trip, bool go, i, so_far) => (again, j, more) {
    at = Reshape(i, flat)  after = Add(at, next)  beyond = Add(after, next)
    start = Slice(bounds, at, after)  end = Slice(bounds, after, beyond)
    bag = Slice(rows, start, end)  sum = ReduceSum(bag, first)  more = SequenceInsert(so_far, sum)
    j = Add(i, one)  again = Less(j, bags) }>
  sums = ConcatFromSequence <axis = 0> (all) }"""


def test_an_embedding_bag_as_pytorch_writes_it(serves):
    cases = [(100, i64(0, 30, 30, 99)), (7, i64(0)), (70, np.arange(70)), (0, i64(0, 0)), (5, i64(0, 5))]
    serves(build(BAGS), [{"rows": floats(count, 4), "offsets": offsets} for count, offsets in cases])
    # The counter is known to be the trip's number, so the slices have one bound each, and the rows keep their width.
    assert isomorph.compile(build(BAGS)).outputs[0].shape[1] == 4


@pytest.mark.parametrize("step", ["one", "two", "minus", "i", "length"])
def test_a_carried_integer_counts_only_if_it_grows_by_one(step, serves):
    graph = f"""(float[9] x, int64 n) => (last, grown, picked)
      <int64[1] one = {{1}}, int64[1] two = {{2}}, int64[1] minus = {{-1}}, float[1] seed = {{0}}> {{
      last, grown, picked = Loop(n, "", one, seed) <body = b (int64 t, bool go, i, list) => (on, j, longer, item) {{
        on = Identity(go)  length = Shape(list)  j = Add(i, {step})
        item = Gather(x, i)  longer = Concat <axis = 0> (list, item) }}> }}"""
    serves(build(graph), [{"x": floats(9), "n": np.array(n)} for n in (1, 2, 4)])


def test_a_cache_that_was_made_for_one_row_grows_in_place_for_two():
    graph = """(float[b, 2, p, 4] past, float[b, 2, t, 4] fresh) => (float[b, 2, m, 4] present)
      { present = Concat <axis = 2> (past, fresh) }"""
    model = isomorph.compile(build(graph))
    assert "reserve" in model.as_text()
    state = model.state({"past": "present"})
    steps = [floats(2, 2, length, 4, seed=length) for length in (3, 1, 2)]
    model.run({"past": floats(1, 2, 0, 4), "fresh": steps[0]}, state=state)
    for fresh in steps[1:]:
        model.run({"fresh": fresh}, state=state)
    assert_same(state["past"], np.concatenate(steps, 2))
