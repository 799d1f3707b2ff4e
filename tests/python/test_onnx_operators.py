"""What the node tests leave out: symbolic sizes, operands known only at run time, and unusual attributes."""

import itertools

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import isomorph
from isomorph.testing import compile_count
from nodes import assert_close, assert_like_onnxruntime, f32, floats, i64, node_model, onnxruntime_outputs, run_node

LEAST, MOST = -(2**63), 2**63 - 1


def draws(seed):
    """A generator, and a function that draws a list of integers from an inclusive range."""
    rng = np.random.default_rng(seed)
    return rng, lambda low, high, count: rng.integers(low, high + 1, count).tolist()


def parse(text):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21, "local" : 1]> {text}')


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.parametrize("op_type", ["Conv", "ConvTranspose"])
def test_random_convolution(op_type, seed):
    rng, draw = draws(seed)
    rank, groups = 1 + seed % 3, int(rng.integers(1, 4))
    channels, outputs = draw(1, 3, 2)
    taps, strides = draw(1, 4, rank), draw(1, 3, rank)
    options = {"strides": strides, "dilations": draw(1, 2, rank), "pads": draw(0, 2, 2 * rank), "group": groups}
    if op_type == "Conv":
        weights = floats(groups * outputs, channels, *taps)
    else:
        weights = floats(groups * channels, outputs, *taps)
        options["output_padding"] = [int(rng.integers(stride)) for stride in strides]
    inputs = [floats(2, groups * channels, *draw(7, 10, rank)), weights, floats(groups * outputs)]
    assert_like_onnxruntime(op_type, inputs, 19, symbolic=seed % 2 == 0, **options)


@pytest.mark.parametrize("seed", range(16))
@pytest.mark.parametrize("op_type", ["MaxPool", "AveragePool", "LpPool"])
def test_random_pooling(op_type, seed):
    rng, draw = draws(seed)
    rank = 1 + seed % 3
    options = {"kernel_shape": draw(2, 4, rank), "strides": draw(1, 3, rank)}
    if seed % 4 == 3:
        options |= {"auto_pad": rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"]), "strides": draw(1, 2, rank)}
    else:
        options |= {"dilations": draw(1, 2, rank), "pads": draw(0, 1, 2 * rank), "ceil_mode": draw(0, 1, 1)[0]}
    flag = int(rng.integers(2))
    options |= {
        "MaxPool": {"outputs": 2, "storage_order": flag},
        "AveragePool": {"count_include_pad": flag} | ({"dilations": [1] * rank} if flag else {}),
        "LpPool": {"p": 2 + flag},
    }[op_type]
    assert_like_onnxruntime(op_type, [floats(2, 3, *draw(7, 10, rank))], 19, symbolic=seed % 2 == 0, **options)


MAPPINGS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
FILTERS = [
    *({"nearest_mode": mode} for mode in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")),
    {"mode": "linear"},
    {"mode": "cubic", "exclude_outside": 1},
]


@pytest.mark.parametrize("options", FILTERS, ids=lambda options: next(iter(options.values())))
@pytest.mark.parametrize("mapping", MAPPINGS)
@pytest.mark.parametrize("scales", [(2, 3), (0.5, 1.25)], ids=str)
def test_one_resize_serves_every_size(scales, mapping, options):
    inputs = [floats(1, 2, 4, 4), None, f32(1, 1, *scales)]
    model, _ = node_model("Resize", inputs, 19, symbolic=True, coordinate_transformation_mode=mapping, **options)
    compiled = isomorph.compile(model)
    for shape in (1, 2, 4, 8), (2, 1, 7, 3), (1, 1, 2, 5):
        feeds = {"x0": floats(*shape)}
        assert_close(compiled.run(feeds).values(), onnxruntime_outputs(model, feeds))
    assert compile_count(compiled) <= 1


@pytest.mark.parametrize("options", FILTERS[:4], ids=lambda options: options["nearest_mode"])
def test_nearest_resize_breaks_ties_as_onnxruntime_does(options):
    model, _ = node_model("Resize", [floats(1), None, None, i64(1)], 19, fed=4, **options)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "length"
    compiled = isomorph.compile(model)
    for length, size in itertools.product([6, 14, 20, 26], [3, 6, 21, 46, 64]):
        feeds = {"x0": floats(length), "x3": i64(size)}
        assert_close(compiled.run(feeds).values(), onnxruntime_outputs(model, feeds))


@pytest.mark.parametrize(
    ("op_type", "inputs", "options"),
    [
        ("ReduceSum", [floats(2, 3), i64(1, -1)], {}),
        ("Squeeze", [floats(1, 3), i64(0, 0)], {}),
        ("ReduceMean", [np.full(4, 2**30, np.int32)], {}),
        ("ReduceMean", [np.zeros((0, 2), np.int32), i64(0)], {}),
        ("ReduceMean", [floats(0, 2), i64(0)], {}),
        ("ReduceMax", [np.zeros((0, 2), np.int32), i64(0)], {}),
        ("MaxPool", [floats(1, 1, 2)], {"kernel_shape": [3]}),
        ("AveragePool", [floats(1, 1, 3, 1)], {"kernel_shape": [3, 2], "strides": [3, 2]}),
        ("Conv", [floats(1, 0, 4), floats(2, 0, 3), floats(2)], {}),
        ("Gemm", [floats(2, 0), floats(0, 3), floats(3)], {}),
        ("Gemm", [floats(2, 3), floats(3, 2), f32(np.nan)], {"beta": 0.0}),
        ("Softmax", [floats(3, 0)], {}),
        ("Pow", [f32(-1, -2), i64(2**24 + 1, 3)], {}),
        ("Clip", [floats(5), np.float32(1), np.float32(-1)], {}),
        ("Tile", [floats(2, 3), i64(0, 2)], {}),
        ("Gather", [floats(0, 3), i64()], {}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("symbolic", [False, True])
def test_edge_case(op_type, inputs, options, symbolic):
    assert_like_onnxruntime(op_type, inputs, 19, symbolic=symbolic, **options)


def test_minus_one_beside_a_zero_is_an_error_unless_the_zero_is_a_symbolic_size():
    inputs = [floats(0, 3, 2), i64(0, -1)]
    assert run_node("Reshape", inputs, 14, symbolic=True)[0].shape == (0, 6)
    with pytest.raises(isomorph.Error, match="cannot be worked out"):
        run_node("Reshape", inputs, 14)


def test_slice_bounds_fed_at_run_time():
    model, _ = node_model("Slice", [floats(5), i64(0), i64(0), None, i64(1)], 13, fed=5, symbolic=False)
    compiled = isomorph.compile(model)
    bounds = [LEAST, -6, -5, -1, 0, 2, 4, 5, 9, MOST]
    for start, end, step in itertools.product(bounds, bounds, [LEAST, -2, -1, 1, 3, MOST]):
        # Unlike Python, ONNX clamps a backward slice's start to the first element.
        expected = floats(5)[max(start, -5) if step < 0 else start : end : step]
        feeds = {"x0": floats(5), "x1": i64(start), "x2": i64(end), "x4": i64(step)}
        assert_close(compiled.run(feeds).values(), [expected])
    assert compile_count(compiled) <= 1


@pytest.mark.parametrize(
    ("start", "end", "step"),
    [
        (1, MOST, 1),
        (-2, 10**9, 1),
        (0, -1, 2),
        (-1, LEAST, -1),
        (3, -(10**7), -2),
        (2, 4, 1),
        (MOST, LEAST, -MOST),
        (LEAST, MOST, MOST),
        (MOST, 0, 1),
    ],
)
def test_one_slice_serves_every_size(start, end, step):
    model, _ = node_model("Slice", [floats(5), i64(start), i64(end), i64(0), i64(step)], 13, symbolic=True)
    compiled = isomorph.compile(model)
    for size in range(7):
        assert_close(compiled.run({"x0": floats(size)}).values(), [floats(size)[start:end:step]])


def test_softmax_over_a_slice_that_is_empty_at_large_sizes():
    model = parse("""
        g (float[n,3] x) => (y) <int64[1] start = {-2}, int64[1] end = {100}> {
            last = Slice(x, start, end)
            y = Softmax<axis = 0>(last)
        }""")
    compiled = isomorph.compile(model)
    for rows in 1, 7, 101, 500:
        feeds = {"x": floats(rows, 3)}
        assert_close(compiled.run(feeds).values(), onnxruntime_outputs(model, feeds))


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pads_fed_at_run_time_may_cut_or_exceed_the_axis(mode):
    compiled = isomorph.compile(node_model("Pad", [floats(4), i64(0, 0)], 19, fed=2, mode=mode)[0])
    for before, after in itertools.product([-1, 0, 2, 9], [-2, 0, 3, 11]):
        kept = floats(4)[max(-before, 0) : 4 - max(-after, 0)]
        expected = np.pad(kept, (max(before, 0), max(after, 0)), mode)
        assert_close(compiled.run({"x0": floats(4), "x1": i64(before, after)}).values(), [expected])


def test_reshape_target_fed_at_run_time():
    x = floats(2, 3, 4)
    compiled = isomorph.compile(node_model("Reshape", [x, i64(0, 0, 0)], 14, fed=2)[0])
    for target, shape in ((0, -1, 2), (2, 6, 2)), ((-1, 0, 0), (2, 3, 4)), ((1, 24, 1), (1, 24, 1)):
        assert_close(compiled.run({"x0": x, "x1": i64(*target)}).values(), [x.reshape(shape)])
    for target, message in ((5, 1, -1), "cannot be reshaped"), ((-1, -1, 2), "more than one"), ((-2, 3, -4), "of -2"):
        with pytest.raises(isomorph.Error, match=f'(?s)Reshape "tested".*{message}'):
            compiled.run({"x0": x, "x1": i64(*target)})
    assert compile_count(compiled) <= 1


def test_a_size_from_another_shape_that_is_zero_copies():
    compiled = isomorph.compile(
        parse("""g (float[a,b] x, float[c,d] like) => (y) { target = Shape(like)  y = Reshape(x, target) }""")
    )
    assert compiled.run({"x": floats(2, 3), "like": floats(3, 2)})["y"].shape == (3, 2)
    assert compiled.run({"x": floats(2, 3), "like": floats(0, 3)})["y"].shape == (2, 3)


def test_symbolic_sizes_broadcast_in_every_way():
    compiled = isomorph.compile(node_model("Sub", [floats(1, 1), floats(1, 1)], 14, fed=2, symbolic=True)[0])
    for a, b in itertools.product(itertools.product([0, 1, 3], repeat=2), repeat=2):
        feeds = {"x0": floats(*a), "x1": floats(*b, seed=1)}
        if any({m, n} == {0, 3} for m, n in zip(a, b, strict=True)):
            with pytest.raises(isomorph.Error, match="cannot be broadcast"):
                compiled.run(feeds)
        else:
            assert_close(compiled.run(feeds).values(), [feeds["x0"] - feeds["x1"]])
    assert compile_count(compiled) <= 2


def test_squeeze_without_axes_follows_the_sizes():
    compiled = isomorph.compile(node_model("Squeeze", [floats(1, 1)], 13, symbolic=True)[0])
    for shape in (2, 3), (1, 3), (2, 1), (1, 1):
        assert_close(compiled.run({"x0": floats(*shape)}).values(), [floats(*shape).squeeze()])


def test_axes_fed_at_run_time():
    x = floats(2, 3, 4)
    compiled = isomorph.compile(node_model("ReduceSum", [x, i64(0)], 13, fed=2, symbolic=True, keepdims=0)[0])
    for axes in (0,), (2, 1), (-1,), (0,):
        assert_close(compiled.run({"x0": x, "x1": i64(*axes)}).values(), [x.sum(axes)])


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("iji,j->ij", [(3, 2, 3), (2,)]),
        ("iii", [(3, 3, 3)]),
        ("Ba,c", [(2, 3), (4,)]),
        ("ij,ij->", [(2, 3), (1, 3)]),
        ("i...j,->...", [(2, 3, 4), ()]),
    ],
)
@pytest.mark.parametrize("symbolic", [False, True])
def test_einsum(equation, shapes, symbolic):
    inputs = [floats(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    outputs = run_node("Einsum", inputs, 12, fed=len(inputs), symbolic=symbolic, equation=equation)
    assert_close(outputs, [np.asarray(np.einsum(equation, *inputs))])


@pytest.mark.parametrize("exponent", [1, 2, 3, -1, 0.5, 0, 2.5])
def test_cheap_powers_keep_the_special_cases(exponent):
    x = f32(-np.inf, -2, -0.0, 0, 0.3, 7, np.inf, np.nan)
    (cheap,) = run_node("Pow", [x, f32(exponent)], 15)
    with np.errstate(all="ignore"):
        expected = np.power(x, np.full_like(x, exponent))
    assert_close([cheap], [expected])
    np.testing.assert_array_equal(np.signbit(cheap[expected == 0]), np.signbit(expected[expected == 0]))


def test_integer_powers_are_exact():
    bases, exponents = i64(3, -7, 2, -1, -1, 1, 0, 5, -1), i64(39, 21, 62, 1001, 1000, -4, 0, -1, -3)
    expected = i64(3**39, -(7**21), 2**62, -1, 1, 1, 1, 0, -1)
    assert_close(run_node("Pow", [bases, exponents], 15, fed=2), [expected])


def test_half_precision_sums_accumulate_in_single():
    ones = np.ones((1, 4096), np.float16)
    assert run_node("ReduceSum", [ones], 13)[0] == 4096
    assert run_node("MatMul", [ones, ones.T], 13)[0] == 4096
    assert run_node("ReduceMean", [ones * 100], 13)[0] == 100
    assert (run_node("Softmax", [np.zeros(2**17, np.float16)], 13)[0] == 2**-17).all()


def test_the_largest_of_values_with_nan_is_the_nan():
    x = f32(1, np.nan, 5, np.nan)
    assert run_node("ArgMax", [x], 13)[0] == 1
    assert run_node("ArgMin", [x], 13, select_last_index=1)[0] == 3


def test_log_sum_exp_of_infinities():
    x = f32(-np.inf, -np.inf, np.inf, 1, 1000, 1000).reshape(3, 2)
    assert_close(run_node("ReduceLogSumExp", [x, i64(1)], 18, keepdims=0), [f32(-np.inf, np.inf, 1000 + np.log(2))])


def test_shape_arithmetic_needs_one_compile():
    model = parse("""
        g (float[n,c,h,w] x) => (y, steps) <int64 two = {2}, int64[1] first = {0}, int64[1] rest = {-1}> {
            sizes = Shape(x)
            height = Gather(sizes, two)
            half = Div(height, two)
            rows = Unsqueeze(half, first)
            batch = Shape<end = 1>(x)
            target = Concat<axis = 0>(batch, rows, rest)
            y = Reshape(x, target)
            limit = Cast<to = 1>(height)
            zero = Constant<value_float = 0.0>()
            one = Constant<value_float = 1.0>()
            steps = Range(zero, limit, one)
        }""")
    compiled = isomorph.compile(model)
    for shape in (1, 3, 4, 5), (2, 1, 6, 2):
        feeds = {"x": floats(*shape)}
        assert_close(compiled.run(feeds).values(), onnxruntime_outputs(model, feeds))
    assert compile_count(compiled) <= 1


def test_functions_pass_on_attributes_defaults_and_omitted_inputs():
    model = parse("""
        g (float[3] x) => (given, default) {
            given = local.Outer<slope = 0.5>(x)
            default = local.Outer(x)
        }
        <domain: "local", opset_import: ["" : 21, "local" : 1]>
        Outer <slope> (x) => (y) { y = local.Inner<alpha: float = @slope>(x) }
        <domain: "local", opset_import: ["" : 21]>
        Inner <alpha: float = 0.25> (x, low) => (y) { t = LeakyRelu<alpha: float = @alpha>(x)  y = Clip(t, low) }""")
    assert_close(isomorph.compile(model).run({"x": f32(-4, 0, 4)}).values(), [f32(-2, 0, 4), f32(-1, 0, 4)])


def test_a_function_that_calls_itself_is_an_error():
    model = parse("""
        g (float[3] x) => (y) { y = local.Again(x) }
        <domain: "local", opset_import: ["local" : 1]> Again (x) => (y) { y = local.Again(x) }""")
    with pytest.raises(isomorph.Error, match="call themselves"):
        isomorph.compile(model)


def test_every_blocker_is_listed_at_once():
    model = parse("""
        g (float[3] x, float[4] z, bool c) => (a, b, d, e) {
            t = Foo(x)
            a = Bar(t)
            b = Relu<leak = 1>(x)
            d = Add(x, z)
            e = If(c) <then_branch = yes () => (r) { r = Baz(x) }, else_branch = no () => (r) { r = Foo(x) }>
        }""")
    with pytest.raises(isomorph.Error) as raised:
        isomorph.compile(model)
    for blocker in 'Foo "t" and 1 more', "Bar", "Baz", '"leak"', "cannot be broadcast":
        assert blocker in str(raised.value)


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize("opset", [11, 13])
def test_hardmax_of_an_empty_axis_is_empty(opset, symbolic):
    assert_like_onnxruntime("Hardmax", [floats(2, 0)], opset, symbolic=symbolic)


@pytest.mark.parametrize("fed", [0, 3])
@pytest.mark.parametrize(("op_type", "wanted"), [("Sum", 60000), ("Mean", 20000)])
def test_a_partial_sum_of_halves_does_not_overflow(op_type, wanted, fed):
    terms = [np.float16([value]) for value in (60000, 60000, -60000)]
    assert_close(run_node(op_type, terms, 13, fed=fed), [np.float16([wanted])])


@pytest.mark.parametrize("fed", [1, 2])
def test_a_minus_one_beside_a_zero_is_open(fed):
    with pytest.raises(isomorph.Error, match="cannot be worked out"):
        run_node("Reshape", [floats(0, 4), i64(0, -1)], 21, fed=fed)


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize(("taps", "stride"), [(1, 2), (1, 3), (2, 5)])
def test_same_padding_of_a_transposed_kernel_shorter_than_its_stride(taps, stride, mode, symbolic):
    inputs = [floats(1, 2, 3), floats(2, 2, taps), floats(2)]
    model, feeds = node_model("ConvTranspose", inputs, 21, symbolic=symbolic, strides=[stride], auto_pad=mode)
    assert_close(isomorph.compile(model).run(feeds).values(), ReferenceEvaluator(model).run(None, feeds))
