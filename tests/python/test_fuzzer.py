"""A quick share of `./dev fuzz`, and tests of its judgement."""

import numpy as np
import onnx
import pytest

from graphs import ROOT, run_python
from tests.fuzz.graphs import planted
from tests.fuzz.graphs.builder import BF16
from tests.fuzz.graphs.case import Case
from tests.fuzz.graphs.generate import generate
from tests.fuzz.graphs.liberties import Liberties, Mode
from tests.fuzz.graphs.noise import NoisyRun
from tests.fuzz.graphs.peer import consult
from tests.fuzz.graphs.rounding import complaint
from tests.fuzz.graphs.shrink import shrink
from tests.fuzz.graphs.stretches import cut_at
from tests.fuzz.graphs.trial import OPTIMISED, try_case

f32 = np.float32
DEFAULT, EXACT = Mode.of({}), Mode.of({"exact": True})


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


@pytest.mark.parametrize("bug", planted.BUGS)
def test_a_bug_can_still_be_planted(bug):
    name, right, _ = planted.BUGS[bug]
    assert (ROOT / "src" / name).read_text().count(right) == 1


@pytest.mark.parametrize(("second", "is_wrong"), [([0], False), ([1], True), ([0, 1], True)])
def test_one_more_compile_for_a_new_size_or_value_is_a_failure(second, is_wrong):
    nodes = list(onnx.parser.parse_graph("g () => () { y = ReduceMax(x, axes) }").node)
    feeds = [{"x": np.ones((70, 2), f32), "axes": np.int64(axes)} for axes in ([0], second, [0])]
    dtypes = {"x": np.dtype(f32), "axes": np.dtype(np.int64), "y": np.dtype(f32)}
    case = Case(nodes, {"x": (70, 2), "axes": ("count",)}, ["y"], {}, dtypes, feeds, {})
    assert ("structure" in (try_case(0, case, (OPTIMISED,)).complaint or "")) == is_wrong


def case_of(body, x, **weights):
    nodes = list(onnx.parser.parse_graph(f"g () => () {{ {body} }}").node)
    case = Case(nodes, {"x": x.shape}, ["y"], weights, {}, [], {})
    values = case.stepwise({"x": x})
    case.dtypes.update({name: array.dtype for name, array in (values | weights).items()})
    return case, values


def is_refused(body, x, y, mode=DEFAULT, **weights):
    """Whether the judge complains of `y` as the result of those nodes on `x`."""
    case, values = case_of(body, x, **weights)
    return bool(complaint(case, {"y": np.array(y, values["y"].dtype)}, values, mode))


@pytest.mark.parametrize(
    ("body", "x", "y", "is_wrong"),
    [
        ("y = Sqrt(x)", [4], [2], False),
        ("y = Sqrt(x)", [4], [2.0000002], True),
        ("y = Neg(x)", [0], [0], True),
        ("y = Exp(x)", [0], [1.000001], False),
        ("y = Exp(x)", [0], [1.0001], True),
        ("y = Exp(x)", [0, 30], [1.0001, np.exp(30)], True),
        ("y = Exp(x)", [np.nan], [1], True),
        ("a = Exp(x) y = Floor(a)", [0, 0.5], [0, 1], False),
        ("a = Exp(x) y = Floor(a)", [0, 0.5], [1, 0], True),
    ],
)
def test_only_rounding_is_forgiven(body, x, y, is_wrong):
    assert is_refused(body, f32(x), y) == is_wrong


@pytest.mark.parametrize(
    ("x", "y", "mode", "is_wrong"),
    [
        ([[1, 1]], [[0.9e-4]], DEFAULT, False),
        ([[1, 1]], [[1.1e-4]], DEFAULT, True),
        ([[1, 1]], [[1e-7]], EXACT, False),
        ([[1, 1]], [[1e-5]], EXACT, True),
        ([[1, 1], [1e20, 0]], [[0.01], [5e19]], DEFAULT, True),
        ([[0, 0], [1, 0]], [[-0.0], [0.5]], DEFAULT, False),
        ([[0, 0], [1, 0]], [[1e-30], [0.5]], DEFAULT, True),
        ([[1e-39, 0]], [[0]], DEFAULT, False),
        ([[np.inf, np.inf]], [[np.inf]], DEFAULT, True),
    ],
)
def test_a_product_is_judged_by_its_own_terms(x, y, mode, is_wrong):
    assert is_refused("y = MatMul(x, w)", f32(x), y, mode, w=f32([[0.5], [-0.5]])) == is_wrong


@pytest.mark.parametrize(("y", "is_wrong"), [(7, False), (6, True)])
def test_whole_numbers_stay_whole(y, is_wrong):
    body, weights = "a = MatMul(x, w) b = Div(a, total) y = Floor(b)", {"w": f32([[3], [7]]), "total": f32(10)}
    assert is_refused(body, f32([[7, 7]]), [[y]], **weights) == is_wrong


@pytest.mark.parametrize("neighbour", [1e6, 0.5])
def test_whole_numbers_stay_whole_beside_others(neighbour):
    x, y = f32([[7, 7], [neighbour, 0]]), [[69], [np.floor(3 * neighbour)]]
    assert is_refused("a = MatMul(x, w) y = Floor(a)", x, y, w=f32([[3], [7]]))


@pytest.mark.parametrize(("mode", "is_wrong"), [(DEFAULT, False), (EXACT, True)])
def test_exact_flushes_no_factor(mode, is_wrong):
    assert is_refused("y = MatMul(x, w)", f32([[1e30, 0]]), [[0]], mode, w=f32([[1e-39], [0.5]])) == is_wrong


@pytest.mark.parametrize(("second", "is_wrong"), [(1.00003, False), (1.001, True)])
def test_near_values_may_tie(second, is_wrong):
    body = "a = MatMul(x, w) b = Concat<axis=0>(a, a) values, y = TopK<axis=0>(b, k)"
    x = f32([[second], [1], [0], [0], [0], [0]])
    assert is_refused(body, x, [[0], [1]], w=f32([[0.3]]), k=np.int64([2])) == is_wrong


@pytest.mark.parametrize("total", ["MatMul(x, w)", "ReduceSum(x)"])
@pytest.mark.parametrize("last", ["Identity", "Sigmoid"])
@pytest.mark.parametrize(("other", "is_wrong"), [(0, True), (-1, True), (-3e38, False)])
def test_only_terms_that_overflow_both_ways_give_nan(total, last, other, is_wrong):
    x, w = f32([[3e38, other] * 2]), np.full((4, 1), 1.5, f32)
    assert is_refused(f"a = {total} y = {last}(a)", x, [[np.nan]], w=w) == is_wrong


@pytest.mark.parametrize(("y", "is_wrong"), [(1e34, False), (7e34, True)])
def test_terms_that_nearly_overflow_both_ways_keep_their_bound(y, is_wrong):
    assert is_refused("y = MatMul(x, w)", f32([[2e38, -2e38]]), [[y]], w=f32([[1.5], [1.5]])) == is_wrong


@pytest.mark.parametrize(("total", "columns"), [("MatMul(x, w)", 2), ("ReduceSum(x, axes)", 1)])
@pytest.mark.parametrize(("y", "is_wrong"), [(1e32, False), (1e37, True)])
def test_an_order_that_avoids_an_overflow_still_rounds(total, columns, y, is_wrong):
    x = f32([[3e38] * 32 + [-3e38] * 32] * 2)
    weights = {"w": np.full((64, 2), 1.1, f32), "axes": np.int64([1]), "zero": f32(0)}
    body = f"a = {total} none = Mul(a, zero) is_lost = IsNaN(none) y = Where(is_lost, zero, a)"
    assert is_refused(body, x, np.full((2, columns), y), EXACT, **weights) == is_wrong


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("mode", "is_wrong"), [(DEFAULT, False), (EXACT, True)])
def test_a_scale_that_follows_may_keep_a_sum_from_overflowing(dtype, mode, is_wrong):
    large = np.finfo(dtype).max
    weights = {"w": np.full((2, 1), 1.5, dtype), "scale": dtype(0.01)}
    x, y = np.full((1, 2), large, dtype), [[large * 0.03]]
    assert is_refused("a = MatMul(x, w) y = Mul(a, scale)", x, y, mode, **weights) == is_wrong


@pytest.mark.parametrize(("size", "is_wrong"), [(2e38, False), (2e37, True)])
def test_only_a_mean_that_may_overflow_spoils_a_normalisation(size, is_wrong):
    x, weights = f32([[[size, -size] * 2]]), {"scale": f32([1]), "shift": f32([0])}
    assert is_refused("y = InstanceNormalization(x, scale, shift)", x, np.full_like(x, np.nan), **weights) == is_wrong


@pytest.mark.parametrize(("size", "other", "is_wrong"), [(2e38, -3, False), (2e38, 3, True), (2e36, -3, True)])
def test_only_a_gate_that_may_overflow_both_ways_spoils_a_recurrent_layer(size, other, is_wrong):
    weights = {"w": f32([[[4, other]]]), "r": f32([[[0.5]]])}
    assert is_refused("y = RNN<hidden_size=1>(x, w, r)", f32([[[size, size]]]), [[[[-1]]]], **weights) == is_wrong


@pytest.mark.parametrize(("x", "is_wrong"), [(1e-45, False), (0, True)])
def test_a_merged_scale_keeps_a_term_that_it_would_take_to_zero(x, is_wrong):
    weights = {"half": f32(0.5), "w": f32([[1.5]])}
    assert (
        is_refused("a = Mul(x, half) y = MatMul(a, w)", f32([[1e-45], [x]]), [[1e-45], [1e-45]], **weights) == is_wrong
    )


@pytest.mark.parametrize(("size", "is_wrong"), [(2e38, False), (1e38, True)])
def test_a_sum_that_may_overflow_may_meet_its_own_sigmoid_of_zero(size, is_wrong):
    body, weights = "a = MatMul(x, w) gate = Sigmoid(a) y = Mul(a, gate)", {"w": f32([[1.5], [-2.5]])}
    assert is_refused(body, f32([[size, size]]), [[np.nan]], EXACT, **weights) == is_wrong


@pytest.mark.parametrize(("other", "is_wrong"), [(-0.99999994e30, False), (-0.9e30, True)])
def test_a_sum_that_cancels_may_put_the_next_one_at_a_pole(other, is_wrong):
    body = "a = MatMul(x, w) b = Add(a, shift) c = Div(top, b) y = Relu(c)"
    weights = {"w": f32([[1.5], [1.5]]), "shift": f32(0.5), "top": f32(-1)}
    assert is_refused(body, f32([[1e30, other]]), [[1e-3]], EXACT, **weights) == is_wrong


@pytest.mark.parametrize("total", ["MatMul(x, w)", "ReduceSum(x)"])
@pytest.mark.parametrize(("size", "y", "is_wrong"), [(2e38, np.nan, False), (2e38, np.inf, True), (2e37, np.nan, True)])
def test_terms_that_overflow_may_meet_an_infinite_one(total, size, y, is_wrong):
    assert is_refused(f"y = {total}", f32([[size, size, -np.inf]]), [[y]], w=f32([[1.5]] * 3)) == is_wrong


@pytest.mark.parametrize("step", ["MaxPool<kernel_shape=[2]>(x)", "GlobalMaxPool(x)", "ReduceMax(x)"])
@pytest.mark.parametrize(("y", "is_wrong"), [(0.0, False), (-0.0, False), (1e-45, True)])
def test_either_zero_wins_a_tie(step, y, is_wrong):
    assert is_refused(f"y = {step}", f32([[[-0.0, 0.0]]]), [[[y]]]) == is_wrong
    assert is_refused(f"y = {step}", f32([[[-0.0, -1]]]), [[[0.0]]])


def test_a_recurrent_layer_without_features_is_judged():
    weights = {"w": np.zeros((1, 1, 0), f32), "r": f32([[[0.5]]])}
    assert is_refused("y = RNN<hidden_size=1>(x, w, r)", np.zeros((1, 1, 0), f32), [[[[1]]]], **weights)


@pytest.mark.parametrize(("x", "is_wrong"), [(-90, False), (-80, True)])
def test_a_sigmoid_in_a_branch_may_be_zero_for_a_denormal(x, is_wrong):
    then = "t () => (float[] q) { a = Sigmoid(x) b = Mul(x, a) q = Div(w, b) }"
    body = f"y = If<then_branch = {then}, else_branch = e () => (float[] p) {{ p = Neg(x) }}>(c)"
    case, values = case_of(body, f32([x] * 50), w=f32([-1.5]), c=np.array(True))
    case.dtypes.update(dict.fromkeys("abqp", np.dtype(f32)))
    assert bool(complaint(case, {"y": f32([np.inf] * 50)}, values, DEFAULT)) == is_wrong


def test_positive_terms_do_not_overflow_downwards():
    assert is_refused("y = MatMul(x, w)", f32([[3e38, 3e38]]), [[-np.inf]], w=f32([[1.5], [1.5]]))


@pytest.mark.parametrize(
    ("x", "y", "is_wrong"),
    [
        ([2e38, -2e38, 2e38], np.inf, False),
        ([2e38, -2e38, 2e38], -np.inf, True),
        ([2e38, -2e38, 2e38], np.nan, True),
        ([3e38, 3e38, 0], -5, True),
        ([3e38, 3e38, np.nan], 7, True),
    ],
)
@pytest.mark.parametrize("total", ["MatMul(x, w)", "ReduceSum(x)"])
def test_an_overflow_excuses_only_what_some_order_gives(total, x, y, is_wrong):
    assert is_refused(f"y = {total}", f32([x]), [[y]], EXACT, w=np.full((3, 1), 1.1, f32)) == is_wrong


def test_a_fused_multiply_add_may_keep_the_first_infinity():
    assert not is_refused("y = MatMul(x, w)", f32([[1e37, -1e37]]), [[np.inf]], EXACT, w=f32([[1e37], [2e37]]))


def test_a_cut_does_not_hide_the_floor_that_forbids_a_merge():
    nodes = list(onnx.parser.parse_graph("g () => () { a = Sub(x, shift) b = MatMul(a, w) y = Floor(b) }").node)
    weights, feeds, made = {"shift": f32(7), "w": f32([[0.3]])}, {"x": f32([[7]])}, f32([[-1e-7]])
    case = Case(nodes, {"x": (1, 1)}, ["y"], weights, dict.fromkeys([*weights, *"xaby"], np.dtype(f32)), [], {})
    cut = cut_at(case, {"b": made})
    assert complaint(cut, {"b_made": made, "y": f32([[-1]])}, cut.stepwise(feeds | {"b": made}), DEFAULT)


def test_a_score_that_overflows_excuses_no_other_batch():
    ones = np.ones((2, 1, 1, 4), f32)
    k = ones * f32([1, 3e38]).reshape(2, 1, 1, 1)
    assert is_refused("y = Attention(x, k, v)", ones, ones * f32([7, np.nan]).reshape(2, 1, 1, 1), k=k, v=ones)


@pytest.mark.parametrize(("y", "is_wrong"), [(1e-38, False), (0, True)])
def test_a_bias_is_not_flushed(y, is_wrong):
    x, weights = np.zeros((1, 1, 2), f32), {"w": f32([[[0.3, 0.4]]]), "b": f32([1e-38])}
    assert is_refused("y = Conv(x, w, b)", x, [[[y]]], **weights) == is_wrong


@pytest.mark.parametrize(("shift", "is_wrong"), [(100, False), (1000, True)])
def test_only_a_small_shift_counts_among_the_terms(shift, is_wrong):
    body, weights = "a = Sub(x, shift) y = MatMul(a, w)", {"shift": f32(shift), "w": f32([[0.3]])}
    assert is_refused(body, f32([[shift]]), [[1e-5]], **weights) == is_wrong


def test_noise_in_a_loop_does_not_reach_what_the_trip_alone_decides():
    body = """a = Exp(x)
      y = Loop(trips, yes, a) <body = b (int64 i, bool go, float[] old) => (bool on, float[] new) {
        on = Identity(go)  number = Cast<to=1>(i)  scale = Add(number, w)  new = Resize(old, "", scale) }>"""
    nodes = list(onnx.parser.parse_graph(f"g () => () {{ {body} }}").node)
    weights = {"trips": np.array(2), "yes": np.array(True), "w": f32([1])}
    dtypes = dict.fromkeys([*"xawy", "old", "new", "number", "scale"], np.dtype(f32))
    dtypes |= dict.fromkeys(["trips", "i"], np.dtype(np.int64)) | dict.fromkeys(["yes", "go", "on"], np.dtype(bool))
    case = Case(nodes, {"x": (3,)}, ["y"], weights, dtypes, [], {})
    assert complaint(case, {"y": np.full(6, 1.5, f32)}, case.stepwise({"x": np.zeros(3, f32)}), DEFAULT)


@pytest.mark.parametrize(
    ("x", "precision", "is_wrong"), [(1e-39, "bf16", False), (1e-39, "f32", True), (2e-38, "bf16", True)]
)
def test_only_that_precision_lets_a_cast_to_bfloat16_flush(x, precision, is_wrong):
    assert is_refused("y = Cast<to=16>(x)", f32([x]), [0], Mode.of({"precision": precision})) == is_wrong


@pytest.mark.parametrize(
    ("step", "precision", "is_wrong"),
    [
        ("Mul(x, w)", "bf16", False),
        ("Mul(x, w)", "f32", True),
        ("Min(x, w)", "bf16", False),
        ("Min(x, w)", "f32", True),
        ("Transpose(x)", "bf16", True),
        ("Pad(x, pads)", "bf16", True),
    ],
)
def test_that_precision_also_flushes_what_is_computed_in_bfloat16(step, precision, is_wrong):
    x, w = np.array([1e-39], BF16), np.array([0.7], BF16)
    assert is_refused(f"y = {step}", x, [0], Mode.of({"precision": precision}), w=w, pads=np.array([0, 0])) == is_wrong


def test_that_precision_keeps_the_sign_of_a_zero():
    assert is_refused("y = Neg(x)", np.zeros(1, BF16), [0], Mode.of({"precision": "bf16"}))


def test_a_half_is_one_number_for_all_its_readers():
    x = np.float16([0.37])
    kept, rounded = f32(x) ** 2, x * x
    assert not is_refused("a = Mul(x, x) y = Sub(a, w)", x, kept - rounded, w=rounded)
    assert is_refused("a = Mul(x, x) y = Sub(a, w)", x, kept - rounded, EXACT, w=rounded)
    assert is_refused("a = Mul(x, x) b = Cast<to=1>(a) c = Cast<to=10>(b) y = Sub(a, c)", x, kept - rounded)


@pytest.mark.parametrize(("last", "is_wrong"), [("Identity(gap)", False), ("Where(is_less, gap, gap)", True)])
def test_only_a_comparison_that_is_read_rounds_a_half(last, is_wrong):
    x = np.float16([0.37])
    picks = " ".join(f"a{i + 1} = Abs(a{i})" for i in range(12))
    body = f"a0 = Mul(x, x) {picks} is_less = Less(a12, w) gap = Sub(a12, w) y = {last}"
    assert is_refused(body, x, f32(x) ** 2 - x * x, w=x * x) == is_wrong


def test_the_judge_finds_which_halves_were_rounded():
    x = np.linspace(1, 2, 64).astype(np.float16)
    case, values = case_of("a = Mul(x, x) b = Max(a, x) c = Mul(b, x) d = Mul(c, x) y = Mul(d, x)", x)
    only_c_rounded = (f32((f32(x) ** 3).astype(np.float16)) * x * x).astype(np.float16)
    noisy = NoisyRun(Liberties(case, values, DEFAULT))
    with np.errstate(all="ignore"):
        noisy.guess_what_stayed_wide({"y": only_c_rounded})
    assert noisy.likely_wide == {"a", "b", "d"}


@pytest.mark.parametrize(("step", "is_wrong"), [("Sign", False), ("Floor", True)])
def test_the_search_leaves_rounded_what_becomes_a_whole_number(step, is_wrong):
    x = np.linspace(1, 2, 64).astype(np.float16)
    picks = " ".join(f"a{i + 1} = Abs(a{i})" for i in range(12))
    body = f"a0 = Mul(x, x) {picks} factor = {step}(a12) gap = Sub(a12, w) y = Mul(gap, factor)"
    wide = f32(x) ** 2
    assert is_refused(body, x, (wide - x * x) * getattr(np, step.lower())(wide), w=x * x) == is_wrong


@pytest.mark.parametrize(
    ("x", "r", "y", "is_wrong"),
    [(1e-8, 0.5, 1e-8, False), (1e-8, 0.5, 1e-4, True), (1, np.inf, np.nan, False), (1, 0.5, np.nan, True)],
)
def test_a_peers_recurrent_layer_is_excused_for_known_causes_alone(x, r, y, is_wrong):
    body = "y = RNN<hidden_size=1>(x, w, r, , lengths)"
    case, values = case_of(body, f32([[[x]]]), w=f32([[[1]]]), r=f32([[[r]]]), lengths=np.int32([1]))
    _, objection = consult(case, None, values | {"y": f32([[[[y]]]])})
    assert bool(objection) == is_wrong


@pytest.mark.parametrize(("x", "is_wrong"), [(1e-45, False), (1, True)])
def test_only_a_scale_that_underflows_leaves_the_zero_point_open(x, is_wrong):
    case, values = case_of("codes, scale, y = DynamicQuantizeLinear(x)", f32([0, x]))
    _, objection = consult(case, None, values | {"y": np.array(7, np.uint8)})
    assert bool(objection) == is_wrong
