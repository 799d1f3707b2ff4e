"""Small files that ask for huge things are refused, and large graphs are not, with little memory and CPU time."""

import json
import re
import sys

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from onnx import helper

import isomorph
from bench import graph_sizes
from commands import COMMAND, limited
from graphs import ROOT, build

HUGE = 10**12
CAPS = {"AS": 4 << 30, "CPU": 60}


def computing(body, shape="1", **weights):
    return build(f"(float[{shape}] x) => (y) {{ {body} }}", **{name: np.array(w) for name, w in weights.items()})


def repeating(step, count, first):
    steps = " ".join(f"a{i + 1} = {step.replace('@', f'a{i}')}" for i in range(count))
    return computing(f"{steps} y = Identity(a{count})", a0=first)


def functions(callees):
    """Function i calls the functions `callees[i]` in turn, and then negates."""
    model = computing("y = local.F0(x)")
    model.opset_import.add(domain="local", version=1)
    for number, called in enumerate(callees):
        nodes = [helper.make_node(f"F{to}", [f"a{i}"], [f"a{i + 1}"], domain="local") for i, to in enumerate(called)]
        nodes.append(helper.make_node("Neg", [f"a{len(called)}"], ["b"]))
        model.functions.append(helper.make_function("local", f"F{number}", ["a0"], ["b"], nodes, model.opset_import))
    return model


def growing_loops(depth):
    model = build("(float[1] x, int64 n) => (y0) {}")
    graph = model.graph
    for i in range(depth):
        graph.node.append(helper.make_node("Loop", ["n", "", "x"], [f"y{i}"]))
        graph = graph.node[-1].attribute.add(name="body", type=onnx.AttributeProto.GRAPH).g
        graph.input.extend(map(helper.make_empty_tensor_value_info, [f"trip{i}", f"go{i}", f"old{i}"]))
        graph.output.extend(map(helper.make_empty_tensor_value_info, [f"go{i}", f"new{i}"]))
        graph.node.append(helper.make_node("Concat", [f"old{i}", f"y{i + 1}"], [f"new{i}"], axis=0))
    graph.node.append(helper.make_node("Neg", ["x"], [f"y{depth}"]))
    return model


def many_empty_nodes():
    graph = b"\x0a\x00" * 10_000_001
    length = bytes(len(graph) >> shift & 0x7F | (0x80 if shift < 21 else 0) for shift in range(0, 28, 7))
    return b"\x3a" + length + graph


def many_large_constants():
    """Each is a view of the last, so they take no memory."""
    steps = " ".join(f"a{i + 1} = Reshape(a{i}, {'row' if i % 2 else 'column'})" for i in range(2200))
    body = f"a0 = ConstantOfShape(row) {steps} y = Identity(a2200)"
    return computing(body, row=[1, 250_000], column=[250_000, 1])


REFUSED = {
    "doubling functions": (lambda: functions([[i + 1] * 2 for i in range(60)] + [[]]), "limit", "10,000,000 nodes"),
    "deep functions": (lambda: functions([[i + 1] for i in range(1000)] + [[]]), "limit", "128 deep"),
    "recursive functions": (lambda: functions([[1], [0]]), "invalid-model", "call themselves"),
    "deep branches": (lambda: graph_sizes.nested_ifs(101), "limit", "100 deep"),
    "growing loops": (lambda: growing_loops(50), "limit", "30,000 nodes"),
    "many nodes": (many_empty_nodes, "limit", "10,000,000 nodes"),
    "declared rank": (lambda: computing("y = Relu(x)", ",".join("1" * 257)), "limit", "256 axes"),
    "doubling rank": (lambda: repeating("Gather(@, @)", 40, [[0]]), "limit", "256 axes"),
    "doubling constant": (lambda: repeating("Concat<axis=0>(@, @)", 45, [1]), "limit", "134,217,728 bytes"),
    "many large constants": (many_large_constants, "limit", "2,147,483,648 bytes"),
    "overflowing sizes": (lambda: computing("y = ConstantOfShape(s)", s=[HUGE, HUGE]), "limit", "64 bits"),
    "ConstantOfShape": (lambda: computing("y = ConstantOfShape(s)", s=[HUGE]), "out-of-memory", str(HUGE)),
    "Expand": (lambda: computing("y = Expand(x, s)", s=[HUGE]), "out-of-memory", str(HUGE)),
    "Tile": (lambda: computing("y = Tile(s, s)", s=[HUGE]), "out-of-memory", str(HUGE)),
    "Range": (lambda: computing("y = Range(a, b, c)", a=0, b=HUGE, c=1), "out-of-memory", str(HUGE)),
}


def save(model, path):
    path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    return path


def errors_of(path):
    """From the command and from Python."""
    script = """if True:
        import json, sys, isomorph
        try:
            isomorph.compile(sys.argv[1]).run({"x": [1.0]})
        except isomorph.Error as error:
            print(json.dumps({"error": vars(error)}))
            sys.exit(1)
    """
    for words in ([COMMAND, "run", path, "--json"], [sys.executable, "-c", script, path]):
        finished = limited(*words, **CAPS)
        assert finished.returncode == 1, finished.stderr
        yield json.loads(finished.stdout)["error"]


@pytest.mark.parametrize("name", REFUSED)
def test_a_small_file_that_asks_too_much_is_refused(name, tmp_path):
    make, code, words = REFUSED[name]
    for error in errors_of(save(make(), tmp_path / "model.onnx")):
        assert error["code"] == code, error
        assert words in error["cause"]
        assert error["remedy"]


def test_a_file_that_is_too_large_is_refused_unread(tmp_path):
    path = save(computing("y = Relu(x)"), tmp_path / "model.onnx")
    with path.open("ab") as file:
        file.truncate(2**40 + 1)
    try:
        assert [(error["code"], error["where"]) for error in errors_of(path)] == [("limit", str(path))] * 2
    finally:
        path.unlink()


def test_the_manual_states_every_limit():
    header = (ROOT / "src/support/limits.h").read_text().replace("'", "")
    limits = re.findall(r"Limit \w+\{\s*(?:std::int64_t\{)?(\d+)(?:\} << (\d+))?,", header)
    assert limits
    stated = re.findall(r"\| ([\d,]+) \|", (ROOT / "docs/limits.md").read_text())
    assert sorted(stated) == sorted(f"{int(number) << int(shift or 0):,}" for number, shift in limits)


def test_large_weights_may_fold_into_larger_constants():
    weights = np.arange(9 << 20, dtype=np.int32).astype(np.uint8)
    body = "a = Cast<to=10>(w) b = Cast<to=1>(a) c = Cast<to=11>(b) y = Concat<axis=0>(c, c)"
    model = isomorph.compile(computing(body, w=weights), cache=False)
    assert_array_equal(model.run({"x": [1.0]})["y"][weights.size :], weights)


def test_doubling_strings_are_left_to_run_time(tmp_path):
    path = save(repeating("StringConcat(@, @)", 45, ["ab"]), tmp_path / "model.onnx")
    assert limited(COMMAND, "compile", path, "-o", tmp_path / "model.iso", **CAPS).returncode == 0
    assert (tmp_path / "model.iso").stat().st_size < 1 << 20


@pytest.mark.parametrize("shape", ["1000000,0,1000000", "1000000,1000000,0"])
@pytest.mark.parametrize("node", ["Softmax<axis=1>(x)", "LogSoftmax<axis=2>(x)", "Transpose<perm=[1,0,2]>(x)"])
def test_an_empty_tensor_costs_nothing_however_long_its_other_axes(node, shape, tmp_path):
    path = save(computing(f"y = {node}", "a, b, c"), tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", np.empty(json.loads(f"[{shape}]"), np.float32))
    finished = limited(COMMAND, "run", path, "-i", tmp_path / "x.npy", "--json", **CAPS)
    assert finished.returncode == 0, finished.stderr
    assert 0 in json.loads(finished.stdout)["outputs"][0]["shape"]


def concatenation(graph, x):
    return graph.add("Concat", x, graph.add("Softmax", graph.add("Add", "x", graph.weight(16))), axis=0)


@pytest.mark.parametrize("link", [graph_sizes.diamond, graph_sizes.views, graph_sizes.choice, concatenation])
def test_a_long_chain_needs_no_deep_stack(link, tmp_path):
    path = save(graph_sizes.chain(link, graph_sizes.SYMBOLIC)(1500), tmp_path / "model.onnx")
    finished = limited(COMMAND, "run", path, STACK=192 << 10, **CAPS)
    assert finished.returncode == 0, finished.stderr


def test_ifs_nested_fifty_deep():
    model = isomorph.compile(graph_sizes.nested_ifs(50).SerializeToString())
    x = np.arange(-8, 56, dtype=np.float32).reshape(4, 16)
    assert_array_equal(model.run({"x": x})["y0"], np.maximum(x, 0))
    x -= x.mean()
    assert_array_equal(model.run({"x": x})["y0"], np.abs(x))


def test_sequences_that_share_a_start_grow_apart():
    model = build("""(float[1] x, int64 n) => (a, b, c) {
        none = SequenceEmpty()
        start = Loop(n, , none) <body = g (int64 i, bool go, s) => (go, longer) {
            number = Cast<to=1>(i) item = Add(x, number) longer = SequenceInsert(s, item) }>
        other = Neg(x)
        a = SequenceInsert(start, x) b = SequenceInsert(start, other) c = Identity(start) }""")
    compiled = isomorph.compile(model)
    for count in (0, 1, 2, 3, 4, 1000):
        start = list(range(1, count + 1))
        results = compiled.run({"x": [1.0], "n": count}).values()
        assert [[item[0] for item in items] for items in results] == [[*start, 1], [*start, -1], start]
