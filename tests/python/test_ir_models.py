"""A program in the IR, as a module or as text, is a model like any other."""

import pickle
import shlex
from pathlib import Path

import numpy as np
import pytest

import isomorph
from commands import command, report
from graphs import assert_refused
from isomorph import ir
from isomorph.testing import compile_count, interpret, planted_fault
from nodes import floats

DIFFERS = 3
W = floats(8, 8, seed=1)
TEXT = f"""// A small network.
isomorph 1
def main(x: f32[n, 8], gain: f32[]) with (output_names=["y", "total"]) {{
  early = tanh(x)
  dense = matmul(early, f32[8, 8]{{bytes "{W.tobytes().hex()}"}})
  louder = multiply(dense, gain)
  return (abs(louder), sum(x, axis=[], keepdims=false))
}}"""
X = floats(3, 8)
FEEDS = {"x": X, "gain": np.float32(2)}
DENSE = np.tanh(X) @ W


def program(text):
    return ir.parse(f"isomorph 1 {text}")


def assert_runs(model, feeds=FEEDS):
    outputs = model.run(feeds)
    assert list(outputs) == ["y", "total"]
    np.testing.assert_allclose(outputs["y"], np.abs(DENSE * 2), rtol=1e-4, atol=1e-5)


def ports(values):
    return {value.name: value.shape for value in values}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("net.ir").write_text(TEXT)


@pytest.fixture(params=["module", "file", "bytes"])
def source(request):
    return {"module": ir.parse(TEXT), "file": "net.ir", "bytes": TEXT.encode()}[request.param]


# compile


def test_it_is_saved_and_pickled_with_its_names(source):
    model = isomorph.compile(source)
    model.save("net.iso")
    for twin in model, isomorph.load("net.iso"), pickle.loads(pickle.dumps(model)):
        assert (ports(twin.inputs), ports(twin.outputs)) == ({"x": ("n", 8), "gain": ()}, {"y": ("n", 8), "total": ()})
        assert_runs(twin)


def test_text_is_known_by_its_content():
    Path("net.onnx").write_text("\ufeff" + "// A long licence.\n" * 1000 + TEXT)
    assert_runs(isomorph.compile("net.onnx"))
    Path("cut.ir").write_text("isomorph 1\ndef main(x: f32[2]) { return exp(x }")
    assert assert_refused(lambda: isomorph.compile("cut.ir"), "cut.ir:2:").code == "syntax"


def test_outputs_without_names_are_numbered():
    assert list(isomorph.compile(program("def main(x: f32[]) { return exp(x) }")).run({"x": 0})) == ["output"]
    pair = program("def two(x: f32[]) { return (x, exp(x)) } def main(x: f32[]) { return @two(x) }")
    assert isomorph.compile(pair).run({"x": 0}) == {"output0": 0, "output1": 1}
    assert isomorph.compile(pair, outputs=["output1"]).run({"x": 0}) == {"output1": 1}
    misnamed = program('def main(x: f32[]) with (output_names=["a", "b"]) { return x }')
    assert_refused(lambda: isomorph.compile(misnamed), "output_names")


def test_any_variable_of_main_can_be_an_output(source):
    outputs = isomorph.compile(source, outputs=["dense", "total", "x"]).run(FEEDS)
    assert list(outputs) == ["dense", "total", "x"]
    np.testing.assert_allclose(outputs["dense"], DENSE, rtol=1e-4, atol=1e-5)
    np.testing.assert_array_equal(outputs["x"], X)
    assert_refused(lambda: isomorph.compile(source, outputs=["absent"]), '"absent"')


def test_an_output_may_have_the_name_of_an_input():
    module = program('def main(x: f32[n, 8]) with (output_names=["x"]) { return negate(x) }')
    np.testing.assert_array_equal(isomorph.compile(module, outputs=["x"]).run({"x": X})["x"], -X)
    assert isomorph.diff(module, {"x": X}) is None


def test_two_outputs_cannot_share_a_name():
    module = program('def main(x: f32[2]) with (output_names=["a", "a"]) { return (exp(x), x) }')
    assert_refused(lambda: isomorph.compile(module), 'two different outputs are named "a"')


def test_a_seed_makes_random_operators_repeat():
    module = program("def main() { return uniform(random_key(seed=[]), dtype=f32, shape=[8]) }")
    one, other, unseeded = (isomorph.compile(module, seed=seed) for seed in (1, 2, None))
    assert list(one.run()["output"]) == list(one.run()["output"]) != list(other.run()["output"])
    assert list(unseeded.run()["output"]) != list(unseeded.run()["output"])
    assert isomorph.check(module)


def test_shapes_fix_or_rename_symbols(source):
    fixed = isomorph.compile(source, shapes={"x": (3, None)})
    assert (fixed.inputs[0].shape, fixed.outputs[0].shape) == ((3, 8), (3, 8))
    assert_runs(fixed)
    assert_refused(lambda: fixed.run(FEEDS | {"x": floats(2, 8)}), "axis 0")
    renamed = isomorph.compile(source, shapes={"x": ("batch", 8)})
    assert renamed.outputs[0].shape == ("batch", 8)
    assert_runs(renamed)


def test_a_size_reaches_attributes_branches_and_closures():
    module = program("""def main(x: f32[n, 2], flag: bool[]) {
      flatten = fn(a: f32[n, 2]) { return reshape(a, shape=[2 * n]) }
      return if flag { return flatten(x) } else { return iota(dtype=f32, extent=2 * n) } }""")
    model = isomorph.compile(module, shapes={"x": (2, 2)})
    assert model.outputs[0].shape == (4,)
    assert model.call("main", np.ones((2, 2), np.float32), np.True_).tolist() == [1, 1, 1, 1]
    assert model.call("main", np.ones((2, 2), np.float32), np.False_).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("facts", "words"),
    [
        ({"shapes": {"z": (1,)}}, "no input"),
        ({"shapes": {"a": (1, 2, 3)}}, "rank"),
        ({"shapes": {"a": (1, 3)}}, "fixed sizes"),
        ({"shapes": {"a": (1, "any")}}, "size any for 2"),
        ({"shapes": {"a": (1, 2), "b": (2,)}}, "size 2 for n, which is 1"),
        ({"shapes": {"pair": ()}}, "no tensor"),
        ({"constants": {"b": ["text"]}}, "does not fit"),
    ],
)
def test_facts_that_do_not_fit_are_refused(facts, words):
    module = program("def main(a: f32[n, 2], b: f32[n], pair: (f32[], f32[])) { return a }")
    assert assert_refused(lambda: isomorph.compile(module, **facts), words).code == "bad-option"


def test_constants_are_no_inputs(source):
    model = isomorph.compile(source, constants={"gain": 2})
    assert list(ports(model.inputs)) == ["x"]
    assert_runs(model, {"x": X})
    assert_runs(isomorph.compile(source, constants=FEEDS), {})


def test_a_constant_can_give_a_symbol():
    module = program("def main(count: index[n]) { return iota(dtype=i64, extent=n) }")
    model = isomorph.compile(module, constants={"count": 3})
    assert (model.outputs[0].shape, model.run()["output"].tolist()) == ((3,), [0, 1, 2])


def test_a_main_that_calls_itself_takes_facts_only_from_outside():
    module = program("""def main(x: f32[n], times: i64[]) -> f32[?] {
      return if less(times, i64(1)) { return x }
             else { return @main(concat(x, x, axis=0), subtract(times, i64(1))) } }""")
    model = isomorph.compile(module, shapes={"x": (1,)}, constants={"times": 2}, outputs=["output"])
    assert model.run({"x": np.float32([7])})["output"].tolist() == [7, 7, 7, 7]


# The cache


@pytest.mark.usefixtures("empty_cache")
def test_a_file_is_cached_and_all_levels_above_0_share_the_entry():
    counts = [compile_count(isomorph.compile("net.ir", opt_level=level)) for level in (3, 3, 2, 1, 0, 0)]
    assert counts == [1, 0, 0, 0, 1, 0]
    assert_runs(isomorph.compile("net.ir"))


def test_a_module_is_cached_only_on_request(empty_cache):
    assert [compile_count(isomorph.compile(ir.parse(TEXT))) for _ in range(2)] == [1, 1]
    assert not any(W[0].tobytes() in path.read_bytes() for path in empty_cache.rglob("*") if path.is_file())
    assert not (empty_cache / "models").exists()
    models = [isomorph.compile(ir.parse(TEXT), cache="weights") for _ in range(2)]
    assert [compile_count(model) for model in models] == [1, 0]
    assert_runs(models[1])


@pytest.mark.usefixtures("empty_cache")
def test_modules_that_differ_only_in_names_or_weights_share_no_entry():
    def compiled(param="x", size="n", first="a", second="b", weight=1):
        body = f"{first} = add({param}, f32({weight}))  {second} = negate({first})  return {second}"
        return isomorph.compile(program(f"def main({param}: f32[{size}]) {{ {body} }}"), outputs=["a"], cache="weights")

    feeds = {"x": np.float32([1])}
    assert compiled().run(feeds)["a"] == 2
    assert compile_count(compiled()) == 0
    assert compiled(weight=2).run(feeds)["a"] == 3
    assert compiled(first="b", second="a").run(feeds)["a"] == -2
    assert ports(compiled(param="z").inputs) == {"z": ("n",)}
    assert ports(compiled(size="m").inputs) == {"x": ("m",)}


# check and diff


def test_it_is_checked(source):
    assert isomorph.check(source, FEEDS)
    assert isomorph.check(source).random_inputs == ["x", "gain"]
    assert isomorph.diff(source, FEEDS) is None
    np.testing.assert_allclose(interpret(source, FEEDS, ["dense"])["dense"], DENSE, rtol=1e-4, atol=1e-5)
    with planted_fault("product"):
        assert [bool(output) for output in isomorph.check(source, FEEDS).outputs.values()] == [False, True]


def test_results_of_every_kind_are_checked():
    module = program("""type Either { Left(f32[4]), Right(f32[4]) }
      def main(x: f32[4]) { y = exp(x)  return (Left(y), fn(a: f32[4]) { return add(a, y) }, (y, x)) }""")
    other = ir.parse(str(module).replace("Either.Left(", "Either.Right(").replace("(Left(", "(Right("))
    assert isomorph.check(module)
    assert isomorph.diff(module) is None
    assert "another constructor" in isomorph.check(module, passes=[lambda _: other]).outputs["output0"].problem


def test_a_long_list_is_checked():
    module = program("""type Chain { End(), Link(f32[], Chain) }
      def grow(left: f32[], chain: Chain) -> Chain {
        return if less(left, f32(1)) { return chain } else { return @grow(subtract(left, f32(1)), Link(left, chain)) } }
      def main(length: f32[]) { return @grow(length, End()) }""")
    assert isomorph.check(module, {"length": 30_000}).outputs["output"].elements == 30_000


def test_only_a_module_with_main_is_checked():
    module = program("def other(x: f32[]) { return x }")
    for judge in isomorph.check, isomorph.diff:
        assert_refused(lambda judge=judge: judge(module), "main")
    assert_refused(lambda: isomorph.compile(module, outputs=["x"]), "main")


def test_a_result_that_is_no_tuple_is_judged_by_its_coarsest_rounding():
    module = program("""def halved(x: f32[64]) { return cast(exp(cast(x, dtype=f16)), dtype=f32) }
      def main(x: f32[64]) { return @halved(x) }""")
    assert isomorph.check(module).outputs["output"].tolerance == 0.01


@pytest.mark.parametrize(
    ("fault", "node", "nodes"),
    [("product", 'matmul "dense"', 1), ("fuse-epilogue", 'multiply "louder"', 3)],
)
def test_a_fault_is_cut_out_as_text(source, fault, node, nodes):
    with planted_fault(fault):
        found = isomorph.diff(source, FEEDS, output="small.ir")
        assert not isomorph.check("small.ir", dict(np.load("small.npz")))
    assert (found.node, found.rewrite) == (node, fault)
    assert len(found.reproducer.nodes) <= nodes
    assert "tanh" not in str(ir.parse(found.reproducer.model.decode()))
    assert isomorph.check(found.reproducer.model, found.reproducer.feeds)


def test_a_reproducer_carries_the_functions_and_symbols_that_it_needs():
    module = program("""def main(x: f32[n, 4], count: i64[]) {
      checked<m> rows: index[m] = count
      flat = reshape(abs(x), shape=[4 * n])
      square = fn(a: f32[4 * n]) { return matmul(reshape(a, shape=[4, n]), reshape(a, shape=[n, 4])) }
      y = square(flat)
      return add(y, sum(iota(dtype=f32, extent=m), axis=[], keepdims=false)) }""")
    with planted_fault("product"):
        found = isomorph.diff(module, {"x": floats(5, 4), "count": 3})
        assert not isomorph.check(found.reproducer.model, found.reproducer.feeds)
    assert found.reproducer.nodes == ['function "square"', 'call "y"']


def test_a_fault_is_followed_through_a_reference():
    module = program("""def main(x: f32[8, 8]) {
      cell = ref(x)
      square = matmul(x, x)
      done = write(cell, square)
      return read(cell) }""")
    with planted_fault("product"):
        found = isomorph.diff(module, {"x": W})
        assert not isomorph.check(found.reproducer.model, found.reproducer.feeds)
    assert found.node == 'matmul "square"'


# The command


def test_the_command_compiles_and_runs_text():
    np.savez("feeds.npz", x=X)
    command("compile", "net.ir", "--shape", "x=3,8", "--constant", "gain=2")
    command("run", "net.iso", "-i", "feeds.npz", "-o", "y=y.npy")
    np.testing.assert_allclose(np.load("y.npy"), np.abs(DENSE * 2), rtol=1e-4, atol=1e-5)
    assert [output["name"] for output in report("check", "net.ir", "--value", "dense")["outputs"]] == ["dense"]
    assert 'matmul "dense"' in [
        node for kernel in report("profile", "net.ir", "--runs", "1")["kernels"] for node in kernel["nodes"]
    ]


def test_the_command_inspects_text():
    found = report("inspect", "net.ir", "--shape", "x=5,8")
    assert [(port["name"], port["shape"]) for port in found["outputs"]] == [("y", [5, 8]), ("total", [])]
    assert (found["operators"]["matmul"], found["weights"]) == (1, {"count": 64, "bytes": 256})
    assert (found["arithmetic"]["flops"], found["blockers"]) == (2 * 5 * 64, [])
    Path("bad.ir").write_text("isomorph 1 def main(x: f32[2], y: f32[3]) { z = add(x, y) return z }")
    (blocker,) = report("inspect", "bad.ir", status=1)["blockers"]
    assert (blocker["code"], blocker["where"]) == ("shape-mismatch", "@main, in z = add(f32[2], f32[3])")


def test_the_command_writes_text_that_shows_a_difference():
    found = report("diff", "net.ir", "--rtol", "0", "--shape", "x=64,8", status=DIFFERS)
    assert (found["reproducer"]["model"], found["reproducer"]["nodes"]) == ("net.diff.ir", ['tanh "early"'])
    command(*shlex.split(found["reproducer"]["command"])[1:], status=DIFFERS)
    command("check", "net.diff.ir", "--input", "net.diff.npz")
