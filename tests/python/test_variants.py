"""Calls that the first compile of a model does not serve."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import isomorph
from commands import report
from graphs import SANITIZED, assert_refused, build, run_python
from isomorph.testing import compile_count, interpret
from nodes import assert_close, floats, node_model, onnxruntime_outputs


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def addition(second="m"):
    return build(f"(float[n, 2] a, float[{second}, 2] b) => (float[?, 2] y) {{ y = Add(a, b) }}")


def assert_adds(model, n, m):
    np.testing.assert_array_equal(model.run({"a": ramp(n, 2), "b": ramp(m, 2)})["y"], ramp(n, 2) + ramp(m, 2))


@pytest.mark.parametrize("second", ["n", "m"])
def test_a_broken_assumption_compiles_the_general_variant_once(second, empty_cache):
    for compiles in [(1, 2), (0, 0)]:
        model = isomorph.compile(addition(second), cache="weights")
        assert_adds(model, 3, 3)
        assert compile_count(model) == compiles[0]
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(assert_adds, [model] * 4, [3, 1, 5, 4], [1, 4, 1, 4]))
        assert compile_count(model) == compiles[1]
        assert_refused(lambda model=model: assert_adds(model, 3, 2), "Add", "3", "2")


def test_an_unknown_rank_is_specialised(empty_cache):
    model = isomorph.compile(build("(float[] x) => (float[] y) { y = Neg(x) }"))
    for shape in [(2,), (2, 3), (5,), (4, 1), ()]:
        x = np.ones(shape, np.float32)
        np.testing.assert_array_equal(model.run({"x": x})["y"], -x, strict=True)
    assert compile_count(model) == 3
    assert 'Specialised on "x"' in model.as_text()


def test_only_the_latest_specialisations_are_kept():
    graph = "(float[1, 1, 2] x, int64[2] axes) => (float[] y) { y = Unsqueeze(x, axes) }"
    model = isomorph.compile(build(graph), cache=False)
    every = [(a, b) for a in range(-5, 5) for b in range(-5, 5) if a % 5 != b % 5][:40]
    axes = np.zeros(2, np.int64)
    for axes[:] in [*every, every[-1], every[0]]:
        assert (
            model.run({"x": ramp(1, 1, 2), "axes": axes})["y"].shape == np.expand_dims(ramp(1, 1, 2), tuple(axes)).shape
        )
    assert compile_count(model) == 41


def test_a_weight_that_is_also_an_input_may_be_fed():
    model = isomorph.compile(build("(float[2] x, float[2] w) => (float[2] y) { y = Add(x, w) }", w=ramp(2)))
    assert [value.name for value in model.inputs] == ["x"]
    assert model.run({"x": ramp(2), "w": ramp(2) + 5})["y"].tolist() == [5, 7]
    assert model.run({"x": ramp(2)})["y"].tolist() == [0, 2]


@pytest.mark.parametrize("second", ["n", "m"])
def test_a_malformed_call_compiles_nothing(second, empty_cache):
    cold, cached = (isomorph.compile(addition(second), cache="weights") for _ in range(2))
    loaded = isomorph.load(isomorph.compile(addition(second), cache=False).to_bytes())
    for model, compiles in [(cold, 1), (cached, 0), (loaded, 0)]:
        words = ['Add "y"', "sizes 2 and 3", '"a" is f32[3, 2]', '"b" is f32[2, 2]']
        assert_refused(lambda model=model: assert_adds(model, 3, 2), *words)
        assert compile_count(model) == compiles
    assert_adds(loaded, 3, 1)


@pytest.mark.parametrize("condition", ["short", "flag"])
def test_a_check_counts_only_in_the_branch_that_is_taken(condition):
    graph = """(bool[1] flag, float[n] a, float[n] b) => (float[] y) <int64[1] five = {5}> {
        size = Shape(a)  short = Less(size, five)
        y = If(CONDITION) <then_branch = t () => (float[] p) { p = Add(a, b) },
                           else_branch = e () => (float[] q) { q = Concat<axis = 0>(a, b) }> }"""
    model = isomorph.compile(build(graph.replace("CONDITION", condition)), cache=False)
    assert_refused(lambda: model.run({"flag": np.array([True]), "a": ramp(3), "b": ramp(2)}), 'Add "p"')
    assert compile_count(model) == 1
    assert model.run({"flag": np.array([False]), "a": ramp(6), "b": ramp(2)})["y"].shape == (8,)


def test_a_model_that_assumes_nothing_is_saved_without_another_compile():
    model = isomorph.compile(build("(float[n, 2] x) => (float[n, 2] y) { y = Neg(x) }"), cache=False)
    assert isomorph.load(model.to_bytes()).run({"x": ramp(1, 2)})["y"].tolist() == [[0, -1]]
    assert compile_count(model) == 1


RESIDENT = """
import sys
import numpy as np
import isomorph

def megabytes_after(rows, **more):
    model.run({"x": np.ones((2, 2048), np.float32), "b": np.ones((rows, 2048), np.float32), **more})
    model.trim()
    return int(open("/proc/self/statm").read().split()[1]) // 256

model = isomorph.compile(sys.argv[1], threads=1)
before = megabytes_after(2)
print(megabytes_after(1) - before, megabytes_after(2, gain=np.float32([3])) - before, len(model.to_bytes()) >> 20)
"""


def test_variants_share_their_weights(tmp_path, empty_cache):
    graph = """(float[n, 2048] x, float[n, 2048] b, float[1] gain) => (float[?, 2048] y) {
        p = MatMul(x, w)  q = Add(p, b)  r = Relu(q)  y = Mul(r, gain) }"""
    weights = np.random.default_rng(0).standard_normal((2048, 2048), np.float32)
    onnx.save(build(graph, w=weights, gain=np.float32([2])), tmp_path / "m.onnx")
    for _ in ("compiled", "cached"):
        general, overridden, saved = map(int, run_python("-c", RESIDENT, tmp_path / "m.onnx").split())
        assert max(general, overridden) < 8 or SANITIZED  # ASan holds on to what has been freed.
        assert saved == 16


def test_weights_that_differ_in_one_element_are_not_shared():
    graph = "(float[5000] x, int64[1] axes) => (float[] y) { k = Unsqueeze(w, axes)  s = Shape(k)  f = Cast<to = 1>(s)"
    graph += "  z = ScatterElements(w, places, f)  y = Add(x, z) }"
    model = isomorph.compile(build(graph, w=ramp(5000), places=np.int64([0, 1])), cache=False)
    for axis, start in [(0, [1, 5000]), (1, [5000, 1])]:
        assert model.run({"x": 0 * ramp(5000), "axes": np.int64([axis])})["y"][:3].tolist() == [*start, 2]


@pytest.mark.parametrize("order", list(itertools.permutations(["general", "small", "large"])), ids="-".join)
def test_no_sizes_or_subsets_of_weights_need_a_fourth_compile(order):
    graph = """(float[n, 80] x, float[n, 80] z, float[1] gain, float[k] shift, float[80, m] w, int64[1] axes)
        => (float[] y) { a = Add(x, z)  b = MatMul(a, w)  c = Mul(b, gain)  s = ReduceSum(shift)  d = Add(c, s)
                         y = Unsqueeze(d, axes) }"""
    own = {"gain": np.float32([2]), "shift": ramp(3), "w": ramp(80, 80) % 7, "axes": np.int64([0])}
    model = isomorph.compile(build(graph, **own), cache=False)
    calls = {
        "general": [{"z": ramp(1, 80)}],
        "small": [{"gain": np.float32([3])}, {"shift": ramp(5)}, {"shift": ramp(70), "gain": np.float32([-1])}],
        "large": [{"w": ramp(80, 3) % 5}, {"w": ramp(80, 9) % 3, "shift": ramp(1), "z": ramp(1, 80)}],
    }
    for changes in [*(each for kind in order * 2 for each in calls[kind]), {}]:
        feeds = {"x": ramp(2, 80), "z": ramp(2, 80)} | changes
        given = own | feeds
        expected = (given["x"] + given["z"]) @ given["w"] * given["gain"] + given["shift"].sum()
        np.testing.assert_array_equal(model.run(feeds)["y"], expected[None], strict=True)
    assert compile_count(model) <= 3
    assert model.run({"x": ramp(2, 80), "z": ramp(2, 80), "axes": np.int64([1])})["y"].shape == (2, 1, 80)


@pytest.mark.parametrize(
    ("inputs", "first"),
    [
        ("float[] x", "a = Neg(x)"),
        ("float[] x", "a = MaxPool<kernel_shape = [2, 2]>(x)"),
        ("float[] x, float[] z", "a = Add(x, z)"),
        ("float[] x, float[] z", "p = MaxPool<kernel_shape = [2, 2]>(x)  q = Flatten(p)  a = Gemm(q, z)"),
        ("float[2, 3] x, int64[1] axes", "a = Unsqueeze(x, axes)"),
        ("float[n] x, int64[k] sizes", "a = Reshape(x, sizes)"),
    ],
)
@pytest.mark.parametrize(
    ("last", "word"),
    [
        ("Relu<slope = 2>(a)", "attribute"),
        ('Gelu<approximate = "fast">(a)', "attribute"),
        ("Cast(a)", "attribute"),
        ("Relu(a, a)", "unknown input"),
        ("BitwiseNot(a)", "f32"),
    ],
)
def test_a_blocker_behind_a_structural_input_is_found_at_once(inputs, first, last, word, tmp_path):
    onnx.save(build(f"({inputs}) => (float[] y) {{ {first}  y = {last} }}"), path := tmp_path / "m.onnx")
    error = assert_refused(lambda: isomorph.compile(path), '"y"', word)
    assert [blocker["cause"] for blocker in report("inspect", path, status=1)["blockers"]] == [error.cause]


def test_a_guess_at_structure_that_does_not_fit_blocks_nothing():
    graph = "(float[] x, float[] z) => (float[] y) { t = Transpose<perm = [5, 4, 3, 2, 1, 0]>(x)  y = MatMul(t, z) }"
    outputs = isomorph.compile(build(graph)).run({"x": ramp(2, 1, 1, 1, 1, 3), "z": ramp(2)})
    assert outputs["y"].shape == (3, 1, 1, 1, 1)


def test_a_refusal_that_only_a_guess_meets_blocks_nothing():
    inputs = [*[floats(1, 3, 8)] * 3, None, np.ones((1, 3), np.int32), floats(1, 2, 3, 3)]
    source, feeds = node_model("MultiHeadAttention", inputs, 21, fed=6, domain="com.microsoft", num_heads=2)
    for value in source.graph.input:
        value.type.tensor_type.ClearField("shape")
    assert_close(isomorph.compile(source).run(feeds).values(), onnxruntime_outputs(source, feeds))


def test_a_malformed_call_compiles_nothing_for_a_loop_that_it_enters():
    graph = """(float[t, n] a, float[t, m] b) => (float[] y) {
        y = Scan<num_scan_inputs = 2, body = step (float[n] p, float[m] q) => (float[] r) { r = Add(p, q) }>(a, b) }"""
    model = isomorph.compile(build(graph), cache=False)
    assert_refused(lambda: model.run({"a": ramp(4, 3), "b": ramp(4, 2)}), 'Add "r"', "sizes 2 and 3")
    assert compile_count(model) == 1
    assert model.run({"a": ramp(0, 3), "b": ramp(0, 2)})["y"].size == 0
    assert model.run({"a": ramp(4, 3), "b": ramp(4, 1)})["y"].shape == (4, 3)


def test_a_wrong_rank_is_refused_in_plain_words_each_time():
    graph = "(float[] a, float[] b) => (float[] y) { s = Add(a, b)  y = Transpose<perm = [1, 0]>(s) }"
    model = isomorph.compile(build(graph), cache=False)
    wrong = {"a": ramp(2, 2, 2), "b": ramp(2, 2, 2)}
    first, again = (assert_refused(lambda: model.run(wrong), 'Transpose "y"', "f32[?, ?, ?]") for _ in range(2))
    assert str(first) == str(again)
    assert compile_count(model) == 0
    assert model.run(dict.fromkeys("ab", ramp(2, 2)))["y"].tolist() == [[0, 4], [2, 6]]


@pytest.mark.parametrize("op_type", ["Reshape", "Unsqueeze", "Expand"])
def test_a_list_of_the_wrong_rank_is_the_callers_fault(op_type):
    model = isomorph.compile(build(f"(float[n] x, int64[] list) => (float[] y) {{ y = {op_type}(x, list) }}"))
    error = assert_refused(lambda: model.run({"x": ramp(1), "list": np.int64([[1]])}), '"y"', "rank at most 1")
    assert error.code == "shape-mismatch"


@pytest.mark.parametrize("optional", [False, True])
def test_a_sequence_of_unknown_rank_may_mix_ranks(optional):
    kind, opener = ("optional(seq(float[]))", "OptionalGetElement") if optional else ("seq(float[])", "Identity")
    graph = f"({kind} s, int64 i) => (float[] y) {{ all = {opener}(s)  one = SequenceAt(all, i)  y = Neg(one) }}"
    model = isomorph.compile(build(graph), cache=False)
    for items in [ramp(2), ramp(3)], [ramp(2, 3), ramp(4), ramp(1, 2, 2)], [ramp(5), ramp(2, 1, 3)]:
        for position, item in enumerate(items):
            np.testing.assert_array_equal(model.run({"s": items, "i": position})["y"], -item, strict=True)
    assert compile_count(model) == 2


def test_an_optional_input_may_have_an_unknown_rank():
    source = build("""(optional(float[]) x) => (float[] y) { has = OptionalHasElement(x)
        y = If(has) <then_branch = t () => (float[] p) { a = OptionalGetElement(x)  p = Neg(a) },
                     else_branch = e () => (float[] q) { q = Constant<value_floats = [7.0]>() }> }""")
    model = isomorph.compile(source)
    assert model.run({})["y"].tolist() == [7]
    saved = isomorph.load(isomorph.compile(source, shapes={"x": [None, 2]}).to_bytes())
    for each in model, saved:
        assert each.run({"x": ramp(1, 2)})["y"].tolist() == [[0, -1]]


@pytest.mark.parametrize("filters", [2, 6])
def test_integer_weights_of_any_size_may_be_fed(filters):
    graph = "(uint8[1, 2, 5, 5] x, uint8[m, 2, 3, 3] w) => (int32[] y) { y = ConvInteger(x, w, zero) }"
    source = build(graph, w=np.ones((3, 2, 3, 3), np.uint8), zero=np.array(7, np.uint8))
    feeds = {"x": ramp(1, 2, 5, 5).astype(np.uint8), "w": ramp(filters, 2, 3, 3).astype(np.uint8)}
    model = isomorph.compile(source, cache=False)
    for count in filters, filters - 1:
        given = feeds | {"w": feeds["w"][:count]}
        assert_close(model.run(given).values(), onnxruntime_outputs(source, given))
    assert compile_count(model) == 2


@pytest.mark.parametrize("last", ["Add(best, b)", "Gemm<transA = 1>(best, b)"], ids=["assumed", "required"])
def test_a_malformed_call_is_refused_before_any_work(last):
    """The work would meet a bad index."""
    graph = f"""(int64[n] ids, float[m, 2] b) => (float[] y) {{
        rows = Gather(table, ids)  best, places = TopK(rows, two)  y = {last} }}"""
    model = isomorph.compile(build(graph, table=ramp(4, 5), two=np.int64([2])), cache=False)
    for each in model, isomorph.load(model.to_bytes()):
        wrong = {"ids": np.int64([0, 1, 99]), "b": ramp(2, 2)}
        assert_refused(lambda each=each, wrong=wrong: each.run(wrong), '"y"', '"ids" is i64[3]', '"b" is f32[2, 2]')
        assert_refused(lambda each=each, wrong=wrong: each.run(wrong | {"b": ramp(3, 2)}), "index 99")


def test_an_empty_sequence_has_whatever_rank_the_model_needs():
    graph = """(seq(float[]) s) => (seq(float[]) y) {
        y = SequenceMap<body = g (float[] a) => (float[] b) { b = MaxPool<kernel_shape = [2, 2]>(a) }>(s) }"""
    model = isomorph.compile(build(graph), cache=False)
    assert model.run({"s": []})["y"] == []
    assert model.run({"s": [ramp(1, 1, 2, 2)]})["y"][0].tolist() == [[[[3]]]]
    assert_refused(lambda: model.run({"s": [ramp(3)]}), 'MaxPool "b"', "rank")
    assert compile_count(model) == 1


def test_a_point_of_any_length_is_no_structure():
    model = isomorph.compile(build("(float[a, b, c] x, int64[k] at) => (float[] y) { y = GatherND(x, at) }"))
    saved, x = isomorph.load(model.to_bytes()), ramp(3, 4, 5)
    for at in (1,), (1, 2), (1, 2, -1):
        np.testing.assert_array_equal(saved.run({"x": x, "at": np.int64(at)})["y"], x[at], strict=True)


def test_a_fed_weight_is_converted_as_an_input_is():
    graph = """(string[1] x, string[m] words, float[k] w) => (string[] y, float[] z) {
        y = Concat<axis = 0>(x, words)  z = Neg(w) }"""
    source = build(graph, words=np.array(["c"], object), w=ramp(1))
    feeds = {"x": ["a"], "words": ["b", "b"], "w": [1, 2.5]}
    for outputs in isomorph.compile(source).run(feeds), interpret(source, feeds):
        assert (outputs["y"].tolist(), outputs["z"].tolist()) == (["a", "b", "b"], [-1, -2.5])
    assert isomorph.check(source, feeds)


def test_a_clash_of_sizes_that_data_decide_compiles_nothing():
    graph = "(float[n] a, bool[n] keep, float[m] b) => (float[] y) { kept = Compress(a, keep)  y = Add(kept, b) }"
    model = isomorph.compile(build(graph), cache=False)
    feeds = {"a": ramp(4), "keep": ramp(4) > 0}
    assert_refused(lambda: model.run(feeds | {"b": ramp(2)}), 'Add "y"', "sizes 2 and 3")
    assert compile_count(model) == 1
    assert model.run(feeds | {"b": ramp(1)})["y"].tolist() == [1, 2, 3]


@pytest.mark.parametrize("middle", ["0, 4, -1", "0, 4, 4, -1"])
def test_a_deep_network_that_reshapes_back_and_forth_is_saved(middle, tmp_path):
    """Its general variant allows for a zero in each shape, which must not make each layer's sizes a larger formula."""
    layers = "".join(
        f"""s{i} = Shape(x{i}) g{i} = Reshape(x{i}, groups) n{i} = Softmax(g{i}) r{i} = Reshape(n{i}, s{i})
            c{i} = Conv<pads=[1, 1, 1, 1]>(r{i}, w) x{i + 1} = Add(c{i}, t) """
        for i in range(6)
    )
    random = np.random.default_rng(0)
    source = build(
        f"(float[n, 16, h, w] x0, float[m, 16, 1, 1] t) => (float[?, ?, ?, ?] x6) {{ {layers} }}",
        groups=np.array(middle.split(","), np.int64),
        w=random.standard_normal((16, 16, 3, 3), np.float32),
    )
    isomorph.compile(source).save(tmp_path / "model.iso")
    feeds = {"x0": random.standard_normal((2, 16, 9, 14), np.float32), "t": np.ones((1, 16, 1, 1), np.float32)}
    np.testing.assert_allclose(
        isomorph.load(tmp_path / "model.iso").run(feeds)["x6"], interpret(source, feeds)["x6"], atol=1e-4
    )
