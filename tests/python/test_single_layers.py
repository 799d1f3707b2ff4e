"""The faster ways to compute single layers give what their formulas give, at odd, empty and symbolic sizes."""

import re
import resource
import sys
from pathlib import Path

import numpy as np
import pytest

import isomorph
from graphs import build, run_python
from isomorph import ir
from isomorph.testing import compile_logged, evaluate, interpret
from nodes import assert_like_onnxruntime, f32, floats, i64, node_model, onnxruntime_outputs, run_node
from oracle import assert_agrees, assert_same

TO_FIRST, TO_LAST = "Transpose<perm=[0,3,1,2]>", "Transpose<perm=[0,2,3,1]>"
POOL = "kernel_shape=[7,5],pads=[3,2,1,2]"
IMAGES = [(1, 19, 23, 37), (2, 70, 9, 131), (1, 8, 150, 7), (0, 16, 8, 8), (1, 33, 7, 5)]

# Each takes `x` and gives `y`, with the rewrite that it is there for.
GRAPHS = {
    "transpose": (f"y = {TO_LAST}(x)", "transpose-in-registers"),
    "transpose bytes": (f"b = Cast<to=3>(x) y = {TO_FIRST}(b)", "transpose-in-registers"),
    "transpose flags": (f"b = Less(x, zero) y = {TO_LAST}(b)", "transpose-in-registers"),
    "transpose halves": (f"b = Cast<to=10>(x) y = {TO_LAST}(b)", "transpose-in-registers"),
    "transpose doubles": (f"b = Cast<to=11>(x) y = {TO_LAST}(b)", "transpose-in-registers"),
    "flatten a transpose": (f"t = {TO_FIRST}(x) y = Flatten(t)", "transpose-in-registers"),
    "average": (f"y = AveragePool<{POOL}>(x)", "stage-windows"),
    "strided maximum": (f"y = MaxPool<{POOL},strides=[2,3],ceil_mode=1>(x)", "stage-windows"),
    "dilated maximum": (f"y = MaxPool<{POOL},strides=[1,2],dilations=[1,2]>(x)", None),
    "maximum of bytes": (f"b = Cast<to=3>(x) y = MaxPool<{POOL}>(b)", "stage-windows"),
    "maximum, channels last": (f"t = {TO_FIRST}(x) p = MaxPool<{POOL}>(t) y = {TO_LAST}(p)", "stage-windows"),
    "average, turned": (f"t = {TO_FIRST}(x) y = AveragePool<{POOL},strides=[2,2]>(t)", "stage-windows"),
    "places of maxima": (f"m, y = MaxPool<{POOL},strides=[2,2]>(x)", None),
    "softmax": ("y = Softmax(x)", "stage-rows"),
    "classes of a resized image": (
        'r = Resize<mode="linear">(x, "", scales) y = ReduceMax(r, one)',
        "fuse-interpolation",
    ),
    "dynamic quantisation": ("y, s, z = DynamicQuantizeLinear(x)", None),
    "log softmax": ("y = LogSoftmax(x)", "stage-rows"),
    "sum of columns": ("f = Flatten<axis=2>(x) a = Abs(f) y = ReduceSum(a, first)", "stage-columns"),
    "wide strides": ("y = MaxPool<kernel_shape=[2,5],strides=[2,5]>(x)", "stage-windows"),
    "tile": ("y = Tile(x, repeats)", None),
    "every other": ("y = Slice(x, one, end, last, two)", None),
    "sum of a transpose": (f"t = {TO_FIRST}(x) a = Abs(t) y = ReduceMean(a)", None),
    **{f"pad {mode}": (f'y = Pad<mode="{mode}">(x, pads)', None) for mode in ("constant", "edge", "reflect", "wrap")},
}
CONSTANTS = {"zero": f32(0), "repeats": i64(1, 1, 2, 3), "pads": i64(0, 0, 2, 3, 0, 0, 1, 18)}
CONSTANTS |= {
    "first": i64(0),
    "one": i64(1),
    "two": i64(2),
    "last": i64(3),
    "end": i64(2**62),
    "scales": f32(1, 1, 2, 3),
}


def check_graph(name, lanes):
    body, rewrite = GRAPHS[name]
    fired = set()
    for sizes, shapes in [("n,c,h,w", IMAGES), *((str(shape)[1:-1], [shape]) for shape in IMAGES[:2])]:
        source = build(f"(float[{sizes}] x) => (y) {{ {body} }}", **CONSTANTS)
        compiled, firings = compile_logged(source, target=f"host/lanes={lanes}")
        for shape in shapes:
            feeds = {"x": floats(*shape) * 9}
            feeds["x"].flat[5::997] = 0 if name in ("sum of a transpose", "dynamic quantisation") else np.nan
            assert_same(compiled.run(feeds)["y"], interpret(source, feeds)["y"])
        fired |= {each for each, _ in firings()}
    assert rewrite is None or rewrite in fired, name


@pytest.mark.parametrize(("lanes", "side"), [(8, "start"), (16, "end")])
def test_kernels_agree_with_the_formulas_and_stay_in_bounds(lanes, side, monkeypatch):
    monkeypatch.setenv("ISOMORPH_GUARD", side)
    run_python(__file__, lanes)


def awkward(*shape):
    """With ties, zeros of both signs, infinities and NaN."""
    return np.random.default_rng(0).choice(f32(0, -0.0, 1, -1, 1e-42, 2.5, np.inf, -np.inf, np.nan, -np.nan), shape)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.float64, np.int8, np.uint32, np.int32])
@pytest.mark.parametrize("op_type", ["ArgMax", "ArgMin"])
def test_the_first_or_last_extreme_wins_and_nan_is_one(op_type, dtype):
    x = awkward(37, 3, 19).astype(dtype) if np.dtype(dtype).kind == "f" else (floats(37, 3, 19) * 1e9).view(dtype)
    find = np.argmax if op_type == "ArgMax" else np.argmin
    for axis, last in (0, 0), (1, 1), (2, 0), (2, 1):
        expected = x.shape[axis] - 1 - find(np.flip(x, axis), axis) if last else find(x, axis)
        options = {"axis": axis, "keepdims": 0, "select_last_index": last, "symbolic": last}
        np.testing.assert_array_equal(run_node(op_type, [x], 21, **options)[0], expected)


@pytest.mark.parametrize(("element", "temporaries"), [("float", []), ("double", ["8"])])
def test_argmax_stores_at_most_the_maxima(element, temporaries):
    text = isomorph.compile(build(f"({element}[1,19,h,w] x) => (y) {{ y = ArgMax<axis=1>(x) }}")).as_text()
    assert re.findall(r"^  t\d+: (\d+) .* bytes$", text, re.MULTILINE) == temporaries


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [0, 1, 2, 16, 17, 40, 301])
def test_top_k_is_a_stable_sort(count, dtype):
    for x in awkward(301, 301).astype(dtype), floats(301, 301).astype(dtype):
        keys = np.nan_to_num(x.astype(np.float64), nan=1e300, posinf=1e200, neginf=-1e200)
        for axis, largest in (0, 1), (1, 0), (1, 1):
            expected = np.argsort(-keys if largest else keys, axis, stable=True).take(range(count), axis)
            _, found = run_node("TopK", [x, i64(count)], 21, axis=axis, largest=largest, outputs=2)
            np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("shape", [(9, 1, 7), (6, 5, 1), (2, 0, 3), (3, 4, 19)])
@pytest.mark.parametrize(("exclusive", "reverse"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_running_totals(shape, exclusive, reverse):
    for axis, x in (0, floats(*shape)), (1, np.int64(floats(*shape) * 99)), (2, floats(*shape)):
        assert_like_onnxruntime("CumSum", [x, np.int64(axis)], 21, exclusive=exclusive, reverse=reverse)


@pytest.mark.parametrize(("dtype", "exponents"), [(np.float32, (-149, 90)), (np.float64, (-1074, 991))])
def test_a_float_remainder_is_exact_at_any_quotient(dtype, exponents):
    rng = np.random.default_rng(0)
    b = dtype(rng.uniform(1, 2, 40_000) * 2.0 ** rng.integers(*exponents, 40_000))
    near = b * dtype(np.sort(rng.integers(1, 2 ** rng.integers(1, 33, 40_000))) / 2)
    for a in near, np.nextafter(near, 0), -np.nextafter(near, np.inf), dtype(awkward(40_000)):
        with np.errstate(invalid="ignore"):
            for left, right in (a, b), (b, a):
                result, expected = run_node("Mod", [left, right], 21, fed=2, fmod=1)[0], np.fmod(left, right)
                np.testing.assert_array_equal(result, expected)
                assert (np.signbit(result) == np.signbit(expected))[expected == 0].all()


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32])
def test_a_vector_of_integers_is_divided_exactly(dtype):
    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    a, b = rng.integers(limits.min, limits.max + 1, (2, 20_001))
    b = (b >> rng.integers(0, limits.bits, len(b))) | 1
    a[::2] = a[::2] // b[::2] * b[::2] - rng.integers(0, 2, len(a[::2]))
    a[:99], a[99:200] = limits.min, limits.max
    a = np.int64(a.astype(dtype))
    expected = (np.abs(a) // np.abs(b) * np.sign(a) * np.sign(b)).astype(dtype)
    np.testing.assert_array_equal(run_node("Div", [a.astype(dtype), b.astype(dtype)], 21, fed=2)[0], expected)


@pytest.mark.parametrize("shape", [(2500, 1100), (64, 385)])
def test_columns_are_folded_a_few_rows_at_a_time(shape):
    x = np.round(floats(*shape) * 9)
    assert_like_onnxruntime("ReduceSum", [x, i64(0)], 21)
    assert_like_onnxruntime("ArgMin", [x], 21, axis=0)


@pytest.mark.parametrize(("most", "least_score"), [(5, 0.99), (40, 0.2), (2**62, None)])
def test_suppression_orders_more_boxes_as_it_needs_them(most, least_score):
    rng = np.random.default_rng(0)
    corners = rng.random((2, 999, 2), np.float32) * 30
    inputs = [np.concatenate([corners, corners + 20], 2), rng.integers(0, 500, (2, 3, 999)).astype(np.float32) / 500]
    assert_like_onnxruntime(
        "NonMaxSuppression", [*inputs, i64(most), f32(0.5), least_score and f32(least_score)], 21, fed=2
    )


@pytest.mark.unsanitized("the sanitizer's own pages are counted")
def test_tensors_of_two_sizes_keep_their_pages_from_call_to_call():
    body = "a = Tile(x, many) b = CumSum(a, axis) c = ReduceMax(b, first) d = CumSum(c, axis) y = ReduceMax(d)"
    source = build(f"(float[1,n] x) => (y) {{ {body} }}", many=i64(16, 1), axis=np.int64(1), first=i64(0))
    compiled, feeds = isomorph.compile(source, threads=1), {"x": floats(1, 100_000)}
    compiled.trim()
    faults = []
    for _ in range(9):
        compiled.run(feeds)
        faults.append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt)
    assert faults[-1] - faults[4] < 50


@pytest.mark.parametrize("reduction", ["none", "add", "max"])
@pytest.mark.parametrize(
    ("axis", "rows", "sizes"), [(0, (9, 1, 1), "9,4,5"), (1, (1, 9, 1), "6,9,5"), (0, (9, 1, 1), "9,3,5")]
)
def test_expanded_indices_scatter_whole_rows(axis, rows, sizes, reduction):
    body = f's = Shape(u) e = Expand(i, s) y = ScatterElements<axis={axis},reduction="{reduction}">(x, e, u)'
    source = build(f"(float[6,4,5] x, int64{list(rows)} i, float[{sizes}] u) => (y) {{ {body} }}")
    updates = floats(*map(int, sizes.split(",")), seed=1)
    assert_agrees(source, {"x": floats(6, 4, 5), "i": i64(3, -1, 0, 2, 3, -4, 1, 1, 0).reshape(rows), "u": updates})


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


@pytest.mark.unsanitized("the sanitizer's own pages are counted")
@pytest.mark.parametrize(
    ("sizes", "body"),
    [
        ("n,c,w", "y = MaxPool<kernel_shape=[5],pads=[2,2]>(x)"),
        ("1,1,w", "y = MaxPool<kernel_shape=[999],strides=[999],pads=[2,2]>(x)"),
        ("n,c,w", "y = Softmax(x)"),
        ("n,c,w", "s = Softmax(x) y = Cast<to=11>(s)"),
    ],
)
def test_scratch_does_not_grow_with_a_long_row(sizes, body):
    source, feeds = build(f"(float[{sizes}] x) => (y) {{ {body} }}"), {"x": floats(1, 1, 2**22 + 3)}
    compiled = isomorph.compile(source, threads=4)
    before = resident_bytes()
    y = compiled.run(feeds)["y"]
    assert resident_bytes() - before < y.nbytes + feeds["x"].nbytes
    np.testing.assert_allclose(y, isomorph.compile(source, opt_level=0).run(feeds)["y"], rtol=1e-5)


BOXES = np.float32([[1, 2, 30, 9], [-9, -4, 3.3, 5], [7, 7, 7, 7], [20, 3, 11, 1], [15, 8, 60, 70], [40, 40, 50, 50]])


@pytest.mark.parametrize("channels", [3, 21])
@pytest.mark.parametrize("samples", [0, 1, 3])
@pytest.mark.parametrize("mode", ["avg", "max"])
def test_regions_of_any_size_are_aligned_together(mode, samples, channels):
    options = {"mode": mode, "sampling_ratio": samples, "output_height": 3, "output_width": 7, "fed": 3}
    options |= {"coordinate_transformation_mode": "output_half_pixel", "symbolic": samples == 0}
    for count in 6, 0:
        inputs = [floats(2, channels, 13, 32), BOXES[:count], i64(1, 0, 0, 1, 1, 0)[:count]]
        assert_like_onnxruntime("RoiAlign", inputs, 21, **options)


@pytest.mark.parametrize("channels", [3, 21])
def test_regions_of_any_size_are_pooled_together(channels):
    regions = np.column_stack([f32(1, 0, 0, 1, 1, 0), BOXES])
    assert_like_onnxruntime("MaxRoiPool", [floats(2, channels, 13, 32), regions], 21, fed=2, pooled_shape=[3, 7])


@pytest.mark.parametrize("is_sorted", [0, 1])
@pytest.mark.parametrize(("shape", "axis"), [((50_000,), None), ((999, 2), 0), ((0, 2), 0)])
def test_many_distinct_slices(shape, axis, is_sorted):
    x = np.round(floats(*shape) * (9 if axis == 0 else 9999)) + 0
    assert_like_onnxruntime("Unique", [x], 21, outputs=4, axis=axis, sorted=is_sorted)


@pytest.mark.parametrize("spread", [1, 2**52])
@pytest.mark.parametrize("count", [3, 5000])
def test_few_or_many_keys_are_looked_up(count, spread):
    keys = np.arange(-300, 300, 3) * spread
    x = np.append(np.random.default_rng(0).integers(-400, 400, count) * spread, [-(2**63), 2**63 - 1])
    attributes = {"keys_int64s": keys.tolist(), "values_int64s": range(len(keys)), "domain": "ai.onnx.ml"}
    model, feeds = node_model("LabelEncoder", [x], 21, **attributes)
    model.opset_import[1].version = 2
    assert_same(list(isomorph.compile(model).run(feeds).values()), onnxruntime_outputs(model, feeds))


def test_keys_that_do_not_ascend_spoil_no_memory():
    module = ir.parse("isomorph 1 def main(keys: i64[3], x: i64[2]) { y = find_sorted(keys, x) return y }")
    assert evaluate(module, i64(0, 2**40, 1), i64(0, 1)).tolist() == [0, 2]


if __name__ == "__main__":
    for each in GRAPHS:
        check_graph(each, sys.argv[1])
