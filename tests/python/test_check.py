"""`check` and `diff`, as functions and as commands."""

import shlex
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

import isomorph
from commands import command, report
from graphs import assert_refused, build
from isomorph.testing import compile_count, planted_fault
from nodes import floats

DIFFERS = 3
NETWORK = build(
    """(float[n,8,10,10] x) => (float[n,8,10,10] y, float[n,8,10,10] side) {
        [early] t = Tanh(x)  [stem] a = Conv(t, p)  [turn] b = Transpose <perm = [0,1,3,2]> (a)
        [spatial] c = Conv <group = 8, pads = [1,1,1,1]> (b, d)  [swap] e = Transpose <perm = [0,1,3,2]> (c)
        [late] f = Softmax <axis = 1> (e)  [head] g = Conv(f, q)  [act] h = Relu(g)
        [last] y = Transpose <perm = [0,1,3,2]> (h)  [aside] side = Abs(x) }""",
    p=floats(8, 8, 1, 1),
    q=floats(8, 8, 1, 1, seed=1),
    d=floats(8, 1, 3, 3),
)
FEEDS = {"x": floats(2, 8, 10, 10)}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(NETWORK, "model.onnx")
    np.savez("x.npz", **FEEDS)


def compare(actual, expected, **options):
    """How `check` judges a model that gives `actual`."""
    actual = np.asarray(actual)
    kind = onnx.helper.np_dtype_to_tensor_dtype(actual.dtype)
    x, y = (onnx.helper.make_tensor_value_info(name, kind, actual.shape) for name in "xy")
    graph = onnx.helper.make_graph([onnx.helper.make_node("Identity", ["x"], ["y"])], "same", [x], [y])
    source = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 21)])
    return isomorph.check(source, {"x": actual}, expected={"y": expected}, **options).outputs["y"]


def assert_reproduces(reproducer, fault):
    onnx.checker.check_model(onnx.load_from_string(reproducer.model), full_check=True)
    assert isomorph.check(reproducer.model, reproducer.feeds)
    with planted_fault(fault):
        assert not isomorph.check(reproducer.model, reproducer.feeds)


# check


def test_a_correct_model_agrees_on_given_and_on_seeded_inputs():
    given, seeded = isomorph.check(NETWORK, FEEDS), isomorph.check("model.onnx")
    assert given
    assert seeded
    assert (given.random_inputs, seeded.random_inputs) == ([], ["x"])
    assert 0 < given.outputs["y"].relative_error < 1e-5
    assert "side: agrees exactly" in str(given)
    assert report("check", "model.onnx")["outputs"][0]["absolute_error"] == seeded.outputs["y"].absolute_error
    assert isomorph.diff(NETWORK, FEEDS) is None
    assert report("diff", "model.onnx")["reproducer"] is None


def test_a_planted_fault_fails_the_outputs_that_it_reaches():
    with planted_fault("depthwise"):
        checked = isomorph.check(NETWORK, FEEDS, outputs=["c", "side"])
    assert not checked
    assert checked.outputs["side"]
    assert checked.outputs["c"].absolute_error == pytest.approx(1, rel=1e-4)
    assert checked.outputs["c"].outliers == checked.outputs["c"].elements == 1600
    with planted_fault("absent"):
        assert_refused(lambda: isomorph.check(NETWORK, FEEDS), "rewrite_names")


@pytest.mark.usefixtures("empty_cache")
def test_a_planted_fault_reaches_neither_the_cache_nor_other_compiles():
    with planted_fault("product"):
        assert not isomorph.check(NETWORK, FEEDS)
        model = isomorph.compile(NETWORK, cache="weights")
        assert not isomorph.check(NETWORK, FEEDS)
    assert compile_count(model) == 1
    assert isomorph.check(NETWORK, FEEDS, expected=model.run(FEEDS))


@pytest.mark.parametrize(
    ("actual", "expected", "problem"),
    [
        (np.float32([1, np.nan, np.inf, -0.0]), np.float32([1, np.nan, np.inf, 0]), ""),
        (np.float32([1, np.nan]), np.float32([1, 2]), "at [1], is nan instead of 2"),
        (np.float32([1, 2]), np.float32([1, np.nan]), "is 2 instead of nan"),
        (np.float32([np.inf]), np.float32([-np.inf]), "is inf instead of -inf"),
        (np.float32([3e38]), np.float32([np.inf]), "instead of inf"),
        (np.float32([[1, 1], [1.0001, 1]]), np.ones((2, 2), np.float32), ""),
        (np.float32([[1, 1], [1.01, 1]]), np.ones((2, 2), np.float32), "1 of 4 elements are off; the worst, at [1, 0]"),
        (np.float32([-1e30, -1e30, 1, 2]), np.float32([-1e30, -1e30, 1, 3]), "is 2 instead of 3"),
        (np.float32([1e5, 2e5, 3e5, 4e5, 0.5]), np.float32([1e5, 2e5, 3e5, 4e5, 0.6]), ""),
        (np.float32([0, 0]), np.float32([2e-8, 1e-8]), "is 0 instead of 1.99999999e-08"),
        (np.float32([2.0001e-20, 1e-26]), np.float32([2e-20, 0]), ""),
        (np.float32([0]), np.float32([1e-42]), ""),
        (np.float32([1e-8, 0]), np.float32([0, 0]), ""),
        (np.float64([2e-14]), np.float64([1e-14]), "1 of 1"),
        (np.float16([2.4e-7]), np.float16([1.8e-7]), ""),
        (np.float64([1 + 1e-7]), np.float64([1]), "1 of 1"),
        (np.float16([1.005]), np.float16([1]), ""),
        (np.float16([1.1]), np.float16([1]), "1 of 1"),
        (np.array([1.02], ml_dtypes.bfloat16), np.array([1], ml_dtypes.bfloat16), ""),
        (np.int64([2**60 + 1]), np.int64([2**60]), f"is {2**60 + 1} instead of {2**60}"),
        (np.uint64([2**64 - 1]), np.uint64([2**64 - 2]), f"is {2**64 - 1} instead"),
        (np.uint8([1]), np.uint8([2]), "is 1 instead of 2"),
        (np.array([True]), np.array([False]), "1 of 1"),
        (np.array(["a", "b"], object), ["a", "b"], ""),
        (np.array(["a", "b"], object), ["a", "c"], 'is "b" instead of "c"'),
        (np.float32([1, 1]), np.float32([[1, 1]]), "it is f32[2] instead of f32[1, 2]"),
        (np.float32([1]), np.float64([1]), "it is f32[1] instead of f64[1]; to compare the values, make the expected"),
        (np.float16([45000]), np.float16([np.inf]), "instead of inf; float16 may have overflowed"),
        (np.zeros((0, 2), np.float32), np.zeros((0, 2), np.float32), ""),
    ],
)
def test_what_counts_as_a_difference(actual, expected, problem):
    comparison = compare(actual, expected)
    assert bool(comparison) == (not problem), str(comparison)
    assert problem in comparison.problem


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_large_values_excuse_only_a_few_moderate_errors_in_the_small_ones(dtype):
    # As a detector's output has boxes in pixels beside scores.
    expected = np.concatenate([np.linspace(0, 6400, 400), np.linspace(0, 1, 8000)]).astype(dtype)

    def with_scores(where, error):
        actual = expected.copy()
        actual[400:][where] += dtype(error)
        return compare(actual, expected)

    assert "agrees on the whole" in str(with_scores(slice(3), 0.15))
    assert not with_scores(slice(None), 0.15)
    assert "1 of 8400 elements are off" in with_scores(0, 2).problem


def test_codes_may_be_off_by_one_but_not_all_the_same_way():
    source = build("(float[100] x) => (uint8[100] y) { y = QuantizeLinear(x, scale) }", scale=np.float32(1))
    codes = np.arange(10, 110)

    def judged(errors):
        return isomorph.check(source, {"x": np.float32(codes)}, expected={"y": np.uint8(codes + errors)})

    assert judged(codes % 3 - 1)
    assert judged(codes < 15)
    assert "100 of 100 codes" in str(judged(1))
    assert not judged(-(codes % 2))


@pytest.mark.parametrize("size", [100, 10_000, 1_000_000])
@pytest.mark.parametrize(("output", "error"), [("q", 8), ("q", 100), ("y", 70)])
def test_a_few_plainly_wrong_codes_fail_an_output_of_any_size(size, output, error):
    scale = np.float32(1 / 32)
    source = build(
        "(float[n] x) => (q, y) { q = QuantizeLinear(x, scale)  y = DequantizeLinear(q, scale) }", scale=scale
    )
    rng = np.random.default_rng(0)
    codes = rng.integers(1, 255, size)

    def judged(errors):
        expected = np.uint8(codes + errors) if output == "q" else np.float32(codes + errors) * scale
        return isomorph.check(source, {"x": np.float32(codes) * scale}, expected={output: expected}, outputs=[output])

    noise = rng.integers(-1, 2, size) * (rng.random(size) < 0.1)
    inward = np.where(codes < 128, 1, -1)
    assert judged(noise)
    assert judged(np.where(np.arange(size) < 20, 2 * inward, noise))
    for count in 1, 20:
        assert not judged(np.where(np.arange(size) < count, error * inward, noise))


def test_many_stray_floats_are_no_drift():
    expected = np.linspace(0, 1, 1_000_000).astype(np.float16)
    assert not compare(expected + np.float16(0.15) * (np.arange(expected.size) < 20), expected)


def test_tolerances_can_be_set():
    actual, expected = np.float32([100.5, 0]), np.float32([100, 0])
    assert [bool(compare(actual, expected, rtol=rtol, atol=0)) for rtol in (0.01, 0.001)] == [True, False]
    assert [bool(compare(actual, expected, rtol=0, atol=atol)) for atol in (0.6, 0.4)] == [True, False]
    assert "y: DIFFERS" in command("check", "model.onnx", "--rtol", "0", status=DIFFERS).stdout
    command("check", "model.onnx", "--rtol", "0", "--atol", "0.001")
    for bad in (-1, np.nan, np.inf):
        assert_refused(lambda bad=bad: isomorph.check(NETWORK, rtol=bad), "rtol")
        command("check", "model.onnx", f"--atol={bad}", status=2)


def test_only_what_follows_a_coarse_rounding_is_judged_coarsely():
    source = build(
        """(float[64] x) => (float[64] plain, float[64] halved, float[64] coded) {
            plain = Exp(x)  h = Cast <to = 10> (x)  e = Exp(h)  halved = Cast <to = 1> (e)
            q = QuantizeLinear(plain, scale)  coded = DequantizeLinear(q, scale) }""",
        scale=np.float32(0.02),
    )
    checked = isomorph.check(source)
    assert checked
    assert [output.tolerance for output in checked.outputs.values()] == [0.001, 0.01, 0.05]
    assert isomorph.check(NETWORK, FEEDS, precision="bf16", target="host/lanes=16")


def test_random_operators_draw_the_same_on_both_sides():
    source = build(
        "(float[50] x) => (float[50] y) { a = RandomNormalLike(x)  b = RandomUniformLike(x)  y = Sub(a, b) }"
    )
    assert isomorph.check(source)


def test_sequences_and_maps():
    source = build("""(float[2,2] x) => (seq(float) rows, seq(map(int64, float)) table) {
        rows = SplitToSequence(x)  table = ai.onnx.ml.ZipMap <classlabels_int64s = [7, 3]> (x) }""")
    feeds = {"x": np.float32([[0.1, 2], [3, 4]])}
    rows, table = [feeds["x"][:1], feeds["x"][1:]], [{3: 2.0, 7: 0.1}, {3: 4.0, 7: 3.0}]

    def problems(**changes):
        checked = isomorph.check(source, feeds, expected={"rows": rows, "table": table} | changes)
        return "".join(output.problem for output in checked.outputs.values())

    assert isomorph.check(source, feeds)
    assert problems() == ""
    assert "2 parts instead of 1" in problems(rows=rows[:1])
    assert "in rows.0, " in problems(rows=rows[::-1])
    assert "is 4 instead of 5" in problems(table=[table[0], {3: 5.0, 7: 3.0}])
    assert "keys" in problems(table=[table[0], {4: 4.0, 7: 3.0}])

    onnx.save(source, "parts.onnx")
    command("run", "parts.onnx", "--output", "parts.npz")
    command("check", "parts.onnx", "--expected", "parts.npz")
    np.savez("fewer.npz", **{name: array for name, array in np.load("parts.npz").items() if name != "rows.1"})
    assert "2 parts instead of 1" in command("check", "parts.onnx", "--expected", "fewer.npz", status=DIFFERS).stdout


def test_expected_outputs_serve_a_compiled_file_too():
    model = isomorph.compile(NETWORK)
    model.save("model.iso")
    outputs = model.run(FEEDS)
    np.savez("right.npz", **outputs)
    np.savez("wrong.npz", y=outputs["y"] * np.nan, side=outputs["side"])
    for name in ("model.onnx", "model.iso"):
        assert report("check", name, "-i", "x.npz", "--expected", "right.npz")["agrees"]
        wrong = report("check", name, "-i", "x.npz", "--expected", "wrong.npz", status=DIFFERS)
        assert [(output["agrees"], output["absolute_error"]) for output in wrong["outputs"]] == [
            (False, "inf"),
            (True, 0),
        ]
    assert isomorph.check(model.to_bytes(), FEEDS, expected=outputs)
    assert "--expected" in command("check", "model.iso", status=1).stderr
    assert "ONNX" in command("diff", "model.iso", status=1).stderr


def test_expected_outputs_must_be_just_the_outputs():
    side = np.abs(FEEDS["x"])
    np.savez("other.npz", side=side, z=side)
    cause = report("check", "model.onnx", "-i", "x.npz", "--expected", "other.npz", status=1)["error"]["cause"]
    assert cause == 'nothing is expected of the output "y"; the expected "z" is no output'
    np.savez("unnamed.npz", side)
    np.save("side.npy", side)
    for name in ("unnamed.npz", "side.npy", "side=side.npy"):
        command("check", "model.onnx", "-i", "x.npz", "--value", "side", "--expected", name)
    assert_refused(lambda: isomorph.check(NETWORK, FEEDS, expected={}), '"y"', '"side"')
    assert "2 outputs" in command("check", "model.onnx", "--expected", "side.npy", status=1).stderr


def test_some_outputs_can_be_checked_against_a_file_of_all():
    command("run", "model.onnx", "-i", "x.npz", "-o", "all.npz")
    checked = report("check", "model.onnx", "-i", "x.npz", "--expected", "all.npz", "--value", "side")
    assert [output["name"] for output in checked["outputs"]] == ["side"]


def test_an_output_that_is_all_nan_on_both_sides_is_no_success():
    assert "all NaN on both sides" in compare(np.float32([np.nan] * 3), np.float32([np.nan] * 3)).problem
    assert str(compare(np.float32([np.nan, 1]), np.float32([np.nan, 1]))) == "y: agrees exactly"
    source = build("(float[4] x) => (y, n) { n = Neg(x)  [root] r = Sqrt(n)  y = Exp(r) }")
    assert [bool(output) for output in isomorph.check(source).outputs.values()] == [False, True]
    found = isomorph.diff(source)
    assert (found.node, found.rewrite, found.reproducer) == ('Sqrt "root"', None, None)
    onnx.save(source, "nan.onnx")
    for name in "check", "diff":
        assert not report(name, "nan.onnx", status=DIFFERS)["agrees"]
        assert "gives numbers" in command(name, "nan.onnx", status=DIFFERS).stdout


def test_nan_that_is_put_right_does_not_mislead_diff():
    source = build("""(float[4,4] x) => (y) { n = Neg(x)  r = Sqrt(n)  bad = IsNaN(r)  w = Where(bad, x, r)
        [dense] y = MatMul(w, w) }""")
    with planted_fault("product"):
        assert isomorph.diff(source).node == 'MatMul "dense"'


def test_a_verdict_on_random_inputs_says_so():
    command("run", "model.onnx", "-i", "x.npz", "-o", "all.npz")
    assert "on random inputs" in command("check", "model.onnx", "--expected", "all.npz", status=DIFFERS).stdout


def test_a_model_that_cannot_run_is_an_error_and_no_difference():
    np.savez("short.npz", x=floats(2, 8))
    for name in ("check", "diff"):
        assert report(name, "model.onnx", "-i", "short.npz", status=1)["error"]["code"] == "bad-input"
        command(name, "absent.onnx", status=1)


# diff


def test_a_fault_that_survives_exposing_is_found_at_its_node():
    with planted_fault("depthwise"):
        found = isomorph.diff(NETWORK, FEEDS, outputs=["side", "y", "e"])
    assert (found.node, found.value.name, found.rewrite) == ('Conv "spatial"', "c", "depthwise")
    assert found.reproducer.nodes == ['Conv "spatial"']
    assert_reproduces(found.reproducer, "depthwise")


def test_a_fault_that_exposing_hides_is_found_by_its_rewrite():
    with planted_fault("fuse-epilogue"):
        assert isomorph.check(
            NETWORK, FEEDS, outputs=[node.output[0] for node in NETWORK.graph.node if node.name != "act"]
        )
        found = isomorph.diff(NETWORK, FEEDS, output="small.onnx")
    assert (found.node, found.value, found.rewrite) == ('Relu "act"', None, "fuse-epilogue")
    assert 'fuse-epilogue at Relu "act"' in str(found)
    assert found.reproducer.nodes == ['Conv "head"', 'Relu "act"']
    assert_reproduces(found.reproducer, "fuse-epilogue")
    with planted_fault("fuse-epilogue"):
        assert not isomorph.check("small.onnx", dict(np.load("small.npz")))
    assert report("check", "small.onnx", "-i", "small.npz")["random_inputs"] == []


def test_the_command_writes_a_model_and_says_how_to_run_it():
    # With no tolerance, the last bits of the first node are a difference.
    words, node = ["diff", "model.onnx", "--rtol", "0", "--shape", "x=1,8,10,10"], 'Tanh "early"'
    found = report(*words, "-o", "it's small.onnx", status=DIFFERS)
    assert (found["node"], found["reproducer"]["nodes"]) == (node, [node])
    assert command(*shlex.split(found["reproducer"]["command"])[1:], status=DIFFERS).stderr == ""
    command("check", "it's small.onnx", "--input", "it's small.npz")
    assert node in command(*words, status=DIFFERS).stdout
    onnx.checker.check_model("model.diff.onnx", full_check=True)


def test_a_reproducer_may_have_no_inputs():
    onnx.save(build("() => (float[99] y) { a = RandomUniform <shape = [99]> ()  y = Tanh(a) }"), "noise.onnx")
    found = report("diff", "noise.onnx", "--rtol", "0", status=DIFFERS)
    command(*shlex.split(found["reproducer"]["command"])[1:], status=DIFFERS)


def test_the_reproducer_never_replaces_the_model_or_its_inputs():
    for path in ("model.onnx", "x.onnx", "small.npz"):
        assert "would replace" in command("diff", "model.onnx", "-i", "x.npz", "-o", path, status=1).stderr
    with planted_fault("product"):
        assert_refused(lambda: isomorph.diff("model.onnx", output="./model.onnx"), "output")
    assert Path("model.onnx").read_bytes() == NETWORK.SerializeToString()


def test_a_reproducer_is_written_whole_or_not_at_all():
    Path("folder.onnx").mkdir()
    Path("folder.npz").write_text("earlier")
    command("diff", "model.onnx", "--rtol", "0", "-o", "folder.onnx", status=1)
    with planted_fault("product"):
        for path in ("absent/small.onnx", "folder.onnx"):
            with pytest.raises(isomorph.Error, match=path) as refusal:
                isomorph.diff(NETWORK, FEEDS, output=path)
            assert refusal.value.code == "io"
    assert Path("folder.npz").read_text() == "earlier"


def test_a_fault_that_stops_the_compiled_model_is_a_difference():
    source = build(
        """(float[4,4] x) => (float[4,4] y) { [before] a = Abs(x)  [dense] p = MatMul(a, small)
            [index] i = Cast <to = 7> (p)  [pick] g = Gather(table, i)  [after] y = Add(g, a) }""",
        small=np.full((4, 4), 0.01, np.float32),
        table=np.float32([5]),
    )
    with planted_fault("product"):
        assert_refused(lambda: isomorph.check(source), "out of range")
        found = isomorph.diff(source)
    assert "out of range" in found.outputs["y"].problem
    assert (found.node, found.rewrite, found.reproducer.nodes) == ('MatMul "dense"', "product", ['MatMul "dense"'])
    assert "exposing" not in str(found)
    assert_refused(lambda: isomorph.diff(source, target="none"), "no target")


def test_a_reproducer_carries_external_packed_and_fixed_values():
    source = build(
        """(float[n,6] x, float gain) => (float[m,5] y) {
            size = Shape(x)  r = Reshape(x, size)  w = DequantizeLinear(codes, scale)
            [dense] p = MatMul(r, w)  [louder] s = Mul(p, gain)  y = Tanh(s) }""",
        codes=np.arange(-8, 22).clip(-8, 7).reshape(6, 5).astype(ml_dtypes.int4),
        scale=np.float32(0.01),
    )
    onnx.save(source, "outside.onnx", save_as_external_data=True, size_threshold=0)
    with planted_fault("fuse-epilogue"):
        found = isomorph.diff("outside.onnx", constants={"gain": 2})
    assert found.reproducer.nodes == ['DequantizeLinear "w"', 'MatMul "dense"', 'Mul "louder"']
    assert_reproduces(found.reproducer, "fuse-epilogue")
    weights = {
        w.name: onnx.numpy_helper.to_array(w) for w in onnx.load_from_string(found.reproducer.model).graph.initializer
    }
    assert (weights["gain"], weights["codes"].ravel().tolist()[6:10]) == (2, [-2, -1, 0, 1])


def test_a_fault_inside_a_branch_is_cut_out_with_its_branch():
    source = build(
        """(bool flag, bfloat16[4,4] x) => (float[4,4] y) {
            w = Cast <to = 1> (x)  [choice] c = If(flag) <
                then_branch = yes () => (float[4,4] a) { p = MatMul(w, w)  [inner] a = Neg(p) },
                else_branch = no () => (float[4,4] b) { b = Identity(w) }>
            y = Abs(c) }"""
    )
    with planted_fault("fuse-epilogue"):
        found = isomorph.diff(source, {"flag": True}, rtol=1e-3)
    assert (found.node, found.rewrite, found.reproducer.nodes) == ('If "choice"', "fuse-epilogue", ['If "choice"'])


def test_a_fault_in_no_rewrite_is_said_to_be_so():
    class Spoil(isomorph.transform.Mutator):
        def visit_call(self, call):
            return isomorph.ir.op.get("exp")(call.args[0]) if call.op == isomorph.ir.op.get("tanh") else None

    found = isomorph.diff(NETWORK, FEEDS, passes=[Spoil()])
    assert (found.node, found.rewrite, found.reproducer.nodes) == ('Tanh "early"', None, ['Tanh "early"'])
